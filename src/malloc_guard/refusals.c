/* Records refused requests, and what the thread did next. From that the postmortem tells whether
   the program handled a refusal or died of it. Application thread, inside the allocator, with no
   memory left. */
#include "malloc_guard/refusals.h"

#include "base/clock.h"
#include "base/message.h"
#include "malloc_guard/aftermath/aftermath.h"
#include "malloc_guard/heap_profile.h"
#include "malloc_guard/limits.h"
#include "malloc_guard/malloc_guard.h"
#include "malloc_guard/state.h"
#include "rank/context.h"
#include "rank/python/python.h"
#include "rank/rank.h"

#include <dlfcn.h>
#include <errno.h>
#include <inttypes.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    /* Allocators map memory in steps, so a small request fails short of a limit. */
    GROWTH_STEP_BYTES = 16 << 20,

    /* A later block counts as a replacement for the refused one if it is asked for a few lines
       further on, or if it is too big to be an error message. */
    WATCHED_ALLOCATIONS = 8,
    NEARBY_CODE_BYTES = 256,
    REPLACEMENT_BYTES = 64 << 10,

    MOST_WARNINGS = 10,
    MOMENT_MS = 5000,
};

static struct mg_refusal refusals[MG_MEMORY_REFUSALS];
static uint64_t refused;
static _Atomic uint64_t latest_at_ms;

/* `number` goes last, since the rank may be killed at any instruction. */
static void publish(size_t index)
{
    struct mg_refusal *target = &mg_guard.figures->refusals[index];
    struct mg_refusal unnumbered = refusals[index];

    unnumbered.number = 0;
    *target = unnumbered;
    atomic_thread_fence(memory_order_release);
    target->number = refusals[index].number;
    mg_guard.figures->refused = refused;
}

/* Replaces the refusal with the same stack, or else the oldest. */
static void store(struct mg_refusal *refusal)
{
    size_t index = 0;

    pthread_mutex_lock(&mg_guard_lock);
    for (size_t i = 0; i < MG_MEMORY_REFUSALS; i++) {
        if (memcmp(refusals[i].frames, refusal->frames, sizeof refusal->frames) == 0) {
            refusal->repeats = refusals[i].repeats + 1;
            index = i;
            break;
        }
        if (refusals[i].number < refusals[index].number)
            index = i;
    }
    refusal->number = ++refused;
    refusals[index] = *refusal;
    publish(index);
    pthread_mutex_unlock(&mg_guard_lock);
    latest_at_ms = refusal->stock.at_ms;
}

/* Its innermost line of Python, or 0. */
static uint64_t python_frame_of(const struct mg_refusal *refusal)
{
    for (size_t i = 0; i < MG_MEMORY_FRAMES; i++)
        if (mg_python_is_frame(refusal->frames[i]))
            return refusal->frames[i];
    return 0;
}

/* A rank has no symbols at hand, so it gives a native place as addr2line takes it. */
static void describe_place(char *text, size_t text_bytes, const struct mg_refusal *refusal)
{
    const struct mg_record *record = mg_rank_record();
    struct mg_python_source line;
    if (record && mg_python_lines_read(&record->python, python_frame_of(refusal), &line)) {
        snprintf(text, text_bytes, "%s:%" PRIu32, line.file, line.line);
        return;
    }

    uintptr_t address = (refusal->call ? mg_context.frame->site : refusal->frames[0]) - 1;
    Dl_info symbol;
    struct link_map *module = NULL;
    bool known = dladdr1((void *)address, &symbol, (void **)&module, RTLD_DL_LINKMAP);
    snprintf(text, text_bytes, "%s+0x%" PRIxPTR, known ? symbol.dli_fname : "",
             address - (known ? module->l_addr : 0));
}

static void warn(const struct mg_refusal *refusal)
{
    static atomic_uint warnings;
    if (refusal->repeats || warnings++ >= MOST_WARNINGS)
        return;

    char who[32], size[48], place[MG_PYTHON_FILE_BYTES + 32];
    char obstacle[128] = "the system has no more to give";
    const struct mg_record *record = mg_rank_record();
    if (record && record->header.world_rank >= 0)
        snprintf(who, sizeof who, "rank %" PRId32, record->header.world_rank);
    else
        snprintf(who, sizeof who, "process %d", (int)getpid());
    if (mg_memory_refused_bytes(refusal) == UINT64_MAX && refusal->items > 1)
        snprintf(size, sizeof size, "%" PRIu64 " x %" PRIu64, refusal->items, refusal->item_bytes);
    else
        snprintf(size, sizeof size, "%" PRIu64, mg_memory_refused_bytes(refusal));
    if (mg_memory_limit_name(refusal->limit))
        snprintf(obstacle, sizeof obstacle,
                 "%s allows %" PRIu64 " bytes, and %" PRIu64 " are in use",
                 mg_memory_limit_name(refusal->limit),
                 mg_memory_limit_bytes(&refusal->stock, refusal->limit),
                 mg_memory_used_bytes(&refusal->stock, refusal->limit));
    else if (refusal->limit == MG_LIMIT_SIZE)
        strcpy(obstacle, "no block can be that large");
    describe_place(place, sizeof place, refusal);
    mg_message("%s was refused %s bytes by %s at %s: %s", who, size,
               mg_memory_allocator_name(refusal->allocator), place, obstacle);
}

