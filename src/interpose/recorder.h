/* Writes a thread's calls into the record, and guards the tables that its threads share.
   Application thread.

   Whatever steers the back end is kept in private memory, and the record only gets copies. */
#ifndef MG_INTERPOSE_RECORDER_H
#define MG_INTERPOSE_RECORDER_H

#include "interpose/plans.h"
#include "record/context.h"
#include "record/layout.h"

#include <pthread.h>

struct mg_recorder {
    struct mg_thread_record
        *shown; /* in the record, or on the heap for a thread that found no slot */
    struct mg_plan *plans;
    uint32_t index;
    uint32_t cursors[2]; /* in the two halves of the ring */
    uint32_t next_missed;
    uint64_t polled[MG_RECORD_POLLS]; /* a key for each entry of `missed` */
};

/* A call that was in progress when a user callback began. */
struct mg_suspended {
    struct mg_op *slot; /* null if there was none */
    struct mg_op op, second;
    uint32_t phase;
};

#pragma GCC visibility push(hidden)
extern struct mg_record *mg_record; /* null until MPI starts, and for good if none can be had */
extern bool mg_tables_are_shared;
extern pthread_mutex_t mg_tables_mutex;
#pragma GCC visibility pop

/* The calling thread's recorder, made at its first use. Null without a record or memory. */
struct mg_recorder *mg_recorder_get(void);

/* While user code runs inside an MPI call, the thread is shown as outside MPI. */
void mg_recorder_suspend(struct mg_suspended *saved);
void mg_recorder_resume(const struct mg_suspended *saved);

/* For mg_recorder_miss. */
struct mg_op *mg_recorder_miss_again(struct mg_recorder *recorder, uint64_t key);

void mg_record_add_gap(enum mg_gap gap);
void mg_record_set_phase(enum mg_phase phase);

/* Zeroed memory, or null. Keeps errno. */
void *mg_tables_alloc(size_t bytes);

/* Only a rank with several threads in MPI pays for the lock. Never call MPI while holding it: MPI
   may hold a lock of its own around a callback that wants this one. */
MG_INLINE bool mg_tables_lock(void)
{
    bool shared = __atomic_load_n(&mg_tables_are_shared, __ATOMIC_RELAXED);

    if (MG_UNLIKELY(shared))
        pthread_mutex_lock(&mg_tables_mutex);
    return shared;
}

MG_INLINE void mg_tables_unlock(bool locked)
{
    if (MG_UNLIKELY(locked))
        pthread_mutex_unlock(&mg_tables_mutex);
}

MG_INLINE void mg_recorder_publish(struct mg_recorder *recorder, uint64_t progress)
{
    __atomic_store_n(&recorder->shown->progress, progress, __ATOMIC_RELEASE);
}

/* Always odd, also when a longjmp has skipped the end of the previous call. */
MG_INLINE uint64_t mg_recorder_next_order(const struct mg_recorder *recorder)
{
    return (recorder->shown->progress + 1) | 1;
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

MG_INLINE struct mg_op *mg_recorder_advance(struct mg_recorder *recorder, bool collective)
{
    uint32_t index =
        recorder->cursors[!collective]++ % MG_RECORD_RING + (collective ? 0 : MG_RECORD_RING);

    recorder->shown->current = index;
    return &recorder->shown->ring[index];
}

/* Takes the next entry of the ring, for the caller to fill before mg_recorder_enter. */
MG_INLINE struct mg_op *mg_recorder_prepare(struct mg_recorder *recorder, bool collective,
                                            uint64_t site, unsigned call, enum mg_op_kind kind)
{
    struct mg_op *op = mg_recorder_advance(recorder, collective);

    mg_op_clear(op, site, mg_recorder_next_order(recorder), call, kind);
    return op;
}

/* The same, filled from a plan. */
MG_INLINE struct mg_op *mg_recorder_follow(struct mg_recorder *recorder, bool collective,
                                           const struct mg_plan *plan)
{
    uint64_t order = mg_recorder_next_order(recorder);
    struct mg_op *op = mg_recorder_advance(recorder, collective);

    *op = plan->op;
    op->order = order;
    return op;
}

MG_INLINE void mg_recorder_enter(struct mg_recorder *recorder)
{
    mg_recorder_publish(recorder, mg_recorder_next_order(recorder));
}

/* Comes before a call's bookkeeping, so that a thread is never seen waiting for a message that has
   already been counted. */
MG_INLINE void mg_recorder_leave(struct mg_recorder *recorder)
{
    mg_recorder_publish(recorder, (recorder->shown->progress | 1) + 1);
}

/* Counts a miss. `what` tells one poll of a loop from another at the same site. Returns an entry
   for the caller to fill if this poll is new since the thread's last progress, and otherwise null.
 */
MG_INLINE struct mg_op *mg_recorder_miss(struct mg_recorder *recorder, uint64_t site, uint64_t what)
{
    uint64_t key = recorder->shown->progress * MG_HASH_MULTIPLIER + site + what;

    recorder->shown->polls++;
    return MG_LIKELY(recorder->polled[0] == key) ? NULL : mg_recorder_miss_again(recorder, key);
}

#endif
