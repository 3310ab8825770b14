/* How each rank ended, and what the parts of the post-mortem need of each other. Monitor or
   offline. */
#ifndef MG_POSTMORTEM_FATE_H
#define MG_POSTMORTEM_FATE_H

#include "postmortem/postmortem.h"

#define MG_NS_PER_MS UINT64_C(1000000)

enum mg_fate_kind {
    MG_FATE_LIVING,
    MG_FATE_FINISHED, /* or not yet begun: its end is no failure */

    MG_FATE_CRASH,
    MG_FATE_EXIT,
    MG_FATE_MPI_ERROR,
    MG_FATE_MPI_ABORT,

    MG_FATE_KILLED,    /* by SIGKILL, or by nobody knows what */
    MG_FATE_SIGNALLED, /* by another signal that is no crash, perhaps through its handler */
};

struct mg_fate {
    const struct mg_rank *rank;
    const struct mg_death *death; /* never null; all zero where the rank has none */
    enum mg_fate_kind kind;
    bool recorded;     /* the rank itself said so */
    int signal;        /* or 0 */
    int status;        /* of an exit */
    uint64_t at_ns;    /* 0: unknown */
    uint64_t location; /* of a failure that the rank recorded */
};

static inline bool mg_fate_is_failure(const struct mg_fate *fate)
{
    return fate->kind >= MG_FATE_CRASH && fate->kind <= MG_FATE_MPI_ABORT;
}

static inline bool mg_fate_is_from_outside(const struct mg_fate *fate)
{
    return fate->kind >= MG_FATE_KILLED;
}

/* One post-mortem in progress. `fates` runs parallel to the job's ranks. */
struct mg_inquest {
    const struct mg_job *job;
    struct mg_findings *findings;
    struct mg_arena *arena;
    MG_LIST(struct mg_fate) fates;
};

/* fate.c */
struct mg_fate mg_fate_of(const struct mg_job *job, const struct mg_rank *rank);
const struct mg_thread *mg_fate_thread(const struct mg_rank *rank); /* that failed; or null */
const char *mg_fate_signal_name(struct mg_arena *arena, int signal_number);
bool mg_fate_is_request_to_end(int signal_number);

/* failure.c: one finding for the ranks that failed as `fate` did. */
struct mg_finding *mg_failure_add(const struct mg_inquest *inquest, const struct mg_fate *fate,
                                  const struct mg_rankset *culprits);

/* signal_cause.c: a few words for the summary, or null; and the notes. */
const char *mg_signal_cause_brief(const struct mg_job *job, const struct mg_death *death);
void mg_signal_cause_explain(const struct mg_inquest *inquest, const struct mg_fate *fate,
                             struct mg_finding *finding);

/* arguments.c: notes on the arguments of the failed call that cannot be right. */
void mg_arguments_point_out(const struct mg_inquest *inquest, const struct mg_rank *rank,
                            struct mg_finding *finding);

/* outside.c: a `killed` or `terminated` finding, or a crash by an unusual signal. */
struct mg_finding *mg_outside_add(const struct mg_inquest *inquest);

/* The same for a job whose launcher died, after which `first` was the first rank to fail. */
void mg_outside_add_orphans(const struct mg_inquest *inquest, const struct mg_fate *first);

/* The same where the launcher left by itself. */
void mg_outside_add_deserted(const struct mg_inquest *inquest);

/* whereabouts.c: sites for where the culprits were last known to be; and the same for all other
   ranks, who become the finding's victims. */
void mg_whereabouts_add_last_seen(const struct mg_inquest *inquest, struct mg_finding *finding);
void mg_whereabouts_add_others(const struct mg_inquest *inquest, struct mg_finding *finding,
                               const struct mg_rankset *culprits);

#endif
