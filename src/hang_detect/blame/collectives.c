/* Blame in a cycle of collectives: it goes to the minority, whether that skipped a call or made an
   extra one. Monitor or offline. */
#include "hang_detect/blame/blame.h"

#include "calls/calls.h"
#include "hang_detect/blame/callers.h"
#include "hang_detect/describe/words.h"
#include "snapshot/model/clues.h"

#include <inttypes.h>
#include <stdlib.h>

static void mark_culprits(struct mg_blame *blame, const struct mg_rankset *ranks)
{
    MG_EACH (span, ranks->spans)
        for (int64_t world_rank = span->first; world_rank <= span->last; world_rank++)
            mg_blame_mark(blame, mg_analysis_rank(blame->analysis, (int32_t)world_rank),
                          MG_PART_CULPRIT);
}

typedef MG_LIST(struct mg_member) member_list;

/* The members of both groups, by rank. */
static member_list list_members(struct mg_analysis *analysis, struct mg_job_comm *comm)
{
    member_list members = { 0 };

    for (int side = 0; side < 2; side++)
        MG_EACH (member, mg_comms_membership(analysis, comm, &comm->groups[side])->members)
            *MG_PUSH(&analysis->arena, members) = *member;
    if (members.count)
        qsort(members.items, members.count, sizeof *members.items, mg_comms_by_rank);
    return members;
}

static bool may_arrive(const struct mg_blame *blame, const struct mg_rank *rank)
{
    return blame->released[mg_analysis_index(blame->analysis, rank)] &&
           mg_analysis_is_running(blame->analysis, rank) && !mg_analysis_has_finished(rank);
}

/* Whether the ranks that are late could still overturn a vote, or decide a tie. */
static bool is_open(const struct mg_rankset *late, int64_t margin)
{
    return late->spans.count && (int64_t)mg_rankset_count(late) >= llabs(margin);
}

static void note_open_vote(struct mg_blame *blame, const struct mg_rankset *late)
{
    mg_blame_note(blame, MG_PHRASE_OPEN_VOTE ": %s %s reached neither call",
                  mg_words_ranks(blame->analysis, late), mg_phrase_agree(late, "has", "have"));
}

static void note_last_common_call(struct mg_blame *blame, const struct mg_rank *rank,
                                  uint64_t comm_id, uint64_t seq)
{
    const struct mg_op *op = seq > 1 ? mg_disagreement_call_at(rank, comm_id, seq - 1) : NULL;

    if (!op)
        return;
    const struct mg_job_comm *comm = mg_comms_find(blame->analysis, rank, comm_id);
    const struct mg_locations *locations = &blame->analysis->job->locations;
    const char *whose = "";
    for (size_t i = 0; comm && i < comm->holders.count && !*whose; i++) {
        const struct mg_op *twin =
            mg_disagreement_call_at(comm->holders.items[i].rank, comm_id, op->seq);
        if (twin && twin->site != op->site &&
            mg_path_key(locations, twin->site) != mg_path_key(locations, op->site))
            whose = mg_words(blame->analysis, " on rank %" PRId32 ", and at other lines on others",
                             rank->world_rank);
    }
    mg_blame_note(blame, MG_PHRASE_LAST_CALL ": %s #%" PRIu64 " at %s%s", mg_call_name(op->call),
                  op->seq, mg_path_phrase(&blame->analysis->arena, locations, op->site, 0), whose);
}

/* The collective in which the rank waits on another communicator that the witness has; or null. */
static const struct mg_op *wait_elsewhere(const struct mg_rank *rank, const struct mg_rank *witness,
                                          uint64_t comm_id)
{
    MG_EACH (thread, rank->threads)
        if (mg_analysis_blocks_on_call(thread) && mg_op_is_collective(thread->call.kind) &&
            thread->call.comm_id != comm_id && mg_rank_comm(witness, thread->call.comm_id))
            return &thread->call;
    return NULL;
}

