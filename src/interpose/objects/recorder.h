/* Writes a thread's calls into the record. Application thread.

   The back end takes its decisions from private memory. The record only gets copies. */
#pragma once

#include "interpose/cache/call_cache.h"
#include "interpose/objects/tables.h"
#include "interpose/paths/places.h"
#include "rank/context.h"
#include "record/layout.h"

enum { MG_MEMO_BITS = 8 };

/* A thread's private state. No other thread reads it. */
struct mg_recorder {
    struct mg_thread_record *published; /* in the record, unless the thread found no slot */
    struct mg_trail *trail;             /* null except in the first thread */
    const struct mg_context *context;
    uint32_t index;
    bool in_collective;
    uint32_t next_missed;
    uint64_t polled[MG_RECORD_POLLS]; /* a key for each entry of `missed` */

    struct mg_memo {
        uint64_t key;
        void *found;
    } memos[1 << MG_MEMO_BITS]; /* see memo.h */
    struct mg_cache cache;
    struct mg_places places;
};

/* A call that was in progress when a user callback began. */
struct mg_suspended {
    struct mg_op *slot; /* null if there was none */
    struct mg_op op, second;
    uint32_t phase;
};

/* Null until MPI starts, and for good if none can be had. */
extern __attribute__((visibility("hidden"))) struct mg_record *mg_record;

/* The calling thread's recorder, made at its first use. Null without a record or memory. */
struct mg_recorder *mg_recorder_get(void);

/* The same, but null if the thread has none yet. */
struct mg_recorder *mg_recorder_peek(void);

/* While user code runs inside an MPI call, the thread is shown as outside MPI. */
void mg_recorder_suspend(struct mg_suspended *saved);
void mg_recorder_resume(const struct mg_suspended *saved);

/* A poll is a test or probe, and it misses if it finds nothing. This returns a cleared entry for
   such a poll, which the caller fills in. Null if the record has this poll already. */
struct mg_op *mg_recorder_add_poll(struct mg_recorder *recorder, uint64_t key,
                                   const struct mg_frame *frame, enum mg_op_kind kind);

void mg_record_add_gap(enum mg_gap gap);
void mg_record_set_phase(enum mg_phase phase);

MG_INLINE void mg_recorder_publish(struct mg_recorder *recorder, uint64_t progress)
{
    __atomic_store_n(&recorder->published->progress, progress, __ATOMIC_RELEASE);
}

/* The number of the thread's next call. It is always odd, also when a longjmp has skipped the end
   of the previous call. */
MG_INLINE uint64_t mg_recorder_next_order(const struct mg_recorder *recorder)
{
    return (recorder->published->progress + 1) | 1;
}

/* An operation with no communicator, peer or data. */
MG_INLINE void mg_op_clear(struct mg_op *op, uint64_t site, uint64_t order, unsigned call,
                           enum mg_op_kind kind)
{
    *op = (struct mg_op){ .site = site,
                          .order = order,
                          .peer = MG_PEER_NONE,
                          .call = (uint16_t)call,
                          .kind = (uint8_t)kind };
}

/* The entry of the ring for the thread's next call. */
MG_INLINE struct mg_op *mg_recorder_advance(struct mg_recorder *recorder, bool collective)
{
    if (!collective)
        return mg_thread_next_entry(recorder->published, mg_recorder_next_order(recorder) - 1);
    recorder->in_collective = true;
    return mg_thread_next_collective(recorder->published);
}

/* Takes the next entry of the ring, for the caller to fill before mg_recorder_enter. */
MG_INLINE struct mg_op *mg_recorder_prepare(struct mg_recorder *recorder, bool collective,
                                            uint64_t site, unsigned call, enum mg_op_kind kind)
{
    struct mg_op *op = mg_recorder_advance(recorder, collective);

    mg_op_clear(op, site, mg_recorder_next_order(recorder), call, kind);
    return op;
}

/* The same, filled from a cache entry. */
MG_INLINE struct mg_op *mg_recorder_follow(struct mg_recorder *recorder, bool collective,
                                           const struct mg_cache_entry *cached)
{
    struct mg_op *op = mg_recorder_advance(recorder, collective);

    *op = cached->op;
    op->order = mg_recorder_next_order(recorder);
    return op;
}

/* `trail` is a recorder's, and may be null. */
MG_INLINE void mg_recorder_add_step(struct mg_trail *trail, const struct mg_step *step)
{
    if (MG_UNLIKELY(!trail))
        return;
    mg_trail_add(trail, step);
}

static inline void mg_recorder_add_op(const struct mg_recorder *recorder, const struct mg_op *op)
{
    struct mg_step step = mg_step_of(op);

    mg_recorder_add_step(recorder->trail, &step);
}

MG_INLINE void mg_recorder_enter(struct mg_recorder *recorder)
{
    mg_recorder_publish(recorder, mg_recorder_next_order(recorder));
}

/* Call this before counting what the call has done, so that a thread is never seen waiting for a
   message that has already been counted. */
MG_INLINE void mg_recorder_leave(struct mg_recorder *recorder)
{
    uint64_t step = recorder->in_collective ? MG_RECORD_ROUND - 1 : 1;

    recorder->published->collectives += recorder->in_collective;
    recorder->in_collective = false;
    mg_recorder_publish(recorder, (recorder->published->progress | 1) + step);
}

/* A hash of a poll. It changes when the thread makes progress. The multipliers are odd, and small
   enough to be immediate operands. */
MG_INLINE uint64_t mg_recorder_poll_key(const struct mg_recorder *recorder, uint64_t place,
                                        uint64_t first, uint64_t second)
{
    return recorder->published->progress * 0x61c88647 + place + first * 0x27d4eb2f +
           second * 0x165667b1;
}

/* Counts a miss. If it returns true the poll may be new, and needs mg_recorder_add_poll. */
MG_INLINE bool mg_recorder_miss(struct mg_recorder *recorder, uint64_t key)
{
    recorder->published->polls++;
    return recorder->polled[0] != key;
}
