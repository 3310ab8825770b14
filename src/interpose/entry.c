/* The slow path into and out of a wrapper. Application thread. */
#include "interpose/entry.h"

#include "interpose/errors.h"
#include "malloc_guard/malloc_guard.h"
#include "record/session.h"
#include "usage_check/usage_check.h"

static bool seen_init;

bool mg_call_has_seen_init(void)
{
    return seen_init;
}

/* A note goes stale when its binding returns without calling the C function. */
static bool note_is_live(void)
{
    const struct mg_note *note = &mg_context.note;

    if (!note->fresh || note->stack < MG_WORD(__builtin_frame_address(0)))
        return false;
#if defined(__x86_64__)
    return *(const uint64_t *)note->stack == note->site;
#else
    return true;
#endif
}

/* A binding may make other C calls before the one that it stands for. */
static bool note_is_for(unsigned call)
{
    return note_is_live() && mg_call_matches(mg_stub_call(mg_context.note.stub), call);
}

uint64_t mg_call_site(unsigned call, uint64_t caller)
{
    return note_is_for(call) ? mg_context.note.site : caller;
}

static void take_note(struct mg_frame *frame)
{
    if (!note_is_live()) {
        mg_context.note.fresh = false;
    } else if (note_is_for(frame->call)) {
        mg_context.note.fresh = false;
        frame->site = mg_context.note.site;
        frame->from_fortran = true;
    }
}

/* A longjmp or an exception can skip a wrapper's exit. Its frame is then no longer above ours, or
   has been written over. */
static bool encloses(const struct mg_frame *outer, const struct mg_frame *inner)
{
    const uint64_t reach = 4 * sizeof(struct mg_active);

    return MG_WORD(outer) > MG_WORD(inner) &&
           MG_WORD(outer->args) - MG_WORD(outer) + reach < 2 * reach && mg_call_exists(outer->call);
}

static void open_record(unsigned call)
{
    if (call != MG_CALL_Init && call != MG_CALL_Init_thread && call != MG_CALL_Session_init)
        return;
    seen_init = true;
    mg_record = mg_session_open();
    if (mg_record)
        mg_malloc_attach();
}

bool mg_call_enter_slowly(struct mg_active *active, bool recorded)
{
    struct mg_frame *frame = &active->frame, *outer = mg_context.frame;

    active->frame.slow = true;
    active->next = mg_context.via_tool ? mg_tool[frame->call] : mg_next[frame->call];
    mg_context.via_tool = false;
    if (mg_context.note.fresh)
        take_note(frame);
    active->outer = outer && encloses(outer, frame) ? outer : NULL;

    /* MPI never calls its own Fortran symbols. Such a call is from a user callback that Open MPI's
       bindings registered behind our back. */
    active->nested = active->outer && !frame->from_fortran;
    if (active->nested)
        return false;
    if (active->outer)
        mg_recorder_suspend(&active->suspended);
    mg_context.frame = frame;

    if (MG_UNLIKELY(!mg_record))
        open_record(frame->call);
    active->recorder = recorded ? mg_recorder_get() : NULL;
    if (mg_session_options()->check == MG_CHECK_STRICT)
        active->next = mg_usage_intercept(frame->call, active->next);
    else if (active->recorder)
        mg_context.recorder = active->recorder;
    return active->recorder != NULL;
}

int mg_call_leave_slowly(struct mg_active *active, int result)
{
    if (active->nested)
        return result;
    if (MG_UNLIKELY(mg_errors_postponed))
        mg_errors_run_postponed();
    if (active->outer)
        mg_recorder_resume(&active->suspended);
    mg_context.frame = active->outer;
    return result;
}