/* The culprits come first in `sides`, and `ranks` has one of each. */
static void trace_history(struct mg_blame *blame, const struct mg_rankset *sides[2],
                          const struct mg_rank *ranks[2], const struct mg_op *op)
{
    if (blame->causes != 1)
        return;
    struct mg_trace trace = mg_callers_trace(blame->analysis, sides, ranks, op->comm_id, op->seq);
    const struct mg_op *other = wait_elsewhere(ranks[0], ranks[1], op->comm_id);

    /* Libraries make their collectives on a copy of the communicator, as mpi4py does. */
    if (!trace.note && other)
        trace = mg_callers_trace(blame->analysis, sides, ranks, other->comm_id, other->seq);
    if (trace.note)
        mg_blame_note(blame, "%s", trace.note);
    else
        note_last_common_call(blame, ranks[1], op->comm_id, op->seq);
    MG_EACH (origin, trace.origins)
        *MG_PUSH(&blame->analysis->arena, blame->origins) = *origin;
}

static bool is_in(const struct mg_rank *rank, const struct mg_op *op)
{
    MG_EACH (thread, rank->threads)
        if (thread->activity == MG_ACTIVITY_IN_CALL && thread->call.order == op->order &&
            thread->call.site == op->site)
            return true;
    return false;
}

/* The ranks that could still change the outcome of the disagreement; mostly none. */
static struct mg_rankset find_swing_voters(struct mg_blame *blame,
                                           const struct mg_disagreement *found)
{
    member_list members = list_members(blame->analysis, found->comm);
    struct mg_rankset late = { 0 };
    int64_t margin = (int64_t)found->sides[0].count - (int64_t)found->sides[1].count;

    MG_EACH (member, members)
        if (member->entered < found->seq && may_arrive(blame, member->rank))
            mg_rankset_add(&blame->analysis->arena, &late, member->rank->world_rank);
    return is_open(&late, margin) && !found->sides[1].derailed ? late : (struct mg_rankset){ 0 };
}

static void say_disagreement(struct mg_blame *blame, const struct mg_disagreement *found)
{
    struct mg_analysis *analysis = blame->analysis;
    const struct mg_side *many = &found->sides[0], *few = &found->sides[1];

    /* Without a deadlock, the disagreement also gets a finding of its own. */
    if (!blame->proven)
        mg_blame_say(blame, "%s %s on %s, and the ranks then wait for each other",
                     mg_words_ranks(analysis, &found->minority),
                     found->tie ? "disagree"
                                : mg_phrase_agree(&found->minority, "differs from the others",
                                                  "differ from the others"),
                     mg_words_collective(analysis, many->first, many->op));
    else if (found->aspect == MG_ASPECT_CALL && !found->tie)
        mg_blame_say(blame, "%s %s missing from %s", mg_words_ranks(analysis, &found->minority),
                     mg_phrase_agree(&found->minority, "is", "are"),
                     mg_words_collective(analysis, many->first, many->op));
    else
        mg_blame_say(blame, "%s", mg_words_disagreement(analysis, found));
    if (found->aspect == MG_ASPECT_CALL &&
        mg_call_family(few->op->call) == mg_call_family(many->op->call))
        mg_blame_note(blame,
                      "%s never matches %s: all ranks must use the same form of a collective",
                      mg_call_name(few->op->call), mg_call_name(many->op->call));
    if (found->tie)
        mg_blame_note(blame, MG_PHRASE_NO_MAJORITY);
    for (size_t i = 2; i < found->side_count; i++)
        mg_blame_note(blame, "%s", mg_words_side(analysis, &found->sides[i], found->aspect));
}

