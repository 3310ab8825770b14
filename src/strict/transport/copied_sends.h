/* Makes standard sends synchronous, in a way that can be undone. Application thread; these take the
   tables' lock.

   A message that MPI might have buffered is sent from a copy. If the wait for its receiver is given
   up, the send is detached: it goes on by itself, and the program may use its buffer again. A send
   that cannot be copied stays as it is. */
#pragma once

#include "strict/checks/matching.h"
#include "strict/transport/added_waits.h"

struct mg_copied_send {
    STAILQ_ENTRY(mg_copied_send) link;
    MPI_Request request; /* MPI_REQUEST_NULL once MPI has completed it */
    struct mg_fault_place place;
    struct mg_amount amount;
    int32_t peer_world_rank; /* -1: unknown */
    int32_t comm_rank, tag;
    uint64_t polled_ms;      /* when the program first tested it, or 0 */
    enum mg_release release; /* why the program need not wait for it */
    bool is_lent;            /* its request is among the arguments of a wait or test */
    _Alignas(16) char data[];
};

/* Starts a synchronous send of a copy. Returns null if MPI refuses it, which sets `result`; and,
   having done nothing, if the message is large or too many copies are under way. */
struct mg_copied_send *mg_copied_sends_send(const struct mg_region *region,
                                            const struct mg_envelope *to,
                                            struct mg_fault_place place, int *result);

/* Ends the program's wait for it, which began at `since_ms`. If the wait was a deadlock, that is
   reported only once the message has been received, which shows that buffering would have avoided
   it. */
void mg_copied_sends_release(struct mg_copied_send *copy, enum mg_release release,
                             uint64_t since_ms);

/* Waits until it is complete or released, and then calls mg_copied_sends_let_go. Several may share
   one added wait. */
int mg_copied_sends_await(struct mg_copied_send *copy, struct mg_added_wait *added_wait);

/* Frees it if it is complete, and otherwise detaches it. Accepts null. */
void mg_copied_sends_let_go(struct mg_copied_send *copy);

/* The first tests the detached sends. The second ends them all, before a call in which MPI would
   wait for them. */
void mg_copied_sends_tend(void);
void mg_copied_sends_finish_all(void);
