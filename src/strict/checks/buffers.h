/* Checks of the memory that calls name: against each other, against pending receives and against
   the heap. Application thread; these take the tables' lock unless one says otherwise. */
#pragma once

#include "strict/tracking/call.h"
#include "strict/tracking/spans.h"

/* Memory that MPI may write until a request completes. */
struct mg_claim {
    struct mg_span_node span;
    struct mg_region region;
    struct mg_fault_place place;
    bool is_staked;
};

/* Memory that the program must not write until then. */
struct mg_seal {
    struct mg_region region;
    uint64_t hash;
    bool is_set, is_on_heap;
};

/* Finds memory that is surely not heap, and whether buffers may be on a GPU. */
void mg_buffers_survey_memory(void);

/* Whether the processor can surely read it. */
bool mg_buffers_can_read(const struct mg_region *region);

/* Checks a call whose buffers have been described for aliasing, overruns and overlaps. */
void mg_buffers_check(struct mg_checked_call *call);

/* The same for a repeated call, where only the heap and the pending operations can have changed. */
void mg_buffers_check_again(struct mg_checked_call *call);

/* For a persistent receive that is started. */
void mg_buffers_check_unclaimed(const struct mg_region *region, struct mg_fault_place place);

/* Under the lock. These add a claim to the set of pending receives and remove it. Both are harmless
   if repeated. */
void mg_buffers_stake(struct mg_claim *claim);
void mg_buffers_unstake(struct mg_claim *claim);

/* The first hashes the buffer, and the second reports if it has changed since. Call them without
   the lock, as they read the whole buffer. */
void mg_buffers_seal(struct mg_seal *seal);
void mg_buffers_unseal(struct mg_seal *seal, struct mg_fault_place posted,
                       struct mg_fault_place completed);
