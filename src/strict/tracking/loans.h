/* A loan is memory that MPI may read or write until an operation completes. The program must not
   change it, free it or give it to a call that conflicts. Application thread. */
#pragma once

#include "strict/tracking/call.h"
#include "strict/tracking/spans.h"

#define MG_ALL_BYTES UINT64_MAX

struct mg_loan {
    struct mg_span_node span;
    struct mg_region region;
    struct mg_loans *all;
    uint64_t hash;
    uint64_t block_serial; /* of its heap block, or 0 */
    bool is_written, is_hashed;
};

/* The loans of one operation. */
struct mg_loans {
    struct mg_fault_place place;
    struct mg_shadow *shadow; /* for the written ones, or null */
    uint32_t count, holds;
    bool is_active;
    bool is_excused; /* changes are not reported: it is cancelled, or has had its finding */

    /* For a one-sided call. */
    TAILQ_ENTRY(mg_loans) link;
    uint64_t serial;
    int target;

    struct mg_loan items[];
};

/* Whether any loan is active. It is read without the lock. */
extern __attribute__((visibility("hidden"))) _Atomic bool mg_loans_are_active;

/* Call these without the lock. The first lists a call's buffers, and returns null if it has none.
   The second is for a call that MPI has not got yet. If the call is to have a shadow, this makes
   its `loans` and changes its argument. */
struct mg_loans *mg_loans_make(const struct mg_checked_call *call);
void mg_loans_offer_shadow(struct mg_checked_call *call);

/* Without the lock. Reports if a call's use of the region conflicts with an active loan, and then
   returns false. */
bool mg_loans_check_use(const struct mg_region *region, bool is_written,
                        struct mg_fault_place place);

/* The rest is under the lock, and accepts null. A persistent request with a shadow needs the first
   before each start. */
void mg_loans_fill_shadow(struct mg_loans *loans);
void mg_loans_begin(struct mg_loans *loans);

/* Reports if what MPI reads has been changed or freed. Ending does that too. */
void mg_loans_verify(struct mg_loans *loans, struct mg_fault_place completed);

/* MPI has surely written the first `written_bytes`. Harmless if repeated. */
void mg_loans_end(struct mg_loans *loans, uint64_t written_bytes, struct mg_fault_place completed);

/* Stops watching them, though MPI may still use them. A shadow must still be delivered. */
void mg_loans_abandon(struct mg_loans *loans);
void mg_loans_deliver(struct mg_loans *loans, uint64_t written_bytes);

void mg_loans_drop(struct mg_loans *loans);
