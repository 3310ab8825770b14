/* Why ranks died, and which death came first. Pure functions of a snapshot; monitor or offline. */
#pragma once

#include "findings/findings.h"
#include "snapshot/model/snapshot.h"

enum mg_outcome_kind {
    MG_OUTCOME_NONE,       /* every rank lives, or has finished properly */
    MG_OUTCOME_FAILURE,    /* a rank crashed, exited early, met an MPI error or ran out of memory */
    MG_OUTCOME_OUTSIDE,    /* one rank or the whole job was ended from outside */
    MG_OUTCOME_UNREPORTED, /* a rank crashed, and the user has turned crash reports off */
};

struct mg_outcome {
    enum mg_outcome_kind kind;
    const struct mg_rank *first; /* to fail, for MG_OUTCOME_FAILURE */
};

/* Appends a finding for the first death, and one for each other that cannot have followed from it.
 */
struct mg_outcome mg_postmortem_find(const struct mg_job *job, struct mg_findings *findings);

/* "MPI_Send(buf=0x7ffc10, count=-4, ...)", or the bare name if the arguments are unknown. */
const char *mg_postmortem_call_phrase(struct mg_arena *arena, const struct mg_rank *rank);
