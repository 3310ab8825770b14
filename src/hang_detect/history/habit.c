/* Searches the pasts of a scene for precedents. Monitor or offline. */
#include "hang_detect/history/habit.h"

enum {
    LONGEST_MATCH = 127, /* on either side of a place */
    MOST_PEERS = 6,
    LONG_PAST = 256,
};

/* On the scale of mg_habit_worth. */
enum {
    ONE_SIDED = 4,  /* the most that a precedent is worth if it agrees on one side only */
    UNSURE_FIT = 2, /* taken off if its step is not known to be the wanted one */
    UNHEARD_OF = 3, /* for two steps that have never followed each other in a long past */
};

struct search {
    struct mg_scene *scene;
    const struct mg_past *past;
    uint32_t index;
    const struct mg_wanted *wanted;
    enum mg_likeness likeness;
    int enough; /* a past with a precedent of this worth is usual */

    int as_it_is;          /* the worth of the best precedent for the past as it is */
    uint32_t usual_before; /* the most steps before the place that such a precedent shares */
    int changed;           /* the same worth for the changed past, whose precedent is: */
    const struct mg_past *best;
    uint32_t best_index;
    bool resumes;
};

/* How many steps agree before `own` in the rank's past and before `at` in the other. */
static uint32_t agree_before(struct search *search, const struct mg_past *other, uint32_t at)
{
    const uint32_t *own = search->past->keys[search->likeness],
                   *its = other->keys[search->likeness];
    uint32_t length = 0;

    while (length < LONGEST_MATCH && length < at && length < search->index &&
           own[search->index - 1 - length] == its[at - 1 - length])
        length++;
    search->scene->comparisons += length + 1;
    return length;
}

static uint32_t agree_from(struct search *search, uint32_t from, const struct mg_past *other,
                           uint32_t at)
{
    const uint32_t *own = search->past->keys[search->likeness],
                   *its = other->keys[search->likeness];
    uint32_t length = 0;

    /* A stretch is no precedent for itself. */
    if (other == search->past && from == at)
        return 0;
    while (length < LONGEST_MATCH && from + length < search->past->count &&
           at + length < other->count && own[from + length] == its[at + length])
        length++;
    search->scene->comparisons += length;
    return length;
}

static uint32_t agree_after_change(struct search *search, const struct mg_past *other, uint32_t at)
{
    return search->wanted ? agree_from(search, search->index, other, at + 1)
                          : agree_from(search, search->index + 1, other, at);
}

/* The worth of the other past at `at`, as a precedent for the changed one; or 0. One that agrees
   on one side only says little. If that is the side before, and in another rank, it says nothing:
   ranks often have the same past and then different roles. */
static int weigh_change(struct search *search, const struct mg_past *other, uint32_t at,
                        uint32_t before)
{
    const uint32_t *own = search->past->keys[search->likeness],
                   *its = other->keys[search->likeness];
    uint32_t index = search->index;
    bool skipped = search->wanted;
    uint32_t after = agree_after_change(search, other, at);
    int worth = mg_habit_worth(before) + mg_habit_worth(after + skipped);

    if (!after && (!before || other != search->past || its[at] == own[index]))
        return 0;
    if (!skipped && (!before || (!after && index + 1 < search->past->count)))
        return 0;
    enum mg_habit_fit fit =
        skipped ? search->wanted->fit(search->wanted, other, at) : MG_FIT_SURELY;
    if (before && after)
        return fit == MG_FIT_SURELY ? worth : fit == MG_FIT_PERHAPS ? worth - UNSURE_FIT : 0;
    if (index == 1)
        return 0;
    int most = skipped ? ONE_SIDED : ONE_SIDED / 2;
    return fit != MG_FIT_SURELY ? 0 : worth < most ? worth : most;
}

static void search_in(struct search *search, const struct mg_past *other)
{
    const uint32_t *own = search->past->keys[search->likeness],
                   *its = other->keys[search->likeness];
    uint32_t key_before = own[search->index - 1], key_after = own[search->index];

    search->scene->comparisons += other->count;

    /* The nearest precedents are the likeliest, and one of them may end the search. */
    uint32_t at = other == search->past ? search->index : other->count;

    for (uint32_t left = other->count - 1; left-- && search->as_it_is < search->enough;) {
        at = at > 1 ? at - 1 : other->count - 1;
        if ((its[at - 1] != key_before &&
             !(search->wanted && at + 1 < other->count && its[at + 1] == key_after)) ||
            (other == search->past && at == search->index))
            continue;
        uint32_t before = agree_before(search, other, at);
        uint32_t after = before ? agree_from(search, search->index, other, at) : 0;
        if (after && mg_habit_worth(before) + mg_habit_worth(after) > search->as_it_is)
            search->as_it_is = mg_habit_worth(before) + mg_habit_worth(after);
        if (after && before > search->usual_before)
            search->usual_before = before;
        int worth = weigh_change(search, other, at, before);
        if (worth > search->changed) {
            search->changed = worth;
            search->best = other;
            search->best_index = at;
            search->resumes = agree_after_change(search, other, at);
        }
    }
}

/* Counts back the occasions on which the rank went on as the best precedent does. An occasion
   shares more of the steps before it than any on which the rank went on as it did this time, and
   than any other place since the latest occasion: one line may make several calls in a round. */
static uint32_t count_times(struct search *search)
{
    const uint32_t *keys = search->past->keys[search->likeness];
    uint32_t usual = search->best->keys[search->likeness][search->best_index], times = 0;
    uint32_t earliest = search->index, too_few = search->usual_before;

    for (uint32_t at = search->index; at-- > 1;) {
        uint32_t shared = agree_before(search, search->past, at);
        if (shared <= too_few)
            continue;
        if (keys[at] == usual) {
            times++;
            earliest = at;
        } else if (times) {
            return times;
        } else {
            too_few = shared;
        }
    }

    /* A loop's first round comes after other steps than its later rounds do. */
    for (uint32_t at = 1; times && at < earliest; at++)
        if (keys[at] == usual)
            return times + 1;
    return times;
}

struct mg_habit mg_habit_weigh(struct mg_scene *scene, const struct mg_past *past,
                               const struct mg_past *partner, uint32_t index,
                               const struct mg_wanted *wanted, int doubt)
{
    int enough = 2 * mg_habit_worth(LONGEST_MATCH) - doubt / 2;
    struct search own = { scene, past, index, wanted, MG_LIKE_PEER, .enough = enough };
    struct search all = { scene, past, index, wanted, MG_LIKE_SITE, .enough = INT32_MAX };

    search_in(&own, past);
    if (own.as_it_is >= enough)
        return (struct mg_habit){ 0 };
    search_in(&all, past);
    if (partner != past)
        search_in(&all, partner);
    for (size_t i = 0; i < scene->count && i < MOST_PEERS; i++)
        if (&scene->pasts[i] != past && &scene->pasts[i] != partner)
            search_in(&all, &scene->pasts[i]);

    struct mg_habit habit = { own.changed - own.as_it_is + all.changed - all.as_it_is, all.best,
                              all.best_index, .times = 0 };
    habit.gain -= doubt;
    habit.resumes = own.resumes || all.resumes;

    /* In a short past, everything is new. */
    if (habit.resumes && habit.gain > 0 && !own.as_it_is && past->count >= LONG_PAST)
        habit.gain += UNHEARD_OF;
    if (own.best && own.changed >= own.as_it_is) {
        habit.past = past;
        habit.index = own.best_index;
        habit.times = count_times(&own);
        habit.gain += mg_habit_worth(habit.times);
    }
    return habit;
}
