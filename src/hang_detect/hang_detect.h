/* Finds hangs and mismatched collectives. These are pure functions of a snapshot. Monitor or
   offline. */
#pragma once

#include "findings/findings.h"
#include "snapshot/model/snapshot.h"

/* Notes that mg_history_blame takes back once it knows better. The second is how they begin. */
#define MG_PHRASE_BOTH_ENDS "both ends are named: nothing shows which of them went wrong"
#define MG_PHRASE_NOBODY "no rank is blamed"

struct mg_hang_query {
    uint64_t timeout_ms; /* a wait shorter than this is no stall; MG_TIMEOUT_OFF for none */
    bool as_last_seen;   /* take dead ranks as alive in their last state: was the job hung? */
};

/* Appends one finding for all deadlocks, and one for the stalls that do not follow from them. */
void mg_hang_find(const struct mg_job *job, const struct mg_hang_query *query,
                  struct mg_findings *findings);

/* Adds the first disagreement on each communicator, unless a deadlock among the findings explains
   it. It goes ahead of a stall that it may explain. The result is right even while ranks are
   running, and for any subset of the job's ranks. */
void mg_hang_find_mismatches(const struct mg_job *job, struct mg_findings *findings);

/* Fills `groups`, `edges`, `messages` and `histories`, hung or not. Groups that hold a culprit of
   the findings so far are marked; with no findings, those that hold the others up. It reuses
   what mg_hang_find has left in these findings, so the ranks must not have changed since. */
void mg_hang_describe(const struct mg_job *job, struct mg_findings *findings);

/* Frees what mg_hang_find has left for the description. So does freeing the findings. */
void mg_hang_drop_waits(struct mg_findings *findings);

/* Looks in the ranks' trails for what caused the first finding: a call that one rank skipped or
   added, or the sender of a truncated message. It may change the culprits, but never the kind.
   `failed` is the rank that failed first, or null. */
void mg_history_blame(const struct mg_job *job, const struct mg_rank *failed,
                      struct mg_findings *findings);
