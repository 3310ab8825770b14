/* The entry to strict mode. It stands between a wrapper and MPI, and passes each call to the checks
   that concern it. Application thread.

   One function serves every call, because all MPI parameters are integers or pointers and are
   passed in the same way. It runs while the call is recorded as in progress, so the hang analysis
   sees any wait that it adds. Calls that MPI or another tool makes inside a call never come
   here. */
#include "interpose/entry/hooks.h"
#include "strict/checks/arguments.h"
#include "strict/checks/collectives.h"
#include "strict/checks/lifetime.h"
#include "strict/checks/messages.h"
#include "strict/checks/window_memory.h"
#include "strict/tracking/contacts.h"
#include "strict/tracking/freed_receives.h"
#include "strict/tracking/objects.h"
#include "strict/tracking/pending.h"
#include "strict/tracking/sites.h"

#include <stdarg.h>

/* The number of arguments that every supported processor passes in registers. */
enum { IN_REGISTERS = 6 };

static MG_THREAD_LOCAL void *next_function;

/* The innermost call of this thread that has not returned, or was left by longjmp. */
static MG_THREAD_LOCAL uintptr_t open_call;

static int run_by_class(struct mg_checked_call *call)
{
    switch (call->traits->call_class) {
    case MG_CLASS_INIT:
    case MG_CLASS_FINALIZE:
    case MG_CLASS_SESSION_INIT:
        return mg_lifetime_run(call);
    case MG_CLASS_SEND:
    case MG_CLASS_RECV:
    case MG_CLASS_SENDRECV:
        return mg_messages_transfer(call);
    case MG_CLASS_START:
        return mg_pending_start(call);
    case MG_CLASS_WAIT:
    case MG_CLASS_TEST:
    case MG_CLASS_PEEK:
        return mg_pending_wait(call);
    case MG_CLASS_REQUEST_FREE:
        return mg_pending_free(call);
    case MG_CLASS_CANCEL:
        return mg_pending_cancel(call);
    case MG_CLASS_PROBE:
    case MG_CLASS_IPROBE:
        if (call->comm && MG_UNLIKELY(mg_races_may_be_open))
            mg_races_note_probe(call->comm);
        break;
    default:
        break;
    }
    if (mg_call_has(call, MG_ROLE_MESSAGE))
        return call->traits->mode == MG_MODE_MATCH ? mg_messages_probe(call)
                                                   : mg_messages_receive_probed(call);
    if (call->family == MG_CALL_Comm_disconnect || call->family == MG_CALL_Session_finalize) {
        mg_copied_sends_finish_all();
        mg_freed_receives_finish_all();
    }
    return call->window ? mg_windows_run(call) : mg_objects_forward(call);
}

/* Arguments that MPI ignores, outside the collectives. */
static void mark_ignored_buffers(struct mg_checked_call *call)
{
    const MPI_Message *message =
        mg_call_has(call, MG_ROLE_MESSAGE) ? MG_ARG(call, MESSAGE, const MPI_Message *) : NULL;

    if (message && call->prototype->buffer_count > 0) {
        call->buffers[0].is_significant = *message != MPI_MESSAGE_NO_PROC;
        call->is_repeatable = false;
    }
    if (mg_call_has(call, MG_ROLE_TARGET) && mg_call_has(call, MG_ROLE_OP) &&
        MG_ARG(call, OP, MPI_Op) == MPI_NO_OP)
        call->buffers[0].is_significant = false;
}

/* The data of a collective is checked later, once it is known which buffers are significant. */
static MG_NOINLINE void check_arguments(struct mg_checked_call *call)
{
    call->is_repeatable = true;
    mg_call_list_buffers(call);
    mg_arguments_check_addressing(call);
    if (call->traits->call_class == MG_CLASS_COLLECTIVE || mg_call_has(call, MG_ROLE_DEST) ||
        mg_call_has(call, MG_ROLE_SOURCE))
        mg_windows_check_memory(call);
    if (call->traits->call_class == MG_CLASS_COLLECTIVE)
        return;
    mark_ignored_buffers(call);
    mg_arguments_check_data(call);
    mg_buffers_check(call);
    if (mg_window_memory_is_given(call))
        mg_window_memory_check_arguments(call);
}

MG_INLINE int run(struct mg_checked_call *call)
{
    if (call->traits->call_class != MG_CLASS_COLLECTIVE)
        return run_by_class(call);
    return call->is_repeat ? mg_collectives_repeat(call) : mg_collectives_run(call);
}

static MG_NOINLINE int run_among_threads(struct mg_checked_call *call)
{
    enum mg_class call_class = call->traits->call_class;
    struct mg_communicator *comm = call->comm;
    bool is_marked = (call_class == MG_CLASS_COLLECTIVE || call_class == MG_CLASS_COMM_NEW ||
                      call_class == MG_CLASS_HANDLE_NEW) &&
                     mg_lifetime_enter_collective(call);
    int result = run(call);

    if (is_marked)
        mg_lifetime_leave_collective(comm);
    return result;
}

static int check_and_run(struct mg_checked_call *call)
{
    mg_contacts.count += call->is_contact;
    mg_copied_sends_tend();
    if (MG_LIKELY(call->is_repeat))
        mg_buffers_check_again(call);
    else
        check_arguments(call);
    int result = mg_tables_need_lock() ? run_among_threads(call) : run(call);

    if (MG_UNLIKELY(call->loans)) {
        MG_TABLES_LOCKED;
        mg_loans_drop(call->loans);
        call->loans = NULL;
    }
    mg_freed_receives_tend(call);
    return result;
}

/* Variadic, so that it reads no more of the stack than the wrapper has passed. */
static int check_call(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e, uintptr_t f,
                      ...)
{
    struct mg_checked_call room, *call = mg_call_begin(mg_context.frame, &room);
    va_list rest;
    int result;

    call->next = next_function;
    call->words[0] = a, call->words[1] = b, call->words[2] = c;
    call->words[3] = d, call->words[4] = e, call->words[5] = f;
    va_start(rest, f);
    for (size_t i = IN_REGISTERS; i < call->params.count; i++)
        call->words[i] = va_arg(rest, uintptr_t);
    va_end(rest);
    if (MG_LIKELY(mg_lifetime_enter(call))) {
        /* Stacks grow downwards, so an open call that is not above this one was left by longjmp. */
        uintptr_t outer = open_call > (uintptr_t)&room ? open_call : 0;

        open_call = (uintptr_t)&room;
        call->in_callback = outer != 0;
        result = check_and_run(call);
        open_call = outer;
        mg_lifetime_leave();
    } else {
        result = mg_lifetime_run(call);
        call->is_repeatable = false;
    }
    call->is_in_use = false;
    if (MG_UNLIKELY(mg_tables_are_incomplete))
        mg_announcements_spread_incompleteness();
    return result;
}

static void *intercept(void *next)
{
    next_function = next;
    return (void *)check_call;
}

static void explain_truncation(void)
{
#ifndef OPEN_MPI
    /* MPICH holds its lock during an error handler, and reading announcements needs that lock. */
    if (mg_tables_need_lock())
        return;
#endif
    if (mg_announcements.is_open)
        mg_matching_explain_truncation();
}

static bool is_suppressed(uint64_t site, enum mg_usage_check check)
{
    return mg_sites_silence(mg_sites_find(site), check);
}

__attribute__((constructor)) static void register_hooks(void)
{
    mg_hooks = (struct mg_hooks){ intercept, mg_objects_attach_results, mg_handles_take_back,
                                  explain_truncation, is_suppressed };
}
