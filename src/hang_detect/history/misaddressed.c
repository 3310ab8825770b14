/* Finds steps whose peer, root, tag or communicator broke a habit. Monitor or offline.

   Correct programs change these too. So it counts only if the step is left without a fitting
   partner, while another rank still expects it at its usual address. */
#include "hang_detect/history/departure.h"

#include "base/hash.h"

/* A call whose address has changed before, or keeps changing afterwards, needs a much longer run to
   have a habit. One slip makes up to four changes: the call and the next one, away and back. */
enum { LEAST_TIMES = 2, LEAST_TIMES_AFTER_CHANGE = 32, CHANGES_OF_A_SLIP = 4, LATEST_CHANGES = 16 };

static bool have_same_address(const struct mg_step *a, const struct mg_step *b)
{
    return a->comm_id == b->comm_id && a->peer == b->peer && a->tag == b->tag;
}

/* The rank's end of the stream, if the step at `index` belongs there; otherwise -1. */
static int side_for(const struct mg_stream *stream, const struct mg_past *past, uint32_t index)
{
    const struct mg_step *step = &past->steps[index];
    int side = stream->is_collective ? stream->ends[1].past == past : step->kind == MG_OP_RECV;

    if (stream->ends[side].past != past || stream->comm_id != step->comm_id ||
        stream->is_collective != mg_op_is_collective(step->kind))
        return -1;
    return stream->is_collective ||
                   ((step->tag == stream->tag || step->tag == MG_TAG_ANY) &&
                    (step->peer == MG_PEER_ANY ||
                     past->peers[index] == stream->ends[!side].past->rank->world_rank))
               ? side
               : -1;
}

/* The step at the other end that the one at `index` has met, or null. */
static const struct mg_step *partner_of(const struct mg_stream *stream, int side, uint32_t index)
{
    const struct mg_stream_end *near = &stream->ends[side], *far = &stream->ends[!side];

    for (uint64_t number = near->total; number-- > mg_stream_first(near);)
        if (mg_stream_index(near, number) == index && number < far->total)
            return &far->past->steps[mg_stream_index(far, number)];
    return NULL;
}

/* Sets the departure's stream to one in which the usual step is missed. */
static bool is_missed(const struct mg_streams *streams, struct mg_departure *departure)
{
    const struct mg_past *past = departure->past;
    const struct mg_step *step = &past->steps[departure->index];
    const struct mg_step *usual = &past->steps[departure->habit.index];

    MG_EACH (stream, streams->all) {
        int side = side_for(stream, past, departure->index);
        const struct mg_step *partner =
            side < 0 || stream->is_loose ? NULL : partner_of(stream, side, departure->index);
        if (partner &&
            (stream->is_collective ? partner->site == step->site && partner->peer == step->peer
                                   : mg_streams_affinity(streams, step, partner) > 0))
            return false;

        side = side_for(stream, past, departure->habit.index);
        if (side < 0)
            continue;
        bool has_other_root = stream->is_collective && step->comm_id == usual->comm_id;
        if (has_other_root ? partner && partner->peer == usual->peer
                           : stream->ends[side].total < stream->ends[!side].total ||
                                 (!side && stream->starved.kind)) {
            departure->stream = stream;
            departure->side = side;
        }
    }

    /* A wildcard waits for everybody, which says little about this rank. */
    return departure->stream && (departure->stream->starved.peer != MG_PEER_ANY ||
                                 departure->stream->starved.tag != MG_TAG_ANY ||
                                 departure->habit.times >= LEAST_TIMES_AFTER_CHANGE);
}

/* For the second round of a loop, whose first came after other steps. */
static bool has_been_made(const struct mg_past *past, uint32_t index)
{
    enum { LONGEST_ROUND = 256 };

    for (uint32_t at = index; at-- > 1 && index - at < LONGEST_ROUND;)
        if (past->keys[MG_LIKE_SITE][at] == past->keys[MG_LIKE_SITE][index])
            return have_same_address(&past->steps[at], &past->steps[index]);
    return false;
}

static uint32_t *changes_of(struct mg_arena *arena, struct mg_idmap *changes,
                            const struct mg_past *past, uint32_t index)
{
    return mg_idmap_at(arena, changes, mg_hash_word(past->keys[MG_LIKE_SITE][index]));
}

/* Compares each step with the last time that the same call came after the same step. */
static void add_changes(const struct mg_past *past, const struct mg_streams *streams,
                        struct mg_arena *arena, struct mg_departures *found)
{
    struct mg_idmap latest = { 0 };
    struct mg_habit *habits = MG_NEW(arena, struct mg_habit, past->count);
    uint32_t *runs = MG_NEW(arena, uint32_t, past->count);
    struct mg_idmap changes = { 0 }; /* by site */

    for (uint32_t at = 1; at < past->count; at++) {
        uint32_t *last = mg_idmap_at(
            arena, &latest,
            mg_hash_extend(past->keys[MG_LIKE_PEER][at - 1], past->keys[MG_LIKE_SITE][at]));
        bool is_same = have_same_address(&past->steps[at], &past->steps[*last]);

        runs[at] = is_same ? runs[*last] + 1 : 1U + (!*last && has_been_made(past, at));
        if (!is_same && *last &&
            (!(*changes_of(arena, &changes, past, at))++ ||
             runs[*last] >= LEAST_TIMES_AFTER_CHANGE))
            habits[at] = (struct mg_habit){ .past = past, .index = *last, .times = runs[*last] };
        *last = at;
    }
    for (uint32_t at = past->count, tried = 0; at-- > 1 && tried < LATEST_CHANGES;) {
        bool varies = *changes_of(arena, &changes, past, at) > CHANGES_OF_A_SLIP;
        if (habits[at].times < (varies ? LEAST_TIMES_AFTER_CHANGE : LEAST_TIMES))
            continue;
        struct mg_departure departure = { MG_DEPARTURE_MISADDRESSED, past, at, .habit = habits[at],
                                          .weight = MG_WEIGHT_ENOUGH +
                                                    2 * mg_habit_worth(habits[at].times) };
        tried++;
        if (is_missed(streams, &departure))
            *MG_PUSH(arena, found->all) = departure;
    }
}

void mg_departures_add_misaddressed(const struct mg_scene *scene, const struct mg_streams *streams,
                                    struct mg_departures *found)
{
    for (size_t i = 0; i < scene->count; i++)
        add_changes(&scene->pasts[i], streams, &scene->analysis->arena, found);
}
