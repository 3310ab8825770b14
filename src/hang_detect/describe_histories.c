/* Each group's recent calls, and the first at which it parts from another group. Monitor or
   offline. */
#include "hang_detect/describe.h"

#include "hang_detect/words.h"

enum { MOST_HISTORIES = 6, CALLS_SHOWN = 10, CALLS_BEFORE_PARTING = 2, MOST_CALLS_SHOWN = 24 };

static bool is_same_call(const struct mg_op *a, const struct mg_op *b)
{
    return a->call == b->call && a->site == b->site &&
           (!mg_op_is_collective(a->kind) ||
            (a->comm_id == b->comm_id && a->peer == b->peer && a->reduction == b->reduction));
}

/* The index of the other thread's collective with the same number, or its count of calls. */
static size_t counterpart(const struct mg_thread *other, const struct mg_op *op)
{
    size_t at = 0;

    for (; at < other->recent.count; at++) {
        const struct mg_op *candidate = &other->recent.items[at];
        if (mg_op_is_collective(candidate->kind) && candidate->comm_id == op->comm_id &&
            candidate->seq == op->seq)
            break;
    }
    return at;
}

/* Collectives tie two histories together. They part at the first of those that the two made
   differently, or else at the first different call after the last that they share. Returns an index
   in the thread's calls, or their count. */
static size_t find_parting(const struct mg_thread *thread, const struct mg_thread *other)
{
    size_t count = thread->recent.count, at = 0, other_at = 0;
    bool tied = false;

    for (size_t i = 0; i < count; i++) {
        const struct mg_op *op = &thread->recent.items[i];
        size_t twin = mg_op_is_collective(op->kind) ? counterpart(other, op) : other->recent.count;
        if (twin == other->recent.count)
            continue;
        if (!is_same_call(op, &other->recent.items[twin]))
            return i;
        tied = true;
        at = i + 1;
        other_at = twin + 1;
    }
    bool from_the_start = count && other->recent.count &&
                          thread->recent.items[0].kind == MG_OP_INIT &&
                          other->recent.items[0].kind == MG_OP_INIT;
    if (!tied && !from_the_start)
        return count;
    while (at < count && other_at < other->recent.count &&
           is_same_call(&thread->recent.items[at], &other->recent.items[other_at])) {
        at++;
        other_at++;
    }
    return at;
}

static bool has_history(const struct mg_place *place)
{
    return place->thread && place->thread->recent.count;
}

/* The largest group on the other side of the blame, or failing that any other. */
static const struct mg_place *pick_rival(const struct mg_places *places,
                                         const struct mg_place *place)
{
    const struct mg_place *rival = NULL;

    MG_EACH (other, places->all) {
        if (other->rank == place->rank || !has_history(other))
            continue;
        if (other->part != place->part)
            return other;
        rival = rival ? rival : other;
    }
    return rival;
}

static void add_history(struct mg_scene *scene, const struct mg_place *place,
                        const struct mg_place *rival, struct mg_findings *findings)
{
    struct mg_history *history = MG_PUSH(&findings->arena, findings->histories);
    size_t count = place->thread->recent.count;
    size_t parting = rival ? find_parting(place->thread, rival->thread) : count;
    size_t first = count > CALLS_SHOWN ? count - CALLS_SHOWN : 0;

    if (parting < first + CALLS_BEFORE_PARTING && count - parting < MOST_CALLS_SHOWN)
        first = parting > CALLS_BEFORE_PARTING ? parting - CALLS_BEFORE_PARTING : 0;
    mg_rankset_add_all(&findings->arena, &history->ranks, &place->ranks);
    for (size_t i = first; i < count; i++) {
        const struct mg_op *op = &place->thread->recent.items[i];
        const char *text = mg_words_call(scene, place->rank, op);
        *MG_PUSH(&findings->arena, history->calls) =
            (struct mg_history_call){ mg_arena_printf(&findings->arena, "%s", text), op->site,
                                      i == parting };
    }
}

void mg_describe_histories(struct mg_scene *scene, const struct mg_places *places,
                           struct mg_findings *findings)
{
    MG_EACH (place, places->all)
        if (has_history(place) && findings->histories.count < MOST_HISTORIES)
            add_history(scene, place, pick_rival(places, place), findings);
}
