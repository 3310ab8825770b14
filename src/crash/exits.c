/* Notices a rank that exits with MPI still open. Application thread or signal handler.

   Programs may finalize in an exit handler or a destructor, so the check comes last of all. A
   handler that is registered before main runs after the libraries' destructors. */
#include "crash/crash.h"
#include "crash/dying.h"
#include "crash/process.h"
#include "malloc_guard/malloc_guard.h"
#include "rank/context.h"
#include "rank/loader/next.h"
#include "rank/rank.h"
#include "rank/unwind/unwind.h"

#include <stdio.h>
#include <stdlib.h>

enum { MOST_FRAMES_TO_CALL = 48, STATUS_MASK = 0xff };

/* MPI itself exits on a call before MPI_Init or after MPI_Finalize. */
static bool is_inside_mpi(void)
{
    const struct mg_frame *frame = mg_context.frame;
    uint64_t frames[MOST_FRAMES_TO_CALL];
    size_t count = frame ? mg_unwind_here(frames, MG_LENGTH(frames)) : 0;
    for (size_t i = 0; i < count; i++)
        if (frames[i] == frame->site)
            return true;
    return false;
}

static bool is_untimely(int status)
{
    const struct mg_record *record = mg_rank_record();
    uint32_t phase = record ? record->mpi.phase : MG_PHASE_BEFORE_INIT;
    if (phase != MG_PHASE_BEFORE_INIT && phase != MG_PHASE_FINALIZED)
        return true;
    return status != 0 &&
           (is_inside_mpi() || (phase == MG_PHASE_BEFORE_INIT && mg_malloc_was_just_refused()));
}

/* The rank is about to wait, and the launcher may kill it before exit has flushed its output. */
static void flush_output(void)
{
    if (ftrylockfile(stdout) == 0) {
        fflush_unlocked(stdout);
        funlockfile(stdout);
    }
}

static void note_exit(int status, uint32_t flags, bool flushes)
{
    if (!mg_crash_is_watched())
        return;
    mg_dying_yield();
    if (!mg_crash_process.uses_mpi)
        return;
    bool untimely = is_untimely(status & STATUS_MASK);
    if (!untimely &&
        (mg_crash_process.called_mpi || mg_rank_record() || !mg_before_init_may_be_awaited()))
        return;
    if (flushes)
        flush_output();
    if (!untimely) {
        flags |= MG_DEATH_IF_AWAITED;
        mg_rank_open_to_leave();
        mg_rank_note_modules();
    }
    mg_dying_report(&(struct mg_dying_cause){
        .kind = MG_DEATH_EXIT, .code = status & STATUS_MASK, .flags = flags });
    if (!untimely)
        mg_rank_remove_job_if_unwatched();
}

static void after_exit_handlers(int status, void *unused)
{
    (void)unused;
    note_exit(status, 0, true);
}

static void after_quick_exit_handlers(void)
{
    note_exit(0, MG_DEATH_NO_STATUS, false);
}

void mg_exits_start(void)
{
    on_exit(after_exit_handlers, NULL);
    at_quick_exit(after_quick_exit_handlers);
}

MG_DEFINE_NEXT(_exit)

MG_EXPORT void _exit(int status)
{
    note_exit(status, 0, false);
    next__exit()(status);
    __builtin_unreachable();
}

MG_EXPORT void _Exit(int status)
{
    _exit(status);
}
