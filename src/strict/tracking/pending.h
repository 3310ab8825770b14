/* Requests, from the call that makes one until it is freed. Application thread; these take the
   tables' lock unless one says otherwise. Those that return a result make the program's call. */
#pragma once

#include "strict/checks/buffers.h"
#include "strict/checks/nan.h"
#include "strict/tracking/loans.h"
#include "strict/transport/copied_sends.h"

/* The point-to-point side of a call. What it lacks is zero. */
struct mg_posting {
    struct mg_envelope to, from;
    struct mg_amount amount;
    struct mg_region into;
    struct mg_posted_receive *posted_receive;
    struct mg_copied_send *copied_send;
    bool is_standard; /* a standard send, which a copied send may replace */
};

struct mg_pending {
    struct mg_handle handle;
    struct mg_posting posting;
    struct mg_loans *loans;       /* or null */
    struct mg_summands *summands; /* of a persistent reduction, or null */
    MPI_Comm duplicate;           /* what MPI_Comm_idup is making, or 0 */
    bool is_persistent, is_active, is_receive;
    bool is_one_sided; /* its window also holds its loans, and a flush ends them too */
    bool is_taken;     /* a call is completing it, so MPI may already have reused its value */
    bool is_cancelled; /* if it has a copied send, that must not keep a wait from returning */
};

/* Call this after a call has made a request. It takes over the posting's posted receive and copied
   send, and the call's loans.

   While a copied send replaces a persistent send, the program's request is inactive for MPI. */
void mg_pending_adopt(struct mg_checked_call *call, const struct mg_posting *posting);

/* Under the lock, once it has been attached. Tells the recorder what strict mode needs of it. */
void mg_pending_mark_tracked(const struct mg_pending *pending);

/* The live request with this value, held and marked as taken; or null. Reports one that has been
   freed. Follow it with mg_pending_put_back. */
struct mg_pending *mg_pending_take(const struct mg_checked_call *call, MPI_Request value);
void mg_pending_put_back(struct mg_pending *pending);

/* Ends the request's operation, though the request may live on. Harmless if repeated. */
void mg_pending_end_operation(struct mg_pending *pending, const MPI_Status *status, int result,
                              const struct mg_checked_call *call);

/* A wait or test has completed it. */
void mg_pending_complete(struct mg_pending *pending, const MPI_Status *status, int result,
                         const struct mg_checked_call *call);

int mg_pending_start(struct mg_checked_call *call);
int mg_pending_cancel(struct mg_checked_call *call);
int mg_pending_free(struct mg_checked_call *call);

/* All the waits and tests, and MPI_Request_get_status. */
int mg_pending_wait(struct mg_checked_call *call);

/* Under the lock. Reports a request that is still active, and returns false for an inactive one. */
bool mg_pending_report_leak(const struct mg_pending *pending);