void mg_blame_disagreement(struct mg_blame *blame, struct mg_disagreement *found)
{
    struct mg_analysis *analysis = blame->analysis;
    struct mg_rankset late = find_swing_voters(blame, found);

    mark_culprits(blame, &found->minority);
    blame->provisional |= late.spans.count > 0;
    if (!mg_blame_next_cause(blame))
        return;
    blame->precedes_exception |= found->precedes_exception;
    say_disagreement(blame, found);
    if (late.spans.count)
        note_open_vote(blame, &late);
    const struct mg_rank *ranks[2] = { found->sides[1].first, found->sides[0].first };
    const struct mg_rankset *sides[2] = { &found->sides[1].ranks, &found->sides[0].ranks };
    trace_history(blame, sides, ranks, found->sides[0].op);
    for (int i = 1; i >= 0; i--) {
        const struct mg_side *side = &found->sides[i];
        if (is_in(side->first, side->op))
            continue;
        struct mg_callers callers =
            mg_callers_sort(analysis, &side->ranks, side->first, side->op, MG_ASPECT_CALL);
        MG_EACH (line, callers.lines)
            mg_blame_origin(
                blame, line->ranks, line->op,
                mg_words(analysis, "called %s", mg_phrase_numbered(&analysis->arena, line->op)));
    }
}

bool mg_blame_misalignment(struct mg_blame *blame, struct mg_nodes cycle, bool at_once)
{
    for (struct mg_need_walk walk = { .cycle = cycle }; mg_blame_next_need(blame, &walk);) {
        const struct mg_need *need = walk.need;
        if (need->whom != MG_WHOM_DISAGREEING && need->whom != MG_WHOM_MISALIGNED)
            continue;
        struct mg_disagreement *misalignment = need->comm->misalignment;
        if (at_once && need->op->seq != misalignment->seq)
            continue;
        if (!misalignment->blamed)
            mg_blame_disagreement(blame, misalignment);
        misalignment->blamed = true;
        return true;
    }
    return false;
}

/* The earliest collective that the cycle waits in on one communicator. */
struct collective {
    const struct mg_rank *waiter;
    struct mg_need need;
    struct mg_rankset present;
    struct mg_rankset missing; /* because they wait elsewhere for those present */
    struct mg_rankset late;    /* neither, and they may still come */
    int by_exceptions;         /* 1 if they explain the missing alone, -1 the present, else 0 */
    bool passed;               /* some have made the call and gone on to another */
};

struct collectives {
    MG_LIST(struct collective) all;
    struct mg_idmap index;
};

static void list_collectives(struct mg_blame *blame, struct mg_nodes cycle,
                             struct collectives *collectives)
{
    struct mg_arena *arena = &blame->analysis->arena;

    for (struct mg_need_walk walk = { .cycle = cycle }; mg_blame_next_need(blame, &walk);) {
        const struct mg_need *need = walk.need;
        if (!mg_op_is_collective(need->op->kind) || need->certainty > MG_NEED_UNSURE || !need->comm)
            continue;
        uint32_t *number = mg_idmap_at(arena, &collectives->index, need->op->comm_id);
        if (!*number) {
            *MG_PUSH(arena, collectives->all) = (struct collective){ walk.who.rank, .need = *need };
            *number = (uint32_t)collectives->all.count;
        }
        struct collective *known = &collectives->all.items[*number - 1];
        if (need->op->seq < known->need.op->seq ||
            (need->op->seq == known->need.op->seq && walk.who.rank < known->waiter))
            *known = (struct collective){ walk.who.rank, .need = *need };
    }
}

static bool has_gone_on(const struct mg_rank *rank, uint64_t comm_id)
{
    MG_EACH (thread, rank->threads)
        if (mg_analysis_blocks_on_call(thread) && mg_op_is_collective(thread->call.kind))
            return thread->call.comm_id != comm_id;
    return false;
}

static bool all_have_exceptions(const struct mg_analysis *analysis, const struct mg_rankset *ranks)
{
    MG_EACH (span, ranks->spans)
        for (int64_t world_rank = span->first; world_rank <= span->last; world_rank++)
            if (!mg_clues_exception(mg_analysis_rank(analysis, (int32_t)world_rank)))
                return false;
    return true;
}

