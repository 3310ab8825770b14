/* The call cache: what the look-ups for a call's arguments gave last time. Application thread; each
   thread has its own cache, so a call that is found there takes no lock.

   Programs repeat the same few calls, so the look-ups of communicator, datatype and channel, and
   the hashing, are done once. An entry is found by a fingerprint: a hash of the call, its path, the
   generation, and the arguments that say where the data goes. The count is not among them, since an
   entry can be resized.

   Two different calls have the same fingerprint only if a 64-bit hash collides. The digests of
   collectives accept the same risk. */
#pragma once

#include "base/compiler.h"
#include "base/hash.h"
#include "rank/context.h"
#include "record/deferral.h"
#include "record/trail.h"

enum { MG_CACHE_BITS = 8, MG_CACHE_ARGS = 7 };

struct mg_cache_entry {
    /* Up to `trail`, this is for the fast wrapper; see fast_calls.h. */

    /* That of a fast call while it lasts. An entry whose frame has duties is not replaced. */
    _Alignas(64) struct mg_frame frame;
    struct mg_context *context; /* the thread's, which saves a register during the call */
    uint64_t guard;
    struct mg_cache_entry *successor;
    uint64_t args[MG_CACHE_ARGS];  /* none is a Fortran sentinel */
    const struct mg_check *checks; /* of its place */
    const uint64_t *last_slot;     /* of the last check; null if `script` must be compared too */
    struct mg_thread_record *published;
    struct mg_trail *trail;

    struct mg_comm_state *comm;
    union {
        struct mg_channel *channel; /* null for a wildcard and for MPI_PROC_NULL */
        struct mg_site_total *site_total;
        struct mg_tracked *awaited; /* the list of a fast wait that is in progress */
    };
    union {
        struct mg_digest *digest; /* a collective's, in the record */
        uint64_t thread_index;    /* of a wait */
        uint64_t poll_progress;   /* the thread's `progress` when a probe's miss was recorded */
    };

    _Alignas(16) struct mg_op op; /* its entry in the ring, except `order` and `seq` */
    struct mg_step step;
    struct mg_site_latest latest;
    struct mg_terms terms;
    struct mg_deferral *deferral; /* may be null, or have another holder by now */

    uint16_t repeats;       /* of a collective with this amount, since it last got a deferral */
    uint16_t term_flags;    /* MG_OP_UNTYPED and MG_OP_UNSIZED of any type in the collective */
    uint16_t request_flags; /* enum mg_tracked_flag, if the call makes a request */
    uint8_t kind;           /* of a collective itself, which a non-blocking call only posts */

    uint64_t return_slot; /* what the wrapper's frame record holds during the call */
    uint64_t script;      /* of its place */

    const struct mg_type *type; /* null unless another count above 0 would change only the amount */
    uint64_t fingerprint;
    int64_t count;
};

struct mg_cache {
    struct mg_cache_entry entries[1 << MG_CACHE_BITS];
    struct mg_cache_entry unkept; /* for a call that gets no entry */
    uint32_t evictions;
};

#pragma GCC visibility push(hidden)
/* The generation changes whenever a handle changes its meaning. That makes every entry out of
   date. */
extern uint64_t mg_cache_generation;

extern uint64_t mg_cache_factors[2]; /* not constants, which would cost an instruction each */
#pragma GCC visibility pop

/* The step is large because a guard adds the generation to an address. A small step could be
   cancelled by a nearby address. */
static inline void mg_cache_outdate(void)
{
    __atomic_fetch_add(&mg_cache_generation, UINT64_C(0xd6e8feb86659fd93), __ATOMIC_RELAXED);
}

/* Makes the compiler keep a pointer, which is not null, and not compute it again for each use. */
#define MG_IN_ONE_REGISTER(pointer)                                                                \
    ({                                                                                             \
        __asm__("" : "+r"(pointer));                                                               \
        if (!(pointer))                                                                            \
            __builtin_unreachable();                                                               \
        (pointer);                                                                                 \
    })

/* A 32-bit argument leaves the upper half clear, so that two make one word with nothing lost. */
#define MG_CACHE_WORD(argument)                                                                    \
    ((uint64_t)(intptr_t)(argument)&UINT64_MAX >> (64 - 8 * sizeof(__typeof__(argument))))

MG_INLINE uint64_t mg_cache_generation_now(void)
{
    return __atomic_load_n(&mg_cache_generation, __ATOMIC_RELAXED);
}

/* `detail` is a tag or a reduction. Take the fingerprint before any look-up, so that a change of
   generation makes the result out of date. */
MG_INLINE uint64_t mg_cache_fingerprint(unsigned call, uint64_t path, uint64_t comm,
                                        uint64_t datatype, uint64_t peer, uint64_t detail)
{
    return ((datatype << 32 | datatype >> 32) + comm) * mg_cache_factors[0] +
           ((peer << 32 | peer >> 32) + detail) * mg_cache_factors[1] +
           path * ((2 * call + 1) * MG_HASH_MULTIPLIER) + mg_cache_generation_now();
}

/* An entry may be in either of two slots. */
MG_INLINE struct mg_cache_entry *mg_cache_slot(struct mg_cache *cache, uint64_t fingerprint,
                                               unsigned choice)
{
    struct mg_cache_entry *cached =
        &cache->entries[(fingerprint << choice * MG_CACHE_BITS) >> (64 - MG_CACHE_BITS)];

    return MG_IN_ONE_REGISTER(cached);
}

MG_INLINE struct mg_cache_entry *mg_cache_find(struct mg_cache *cache, uint64_t fingerprint)
{
    struct mg_cache_entry *cached = mg_cache_slot(cache, fingerprint, 0);

    if (MG_LIKELY(cached->fingerprint == fingerprint))
        return cached;
    cached = mg_cache_slot(cache, fingerprint, 1);
    return cached->fingerprint == fingerprint ? cached : NULL;
}

MG_INLINE bool mg_cache_can_resize(const struct mg_cache_entry *cached, int64_t count)
{
    return cached->type && count > 0;
}

void mg_cache_resize(struct mg_cache_entry *cached, int64_t count);

/* The entry for a call, resized if need be; null if it must be made. */
MG_INLINE struct mg_cache_entry *mg_cache_find_sized(struct mg_cache *cache, uint64_t fingerprint,
                                                     int64_t count)
{
    struct mg_cache_entry *cached = mg_cache_find(cache, fingerprint);

    if (MG_UNLIKELY(!cached) || MG_LIKELY(cached->count == count))
        return cached;
    if (!mg_cache_can_resize(cached, count))
        return NULL;
    mg_cache_resize(cached, count);
    cached->guard = 0; /* its `args` have the old count */
    return cached;
}

/* Begins an entry, and the caller fills in the rest. Never null. */
struct mg_cache_entry *mg_cache_claim(struct mg_cache *cache, uint64_t fingerprint, int64_t count);

MG_INLINE struct mg_cache_entry *mg_cache_entry_of(const struct mg_frame *frame)
{
    return MG_CONTAINER_OF(frame, struct mg_cache_entry, frame);
}

/* Whether the frame is that of an entry. */
static inline bool mg_cache_owns(const struct mg_cache *cache, const struct mg_frame *frame)
{
    return (uintptr_t)frame - (uintptr_t)cache < sizeof *cache;
}
