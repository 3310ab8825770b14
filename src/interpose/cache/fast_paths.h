/* The table of fast paths: calls that the program repeats, ready to be recorded with a few stores.
   Application thread, and only while a single thread of the rank uses MPI.

   A fast wrapper hashes everything that the record's entry depends on into a fingerprint: the call,
   its site, the arguments that describe the message, the generation of the call cache, and the
   thread's context. So one comparison shows that the call is a repeat, and also that it is neither
   nested nor from another thread. Any other call goes to the general wrapper, which afterwards
   offers it to this table.

   Two different calls have the same fingerprint only if a 64-bit hash collides. The digests of
   collectives accept the same risk. */
#pragma once

#include "interpose/entry/entry.h"
#include "interpose/objects/channels.h"
#include "interpose/objects/digest.h"

/* Hides from the compiler how a value was computed, so that it keeps the value and not its
   inputs. */
#define MG_HIDE_ORIGIN(value) __asm__("" : "+r"(value))

enum { MG_FAST_PATH_ARGS = 7 };

struct mg_fast_path {
    _Alignas(64) uint64_t fingerprint;
    uint64_t mark;                    /* identifies its template in the record */
    struct mg_frame frame;            /* with the `args` below */
    void *next;                       /* the function to forward to */
    uint64_t args[MG_FAST_PATH_ARGS]; /* of the latest call; none is a Fortran sentinel */
    union {
        struct {
            struct mg_route route; /* a fast request points to this */
            uint64_t *completions; /* the counter of completed messages */
            char latest[sizeof(struct mg_channel) - offsetof(struct mg_channel, last_bytes)];
        } message;
        struct mg_deferred collective;
        uint64_t poll_progress; /* the thread's `progress` at the last recorded miss */
    };
};

#pragma GCC visibility push(hidden)
extern struct mg_fast_path mg_fast_paths[1 << MG_TEMPLATE_BITS];
extern uint64_t mg_fingerprint_factors[2]; /* not constants, which would cost a load */
#pragma GCC visibility pop

/* A 32-bit argument leaves the upper half clear, so that two make one word with nothing lost. */
#define MG_FINGERPRINT_WORD(argument)                                                              \
    (MG_WORD(argument) & UINT64_MAX >> (64 - 8 * sizeof(__typeof__(argument))))

MG_INLINE uint64_t mg_fingerprint_pair(uint64_t first, uint64_t second)
{
    return (first << 32 | first >> 32) + second;
}

/* The products are independent, so the processor computes them in parallel. The terms that are not
   multiplied are the same for all of a thread's fast paths. */
MG_INLINE uint64_t mg_fingerprint(unsigned call, uint64_t caller, uint64_t a, uint64_t b,
                                  uint64_t c, uint64_t d, uint64_t e)
{
    uint64_t site = caller + mg_context.shim.fresh_site;

    return mg_fingerprint_pair(a, b) * mg_fingerprint_factors[0] +
           mg_fingerprint_pair(c, d) * mg_fingerprint_factors[1] +
           mg_fingerprint_pair(e, site) * (mg_hash_word(call) | 1) + MG_WORD(mg_context.frame) +
           MG_WORD(mg_context.recorder) + mg_cache_generation;
}

/* A fast path may be in either of two places. */
MG_INLINE unsigned mg_fast_path_index(uint64_t fingerprint, unsigned choice)
{
    return (fingerprint << choice * MG_TEMPLATE_BITS) >> (64 - MG_TEMPLATE_BITS);
}

MG_INLINE struct mg_fast_path *mg_fast_path_find(uint64_t fingerprint)
{
    struct mg_fast_path *fast_path = &mg_fast_paths[mg_fast_path_index(fingerprint, 0)];

    MG_HIDE_ORIGIN(fast_path);
    if (MG_UNLIKELY(fast_path->fingerprint != fingerprint)) {
        fast_path = &mg_fast_paths[mg_fast_path_index(fingerprint, 1)];
        MG_HIDE_ORIGIN(fast_path);
        if (fast_path->fingerprint != fingerprint)
            return NULL;
    }
    if (!fast_path)
        __builtin_unreachable();
    return fast_path;
}

/* Whether the frame belongs to a fast call. */
static inline bool mg_fast_paths_own(const struct mg_frame *frame)
{
    return MG_WORD(frame->args) - MG_WORD(mg_fast_paths) < sizeof mg_fast_paths;
}

/* The general wrapper calls one of these when the call has succeeded, before it leaves. */
void mg_send_offer_fast_path(const struct mg_active *active, uint64_t fingerprint);
void mg_recv_offer_fast_path(const struct mg_active *active, uint64_t fingerprint);
void mg_collective_offer_fast_path(const struct mg_active *active, uint64_t fingerprint);
void mg_wait_offer_fast_path(const struct mg_active *active, uint64_t fingerprint);
void mg_iprobe_offer_fast_path(const struct mg_active *active, uint64_t fingerprint);

/* Turns the fast paths off for good. None is changed afterwards, so one that is in use stays
   valid. */
void mg_fast_paths_close(void);
