/* Finds one-sided calls that touch the same bytes with no synchronisation between them. Application
   thread, under the tables' lock.

   An origin compares its own pending accesses itself. When an epoch ends, it announces them to
   their targets, which compare those of different origins. The assertions of a fence travel in the
   same way. */
#pragma once

#include "strict/tracking/call.h"
#include "strict/tracking/spans.h"
#include "strict/transport/announcements.h"

enum mg_rma_kind {
    MG_RMA_READ,
    MG_RMA_WRITE,
    MG_RMA_ATOMIC,
    MG_RMA_NO_PUT,     /* the target has asserted that there will be no write */
    MG_RMA_ASSERTIONS, /* those of a fence that all members must share, in `reduction` */
};

enum { MG_ASSERTS_NO_PRECEDE = 1, MG_ASSERTS_NO_SUCCEED = 2 };

enum mg_rma_flag {
    MG_RMA_STARTED = 1 << 0, /* its epoch is the origin's, which the target must translate */
    MG_RMA_LOCKED = 1 << 1,  /* under a shared lock; its epoch lies between two barriers */

    /* Under a lock, a message may order two accesses. These say when that cannot be. */
    MG_RMA_HAS_HEARD = 1 << 2, /* the origin may have heard from others before it */
    MG_RMA_HAS_TOLD = 1 << 3,  /* it may have told others after completing it */

    MG_RMA_AT_ORIGIN = 1 << 4, /* it is the call's own buffer, in the origin's part of the window */
};

/* Bytes of one target's window that one call touches. */
struct mg_rma_access {
    struct mg_bounds bytes;
    struct mg_fault_place place;
    int32_t origin_world_rank;
    uint32_t unit;
    uint8_t kind, flags, reduction, basic_type;
};

/* Accesses end at or below this. */
#define MG_RMA_LIMIT ((UINT64_C(1) << 48) - 1)

/* Keeps the accesses of different targets or epochs mostly apart in one set of spans. */
static inline struct mg_span_node mg_conflicts_span(struct mg_bounds bytes, uint64_t group)
{
    return (struct mg_span_node){ .start = group << 48 | bytes.start,
                                  .end = group << 48 | bytes.end };
}

/* Whether two accesses of the same bytes conflict, if nothing orders them. If so, sets the flags
   of the fault. */
bool mg_conflicts_between(const struct mg_rma_access *a, const struct mg_rma_access *b,
                          unsigned *fault_flags);

/* Sets the fault's check, and reports it as being at the first access. */
void mg_conflicts_report(struct mg_fault *fault, const struct mg_rma_access *a,
                         const struct mg_rma_access *b, int32_t target_world_rank);

/* The announcement leaves at the next flush. */
void mg_conflicts_announce(const struct mg_rma_access *access, uint64_t epoch,
                           int32_t target_world_rank);

/* At the target. Says which of its epochs an origin's MPI_Win_start belongs to. */
void mg_conflicts_expect(uint64_t origins_epoch, uint64_t own_epoch);

void mg_conflicts_take_announcement(const struct mg_announcement *announcement);