/* The crash handler, or else the monitor, reports the death; the flag explains it. */
static _Noreturn void end_rank(void)
{
    mg_rank_open();
    mg_malloc_note_death();
    abort();
}

void mg_refusals_add(const struct mg_allocation *allocation, enum mg_limit limit)
{
    if (!mg_guard.uses_mpi)
        return;

    int saved_errno = errno;
    enum mg_malloc_mode mode = mg_rank_options()->malloc;
    struct mg_refusal refusal = {
        .items = allocation->items,
        .item_bytes = allocation->item_bytes,
        .stock = mg_limits_take_stock(),
        .call = mg_context.frame ? mg_context.frame->call : 0,
        .call_site = mg_context.frame ? mg_context.frame->path : 0,
        .allocator = (uint8_t)allocation->allocator,
        .limit = (uint8_t)limit,
        .flags = mode == MG_MALLOC_ABORT ? MG_REFUSAL_FATAL : 0,
    };
    uint64_t bytes = mg_memory_refused_bytes(&refusal);
    if (bytes > PTRDIFF_MAX)
        refusal.limit = MG_LIMIT_SIZE;
    else if (limit == MG_LIMIT_SYSTEM)
        refusal.limit = (uint8_t)mg_memory_limit_passed(&refusal.stock, bytes + GROWTH_STEP_BYTES);
    mg_heap_profile_unwind(refusal.frames, allocation->caller);
    store(&refusal);

    mg_guard_thread.refusal_number = refusal.number;
    mg_guard_thread.refused_caller = (uintptr_t)allocation->caller;
    mg_guard_thread.allocations_to_watch = WATCHED_ALLOCATIONS;
    mg_guard_thread.credit_bytes = 0;
    if (mode == MG_MALLOC_WARN)
        warn(&refusal);
    else if (mode == MG_MALLOC_ABORT)
        end_rank();
    errno = saved_errno;
}

/* What shows that the thread handled its latest refusal also holds for its earlier ones. */
static void flag_own_refusals(enum mg_refusal_flag flag)
{
    pthread_mutex_lock(&mg_guard_lock);
    uint32_t tid = 0;
    for (size_t i = 0; i < MG_MEMORY_REFUSALS; i++)
        if (refusals[i].number == mg_guard_thread.refusal_number)
            tid = refusals[i].stock.tid;
    for (size_t i = 0; tid && i < MG_MEMORY_REFUSALS; i++)
        if (refusals[i].stock.tid == tid)
            mg_guard.figures->refusals[i].flags = refusals[i].flags |= flag;
    pthread_mutex_unlock(&mg_guard_lock);
}

void mg_refusals_note_success(size_t bytes, const void *caller)
{
    struct mg_guard_thread *thread = &mg_guard_thread;
    if (mg_context.frame)
        return;

    /* If the caller is the same, it is a wrapper such as operator new, which also allocates
       error messages. */
    uintptr_t distance = (uintptr_t)caller - thread->refused_caller;
    bool nearby = thread->allocations_to_watch && distance && distance < NEARBY_CODE_BYTES;
    if (nearby || bytes >= REPLACEMENT_BYTES) {
        flag_own_refusals(MG_REFUSAL_REPLACED);
        thread->refusal_number = thread->allocations_to_watch = 0;
    } else if (thread->allocations_to_watch) {
        thread->allocations_to_watch--;
    }
}

void mg_refusals_note_release(void)
{
    if (!mg_context.frame)
        flag_own_refusals(MG_REFUSAL_RELEASED);
}

/* The machine code of an interpreter does not show what its program made of a refusal. A
   MemoryError that is in hand belongs to the latest one. */
static uint32_t review(const struct mg_refusal *refusal, const struct mg_death *death,
                       int error_number)
{
    uint64_t line =
        !refusal->call && refusal->stock.tid == death->tid ? python_frame_of(refusal) : 0;
    enum mg_python_fate fate = line ? mg_python_refusal_fate(line) : MG_PYTHON_FATE_UNKNOWN;
    if (fate == MG_PYTHON_FATE_RAISED && refusal->number == refused)
        return MG_REFUSAL_RAISED;

    uint32_t flags = mg_aftermath_review(refusal, death, error_number);
    return !flags && fate == MG_PYTHON_FATE_WENT_ON ? MG_REFUSAL_PASSED_OVER : flags;
}

void mg_malloc_review_refusals(const struct mg_death *death, int error_number)
{
    for (size_t i = 0; mg_guard.mode == MG_GUARD_ON && i < MG_MEMORY_REFUSALS; i++)
        if (refusals[i].number)
            mg_guard.figures->refusals[i].flags |= review(&refusals[i], death, error_number);
}

bool mg_malloc_was_just_refused(void)
{
    return mg_guard.mode == MG_GUARD_ON && latest_at_ms && mg_clock_ms() - latest_at_ms < MOMENT_MS;
}
