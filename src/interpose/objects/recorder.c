/* Gives threads their slots in the record, and takes them back. Application thread. */
#include "interpose/objects/recorder.h"

#include "crash/crash.h"
#include "interpose/cache/sole_thread.h"
#include "interpose/objects/request_slots.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The memory of a thread that found no slot in the record. Readers do not know its index. */
struct hidden_thread {
    struct mg_recorder recorder;
    struct mg_thread_record published;
};

MG_HOT_DATA struct mg_record *mg_record;

/* By slot. A recorder stays for the slot's next thread, and is free while `published` is null. */
static struct mg_recorder *recorders[MG_RECORD_THREADS];

static pthread_mutex_t slots_mutex = PTHREAD_MUTEX_INITIALIZER;
static uint32_t slots_used, live_threads, hidden_threads;
static pthread_key_t exit_key;
static bool has_exit_key;
static MG_THREAD_LOCAL struct mg_recorder *own;

void mg_record_add_gap(enum mg_gap gap)
{
    __atomic_fetch_or(&mg_record->mpi.gaps, gap, __ATOMIC_RELAXED);
}

void mg_record_set_phase(enum mg_phase phase)
{
    __atomic_store_n(&mg_record->mpi.phase, phase, __ATOMIC_RELEASE);
}

static void release(void *value)
{
    struct mg_recorder *recorder = value;

    own = mg_context.recorder = NULL;
    mg_context.latest = NULL;
    pthread_mutex_lock(&slots_mutex);
    live_threads--;
    if (recorder->index < MG_RECORD_THREADS) {
        mg_recorder_leave(recorder);
        recorder->published->tid = 0;
        recorder->published = NULL;
    } else {
        if (--hidden_threads == 0)
            __atomic_fetch_and(&mg_record->mpi.gaps, ~(uint32_t)MG_GAP_THREADS, __ATOMIC_RELAXED);
        munmap(recorder, sizeof(struct hidden_thread));
    }
    pthread_mutex_unlock(&slots_mutex);
}

/* Most of a recorder is never touched, so it is not taken from the heap. */
static void *map(size_t bytes)
{
    int saved_errno = errno;
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    errno = saved_errno;
    return memory == MAP_FAILED ? NULL : memory;
}

/* A slot's progress counter is not reset, so that no sample or token of its last thread can be
   taken for one of the new thread. */
static struct mg_recorder *claim_slot(void)
{
    for (uint32_t index = 0; index < MG_RECORD_THREADS; index++) {
        if (!recorders[index] && !(recorders[index] = map(sizeof(struct mg_recorder))))
            break;
        struct mg_recorder *recorder = recorders[index];

        if (recorder->published)
            continue;
        recorder->index = index;
        recorder->trail = index == 0 ? &mg_record->trail : NULL;
        recorder->published = &mg_record->threads[index];
        memset(recorder->published->ring, 0, sizeof recorder->published->ring);
        recorder->published->tid = (uint32_t)syscall(SYS_gettid);
        if (index >= slots_used)
            mg_record->mpi.threads_used = slots_used = index + 1;
        return recorder;
    }
    return NULL;
}

static struct mg_recorder *claim_hidden(void)
{
    struct hidden_thread *hidden = map(sizeof *hidden);

    if (!hidden)
        return NULL;
    mg_record_add_gap(MG_GAP_THREADS);
    hidden_threads++;
    hidden->recorder.index = MG_RECORD_THREADS;
    hidden->recorder.published = &hidden->published;
    return &hidden->recorder;
}

/* A second thread makes the tables shared at any thread level, so that a program that breaks its
   level does not corrupt them. */
static void admit(struct mg_recorder *recorder)
{
    static const struct mg_recorder *previous;

    recorder->context = &mg_context;
    if (++live_threads > 1) {
        mg_tables_share();
        mg_sole_thread_end(previous);
    } else if (!has_exit_key) {
        mg_sole_thread_end(recorder); /* nothing would say when its context has gone */
    }
    previous = recorder;
}

static struct mg_recorder *claim(void)
{
    pthread_mutex_lock(&slots_mutex);
    if (!has_exit_key)
        has_exit_key = pthread_key_create(&exit_key, release) == 0;
    if (!slots_used)
        mg_request_slots_open();
    struct mg_recorder *recorder = claim_slot();
    if (!recorder)
        recorder = claim_hidden();
    if (recorder)
        admit(recorder);
    pthread_mutex_unlock(&slots_mutex);
    return recorder;
}

struct mg_recorder *mg_recorder_get(void)
{
    if (MG_LIKELY(own) || !mg_record)
        return own;
    own = claim();
    if (!own) {
        mg_record_add_gap(MG_GAP_CALLS);
        return NULL;
    }
    mg_places_adopt(&own->places);
    if (has_exit_key)
        pthread_setspecific(exit_key, own);
    mg_crash_adopt_thread();
    return own;
}

struct mg_recorder *mg_recorder_peek(void)
{
    return own;
}

struct mg_op *mg_recorder_add_poll(struct mg_recorder *recorder, uint64_t key,
                                   const struct mg_frame *frame, enum mg_op_kind kind)
{
    struct mg_op *missed = recorder->published->missed;

    for (uint32_t i = 1; i < MG_RECORD_POLLS; i++)
        if (recorder->polled[i] == key)
            return NULL;
    if (missed[0].order != recorder->published->progress)
        recorder->next_missed = 0;
    uint32_t index = recorder->next_missed++ % MG_RECORD_POLLS;
    recorder->polled[index] = key;
    mg_op_clear(&missed[index], frame->path, recorder->published->progress, frame->call, kind);
    return &missed[index];
}

void mg_recorder_suspend(struct mg_suspended *saved)
{
    int index = own ? mg_thread_find_call(own->published) : -1;

    saved->slot = index >= 0 ? &own->published->ring[index] : NULL;
    if (!saved->slot)
        return;
    saved->op = *saved->slot;
    saved->second = own->published->second;
    saved->phase = mg_record->mpi.phase;

    /* MPICH runs MPI_COMM_WORLD's delete callbacks after those of MPI_COMM_SELF. */
    if (saved->phase == MG_PHASE_FINALIZING)
        mg_record_set_phase(MG_PHASE_FINALIZE_CALLBACKS);
    mg_recorder_leave(own);
}

void mg_recorder_resume(const struct mg_suspended *saved)
{
    if (!saved->slot)
        return;
    uint64_t order = mg_recorder_next_order(own);

    *saved->slot = saved->op;
    saved->slot->order = order;

    /* Its requests are still marked as awaited under the call's old number. */
    if (saved->op.kind == MG_OP_WAIT_ALL || saved->op.kind == MG_OP_WAIT_ANY)
        saved->slot->flags |= MG_OP_UNKNOWN_REQUEST;
    if (saved->second.order == saved->op.order) {
        own->published->second = saved->second;
        own->published->second.order = order;
    }
    if (saved->phase == MG_PHASE_FINALIZING)
        mg_record_set_phase(MG_PHASE_FINALIZING);
    mg_recorder_enter(own);
}
