/* The phrases that more than one analysis puts into its findings. Monitor or offline. */
#include "findings/phrases.h"

#include "calls/calls.h"

#include <inttypes.h>

const char *mg_phrase_agree(const struct mg_rankset *ranks, const char *one, const char *many)
{
    return mg_rankset_count(ranks) == 1 ? one : many;
}

const char *mg_phrase_numbered(struct mg_arena *arena, const struct mg_op *op)
{
    if (!mg_op_is_collective(op->kind) || !op->seq)
        return mg_call_name(op->call);
    return mg_arena_printf(arena, "%s #%" PRIu64, mg_call_name(op->call), op->seq);
}

const char *mg_phrase_wait(struct mg_arena *arena, const struct mg_thread *thread, bool with_number)
{
    const struct mg_op *op = mg_thread_waiting_call(thread);

    if (thread->activity == MG_ACTIVITY_POLLING)
        return mg_arena_printf(arena, "polling with %s", mg_call_name(op->call));
    return mg_arena_printf(arena, "in %s",
                           with_number ? mg_phrase_numbered(arena, op) : mg_call_name(op->call));
}

const char *mg_phrase_not_running(const struct mg_rank *rank)
{
    return rank->life == MG_LIFE_STOPPED ? "stopped" : "dead";
}
