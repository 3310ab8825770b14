/* The trail: the last few thousand calls of a rank's first thread, in the order of the program.
   It shows the rank's habits, and which message met which receive. Any context.

   A step is shared by records and snapshots, and so part of the stored format. */
#pragma once

#include "record/op.h"

enum { MG_TRAIL_STEPS = 4096 };

/* A send, a posted receive, a collective or a wait. The fields are those of struct mg_op. */
struct mg_step {
    uint64_t site, comm_id;
    int32_t peer, tag;
    uint32_t bytes; /* saturates */
    uint16_t call;
    uint8_t kind;
    uint8_t flags; /* the lowest eight */
};

struct mg_trail {
    _Alignas(64) struct mg_step steps[MG_TRAIL_STEPS];
    uint64_t count; /* of all steps so far; it rises once a step is written */
};

static inline struct mg_step mg_step_of(const struct mg_op *op)
{
    return (struct mg_step){ .site = op->site,
                             .comm_id = op->comm_id,
                             .peer = op->peer,
                             .tag = op->tag,
                             .bytes = op->bytes < UINT32_MAX ? (uint32_t)op->bytes : UINT32_MAX,
                             .call = op->call,
                             .kind = op->kind,
                             .flags = (uint8_t)op->flags };
}

MG_INLINE void mg_trail_add(struct mg_trail *trail, const struct mg_step *step)
{
    uint64_t count = trail->count;
    struct mg_step *slot = &trail->steps[count % MG_TRAIL_STEPS];

    /* The trail does not fit in the first cache, and MPI's stores would wait behind a miss. */
    __builtin_prefetch((void *)((uintptr_t)slot + 8 * sizeof *slot), 1);
    __builtin_memcpy(slot, step, sizeof *step);
    __atomic_store_n(&trail->count, count + 1, __ATOMIC_RELEASE);
}
