/* Decides whether a rank's death followed from a lack of memory. Monitor or offline.

   Many correct programs are refused memory and carry on, so a refusal alone proves nothing. It must
   fit the way the rank died, and the program must show no sign of having dealt with it. */
#include "postmortem/memory_parts.h"

#include "calls/calls.h"

#include <errno.h>
#include <signal.h>
#include <string.h>

enum {
    /* How soon after a refusal a failure must come to count as its result. Runtimes print a
       backtrace before they exit, which takes a while on a busy host. */
    FAULT_WITHIN_MS = 2000,
    EXIT_WITHIN_MS = 5000,

    /* Fields and Fortran's lower bounds put a null block's accesses a little outside it. */
    NULL_MARGIN_BYTES = 64 << 10,

    /* MPI maps its pools and stacks in steps of several MiB, and MPI_Init whole libraries. */
    MPI_STEP_BYTES = 16 << 20,
    INIT_STEP_BYTES = 64 << 20,

    BUFFER_ERROR_CLASS = 1, /* MPI_ERR_BUFFER, under every ABI */
};

/* Programs and libraries are mapped above this, whatever the size of the block that was refused. */
#define NULL_REACH_BYTES (UINT64_C(1) << 38)

static bool has_died(const struct mg_rank *rank)
{
    return rank->death && rank->death->kind != MG_DEATH_NONE && rank->memory &&
           rank->memory->at_death.at_ms;
}

bool mg_memory_mpi_failed(const struct mg_rank *rank)
{
    const struct mg_death *death = rank->death;
    if (!death || death->kind == MG_DEATH_NONE || death->kind == MG_DEATH_MPI_ABORT)
        return false;
    return (death->call || death->kind == MG_DEATH_MPI_ERROR) && !death->sender_pid &&
           !(death->flags & (MG_DEATH_BAD_ARGUMENT | MG_DEATH_TRUNCATED));
}

static bool faulted_on_null(const struct mg_death *death, uint64_t bytes)
{
    if (death->kind != MG_DEATH_SIGNAL || death->signal != SIGSEGV ||
        (death->code != SEGV_MAPERR && death->code != SEGV_ACCERR) ||
        death->flags & MG_DEATH_STACK_OVERFLOW)
        return false;
    uint64_t reach_bytes = bytes < NULL_REACH_BYTES ? bytes : NULL_REACH_BYTES;
    return death->address + NULL_MARGIN_BYTES < reach_bytes + 2 * (uint64_t)NULL_MARGIN_BYTES;
}

/* Progress is odd inside a call: the one that was refused may end, and the next one begin. */
static bool made_no_call_since(const struct mg_refusal *refusal, uint64_t progress)
{
    return progress <= ((refusal->stock.progress + 1) | 1);
}

static bool came_straight_after(const struct mg_refusal *refusal,
                                const struct mg_memory_stock *at_death, uint64_t within_ms)
{
    return at_death->at_ms - refusal->stock.at_ms <= within_ms &&
           (at_death->tid != refusal->stock.tid || made_no_call_since(refusal, at_death->progress));
}

static bool in_the_same_call(const struct mg_refusal *refusal, const struct mg_rank *rank)
{
    const struct mg_memory_stock *at_death = &rank->memory->at_death;
    return refusal->call && refusal->call == rank->death->call &&
           refusal->stock.tid == at_death->tid && refusal->stock.progress == at_death->progress;
}

/* The C library gives a reason when it aborts, and only a failed assertion can be about a refusal.
 */
static bool libc_found_damage(const struct mg_death *death)
{
    return death->text[0] && !strstr(death->text, "Assertion");
}

/* MPI's own threads are in no MPI call, and may crash in any way after they get a null pointer. */
static bool broke_mpi_thread(const struct mg_job *job, const struct mg_refusal *refusal,
                             const struct mg_rank *rank)
{
    const struct mg_location *caller = mg_locations_find(&job->locations, refusal->frames[0]);
    return !refusal->call && caller && caller->owner == MG_OWNER_MPI &&
           rank->death->kind == MG_DEATH_SIGNAL && refusal->stock.tid == rank->death->tid &&
           came_straight_after(refusal, &rank->memory->at_death, FAULT_WITHIN_MS);
}

