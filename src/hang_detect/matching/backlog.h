/* Subtracts what each rank has received from what the others have sent to it. The first half of
   traffic.h's work; monitor or offline. */
#pragma once

#include "hang_detect/matching/traffic.h"

struct mg_backlogs {
    struct mg_backlog *items; /* by receiver, source, communicator, kind and tag */
    uint32_t *first;          /* for each rank, and one more: where its backlogs start */
    struct mg_idmap channels; /* an index of the ranks that have many */
};

struct mg_channel_key {
    uint64_t comm_id;
    int32_t peer, tag;
    unsigned kind; /* enum mg_channel_kind */
};

void mg_backlog_collect(struct mg_analysis *analysis, struct mg_backlogs *backlogs);

/* The key's `peer` is the source, and its `kind` the sender's. Null if nothing is outstanding. */
struct mg_backlog *mg_backlog_find(const struct mg_backlogs *backlogs, uint32_t receiver,
                                   struct mg_channel_key key);

/* The rank has counted every message that it sent or received on the communicator. */
bool mg_backlog_is_counted(struct mg_analysis *analysis, const struct mg_rank *rank,
                           uint64_t comm_id);
