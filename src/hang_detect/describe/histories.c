/* Each group's recent calls, and the first call that differs from another group's. Monitor or
   offline.

   Ranks at one place may have got there by other calls, or with other peers, tags and sizes. So a
   history is that of one rank, and lists only those other ranks whose calls are the same. */
#include "hang_detect/describe/describe.h"

#include "hang_detect/describe/words.h"
#include "hang_detect/matching/divergence.h"

enum { MOST_HISTORIES = 6, CALLS_SHOWN = 10, CALLS_BEFORE_DIVERGENCE = 2, MOST_CALLS_SHOWN = 24 };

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

static bool involves_all(const struct mg_op *op)
{
    return mg_op_is_collective(op->kind) || op->kind == MG_OP_FINALIZE;
}

static size_t next_involving_all(const struct mg_thread *thread, size_t at)
{
    while (at < thread->recent.count && !involves_all(&thread->recent.items[at]))
        at++;
    return at;
}

/* One of the two has made a call on a communicator that both have, and the other has not. */
static bool is_skipped(const struct mg_op *op, const struct mg_rank *other)
{
    const struct mg_comm *comm =
        mg_op_is_collective(op->kind) ? mg_rank_comm(other, op->comm_id) : NULL;
    return comm && comm->digest.seq < op->seq;
}

/* Both have made the same number of collectives on the communicator, and are done with them. */
static bool are_even(const struct mg_rank_place *sides[2], uint64_t comm_id)
{
    const struct mg_comm *own[2];

    for (int side = 0; side < 2; side++) {
        const struct mg_thread *thread = sides[side]->thread;
        own[side] = mg_rank_comm(sides[side]->rank, comm_id);
        if (thread->activity == MG_ACTIVITY_IN_CALL && thread->call.comm_id == comm_id)
            return false;
    }
    return !own[0] || !own[1] || own[0]->digest.seq == own[1]->digest.seq;
}

/* Two calls may match and still not be meant for each other, which only their paths show. That
   counts as a divergence only between a culprit and another rank. */
static bool diverge_here(struct mg_analysis *analysis, const struct mg_rank_place *sides[2],
                         const struct mg_op *op, const struct mg_op *twin,
                         struct mg_idmap *partings)
{
    const struct mg_job_comm *comm = mg_comms_find(analysis, sides[0]->rank, op->comm_id);
    const struct mg_rank *ranks[2] = { sides[0]->rank, sides[1]->rank };

    if (comm && mg_disagreement_between(comm, op, twin))
        return true;
    if (op->site == twin->site || sides[0]->part == sides[1]->part || are_even(sides, op->comm_id))
        return false;

    /* By communicator: the index of the call at which the paths part, plus one. */
    uint32_t *number = mg_idmap_at(&analysis->arena, partings, op->comm_id);
    if (!*number) {
        struct mg_divergence found = mg_divergence_trace(analysis, ranks, op->comm_id);
        struct mg_op call = { .comm_id = op->comm_id,
                              .seq = found.kind == MG_DIVERGENCE_COUNTS ? 0 : found.seq };
        *number = (uint32_t)counterpart(sides[0]->thread, &call) + 1;
    }
    return *number - 1 == op - sides[0]->thread->recent.items;
}

/* Sends and receives always differ between ranks, so only collectives are compared. Two histories
   diverge at the first collective that differs, or else where one rank made a call that the other
   has not. Returns an index in the first side's calls, or their count. */
static size_t find_divergence(struct mg_analysis *analysis, const struct mg_rank_place *sides[2])
{
    const struct mg_thread *thread = sides[0]->thread, *other = sides[1]->thread;
    size_t count = thread->recent.count, at = 0, other_at = 0;
    struct mg_idmap partings = { 0 };

    for (size_t i = 0; i < count; i++) {
        const struct mg_op *op = &thread->recent.items[i];
        size_t twin = mg_op_is_collective(op->kind) ? counterpart(other, op) : other->recent.count;
        if (twin == other->recent.count)
            continue;
        if (diverge_here(analysis, sides, op, &other->recent.items[twin], &partings))
            return i;
        at = i + 1;
        other_at = twin + 1;
    }
    at = next_involving_all(thread, at);
    other_at = next_involving_all(other, other_at);
    if (at == count || other_at == other->recent.count)
        return count;
    const struct mg_op *mine = &thread->recent.items[at], *theirs = &other->recent.items[other_at];
    return is_skipped(mine, sides[1]->rank) || is_skipped(theirs, sides[0]->rank) ? at : count;
}

static bool has_history(const struct mg_rank_place *place)
{
    return place->thread && place->thread->recent.count;
}

/* The group to compare with: for a culprit the largest innocent one, and the reverse. Failing that,
   any other. */
