/* Stands between a wrapper and MPI, and hands each call to the checks that concern it. Application
   thread.

   One function serves every call, since all their parameters are integers or pointers and travel
   alike. It runs while the call is recorded as in progress, so whatever blocking it adds is seen by
   the hang analysis. Calls that MPI or another tool makes within a call never come here. */
#include "calls/predefined.h"
#include "interpose/entry/hooks.h"
#include "strict/checks/arguments.h"
#include "strict/checks/collectives.h"
#include "strict/checks/lifetime.h"
#include "strict/checks/messages.h"
#include "strict/checks/windows.h"
#include "strict/tracking/objects.h"
#include "strict/tracking/pending.h"
#include "strict/tracking/sites.h"

#include <stdarg.h>
#include <string.h>

/* So many arguments travel in registers on every supported processor. */
enum { IN_REGISTERS = 6 };

static MG_THREAD_LOCAL void *next_function;

/* The innermost call of this thread that has not returned, or was left by longjmp. */
static MG_THREAD_LOCAL uintptr_t open_call;

static int run_by_class(struct mg_use *use)
{
    switch (use->traits->call_class) {
    case MG_CLASS_INIT:
    case MG_CLASS_FINALIZE:
    case MG_CLASS_SESSION_INIT:
        return mg_lifetime_run(use);
    case MG_CLASS_SEND:
    case MG_CLASS_RECV:
    case MG_CLASS_SENDRECV:
        return mg_messages_transfer(use);
    case MG_CLASS_START:
        return mg_pending_start(use);
    case MG_CLASS_WAIT:
    case MG_CLASS_TEST:
    case MG_CLASS_PEEK:
        return mg_pending_wait(use);
    case MG_CLASS_REQUEST_FREE:
        return mg_pending_free(use);
    case MG_CLASS_CANCEL:
        return mg_pending_cancel(use);
    default:
        break;
    }
    if (mg_use_has(use, MG_ROLE_MESSAGE))
        return use->traits->mode == MG_MODE_MATCH ? mg_messages_probe(use)
                                                  : mg_messages_receive_probed(use);
    if (use->family == MG_CALL_Comm_disconnect || use->family == MG_CALL_Session_finalize)
        mg_copied_sends_finish_all();
    return use->window ? mg_windows_run(use) : mg_objects_forward(use);
}

/* Arguments that MPI ignores, outside the collectives. */
static void mark_ignored_parts(struct mg_use *use)
{
    const MPI_Message *message =
        mg_use_has(use, MG_ROLE_MESSAGE) ? MG_ARG(use, MESSAGE, const MPI_Message *) : NULL;

    if (message && use->form->part_count > 0 && *message == MPI_MESSAGE_NO_PROC)
        use->parts[0].is_significant = false;
    if (mg_use_has(use, MG_ROLE_TARGET) && mg_use_has(use, MG_ROLE_OP) &&
        MG_ARG(use, OP, MPI_Op) == MPI_NO_OP)
        use->parts[0].is_significant = false;
}

static int check_and_run(struct mg_use *use, bool in_callback)
{
    mg_copied_sends_tend();
    mg_use_list_parts(use);
    mg_arguments_check_addressing(use, in_callback);
    if (use->traits->call_class == MG_CLASS_COLLECTIVE)
        return mg_collectives_run(use, in_callback);
    mark_ignored_parts(use);
    mg_arguments_check_data(use, in_callback);
    if (use->form->part_count > 0) {
        if (mg_use_has(use, MG_ROLE_OP))
            mg_arguments_check_reduction(use);
        mg_buffers_check(use);
    }
    return run_by_class(use);
}

/* Variadic, so that it reads no more of the stack than the wrapper has passed. */
static int check_call(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e, uintptr_t f,
                      ...)
{
    const struct mg_frame *frame = mg_context.frame;
    struct mg_use use;
    va_list rest;

    use.call = frame->call;
    use.family = mg_call_family(frame->call);
    use.place = mg_place_of(frame);
    use.traits = mg_call_traits(frame->call);
    use.form = mg_prototype_of(frame->call);
    use.params = mg_call_params(frame->call);
    use.args = frame->args;
    use.next = next_function;
    use.team = NULL;
    use.window = NULL;
    use.reduction = MG_REDUCTION_NONE;
    use.is_invalid = false;
    use.words[0] = a, use.words[1] = b, use.words[2] = c;
    use.words[3] = d, use.words[4] = e, use.words[5] = f;
    memset(&use.words[IN_REGISTERS], 0, sizeof use.words - IN_REGISTERS * sizeof *use.words);
    va_start(rest, f);
    for (size_t i = IN_REGISTERS; i < use.params.count; i++)
        use.words[i] = va_arg(rest, uintptr_t);
    va_end(rest);
    if (!mg_lifetime_enter(&use))
        return mg_lifetime_run(&use);

    /* Stacks grow downwards, so a call that was left by longjmp is soon found out. */
    uintptr_t outer = open_call > (uintptr_t)&use ? open_call : 0;

    open_call = (uintptr_t)&use;
    int result = check_and_run(&use, outer != 0);

    open_call = outer;
    mg_lifetime_leave();
    if (MG_UNLIKELY(mg_strict_is_incomplete))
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
    /* MPICH holds a lock around an error handler that the calls to read memos would want. */
    if (mg_strict_is_shared)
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
    mg_hooks = (struct mg_hooks){ intercept, explain_truncation, is_suppressed };
}
