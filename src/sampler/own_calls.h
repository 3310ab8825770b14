/* Notices a rank whose MPI calls involve nobody else. Monitor or offline. */
#pragma once

#include "snapshot/model/snapshot.h"

/* What the snapshots so far have shown of one rank. All zero at first. */
struct mg_own_calls {
    uint64_t dealings; /* a hash of its counts of messages and collectives with other ranks */
    uint64_t since_ms;
};

/* Such calls can release no waiter, so they are no progress. Once they have gone on for a while,
   this shows the rank as outside MPI for that long, with a clue. */
void mg_own_calls_review(struct mg_own_calls *seen, struct mg_job *job, struct mg_rank *rank,
                         uint64_t now_ms);
