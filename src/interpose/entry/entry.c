/* The slow path into and out of a wrapper. Application thread. */
#include "interpose/entry/entry.h"

#include "interpose/cache/fast_calls.h"
#include "interpose/entry/hooks.h"
#include "interpose/errors/errors.h"
#include "malloc_guard/malloc_guard.h"
#include "rank/rank.h"
#include "rank/unwind/registers.h"

struct mg_hooks mg_hooks;

static bool seen_init;

bool mg_call_has_seen_init(void)
{
    return seen_init;
}

uint64_t mg_call_site(unsigned call, uint64_t caller)
{
    return mg_shim_site_is_for(call, __builtin_frame_address(0)) ? mg_context.shim.site : caller;
}

/* Whether `outer` is a call that is still in progress. A longjmp or an exception can skip a
   wrapper's exit. Its frame is then not above `inner` on the stack, or has been overwritten. */
static bool encloses(const struct mg_frame *outer, const struct mg_frame *inner)
{
    const uint64_t reach = 4 * sizeof(struct mg_active);

    if (mg_fast_owns(outer))
        return MG_WORD(outer->record) > MG_WORD(inner) &&
               outer->record[1] == mg_cache_entry_of(outer)->return_slot;
    return MG_WORD(outer) > MG_WORD(inner) && mg_call_exists(outer->call) &&
           MG_WORD(outer->args) - MG_WORD(outer) + reach < 2 * reach;
}

static void open_record(unsigned call)
{
    if (!mg_call_starts_mpi(call))
        return;
    seen_init = true;
    mg_record = mg_rank_open();
    if (mg_record)
        mg_malloc_attach();
}

void mg_call_suspend(struct mg_frame *frame, struct mg_suspended *saved)
{
    if (frame && mg_fast_owns(frame))
        mg_fast_interrupt(frame);
    else if (frame)
        frame->duties |= MG_FRAME_INTERRUPTED;
    mg_recorder_suspend(saved);
}

/* A frame that looks abandoned may still be live on another stack, and be using its cache entry. Or
   an error handler without a trampoline has thrown, as those of Open MPI's C++ bindings do. */
static void doubt_abandoned_call(struct mg_recorder *recorder, struct mg_frame *frame)
{
    int index = mg_thread_find_call(recorder->published);

    if (mg_fast_owns(frame))
        mg_fast_interrupt(frame);
    if (index >= 0) {
        mg_errors_doubt_call(&recorder->published->ring[index]);
        mg_recorder_leave(recorder);
    }
}

bool mg_call_enter_slowly(struct mg_active *active, unsigned call, const uint64_t *args,
                          const uint64_t *record, uint64_t sp, bool recorded)
{
    uint64_t site = mg_machine_code_address(record[1]);
    struct mg_frame *frame = &active->frame, *outer = mg_context.frame;

    *frame = (struct mg_frame){ site, site, args, .call = (uint16_t)call,
                                .duties = MG_FRAME_LEAVE_SLOWLY };
    active->next = mg_next[frame->call];
    if (!mg_shim_site_is_live(frame))
        mg_context.shim.fresh_site = 0;
    else if (mg_shim_site_is_for(frame->call, frame))
        mg_shim_site_take(frame);
    active->outer = outer && encloses(outer, frame) ? outer : NULL;
    if (outer && !active->outer && mg_context.recorder)
        doubt_abandoned_call(mg_context.recorder, outer);

    /* MPI never calls its own Fortran symbols. A call from Fortran is therefore from a callback of
       the program, which Open MPI's bindings registered without passing through a wrapper. */
    active->nested = active->outer && !frame->from_fortran;
    if (active->nested)
        return false;
    if (active->outer)
        mg_call_suspend(active->outer, &active->suspended);
    mg_context.frame = frame;

    if (MG_UNLIKELY(!mg_record))
        open_record(frame->call);
    active->recorder = recorded ? mg_recorder_get() : mg_recorder_peek();
    if (active->recorder && MG_UNLIKELY(active->recorder->published->recalled))
        mg_rank_rejoin();
    if (active->recorder && (recorded || mg_backend_is_strict))
        mg_call_find_path(active, &(struct mg_caller){ record, site, sp });
    if (mg_backend_is_strict)
        active->next = mg_hooks.intercept(active->next);
    else
        mg_context.recorder = active->recorder;
    return active->recorder && recorded;
}

int mg_call_leave_slowly(struct mg_frame *frame, int result)
{
    struct mg_active *active =
        frame->duties & MG_FRAME_LEAVE_SLOWLY ? (struct mg_active *)frame : NULL;
    struct mg_frame *outer = active ? active->outer : NULL;

    if (active && active->nested)
        return result;
    if (active && mg_backend_is_strict)
        mg_hooks.after_call();
    if (frame->duties & MG_FRAME_RAISE_ERROR)
        mg_errors_run_postponed();
    if (result != MPI_SUCCESS)
        mg_errors_note_returned(frame, result);
    if (outer)
        mg_recorder_resume(&active->suspended);
    mg_context.frame = outer;
    return result;
}
