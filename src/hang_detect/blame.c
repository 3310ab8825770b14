/* What the rules of blame share. Monitor or offline. */
#include "hang_detect/blame.h"

#include "hang_detect/near_miss.h"
#include "hang_detect/words.h"
#include "record/calls.h"

#include <stdlib.h>

enum { MOST_CAUSES_TOLD = 4 };

void mg_blame_mark(struct mg_blame *blame, const struct mg_rank *rank, enum mg_part part)
{
    uint8_t *known = &blame->parts[mg_scene_index(blame->scene, rank)];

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
    const char *text = mg_arena_vprintf(&blame->scene->arena, format, values);
    va_end(values);

    if (blame->causes == 1)
        blame->summary = text;
    else
        *MG_PUSH(&blame->scene->arena, blame->further_causes) = text;
}

void mg_blame_note(struct mg_blame *blame, const char *format, ...)
{
    if (blame->causes != 1)
        return;
    va_list values;
    va_start(values, format);
    const char *text = mg_arena_vprintf(&blame->scene->arena, format, values);
    va_end(values);
    *MG_PUSH(&blame->scene->arena, blame->notes) = text;
}

void mg_blame_origin(struct mg_blame *blame, struct mg_rankset ranks, const struct mg_op *op,
                     const char *state)
{
    if (blame->causes == 1 && op->site)
        *MG_PUSH(&blame->scene->arena, blame->origins) =
            (struct mg_site){ ranks, MG_SITE_ORIGIN, op->call, op->site, state };
}

static void add_origin(struct mg_blame *blame, const struct mg_rank *rank, const struct mg_op *op,
                       const char *verb)
{
    struct mg_scene *scene = blame->scene;

    MG_EACH (thread, rank->threads)
        if (thread->activity == MG_ACTIVITY_IN_CALL && thread->call.site == op->site)
            return;
    mg_blame_origin(blame, mg_rankset_of(&scene->arena, rank->world_rank), op,
                    mg_words(scene, "%s %s", verb, mg_call_name(op->call)));
}

static void trace_near_miss(struct mg_blame *blame, const struct mg_rank *rank,
                            const struct mg_need *need)
{
    struct mg_scene *scene = blame->scene;
    struct mg_near_miss miss = mg_near_miss_find(scene, rank, need->op, true);

    if (!miss.slip)
        return;
    const struct mg_channel *channel = miss.sent->channel;
    mg_blame_note(blame, "near miss: %s", mg_near_miss_words(scene, &miss));
    add_origin(blame, &scene->job->ranks.items[miss.sent->sender],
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
    struct mg_arena *arena = &blame->scene->arena;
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
        mg_needs_list(blame->scene, walk->who.rank, walk->who.thread, &blame->needs);
        walk->needs_left = blame->needs.all.count;
    }
    walk->need = &blame->needs.all.items[blame->needs.all.count - walk->needs_left--];
    return true;
}

static bool is_behind(struct mg_scene *scene, const struct mg_need *need,
                      const struct mg_rank *rank)
{
    const struct mg_comm *own = mg_comms_own(rank, need->op->comm_id);

    if (own)
        return own->digest.seq < need->op->seq;

    /* It may be a member that has yet to make the communicator. */
    return need->rank == rank ||
           (need->roster && need->roster->members.count == scene->job->ranks.count);
}

bool mg_blame_waits_for(struct mg_blame *blame, const struct mg_rank *rank,
                        const struct mg_rank *other)
{
    if (mg_scene_has_finished(rank))
        return true;
    MG_EACH (thread, rank->threads) {
        if (!mg_scene_is_waiting(blame->scene, rank, thread))
            continue;
        mg_needs_list(blame->scene, rank, thread, &blame->peer_needs);
        MG_EACH (need, blame->peer_needs.all)
            if (need->whom == MG_WHOM_UNFINISHED ||
                (mg_op_is_collective(need->op->kind) && is_behind(blame->scene, need, other)))
                return true;
    }
    return false;
}

const char *mg_blame_name_wait(struct mg_blame *blame, const struct mg_rank *rank)
{
    struct mg_scene *scene = blame->scene;

    MG_EACH (thread, rank->threads) {
        if (!mg_scene_is_waiting(scene, rank, thread))
            continue;
        if (mg_scene_blocks_on_call(thread) && mg_op_is_collective(thread->call.kind))
            return mg_words(scene, "in %s", mg_words_collective(scene, rank, &thread->call));
        mg_needs_list(scene, rank, thread, &blame->peer_needs);
        const struct mg_need *need = blame->peer_needs.all.items;
        if (blame->peer_needs.all.count && mg_op_is_collective(need->op->kind))
            return mg_words(scene, "waiting for %s", mg_words_need(scene, rank, need));
        return mg_words_state(scene, rank, thread, true);
    }
    return mg_words_state(scene, rank, NULL, true);
}
