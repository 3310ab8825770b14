/* Adds up, sample by sample, where one rank's time goes. It reads only the record, and takes fixed
   room however long the job runs. Monitor or offline. */
#pragma once

#include "record/layout.h"
#include "snapshot/model/snapshot.h"

enum { MG_TALLY_SITES = 16, MG_TALLY_LOOP_SITES = 12 };

/* A site among the rank's recent calls, and the rank's count of calls when it was seen. */
struct mg_loop_site {
    uint64_t site, first_calls, last_calls;
    uint16_t call;
};

/* Plain data, and safe to use whatever it holds. All zero is a rank that has not been sampled. */
struct mg_tally {
    uint64_t progress;  /* of all threads together */
    uint64_t pause_ms;  /* since that changed */
    uint64_t polls;     /* of the lead thread, the one that has made the most calls */
    uint32_t lead;      /* its slot */
    uint8_t polls_idly; /* lately it has done little else between misses */

    /* These fade. */
    uint32_t recent_seen_ms, recent_waited_ms;

    /* Since mg_tally_judge_polling. */
    uint64_t judged_seen_ms, judged_polls, judged_run_ns, missing_ms;

    struct mg_rank_pace totals;
    uint32_t seen_ms[MG_PACE_INTERVALS], waited_ms[MG_PACE_INTERVALS];

    struct mg_site_share shares[MG_TALLY_SITES];
    uint64_t inherited_ms[MG_TALLY_SITES]; /* from the sites that had the slot before */

    struct mg_loop_site loop[MG_TALLY_LOOP_SITES];
    uint64_t loop_progress, loop_looked_calls, loop_broken_calls;
};

/* Takes one sample that stands for `weight_ms` of the host's interval with this index.
   `known_to_poll` is the lead thread's `polling`. Returns how many calls are new. */
uint64_t mg_tally_sample(struct mg_tally *tally, const struct mg_record *record, bool known_to_poll,
                         size_t interval, uint32_t weight_ms);

/* Given the lead thread's processor time, decides whether its misses count as waiting. Needed only
   while `missing_ms` is not 0. */
void mg_tally_judge_polling(struct mg_tally *tally, uint64_t run_ns);

/* Notes from which sites the calls since the last time have come. */
void mg_tally_follow_loop(struct mg_tally *tally, const struct mg_record *record);

/* Halves the recent figures. */
void mg_tally_fade(struct mg_tally *tally);

/* Joins an interval with the next, and moves the later ones down. */
void mg_tally_join_intervals(struct mg_tally *tally, size_t first);

/* Fills `pace` and `shares`. The sites are still as the record has them. */
void mg_tally_capture(const struct mg_tally *tally, struct mg_arena *arena,
                      struct mg_process *process);

static inline uint32_t mg_tally_lead(const struct mg_tally *tally)
{
    return tally->lead % MG_RECORD_THREADS;
}