/* The member has not entered the collective, and has chosen another way. */
static bool is_missing(struct mg_blame *blame, struct mg_nodes cycle,
                       const struct collective *collective, const struct mg_rank *rank)
{
    const struct mg_op *op = collective->need.op;

    if (mg_analysis_has_finished(rank) || mg_comms_has_freed(blame->analysis, rank, op->comm_id))
        return true;

    /* Two kinds of member are not in the cycle, although they may be missing just as those in it
       are: any but the root of a call that needs only the root, and one that has only just begun to
       wait. The latter already counts as present in the collective that it has entered. */
    bool counts = mg_blame_in_cycle(blame, cycle, rank) || op->kind == MG_OP_COLL_FROM_ROOT ||
                  (!mg_analysis_is_settled(rank) && has_gone_on(rank, op->comm_id));
    return counts && mg_blame_waits_for(blame, rank, collective->waiter);
}

static void list_present_and_missing(struct mg_blame *blame, struct mg_nodes cycle,
                                     struct collective *collective)
{
    struct mg_analysis *analysis = blame->analysis;
    struct mg_job_comm *comm = collective->need.comm;
    member_list members = list_members(analysis, comm);

    MG_EACH (member, members) {
        if (member->entered >= collective->need.op->seq) {
            mg_rankset_add(&analysis->arena, &collective->present, member->rank->world_rank);
            collective->passed |= has_gone_on(member->rank, comm->sample->id);
        } else if (is_missing(blame, cycle, collective, member->rank)) {
            mg_rankset_add(&analysis->arena, &collective->missing, member->rank->world_rank);
        } else if (may_arrive(blame, member->rank)) {
            mg_rankset_add(&analysis->arena, &collective->late, member->rank->world_rank);
        }
    }
    collective->by_exceptions = all_have_exceptions(analysis, &collective->missing) -
                                all_have_exceptions(analysis, &collective->present);
}

static int64_t size_of(const struct collective *collective)
{
    const struct mg_comm_group *groups = collective->need.comm->groups;
    return (int64_t)groups[0].size + groups[1].size;
}

/* The smallest communicator first, since it has the fewest ranks that are not involved. */
static int by_size(const void *a, const void *b)
{
    const struct collective *x = a, *y = b;

    if (size_of(x) != size_of(y))
        return size_of(x) < size_of(y) ? -1 : 1;
    return (x->waiter > y->waiter) - (x->waiter < y->waiter);
}

static const struct mg_rank *first_of(const struct mg_analysis *analysis,
                                      const struct mg_rankset *ranks)
{
    return mg_analysis_rank(analysis, ranks->spans.items[0].first);
}

/* Positive if those present are in the right, as a majority is; 0 in a tie. */
static int64_t margin_of(const struct collective *collective)
{
    if (collective->by_exceptions)
        return collective->by_exceptions;
    return (int64_t)mg_rankset_count(&collective->present) -
           (int64_t)mg_rankset_count(&collective->missing);
}

static bool has_open_vote(const struct collective *collective)
{
    return !collective->by_exceptions && is_open(&collective->late, margin_of(collective));
}

static void note_other_comm(struct mg_blame *blame, const struct collective *collective,
                            const struct mg_rank *missing)
{
    const struct mg_op *op = collective->need.op;

    MG_EACH (thread, missing->threads)
        if (mg_analysis_blocks_on_call(thread) && thread->call.call == op->call &&
            thread->call.site == op->site && thread->call.comm_id != op->comm_id)
            mg_blame_note(blame, "rank %" PRId32 " makes the same call on another communicator: %s",
                          missing->world_rank,
                          mg_words_comm(blame->analysis, missing, thread->call.comm_id));
}

