/* What the rules of blame share. Monitor or offline. */
#include "hang_detect/blame/blame.h"

#include "calls/calls.h"
#include "hang_detect/describe/words.h"
#include "hang_detect/matching/near_miss.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_CAUSES_TOLD = 4 };

void mg_blame_mark(struct mg_blame *blame, const struct mg_rank *rank, enum mg_part part)
{
    uint8_t *known = &blame->parts[mg_analysis_index(blame->analysis, rank)];

    if (*known < part)
        *known = (uint8_t)part;
}

bool mg_blame_next_cause(struct mg_blame *blame)
{
    return ++blame->causes <= MOST_CAUSES_TOLD;
}

void mg_blame_say(struct mg_blame *blame, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    const char *text = mg_arena_vprintf(&blame->analysis->arena, format, values);
    va_end(values);

    if (blame->causes == 1)
        blame->summary = text;
    else
        *MG_PUSH(&blame->analysis->arena, blame->further_causes) = text;
}

void mg_blame_note(struct mg_blame *blame, const char *format, ...)
{
    if (blame->causes != 1)
        return;
    va_list values;
    va_start(values, format);
    const char *text = mg_arena_vprintf(&blame->analysis->arena, format, values);
    va_end(values);
    *MG_PUSH(&blame->analysis->arena, blame->notes) = text;
}

void mg_blame_origin(struct mg_blame *blame, struct mg_rankset ranks, const struct mg_op *op,
                     const char *state)
{
    if (blame->causes == 1 && op->site)
        *MG_PUSH(&blame->analysis->arena, blame->origins) =
            (struct mg_site){ ranks, MG_SITE_ORIGIN, op->call, op->site, .state = state };
}

static void add_origin(struct mg_blame *blame, const struct mg_rank *rank, const struct mg_op *op,
                       const char *verb)
{
    struct mg_analysis *analysis = blame->analysis;

    MG_EACH (thread, rank->threads)
        if (thread->activity == MG_ACTIVITY_IN_CALL && thread->call.site == op->site)
            return;
    mg_blame_origin(blame, mg_rankset_of(&analysis->arena, rank->world_rank), op,
                    mg_words(analysis, "%s %s", verb, mg_call_name(op->call)));
}

static void trace_near_miss(struct mg_blame *blame, const struct mg_rank *rank,
                            const struct mg_need *need)
{
    struct mg_analysis *analysis = blame->analysis;
    struct mg_near_miss miss = mg_near_miss_find(analysis, rank, need->op, true);

    if (!miss.difference)
        return;
    const struct mg_channel *channel = miss.sent->channel;
    mg_blame_note(blame, "near miss: %s", mg_near_miss_words(analysis, &miss));
    add_origin(blame, &analysis->job->ranks.items[miss.sent->sender],
               &(struct mg_op){ .site = channel->last_site, .call = channel->last_call },
               "sent with");
    if (miss.receive != need->op)
        add_origin(blame, miss.receiver, miss.receive, "posted");
}

void mg_blame_trace_need(struct mg_blame *blame, const struct mg_rank *rank,
                         const struct mg_need *need)
{
    if (blame->causes != 1)
        return;
    if (need->requested)
        add_origin(blame, rank, need->op, "posted");
    if (need->held)
        add_origin(blame, need->rank, need->held, "locked with");
    else if (need->unmatched)
        trace_near_miss(blame, rank, need);
}

static int ascending(const void *a, const void *b)
{
    uint32_t x = *(const uint32_t *)a, y = *(const uint32_t *)b;
    return (x > y) - (x < y);
}

struct mg_rankset mg_blame_cycle_ranks(struct mg_blame *blame, struct mg_nodes cycle)
{
    struct mg_arena *arena = &blame->analysis->arena;
    uint32_t *nodes = mg_arena_copy(arena, cycle.items, cycle.count * sizeof *nodes);
    struct mg_rankset ranks = { 0 };

    qsort(nodes, cycle.count, sizeof *nodes, ascending);
    for (size_t i = 0; i < cycle.count; i++) {
        struct mg_waiter who = mg_wait_graph_who(blame->waits, nodes[i]);
        if (who.thread)
            mg_rankset_add(arena, &ranks, who.rank->world_rank);
    }
    return ranks;
}

