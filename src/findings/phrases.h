/* The phrases that more than one analysis puts into its findings. Monitor or offline. */
#pragma once

#include "base/rankset.h"
#include "snapshot/model/snapshot.h"

#define MG_PHRASE_OUTSIDE_MPI "outside MPI"
#define MG_PHRASE_EARLIER "the cause may lie earlier"
#define MG_PHRASE_LAST_CALL "last call made by all"
#define MG_PHRASE_NO_MAJORITY "neither side is in the majority, so both are named"
#define MG_PHRASE_OPEN_VOTE "the majority may yet change"

/* `one` for a single rank and `many` for more: "is" and "are". */
const char *mg_phrase_agree(const struct mg_rankset *ranks, const char *one, const char *many);

/* "MPI_Allreduce #15" for a collective, and for another call its name. */
const char *mg_phrase_numbered(struct mg_arena *arena, const struct mg_op *op);

/* For a thread that is not outside MPI: "in MPI_Barrier #15", "polling with MPI_Test". */
const char *mg_phrase_wait(struct mg_arena *arena, const struct mg_thread *thread,
                           bool with_number);

/* For a rank that is not running: "stopped" or "dead". */
const char *mg_phrase_not_running(const struct mg_rank *rank);
