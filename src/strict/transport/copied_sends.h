/* Standard sends made synchronous, in a way that can be undone. Application thread; these take the
   tables' lock.

   A message that MPI might have buffered is sent from a copy. Should the wait for its receiver be
   given up, the send is set adrift and the program has its buffer back. A send that cannot be
   copied stays as it is. */
#ifndef MG_STRICT_TRANSPORT_COPIED_SENDS_H
#define MG_STRICT_TRANSPORT_COPIED_SENDS_H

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

/* The program has waited for it since `since_ms`, and need not any longer. If that was a deadlock,
   it is reported once the message has been received after all, which shows that buffering is all
   that it lacked. */
void mg_copied_sends_release(struct mg_copied_send *copied_send, enum mg_release release,
                             uint64_t since_ms);

/* Waits until it is complete or released, and lets go of it. Several may share one holding. */
int mg_copied_sends_await(struct mg_copied_send *copied_send, struct mg_added_wait *added_wait);

/* Frees it if it is complete, and otherwise sets it adrift. Accepts null. */
void mg_copied_sends_let_go(struct mg_copied_send *copied_send);

/* Looks after those that are adrift: now and then, and before a call that would wait for them. */
void mg_copied_sends_tend(void);
void mg_copied_sends_finish_all(void);

#endif
