/* Tries each stream with one step more or less at either end. Monitor or offline. */
#include "hang_detect/history/departure.h"

#include "calls/collective.h"

#include <stdlib.h>

enum {
    LEAST_GAIN = 1,   /* of the habit */
    CLEAR_LEAD = 4,   /* over a departure of another rank */
    MOST_MENDED = 10, /* that counts; a long shift is no likelier than a short one */
    STARVED = 3,      /* the weight of a step that a rank is waiting for in vain */
    OUTVOTED = 3,     /* the weight of each further member that the rank differs from */
    OVERTAKEN = 4,    /* and of a later message from its sender, which has arrived instead */
    NEAR_STEPS = 128,
};

/* Less than a second's work. */
#define MOST_COMPARISONS UINT64_C(400000000)

struct finder {
    struct mg_scene *scene;
    const struct mg_streams *streams;
    bool is_hung;
    bool is_far; /* the latest steps are tried first, in case the time runs out */
    struct mg_departures found;
};

/* A step that would have had this number at one end of a stream. */
struct missing {
    struct mg_wanted wanted;
    const struct mg_streams *streams;
    const struct mg_departure *departure;
};

static enum mg_habit_fit fit_missing(const struct mg_wanted *wanted, const struct mg_past *past,
                                     uint32_t index)
{
    const struct missing *missing = MG_CONTAINER_OF(wanted, struct missing, wanted);
    const struct mg_departure *departure = missing->departure;
    const struct mg_stream *stream = departure->stream;
    const struct mg_stream_end *far = &stream->ends[!departure->side];
    const struct mg_step *step = &past->steps[index];
    const struct mg_step *partner =
        &far->past->steps[stream->is_loose ? 0 : mg_stream_index(far, departure->number)];

    if (!partner->kind && !departure->side)
        partner = &stream->starved;
    if (stream->is_collective
            ? !mg_op_is_collective(step->kind) || !mg_collectives_match(step->call, partner->call)
        : departure->side ? step->kind != MG_OP_RECV
                          : !mg_op_is_send(step->kind))
        return MG_FIT_NOT;

    /* A probe has met nobody, so only the address can show what it waits for. */
    if (partner->kind == MG_OP_PROBE || !partner->kind)
        return past == departure->past && step->tag == stream->tag &&
                       past->peers[index] == far->past->rank->world_rank
                   ? MG_FIT_SURELY
                   : MG_FIT_PERHAPS;
    int affinity = mg_streams_affinity(missing->streams, step, partner);
    return affinity > 0 ? MG_FIT_SURELY : affinity == 0 ? MG_FIT_PERHAPS : MG_FIT_NOT;
}

/* Every loop ends once, and a rank that went on to finish may be the one that ended it in time. But
   not if it has also left out a collective that a third rank has made. */
static bool may_have_ended_in_time(const struct finder *finder,
                                   const struct mg_departure *departure)
{
    const struct mg_past *partner = departure->stream->ends[!departure->side].past;

    if (departure->habit.resumes || !mg_analysis_has_finished(departure->past->rank))
        return false;
    MG_EACH (stream, finder->streams->all) {
        int side = stream->ends[1].past == departure->past;
        const struct mg_stream_end *own = &stream->ends[side], *other = &stream->ends[!side];
        if (stream->is_collective && own->past == departure->past && other->past != partner &&
            own->total < other->total)
            return false;
    }
    return true;
}

/* Keeps the weightiest departure at each end of a stream. */
static void consider(struct finder *finder, struct mg_departure departure, int starved)
{
    struct missing missing = { { fit_missing }, finder->streams, &departure };

    uint32_t distance = departure.past->count - departure.index;

    /* The more places are tried, the likelier it is that one looks odd by chance. */
    int doubt = mg_habit_worth(distance / 32) *
                    (departure.stream->ends[departure.side].total > departure.number + 1 ? 1 : 2) -
                departure.mended;

    if (finder->scene->comparisons > MOST_COMPARISONS || (distance > NEAR_STEPS) != finder->is_far)
        return;
    if (finder->is_far && departure.mended < MG_MISFIT_SIZE &&
        !departure.past->surprises[departure.index])
        return;
    if (departure.kind == MG_DEPARTURE_SKIPPED && !departure.side &&
        departure.index <= departure.stream->overtaken)
        starved += OVERTAKEN;
    departure.habit = mg_habit_weigh(
        finder->scene, departure.past, departure.stream->ends[!departure.side].past,
        departure.index, departure.kind == MG_DEPARTURE_SKIPPED ? &missing.wanted : NULL,
        doubt > 0 ? doubt : 0);
    departure.weight = departure.habit.gain + starved +
                       (departure.mended < MOST_MENDED ? departure.mended : MOST_MENDED);
    if (!departure.habit.past || departure.habit.gain < LEAST_GAIN ||
        may_have_ended_in_time(finder, &departure))
        return;
    MG_EACH (known, finder->found.all) {
        if (known->stream == departure.stream && known->side == departure.side) {
            if (departure.weight > known->weight)
                *known = departure;
            return;
        }
    }
    *MG_PUSH(&finder->scene->analysis->arena, finder->found.all) = departure;
}