static bool explains(const struct mg_job *job, const struct mg_refusal *refusal,
                     const struct mg_rank *rank)
{
    if (refusal->flags & MG_REFUSAL_FATAL)
        return true;
    if (!has_died(rank) || rank->death->sender_pid)
        return false;

    const struct mg_death *death = rank->death;
    const struct mg_memory_stock *at_death = &rank->memory->at_death;
    bool mpi_failed = mg_memory_mpi_failed(rank);
    if (in_the_same_call(refusal, rank) && (mpi_failed || refusal->allocator == MG_ALLOCATOR_MPI ||
                                            refusal->allocator == MG_ALLOCATOR_WINDOW))
        return true;
    if (broke_mpi_thread(job, refusal, rank))
        return true;

    if (refusal->flags & MG_REFUSAL_PASSED_OVER)
        return false;
    if (refusal->flags & MG_REFUSAL_RAISED && death->kind != MG_DEATH_MPI_ERROR &&
        (!death->signal || death->signal == SIGABRT))
        return true;

    bool replaced = refusal->flags & MG_REFUSAL_REPLACED;
    bool released = refusal->flags & MG_REFUSAL_RELEASED;
    bool used_null = faulted_on_null(death, mg_memory_refused_bytes(refusal)) ||
                     (death->kind == MG_DEATH_MPI_ERROR && death->code == BUFFER_ERROR_CLASS);
    if (used_null)
        return refusal->flags & MG_REFUSAL_UNCHECKED ||
               (!replaced && !released && came_straight_after(refusal, at_death, FAULT_WITHIN_MS));

    if (replaced || !came_straight_after(refusal, at_death, EXIT_WITHIN_MS))
        return false;

    /* A program may free memory before it exits, but not before it aborts. */
    if (death->kind == MG_DEATH_EXIT || death->kind == MG_DEATH_MPI_ABORT)
        return !death->signal;
    if (death->kind == MG_DEATH_SIGNAL && death->signal == SIGABRT && !released)
        return !libc_found_damage(death);
    return mpi_failed && refusal->call;
}

const struct mg_refusal *mg_memory_fatal_refusal(const struct mg_job *job,
                                                 const struct mg_rank *rank)
{
    const struct mg_refusal *best = NULL;

    /* Once memory has run out, the small requests of the error path fail too. So the largest is the
       cause. */
    for (size_t i = 0; rank->memory && i < MG_MEMORY_REFUSALS; i++) {
        const struct mg_refusal *refusal = &rank->memory->refusals[i];
        if (refusal->number && explains(job, refusal, rank) &&
            (!best || mg_memory_refused_bytes(refusal) > mg_memory_refused_bytes(best)))
            best = refusal;
    }
    return best;
}

static bool stands_at(const struct mg_refusal *refusal, const struct mg_thread *thread,
                      bool also_before)
{
    if (!refusal->number || thread->tid != refusal->stock.tid)
        return false;
    if (refusal->call && thread->activity != MG_ACTIVITY_OUTSIDE &&
        thread->progress == refusal->stock.progress)
        return true;
    return also_before && !(refusal->flags & MG_REFUSAL_REPLACED) &&
           made_no_call_since(refusal, thread->progress);
}

const struct mg_refusal *mg_memory_standing_refusal(const struct mg_rank *rank, bool also_before)
{
    for (size_t i = 0; rank->memory && i < MG_MEMORY_REFUSALS; i++)
        MG_EACH (thread, rank->threads)
            if (stands_at(&rank->memory->refusals[i], thread, also_before))
                return &rank->memory->refusals[i];
    return NULL;
}

/* What a call that allocates a window may have to map: the shares of all ranks of the host. */
static uint64_t window_bytes(const struct mg_job *job, const struct mg_rank *rank)
{
    const struct mg_death *death = rank->death;
    if (!mg_call_matches(death->call, MG_CALL_Win_allocate) &&
        !mg_call_matches(death->call, MG_CALL_Win_allocate_shared))
        return 0;
    if (!death->argument_count || (int64_t)death->arguments[0].value < 0)
        return 0;

    uint64_t neighbours = 0, bytes;
    MG_EACH (other, job->ranks)
        neighbours += other->host == rank->host;
    return __builtin_mul_overflow(death->arguments[0].value, neighbours, &bytes) ? UINT64_MAX
                                                                                 : bytes;
}

enum mg_limit mg_memory_fatal_limit(const struct mg_job *job, const struct mg_rank *rank)
{
    if (!has_died(rank))
        return MG_LIMIT_SYSTEM;

    const struct mg_death *death = rank->death;
    const struct mg_memory_stock *stock = &rank->memory->at_death;
    if (death->flags & MG_DEATH_STACK_OVERFLOW) {
        bool had_room = death->stack_used_bytes + NULL_MARGIN_BYTES < death->stack_limit_bytes;
        uint64_t stack_bytes = death->stack_used_bytes + NULL_MARGIN_BYTES;
        return had_room && death->flags & MG_DEATH_MAIN_THREAD
                   ? mg_memory_limit_passed(stock, stack_bytes)
                   : MG_LIMIT_SYSTEM;
    }

    /* Open MPI reports a window that it cannot map as an invalid window. */
    enum mg_limit window_limit = mg_memory_limit_passed(stock, window_bytes(job, rank));
    if (window_limit != MG_LIMIT_SYSTEM && !death->sender_pid)
        return window_limit;

    /* The only trace of a failed mmap is ENOMEM in errno. But any earlier refusal leaves that
       too. */
    bool mapping_failed = stock->error_number == ENOMEM && !rank->memory->refused;
    bool used_map_failed = death->kind == MG_DEATH_SIGNAL && death->address == UINT64_MAX;
    if (!mg_memory_mpi_failed(rank) && !used_map_failed)
        return MG_LIMIT_SYSTEM;
    if (mapping_failed)
        return mg_memory_limit_passed(stock, UINT64_MAX);
    return mg_memory_limit_passed(stock, rank->phase == MG_PHASE_IN_INIT ? INIT_STEP_BYTES
                                                                         : MPI_STEP_BYTES);
}
