/* Finds the message that a receive would have got, but for one argument. Monitor or offline. */
#pragma once

#include "hang_detect/matching/traffic.h"

/* The argument that differs, the likeliest mistake first. A message from another source is often
   just early. */
enum mg_difference {
    MG_DIFFERENCE_NONE,
    MG_DIFFERENCE_TAG,
    MG_DIFFERENCE_COMM,
    MG_DIFFERENCE_DESTINATION,
    MG_DIFFERENCE_SOURCE
};

struct mg_near_miss {
    enum mg_difference difference;
    const struct mg_backlog *sent;
    const struct mg_rank *receiver;
    const struct mg_op *receive;
};

/* For a receive or a send that has no partner. Only a `thorough` search looks beyond the receiver's
   own inbox, which takes time in proportion to the job. */
struct mg_near_miss mg_near_miss_find(struct mg_analysis *analysis, const struct mg_rank *rank,
                                      const struct mg_op *op, bool thorough);

/* "rank 0 sent tag 102; rank 2 waits for tag 101" */
const char *mg_near_miss_words(struct mg_analysis *analysis, const struct mg_near_miss *miss);

/* Whether the receiver has had a message from the sender, which may be null. If a message and a
   receive differ in their ranks and each takes a usual route, the message is merely early. */
bool mg_near_miss_is_usual_route(const struct mg_rank *sender, const struct mg_rank *receiver,
                                 uint64_t comm_id);