/* Tries all places between two steps of the stream's end, for the one that it skipped. */
static void try_skips(struct finder *finder, struct mg_departure departure, int starved,
                      uint32_t after, uint32_t until)
{
    departure.past = departure.stream->ends[departure.side].past;
    for (departure.index = until ? until : departure.past->count - 1; departure.index > after;
         departure.index--)
        consider(finder, departure, starved);
}

/* How much less the steps with this number misfit, if the `short_side` lacks a step before them. */
static int mend(const struct finder *finder, const struct mg_stream *stream, int short_side,
                uint64_t number)
{
    const struct mg_stream_end *near = &stream->ends[short_side], *far = &stream->ends[!short_side];
    uint64_t site = near->past->steps[mg_stream_index(near, number)].site;

    /* After a long shift the wrong sites are known to meet, but the right ones are still equal. */
    bool reunites = stream->is_collective && site &&
                    site != far->past->steps[mg_stream_index(far, number)].site &&
                    site == far->past->steps[mg_stream_index(far, number + 1)].site;

    return reunites + mg_streams_misfit(finder->streams, stream, number, number) -
           mg_streams_misfit(finder->streams, stream, number + (short_side == 1),
                             number + (short_side == 0));
}

/* The evidence that the end lacks a step, from the steps without a partner. */
static int weigh_lack(const struct finder *finder, const struct mg_stream *stream, int short_side)
{
    if (!finder->is_hung)
        return 0;
    if (stream->starved.kind)
        return short_side == 0 ? STARVED : 0;
    return !stream->is_loose && stream->ends[short_side].total < stream->ends[!short_side].total;
}

/* Either the `short_side` skipped a step, or the other made an extra one. */
static void try_shift(struct finder *finder, const struct mg_stream *stream, int short_side)
{
    const struct mg_stream_end *near = &stream->ends[short_side], *far = &stream->ends[!short_side];
    uint64_t first =
        mg_stream_first(near) > mg_stream_first(far) ? mg_stream_first(near) : mg_stream_first(far);
    uint64_t last = near->total < far->total ? near->total : far->total;
    int lack = weigh_lack(finder, stream, short_side), best = 0, mended = 0;

    for (uint64_t number = last; number-- > first;) {
        mended += mend(finder, stream, short_side, number);
        best = mended > best ? mended : best;
    }
    mended = 0;
    for (uint64_t number = last; number + 1 > first && (best || lack); number--) {
        mended += number < last ? mend(finder, stream, short_side, number) : 0;
        if (mended < best - best / 4 - 2 || mended < !lack)
            continue;
        struct mg_departure departure = {
            .stream = stream, .side = short_side, .number = number, .mended = mended
        };
        try_skips(finder, departure, lack, mg_stream_index(near, number - 1),
                  mg_stream_index(near, number));
        departure.kind = MG_DEPARTURE_EXTRA;
        departure.side = !short_side;
        departure.past = far->past;
        departure.index = mg_stream_index(far, number);
        if (departure.index)
            consider(finder, departure, lack);
    }
}

/* A wildcard may take one rank's extra message, and leave over another's. */
static void try_surplus(struct finder *finder, const struct mg_stream *left_over)
{
    MG_EACH (stream, finder->streams->all) {
        if (!stream->wildcard || stream->ends[1].past != left_over->ends[1].past ||
            stream->comm_id != left_over->comm_id || stream->tag != left_over->tag)
            continue;
        struct mg_departure departure = { MG_DEPARTURE_EXTRA, stream->ends[0].past,
                                          .stream = stream };
        MG_EACH (index, stream->ends[0].steps) {
            departure.index = *index;
            departure.number =
                mg_stream_first(stream->ends) + (uint64_t)(index - stream->ends[0].steps.items);
            consider(finder, departure, 1);
        }
    }
}

