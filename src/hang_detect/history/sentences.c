/* Words for steps, habits and departures. Monitor or offline. */
#include "hang_detect/history/sentences.h"

#include "calls/calls.h"
#include "hang_detect/describe/words.h"
#include "snapshot/model/path.h"

#include <inttypes.h>

const char *mg_sentence_step(struct mg_analysis *analysis, const struct mg_step *step)
{
    return mg_words(analysis, "%s at %s", mg_call_name(step->call),
                    mg_words_place(analysis, step->site));
}

static bool shares_line(const struct mg_analysis *analysis, const struct mg_step *step,
                        const struct mg_step *other)
{
    return step->site != other->site &&
           mg_locations_same_line(&analysis->job->locations, step->site, other->site);
}

/* The site of another path through the step's line, as a helper has: the other step's, or else the
   latest in the past; or 0. */
static uint64_t find_twin(const struct mg_analysis *analysis, const struct mg_past *past,
                          const struct mg_step *step, const struct mg_step *other)
{
    if (shares_line(analysis, step, other))
        return other->site;
    for (uint32_t at = past->count; at-- > 1;)
        if (past->steps[at].call == step->call && shares_line(analysis, step, &past->steps[at]))
            return past->steps[at].site;
    return 0;
}

const char *mg_sentence_step_apart(struct mg_analysis *analysis, const struct mg_past *past,
                                   const struct mg_step *step, const struct mg_step *other,
                                   bool has_row)
{
    uint64_t twin = find_twin(analysis, past, step, other);

    if (has_row && !twin)
        return mg_sentence_step(analysis, step);
    return mg_words(analysis, "%s at %s", mg_call_name(step->call),
                    mg_path_phrase(&analysis->arena, &analysis->job->locations, step->site, twin));
}

const struct mg_step *mg_sentence_subject(const struct mg_departure *departure)
{
    return departure->kind == MG_DEPARTURE_SKIPPED
               ? &departure->habit.past->steps[departure->habit.index]
               : &departure->past->steps[departure->index];
}

static const char *name_habit(struct mg_analysis *analysis, const struct mg_departure *departure)
{
    const struct mg_habit *habit = &departure->habit;
    bool skipped = departure->kind == MG_DEPARTURE_SKIPPED;

    if (habit->past != departure->past)
        return mg_words(analysis, "rank %" PRId32 " %s at that point",
                        habit->past->rank->world_rank, skipped ? "made" : "did not make");
    if (habit->times > 1)
        return mg_words(analysis, "it made in %s of the %" PRIu32 " steps before",
                        skipped ? "each" : "none", habit->times);
    return mg_words(analysis, "it %s at that point %s", skipped ? "made" : "did not make",
                    habit->times ? "in the step before" : "of another step");
}

/* The one of its peer, tag and communicator in which a step differs from the other. */
static const char *name_address(struct mg_analysis *analysis, const struct mg_rank *rank,
                                const struct mg_step *step, const struct mg_step *other)
{
    if (step->comm_id != other->comm_id)
        return mg_words_comm(analysis, rank, step->comm_id);
    if (mg_op_is_collective(step->kind))
        return mg_words(analysis, "root %" PRId32, step->peer);
    return step->tag != other->tag ? mg_words_tag(analysis, step->tag)
                                   : mg_words_peer(analysis, rank, step->comm_id, step->peer);
}

const char *mg_sentence_departure(struct mg_analysis *analysis,
                                  const struct mg_departure *departure, bool has_row)
{
    const struct mg_past *past = departure->past;
    const struct mg_rank *rank = past->rank;
    const struct mg_step *step = mg_sentence_subject(departure);
    const struct mg_step *usual = &departure->habit.past->steps[departure->habit.index];

    if (departure->kind == MG_DEPARTURE_MISADDRESSED)
        return mg_words(analysis,
                        "rank %" PRId32 " passed %s to the %s, but %s in each of the %" PRIu32
                        " steps before",
                        rank->world_rank, name_address(analysis, rank, step, usual),
                        mg_sentence_step_apart(analysis, past, step, step, has_row),
                        name_address(analysis, rank, usual, step), departure->habit.times);

    const struct mg_step *made = &departure->past->steps[departure->index];
    const char *habit = name_habit(analysis, departure);

    /* A rank that is stuck in the odd call has yet to show whether it only added that one. */
    if (!departure->habit.resumes && made->site && made->site != usual->site) {
        struct mg_departure skip = { MG_DEPARTURE_SKIPPED, departure->past,
                                     .habit = departure->habit };
        return mg_words(analysis, "rank %" PRId32 " called %s instead of the %s, which %s",
                        rank->world_rank,
                        mg_sentence_step_apart(analysis, past, made, usual, has_row),
                        mg_sentence_step_apart(analysis, past, usual, made, has_row),
                        name_habit(analysis, &skip));
    }
    if (departure->kind == MG_DEPARTURE_SKIPPED)
        return mg_words(analysis, "rank %" PRId32 " skipped the %s, which %s", rank->world_rank,
                        mg_sentence_step_apart(analysis, past, usual, made, has_row), habit);
    if (made->site == departure->past->steps[departure->index - 1].site ||
        made->site == usual->site)
        return mg_words(
            analysis, "rank %" PRId32 " made the %s once more than %s", rank->world_rank,
            mg_sentence_step_apart(analysis, past, made, made, has_row),
            departure->habit.past == departure->past
                ? "usual"
                : mg_words(analysis, "rank %" PRId32, departure->habit.past->rank->world_rank));
    return mg_words(analysis, "rank %" PRId32 " made an extra %s, which %s", rank->world_rank,
                    mg_sentence_step_apart(analysis, past, made, usual, has_row), habit);
}
