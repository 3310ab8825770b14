/* Phrases for the sentences about hangs and mismatches, in the analysis's arena. Monitor or
   offline. */
#pragma once

#include "findings/phrases.h"
#include "hang_detect/graph/needs.h"
#include "hang_detect/matching/disagreement.h"
#include "snapshot/model/path.h"

const char *mg_words(struct mg_analysis *analysis, const char *format, ...) MG_PRINTF(2, 3);

/* "ranks 0-1,3" */
const char *mg_words_ranks(struct mg_analysis *analysis, const struct mg_rankset *ranks);

/* "solver.c:24" */
const char *mg_words_place(struct mg_analysis *analysis, uint64_t location);

/* "MPI_COMM_WORLD", "file \"out.dat\"", "comm 3" */
const char *mg_words_comm(struct mg_analysis *analysis, const struct mg_rank *rank,
                          uint64_t comm_id);

/* "MPI_Allreduce #15 on MPI_COMM_WORLD" */
const char *mg_words_collective(struct mg_analysis *analysis, const struct mg_rank *rank,
                                const struct mg_op *op);

/* "rank 2" by world rank, "any rank", or "a process outside this job". */
const char *mg_words_peer(struct mg_analysis *analysis, const struct mg_rank *rank,
                          uint64_t comm_id, int32_t peer);

/* "tag 101", "any tag" */
const char *mg_words_tag(struct mg_analysis *analysis, int32_t tag);

/* Any call with its arguments: "MPI_Send to rank 1, tag 5, 8 bytes, on MPI_COMM_WORLD". */
const char *mg_words_call(struct mg_analysis *analysis, const struct mg_rank *rank,
                          const struct mg_op *op);

/* An operation, with the rank whose communicators give its numbers a meaning. */
struct mg_operation {
    const struct mg_rank *rank;
    const struct mg_op *op;
};

/* Whether mg_words_comm, _collective, _call and _value would give the same phrase for both. They
   build no text, so they are cheap enough to call for every rank. */
bool mg_words_same_comm(struct mg_analysis *analysis, struct mg_operation a, struct mg_operation b);
bool mg_words_same_collective(struct mg_analysis *analysis, struct mg_operation a,
                              struct mg_operation b);
bool mg_words_same_call(struct mg_analysis *analysis, struct mg_operation a, struct mg_operation b);
bool mg_words_same_value(const struct mg_op *a, const struct mg_op *b, enum mg_aspect aspect);

/* What follows "waits for": "a message from rank 0 with tag 101 on MPI_COMM_WORLD". */
const char *mg_words_need(struct mg_analysis *analysis, const struct mg_rank *rank,
                          const struct mg_need *need);

/* What follows "is": "in MPI_Barrier #15", "polling with MPI_Test", "stopped". The thread may be
   null. */
const char *mg_words_state(struct mg_analysis *analysis, const struct mg_rank *rank,
                           const struct mg_thread *thread, bool with_number);

/* A sentence on the two largest sides, whose calls must be known. */
const char *mg_words_disagreement(struct mg_analysis *analysis,
                                  const struct mg_disagreement *found);

/* "holds", if the lock is known to have been granted. */
const char *mg_words_holding(const struct mg_op *epoch);

/* "root 1", "MPI_MAX" */
const char *mg_words_value(struct mg_analysis *analysis, const struct mg_op *op,
                           enum mg_aspect aspect);

/* "rank 3 passes MPI_MAX" */
const char *mg_words_side(struct mg_analysis *analysis, const struct mg_side *side,
                          enum mg_aspect aspect);