/* A departure from a collective sets the rank against all other members. If one of them made the
   same calls, the rank has not departed alone. */
static void ask_other_members(const struct finder *finder, struct mg_departure *departure)
{
    MG_EACH (stream, finder->streams->all) {
        int side = stream->ends[1].past == departure->past, mended = 0;
        int short_side = departure->kind == MG_DEPARTURE_SKIPPED ? side : !side;
        if (!stream->is_collective || stream->comm_id != departure->stream->comm_id ||
            stream->ends[side].past != departure->past || stream == departure->stream ||
            !mg_stream_index(&stream->ends[!side], departure->number))
            continue;
        for (uint64_t number = departure->number; number < stream->ends[side].total; number++)
            mended += mend(finder, stream, short_side, number);
        if (mended < !weigh_lack(finder, stream, short_side)) {
            departure->weight = 0;
            return;
        }
        departure->weight += OUTVOTED;
    }
}

void mg_departure_reach(const struct mg_scene *scene, const struct mg_streams *streams,
                        const struct mg_departure *departure, uint32_t reach[MG_SCENE_MOST_RANKS])
{
    memset(reach, 0xff, MG_SCENE_MOST_RANKS * sizeof *reach);
    reach[departure->past - scene->pasts] = departure->index;
    mg_streams_spread(streams, scene, reach);
}

static bool precedes(const struct finder *finder, const struct mg_departure *a,
                     const struct mg_departure *b)
{
    uint32_t reach[MG_SCENE_MOST_RANKS];

    mg_departure_reach(finder->scene, finder->streams, a, reach);
    return reach[b->past - finder->scene->pasts] < b->index;
}

static int weightiest_first(const void *a, const void *b)
{
    const struct mg_departure *x = a, *y = b;

    if (x->weight != y->weight)
        return y->weight - x->weight;
    return x->past != y->past ? (x->past > y->past) - (x->past < y->past)
                              : (x->index > y->index) - (x->index < y->index);
}

/* The cause is the weightiest departure, unless one that is nearly as sure came before it. */
static struct mg_departures choose(struct finder *finder)
{
    enum { MOST_COMPARED = 16 };
    struct mg_departure *all = finder->found.all.items;
    struct mg_arena *arena = &finder->scene->analysis->arena;
    struct mg_departures chosen = { 0 };
    size_t count = 0;

    if (finder->found.all.count)
        qsort(all, finder->found.all.count, sizeof *all, weightiest_first);
    while (count < finder->found.all.count && count < MOST_COMPARED && all[count].weight > 0)
        count++;
    if (!count)
        return chosen;
    const struct mg_departure *cause = all;
    for (size_t i = 1; i < count; i++)
        if (all[i].weight >= MG_WEIGHT_SURE && 2 * all[i].weight >= all[0].weight &&
            all[i].stream != cause->stream && precedes(finder, &all[i], cause) &&
            !precedes(finder, cause, &all[i]))
            cause = &all[i];
    *MG_PUSH(arena, chosen.all) = *cause;
    for (size_t i = 0; i < count && all[i].weight > cause->weight - CLEAR_LEAD; i++) {
        bool is_named = false;
        MG_EACH (known, chosen.all)
            is_named |= known->past == all[i].past;
        if (!is_named && (all[i].stream == cause->stream || !precedes(finder, cause, &all[i])))
            *MG_PUSH(arena, chosen.all) = all[i];
    }
    return chosen;
}

struct mg_departures mg_departures_find(struct mg_scene *scene, const struct mg_streams *streams,
                                        bool is_hung)
{
    struct finder finder = { scene, streams, .is_hung = is_hung };

    for (int pass = 0; pass < 2; pass++) {
        finder.is_far = pass;
        size_t surpluses = 0;
        MG_EACH (stream, streams->all) {
            if (stream->wildcard && weigh_lack(&finder, stream, 1) &&
                ++surpluses <= MG_SCENE_MOST_RANKS)
                try_surplus(&finder, stream);
            if (!stream->is_loose) {
                try_shift(&finder, stream, 0);
                try_shift(&finder, stream, 1);
            } else if (weigh_lack(&finder, stream, 0)) {
                try_skips(&finder, (struct mg_departure){ .stream = stream }, STARVED, 0, 0);
            }
        }
    }
    MG_EACH (departure, finder.found.all)
        if (departure->stream->is_collective)
            ask_other_members(&finder, departure);
    if (is_hung)
        mg_departures_add_misaddressed(scene, streams, &finder.found);
    return choose(&finder);
}