static void say_collective(struct mg_blame *blame, const struct collective *collective)
{
    struct mg_analysis *analysis = blame->analysis;
    const struct mg_op *op = collective->need.op;
    const struct mg_rank *absentee = first_of(analysis, &collective->missing);
    const char *call = mg_words_collective(analysis, collective->waiter, op);
    const char *present = mg_words_ranks(analysis, &collective->present);
    const char *missing = mg_words_ranks(analysis, &collective->missing);
    const char *is = mg_phrase_agree(&collective->missing, "is", "are");
    const char *calls = mg_phrase_agree(&collective->present, "calls", "call");
    int64_t margin = margin_of(collective);

    if (margin > 0)
        mg_blame_say(blame, "%s %s missing from %s", missing, is, call);
    else
        mg_blame_say(blame, "%s%s %s %s, but %s %s %s", margin ? "only " : "", present, calls, call,
                     missing, is, mg_blame_name_waits(blame, &collective->missing));
    if (!margin)
        mg_blame_note(blame, MG_PHRASE_NO_MAJORITY);
    if (has_open_vote(collective))
        note_open_vote(blame, &collective->late);
    if (mg_comms_has_freed(analysis, absentee, op->comm_id))
        mg_blame_note(blame, "rank %" PRId32 " has already freed %s", absentee->world_rank,
                      mg_words_comm(analysis, absentee, op->comm_id));
    note_other_comm(blame, collective, absentee);

    const struct mg_rank *ranks[2];
    const struct mg_rankset *sides[2];
    ranks[margin < 0] = absentee;
    sides[margin < 0] = &collective->missing;
    ranks[margin >= 0] = collective->waiter;
    sides[margin >= 0] = &collective->present;
    trace_history(blame, sides, ranks, op);
    mg_blame_trace_need(blame, collective->waiter, &collective->need);

    const struct mg_disagreement *earlier =
        mg_disagreement_in_calls(analysis, collective->need.comm, MG_ASPECT_TYPE);
    if (earlier)
        mg_blame_note(blame, "earlier, %s", mg_words_disagreement(analysis, earlier));
}

static bool has_two_sides(const struct collective *collective)
{
    return collective->present.spans.count && collective->missing.spans.count;
}

/* Lists who is present and missing, from the smallest communicator up to the first size that has
   both. Returns whether some rank has passed one of those collectives. That one then comes first in
   the program, and the others only follow from it. */
static bool examine_smallest(struct mg_blame *blame, struct mg_nodes cycle,
                             struct collectives *collectives)
{
    int64_t smallest = INT64_MAX;
    bool passed = false;

    if (collectives->all.count)
        qsort(collectives->all.items, collectives->all.count, sizeof(struct collective), by_size);
    MG_EACH (collective, collectives->all) {
        if (size_of(collective) > smallest)
            break;
        list_present_and_missing(blame, cycle, collective);
        if (has_two_sides(collective)) {
            smallest = size_of(collective);
            passed |= collective->passed;
        }
    }
    return passed;
}

bool mg_blame_collectives(struct mg_blame *blame, struct mg_nodes cycle)
{
    struct collectives collectives = { 0 };
    const struct collective *best = NULL;

    list_collectives(blame, cycle, &collectives);
    bool passed = examine_smallest(blame, cycle, &collectives);
    MG_EACH (collective, collectives.all) {
        if (!has_two_sides(collective) || collective->passed != passed)
            continue;
        if (margin_of(collective) >= 0)
            mark_culprits(blame, &collective->missing);
        if (margin_of(collective) <= 0)
            mark_culprits(blame, &collective->present);
        blame->provisional |= has_open_vote(collective);
        if (!best || (margin_of(best) <= 0 && margin_of(collective) > 0))
            best = collective;
    }
    if (best && mg_blame_next_cause(blame))
        say_collective(blame, best);
    return best;
}

void mg_blame_whole_cycle(struct mg_blame *blame, struct mg_nodes cycle)
{
    enum { MOST_TOLD = 3 };
    struct mg_rankset members = mg_blame_cycle_ranks(blame, cycle);
    int told = 0;

    mark_culprits(blame, &members);
    if (!mg_blame_next_cause(blame))
        return;
    mg_blame_say(blame, "%s %s in a cycle of calls on different communicators",
                 mg_words_ranks(blame->analysis, &members),
                 mg_phrase_agree(&members, "waits", "wait"));
    MG_EACH (span, members.spans)
        for (int64_t at = span->first; at <= span->last && told < MOST_TOLD; at++, told++)
            mg_blame_note(
                blame, "rank %" PRId64 " is %s", at,
                mg_blame_name_wait(blame, mg_analysis_rank(blame->analysis, (int32_t)at)));
}
