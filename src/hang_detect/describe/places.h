/* Groups the threads that are in the same state at the same line. Monitor or offline. */
#pragma once

#include "findings/findings.h"
#include "hang_detect/analysis.h"

/* A rank's part in a hang, in rising order of interest. */
enum mg_part {
    MG_PART_NONE,
    MG_PART_VICTIM,
    MG_PART_NEAREST, /* where the waits end, though it is not to blame */
    MG_PART_CULPRIT
};

struct mg_rank_place {
    struct mg_rankset ranks;
    size_t count;
    enum mg_part part;
    const struct mg_rank *rank; /* the first, with its thread if it has any */
    const struct mg_thread *thread;
    uint64_t location, still_ms;
    bool one_number; /* all its threads are in collectives with the same number */
    bool one_comm;   /* and their communicators have the same name */
    uint8_t varying; /* a bit for each enum mg_aspect in which those calls differ */
    uint32_t id;     /* what mg_places_add returned */
};

/* All zero is empty. */
struct mg_rank_places {
    MG_LIST(struct mg_rank_place) all;
    struct mg_idmap index;
};

/* Ranks must come in ascending order. The thread is null for a rank that has none. */
uint32_t mg_places_add(struct mg_analysis *analysis, struct mg_rank_places *places,
                       const struct mg_rank *rank, const struct mg_thread *thread,
                       enum mg_part part);

/* Whether mg_places_add would put the thread there, if its rank has the place's part. */
bool mg_places_has(const struct mg_analysis *analysis, const struct mg_rank_place *place,
                   const struct mg_rank *rank, const struct mg_thread *thread);

/* Whether the thread says something about its rank, unlike an MPI library's idle helper. */
bool mg_places_is_relevant(const struct mg_analysis *analysis, const struct mg_rank *rank,
                           const struct mg_thread *thread, enum mg_part part);

/* Puts the most interesting first, and among equals the largest. Add nothing afterwards. */
void mg_places_sort(struct mg_rank_places *places);

/* Its ranks and state are in the analysis's arena. */
struct mg_site mg_places_site(struct mg_analysis *analysis, const struct mg_rank_places *places,
                              size_t index);
