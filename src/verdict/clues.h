/* Shows in each finding the clues that may explain it. Monitor or offline. */
#pragma once

#include "findings/findings.h"
#include "snapshot/model/clues.h"

/* The clues of the culprits become the finding's first notes, and their lines become sites. For a
   hang or a mismatch that blames nobody, those of its victims do. */
void mg_clues_attach(const struct mg_job *job, struct mg_findings *findings,
                     struct mg_finding *finding);

/* Whether the rank has had two threads in MPI at once, which its thread level forbids. If so, this
   fills `clue`. */
bool mg_clues_threads_at_once(const struct mg_rank *rank, struct mg_clue *clue);