static const struct mg_rank_place *pick_comparison(const struct mg_rank_places *places,
                                                   const struct mg_rank_place *place)
{
    const struct mg_rank_place *compared = NULL;

    MG_EACH (other, places->all) {
        if (other->rank == place->rank || !has_history(other))
            continue;
        if (other->part != place->part)
            return other;
        compared = compared ? compared : other;
    }
    return compared;
}

/* Whether the thread's latest calls read as the last `shown` of the example. */
static bool ends_alike(struct mg_analysis *analysis, const struct mg_rank_place *example,
                       size_t shown, const struct mg_rank *rank, const struct mg_thread *thread)
{
    if (thread->recent.count < shown)
        return false;
    for (size_t back = 1; back <= shown; back++) {
        const struct mg_thread *model = example->thread;
        struct mg_operation told = { example->rank,
                                     &model->recent.items[model->recent.count - back] };
        struct mg_operation own = { rank, &thread->recent.items[thread->recent.count - back] };
        if (own.op->site != told.op->site || !mg_words_same_call(analysis, told, own))
            return false;
    }
    return true;
}

static void sort_members(struct mg_analysis *analysis, const struct mg_rank_place *place,
                         struct mg_arena *arena, struct mg_history *history)
{
    MG_EACH (span, place->ranks.spans) {
        for (int64_t world_rank = span->first; world_rank <= span->last; world_rank++) {
            const struct mg_rank *rank = mg_analysis_rank(analysis, (int32_t)world_rank);
            bool alike = rank == place->rank;
            MG_EACH (thread, rank->threads)
                alike = alike || (ends_alike(analysis, place, history->calls.count, rank, thread) &&
                                  mg_places_has(analysis, place, rank, thread));
            mg_rankset_add(arena, alike ? &history->ranks : &history->others, rank->world_rank);
        }
    }
}

static struct mg_history *add_history(struct mg_analysis *analysis,
                                      const struct mg_rank_place *place,
                                      const struct mg_rank_place *compared,
                                      struct mg_findings *findings)
{
    struct mg_history *history = MG_PUSH(&findings->arena, findings->histories);
    size_t count = place->thread->recent.count;
    size_t divergence =
        compared ? find_divergence(analysis, (const struct mg_rank_place *[]){ place, compared })
                 : count;
    size_t first = count > CALLS_SHOWN ? count - CALLS_SHOWN : 0;

    if (divergence < first + CALLS_BEFORE_DIVERGENCE && count - divergence < MOST_CALLS_SHOWN)
        first = divergence > CALLS_BEFORE_DIVERGENCE ? divergence - CALLS_BEFORE_DIVERGENCE : 0;
    for (size_t i = first; i < count; i++) {
        const struct mg_op *op = &place->thread->recent.items[i];
        const char *text = mg_words_call(analysis, place->rank, op);
        *MG_PUSH(&findings->arena, history->calls) =
            (struct mg_history_call){ mg_arena_printf(&findings->arena, "%s", text), op->site,
                                      i == divergence };
    }
    sort_members(analysis, place, &findings->arena, history);
    return history;
}

/* Narrows the place down to some of its ranks. False if the first of them has no history. */
static bool narrow(const struct mg_analysis *analysis, struct mg_rank_place *place,
                   struct mg_rankset ranks)
{
    const struct mg_rank *rank = mg_analysis_rank(analysis, ranks.spans.items[0].first);

    MG_EACH (thread, rank->threads) {
        if (thread->recent.count && mg_places_has(analysis, place, rank, thread)) {
            place->ranks = ranks;
            place->rank = rank;
            place->thread = thread;
            return true;
        }
    }
    return false;
}

/* Culprits that differ get a history each, if the `spare` ones are enough for all of them. */
static void add_histories(struct mg_analysis *analysis, struct mg_rank_place place,
                          const struct mg_rank_place *compared, size_t *spare,
                          struct mg_findings *findings)
{
    struct mg_history *history = add_history(analysis, &place, compared, findings);

    if (place.part != MG_PART_CULPRIT || mg_rankset_count(&history->others) > *spare)
        return;
    while (history->others.spans.count && narrow(analysis, &place, history->others)) {
        history->others = (struct mg_rankset){ 0 };
        history = add_history(analysis, &place, compared, findings);
        --*spare;
    }
}

void mg_describe_histories(struct mg_analysis *analysis, const struct mg_rank_places *places,
                           struct mg_findings *findings)
{
    size_t spare = MOST_HISTORIES;

    MG_EACH (place, places->all)
        spare -= spare && has_history(place);
    MG_EACH (place, places->all)
        if (has_history(place) && findings->histories.count < MOST_HISTORIES)
            add_histories(analysis, *place, pick_comparison(places, place), &spare, findings);
}