bool mg_blame_next_need(struct mg_blame *blame, struct mg_need_walk *walk)
{
    while (!walk->needs_left) {
        if (walk->next_node == walk->cycle.count)
            return false;
        walk->who = mg_wait_graph_who(blame->waits, walk->cycle.items[walk->next_node++]);
        if (!walk->who.thread)
            continue;
        mg_needs_list(blame->analysis, walk->who.rank, walk->who.thread, &blame->needs);
        walk->needs_left = blame->needs.all.count;
    }
    walk->need = &blame->needs.all.items[blame->needs.all.count - walk->needs_left--];
    return true;
}

bool mg_blame_is_behind(const struct mg_need *need, const struct mg_rank *rank)
{
    const struct mg_comm *own = mg_rank_comm(rank, need->op->comm_id);
    const struct mg_member *members = need->membership ? need->membership->members.items : NULL;

    if (own)
        return own->digest.seq < need->op->seq;

    /* It may be a member that has yet to make the communicator. */
    return need->rank == rank || (members && bsearch(&(struct mg_member){ rank, 0 }, members,
                                                     mg_comms_behind(need->membership, 1),
                                                     sizeof *members, mg_comms_by_rank));
}

bool mg_blame_waits_for(struct mg_blame *blame, const struct mg_rank *rank,
                        const struct mg_rank *other)
{
    if (mg_analysis_has_finished(rank))
        return true;
    MG_EACH (thread, rank->threads) {
        if (!mg_analysis_is_waiting(blame->analysis, rank, thread))
            continue;
        mg_needs_list(blame->analysis, rank, thread, &blame->peer_needs);
        MG_EACH (need, blame->peer_needs.all)
            if (need->whom == MG_WHOM_UNFINISHED ||
                (mg_op_is_collective(need->op->kind) && mg_blame_is_behind(need, other)))
                return true;
    }
    return false;
}

/* A rank's first waiting thread, and the collective that holds it. Either may be null. */
struct wait {
    const struct mg_thread *thread;
    struct mg_operation collective;
};

static struct wait find_wait(struct mg_blame *blame, const struct mg_rank *rank)
{
    MG_EACH (thread, rank->threads) {
        if (!mg_analysis_is_waiting(blame->analysis, rank, thread))
            continue;
        if (mg_analysis_blocks_on_call(thread) && mg_op_is_collective(thread->call.kind))
            return (struct wait){ thread, { rank, &thread->call } };
        mg_needs_list(blame->analysis, rank, thread, &blame->peer_needs);
        const struct mg_op *op =
            blame->peer_needs.all.count ? blame->peer_needs.all.items->op : NULL;
        return (struct wait){ thread, { rank, op && mg_op_is_collective(op->kind) ? op : NULL } };
    }
    return (struct wait){ .collective.rank = rank };
}

static const char *name_wait(struct mg_analysis *analysis, struct wait wait)
{
    const struct mg_op *op = wait.collective.op;

    if (!op)
        return mg_words_state(analysis, wait.collective.rank, wait.thread, true);
    return mg_words(analysis, "%s %s", op == &wait.thread->call ? "in" : "waiting for",
                    mg_words_collective(analysis, wait.collective.rank, op));
}

const char *mg_blame_name_wait(struct mg_blame *blame, const struct mg_rank *rank)
{
    return name_wait(blame->analysis, find_wait(blame, rank));
}

const char *mg_blame_name_waits(struct mg_blame *blame, const struct mg_rankset *ranks)
{
    struct mg_analysis *analysis = blame->analysis;
    int32_t first = ranks->spans.items[0].first;
    struct wait model = find_wait(blame, mg_analysis_rank(analysis, first));
    const char *text = name_wait(analysis, model);

    MG_EACH (span, ranks->spans) {
        for (int64_t world_rank = span->first; world_rank <= span->last; world_rank++) {
            struct wait wait = find_wait(blame, mg_analysis_rank(analysis, (int32_t)world_rank));
            if (model.collective.op && wait.collective.op
                    ? !mg_words_same_collective(analysis, model.collective, wait.collective)
                    : strcmp(text, name_wait(analysis, wait)) != 0)
                return mg_words(analysis, "elsewhere (rank %" PRId32 " is %s)", first, text);
        }
    }
    return text;
}
