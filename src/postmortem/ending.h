/* How each rank ended, and the functions that the files of the postmortem share. Monitor or
   offline. */
#pragma once

#include "postmortem/postmortem.h"

#define MG_NS_PER_MS UINT64_C(1000000)

enum mg_ending_kind {
    MG_ENDING_LIVING,
    MG_ENDING_FINISHED, /* or before MPI_Init: its end is no failure */

    MG_ENDING_CRASH,
    MG_ENDING_EXIT,
    MG_ENDING_MPI_ERROR,
    MG_ENDING_MPI_ABORT,

    MG_ENDING_KILLED,    /* by SIGKILL, or for an unknown reason */
    MG_ENDING_SIGNALLED, /* by another signal that is no crash, perhaps through its handler */
};

struct mg_ending {
    const struct mg_rank *rank;
    const struct mg_death *death; /* never null; all zero where the rank has none */
    enum mg_ending_kind kind;
    bool recorded;     /* the rank wrote its death into its record */
    int signal;        /* or 0 */
    int status;        /* of an exit */
    uint64_t at_ns;    /* 0: unknown */
    uint64_t location; /* of a failure that the rank recorded */
};

static inline bool mg_ending_is_failure(const struct mg_ending *ending)
{
    return ending->kind >= MG_ENDING_CRASH && ending->kind <= MG_ENDING_MPI_ABORT;
}

static inline bool mg_ending_is_from_outside(const struct mg_ending *ending)
{
    return ending->kind >= MG_ENDING_KILLED;
}

/* One postmortem in progress. `endings` has an entry for each of the job's ranks, in their order.
 */
struct mg_postmortem {
    const struct mg_job *job;
    struct mg_findings *findings;
    struct mg_arena *arena;
    MG_LIST(struct mg_ending) endings;
};

/* ending.c */
struct mg_ending mg_ending_of(const struct mg_job *job, const struct mg_rank *rank);
const struct mg_thread *mg_ending_thread(const struct mg_rank *rank); /* that failed; or null */
const char *mg_ending_signal_name(struct mg_arena *arena, int signal_number);
bool mg_ending_is_request_to_end(int signal_number);

/* failure.c: one finding for the ranks that failed as `ending` did. */
struct mg_finding *mg_failure_add(const struct mg_postmortem *postmortem,
                                  const struct mg_ending *ending,
                                  const struct mg_rankset *culprits);

/* signal_cause.c: a few words for the summary, or null; and the notes. */
const char *mg_signal_cause_brief(const struct mg_job *job, const struct mg_death *death);
void mg_signal_cause_explain(const struct mg_postmortem *postmortem, const struct mg_ending *ending,
                             struct mg_finding *finding);

/* fortran.c */
bool mg_fortran_is_runtime_error(const struct mg_job *job, const struct mg_ending *ending);

/* arguments.c: notes on the arguments of the failed call that cannot be right. */
void mg_arguments_point_out(const struct mg_postmortem *postmortem, const struct mg_rank *rank,
                            struct mg_finding *finding);

/* outside.c: a `killed` or `terminated` finding, or a crash by an unusual signal. */
struct mg_finding *mg_outside_add(const struct mg_postmortem *postmortem);

/* The same for a job whose launcher died, after which `first` was the first rank to fail. */
void mg_outside_add_launcher_died(const struct mg_postmortem *postmortem,
                                  const struct mg_ending *first);

/* The same where the launcher left by itself. */
void mg_outside_add_launcher_left(const struct mg_postmortem *postmortem);

/* The same where it may have done either. */
void mg_outside_add_launcher_vanished(const struct mg_postmortem *postmortem);

/* last_seen.c: sites for where the culprits were last known to be; and the same for all other
   ranks, who become the finding's victims. */
void mg_last_seen_add_culprits(const struct mg_postmortem *postmortem, struct mg_finding *finding);
void mg_last_seen_add_others(const struct mg_postmortem *postmortem, struct mg_finding *finding,
                             const struct mg_rankset *culprits);
