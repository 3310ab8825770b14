/* Blame where the waits end in no cycle: at a rank that waits for nobody, at ranks of which nothing
   is known, or inside MPI. Monitor or offline. */
#include "hang_detect/blame/blame.h"

#include "calls/calls.h"
#include "calls/predefined.h"
#include "hang_detect/describe/words.h"

#include <inttypes.h>

enum { MOST_SPANS_TOLD = 3 };

/* The threads that wait for some nodes, with only sets in between. */
struct nearest {
    bool *threads; /* by node */
    struct mg_rankset ranks;
    struct mg_waiter first;
};

static void gather_ranks(struct mg_blame *blame, struct nearest *nearest)
{
    const struct mg_wait_graph *waits = blame->waits;

    for (uint32_t node = waits->first_thread[0]; node < waits->first_set; node++) {
        if (!nearest->threads[node])
            continue;
        struct mg_waiter who = mg_wait_graph_who(waits, node);
        mg_rankset_add(&blame->analysis->arena, &nearest->ranks, who.rank->world_rank);

        /* MPI_Finalize waits for everybody, so any other wait says more. */
        if (!nearest->first.rank || (nearest->first.thread->call.kind == MG_OP_FINALIZE &&
                                     who.thread->call.kind != MG_OP_FINALIZE))
            nearest->first = who;
    }
}

static struct nearest find_nearest(struct mg_blame *blame, struct mg_nodes awaited)
{
    const struct mg_wait_graph *waits = blame->waits;
    struct mg_arena *arena = &blame->analysis->arena;
    struct nearest nearest = { .threads = MG_NEW(arena, bool, waits->graph.flags.count) };
    MG_LIST(uint32_t) queue = { 0 };

    MG_EACH (node, awaited)
        *MG_PUSH(arena, queue) = *node;
    for (size_t next = 0; next < queue.count; next++) {
        struct mg_nodes parents = mg_graph_parents(&waits->graph, queue.items[next]);
        MG_EACH (parent, parents) {
            if (nearest.threads[*parent] || !blame->sinks.component[*parent])
                continue;
            nearest.threads[*parent] = true;
            if (*parent >= waits->first_set)
                *MG_PUSH(arena, queue) = *parent;
        }
    }
    gather_ranks(blame, &nearest);
    return nearest;
}

static bool is_unrecorded(struct mg_blame *blame, struct mg_waiter who)
{
    mg_needs_list(blame->analysis, who.rank, who.thread, &blame->needs);
    return mg_needs_are_unrecorded(&blame->needs);
}

/* The waiter's need that concerns this rank, or with null a rank that is unknown. */
static struct mg_need need_for(struct mg_blame *blame, struct mg_waiter who,
                               const struct mg_rank *rank)
{
    struct mg_need best = { .op = &who.thread->call, .whom = MG_WHOM_UNRECORDED };

    mg_needs_list(blame->analysis, who.rank, who.thread, &blame->needs);
    MG_EACH (need, blame->needs.all) {
        if (rank ? need->rank == rank : need->whom == MG_WHOM_UNKNOWN)
            return *need;
        if (need->whom > MG_WHOM_RANK && best.whom == MG_WHOM_UNRECORDED)
            best = *need;
    }
    return best;
}

/* How well the thread explains why its rank is absent. One that has never called MPI is likely an
   idle helper, and one in a call that the record describes is only waiting for others. */
static int interest_of(const struct mg_thread *thread)
{
    const struct mg_op *call = mg_thread_waiting_call(thread);

    if (thread->activity == MG_ACTIVITY_OUTSIDE)
        return thread->progress ? 2 : 0;
    return call->kind == MG_OP_OTHER || (call->flags & MG_OP_UNKNOWN_REQUEST) ? 3 : 1;
}

/* Among equals, the one that called MPI last. */
static const struct mg_thread *thread_to_show(const struct mg_rank *rank)
{
    const struct mg_thread *best = NULL;

    MG_EACH (thread, rank->threads) {
        int lead = best ? interest_of(thread) - interest_of(best) : 1;
        if (lead > 0 || (lead == 0 && thread->progress && thread->still_ms < best->still_ms))
            best = thread;
    }
    return best;
}

/* The call that keeps an absent rank busy, or null. */
static const struct mg_op *busy_call(const struct mg_rank *rank)
{
    const struct mg_thread *thread = thread_to_show(rank);

    return thread && thread->activity != MG_ACTIVITY_OUTSIDE ? mg_thread_waiting_call(thread)
                                                             : NULL;
}

/* What the ranks are doing instead. Unlike a site's state, this text is the same in every
   snapshot. */
static const char *name_absence(struct mg_analysis *analysis, struct mg_nodes absent)
{
    const struct mg_rank *ranks = analysis->job->ranks.items, *example = &ranks[absent.items[0]];
    const struct mg_op *call = busy_call(example);

    if (!mg_analysis_is_running(analysis, example))
        return mg_phrase_not_running(example);
    if (!call)
        return MG_PHRASE_OUTSIDE_MPI;
    MG_EACH (index, absent)
        if (busy_call(&ranks[*index])->call != call->call)
            return "busy in various MPI calls";
    return mg_words(analysis, "busy in %s", mg_call_name(call->call));
}

/* Whether the absent rank is one of those that this need is for. */
static bool is_needed(const struct mg_need *need, const struct mg_rank *rank)
{
    if (need->whom == MG_WHOM_UNSTARTED)
        return rank->phase == MG_PHASE_BEFORE_INIT;
    if (need->whom == MG_WHOM_ABSENT)
        return mg_rank_comm(rank, need->op->comm_id);
    return !mg_op_is_collective(need->op->kind) || mg_blame_is_behind(need, rank);
}

static void say_absent(struct mg_blame *blame, struct mg_nodes absent, struct mg_waiter waiter)
{
    struct mg_analysis *analysis = blame->analysis;
    const struct mg_rank *ranks = analysis->job->ranks.items, *example = &ranks[absent.items[0]];
    struct mg_need need = need_for(blame, waiter, example);
    const char *state = name_absence(analysis, absent), *also = "";
    struct mg_rankset needed = { 0 }, others = { 0 };

    MG_EACH (index, absent) {
        const struct mg_rank *rank = &ranks[*index];
        mg_rankset_add(&analysis->arena,
                       rank == example || is_needed(&need, rank) ? &needed : &others,
                       rank->world_rank);
    }
    if (others.spans.count)
        also = mg_words(analysis, "; others wait for %s, also %s",
                        mg_words_ranks(analysis, &others), state);

    const char *who = mg_words_ranks(analysis, &needed),
               *is = mg_phrase_agree(&needed, "is", "are");
    const char *what = mg_words_need(analysis, waiter.rank, &need);
    if (need.whom == MG_WHOM_UNSTARTED)
        mg_blame_say(blame, "%s %s not called MPI_Init, where the others wait%s", who,
                     mg_phrase_agree(&needed, "has", "have"), also);
    else if (need.whom == MG_WHOM_ABSENT)
        mg_blame_say(blame, "%s %s %s, so %s cannot finish%s", who, is, state, what, also);
    else if (mg_op_is_collective(need.op->kind) || need.whom == MG_WHOM_UNFINISHED)
        mg_blame_say(blame, "%s %s missing from %s: %s %s%s", who, is, what,
                     mg_phrase_agree(&needed, "it is", "they are"), state, also);
    else
        mg_blame_say(blame, "%s %s %s, while rank %" PRId32 " waits for %s", who, is, state,
                     waiter.rank->world_rank, what);
    mg_blame_trace_need(blame, waiter.rank, &need);
}

/* For a thread whose tests keep failing. It does too much between them to count as polling, but may
   still be waiting. */
static void note_misses(struct mg_blame *blame, const struct mg_rank *rank,
                        const struct mg_thread *thread)
{
    struct mg_need need = { .op = thread->missed.items };

    MG_EACH (request, rank->requests)
        if (request->awaited_by == thread - rank->threads.items && !need.requested)
            need = (struct mg_need){ .op = &request->op, .requested = true };
    mg_blame_note(blame, "rank %" PRId32 " has called %s at %s, in vain, for %s", rank->world_rank,
                  mg_call_name(thread->missed.items[0].call),
                  mg_words_place(blame->analysis, thread->missed.items[0].site),
                  mg_words_need(blame->analysis, rank, &need));
}

static void note_doing(struct mg_blame *blame, const struct mg_rank *rank)
{
    struct mg_analysis *analysis = blame->analysis;
    const struct mg_thread *thread = thread_to_show(rank);

    if (rank->life == MG_LIFE_STOPPED)
        mg_blame_note(blame,
                      "a signal, a debugger or a frozen cgroup has stopped rank %" PRId32
                      "; after SIGSTOP, \"kill -CONT %" PRId32 "\" on its host resumes it",
                      rank->world_rank, rank->process.pid);
    else if (thread && thread->activity == MG_ACTIVITY_OUTSIDE && thread->missed.count)
        note_misses(blame, rank, thread);
    else if (thread && thread->activity == MG_ACTIVITY_OUTSIDE && thread->call.kind)
        mg_blame_note(blame, "rank %" PRId32 "'s last recorded call: %s at %s", rank->world_rank,
                      mg_phrase_numbered(&analysis->arena, &thread->call),
                      mg_words_place(analysis, thread->call.site));
}

static void note_chain(struct mg_blame *blame, const struct nearest *nearest,
                       const struct mg_rankset *absent)
{
    const struct mg_wait_graph *waits = blame->waits;
    struct mg_analysis *analysis = blame->analysis;
    struct mg_rankset further = { 0 };

    for (uint32_t node = waits->first_thread[0]; node < waits->first_set; node++) {
        int32_t world_rank = mg_wait_graph_who(waits, node).rank->world_rank;
        if (blame->sinks.component[node] && !mg_rankset_has(&nearest->ranks, world_rank) &&
            !mg_rankset_has(absent, world_rank))
            mg_rankset_add(&analysis->arena, &further, world_rank);
    }
    if (!further.spans.count)
        return;
    const char *others = further.spans.count > MOST_SPANS_TOLD
                             ? mg_words(analysis, "%zu more ranks", mg_rankset_count(&further))
                             : mg_words_ranks(analysis, &further);
    mg_blame_note(
        blame, "%s %s for %s directly, and so %s up %s", mg_words_ranks(analysis, &nearest->ranks),
        mg_phrase_agree(&nearest->ranks, "waits", "wait"), mg_words_ranks(analysis, absent),
        mg_phrase_agree(&nearest->ranks, "holds", "hold"), others);
}

/* The rank that this sink stands for, if others wait for it and it waits for nobody. */
static const struct mg_rank *absent_rank(struct mg_blame *blame, uint32_t node)
{
    struct mg_waiter who = mg_wait_graph_who(blame->waits, node);

    if (!who.thread)
        return who.rank;
    bool awaited = blame->sinks.component[mg_analysis_index(blame->analysis, who.rank)];
    return awaited && is_unrecorded(blame, who) ? who.rank : NULL;
}

/* The stopped and dead, those in a call that is not described, and those outside MPI. */
enum absence { ABSENCE_DEAD, ABSENCE_STOPPED, ABSENCE_BUSY, ABSENCE_OUTSIDE, ABSENCES };

static enum absence absence_of(const struct mg_analysis *analysis, const struct mg_rank *rank)
{
    if (!mg_analysis_is_running(analysis, rank))
        return rank->life == MG_LIFE_STOPPED ? ABSENCE_STOPPED : ABSENCE_DEAD;
    return busy_call(rank) ? ABSENCE_BUSY : ABSENCE_OUTSIDE;
}

static void tell_absent(struct mg_blame *blame, const bool *is_absent, enum absence absence)
{
    struct mg_analysis *analysis = blame->analysis;
    MG_LIST(uint32_t) nodes = { 0 };
    struct mg_rankset absent = { 0 };

    MG_EACH (rank, analysis->job->ranks) {
        if (is_absent[mg_analysis_index(analysis, rank)] && absence_of(analysis, rank) == absence) {
            *MG_PUSH(&analysis->arena, nodes) = mg_analysis_index(analysis, rank);
            mg_rankset_add(&analysis->arena, &absent, rank->world_rank);
        }
    }
    if (!nodes.count || !mg_blame_next_cause(blame))
        return;
    const struct mg_rank *example = &analysis->job->ranks.items[nodes.items[0]];
    struct nearest nearest = find_nearest(blame, (struct mg_nodes){ nodes.items, 1 });
    say_absent(blame, (struct mg_nodes){ nodes.items, nodes.count }, nearest.first);
    if (nodes.count > 1)
        nearest = find_nearest(blame, (struct mg_nodes){ nodes.items, nodes.count });
    note_chain(blame, &nearest, &absent);
    note_doing(blame, example);
}

bool mg_blame_absent_ranks(struct mg_blame *blame, struct mg_nodes ends)
{
    bool *is_absent = MG_NEW(&blame->analysis->arena, bool, blame->analysis->job->ranks.count);
    bool found = false;

    MG_EACH (node, ends) {
        const struct mg_rank *rank = absent_rank(blame, *node);
        if (rank) {
            found = is_absent[mg_analysis_index(blame->analysis, rank)] = true;
            mg_blame_mark(blame, rank, MG_PART_CULPRIT);
        }
    }
    for (enum absence absence = 0; found && absence < ABSENCES; absence++)
        tell_absent(blame, is_absent, absence);
    return found;
}

/* The ranks of the job that have no record, or none that tells of this communicator. */
static struct mg_rankset list_unknown(struct mg_analysis *analysis, const struct mg_need *need)
{
    struct mg_rankset unknown = { 0 };
    bool *is_unknown = MG_NEW(&analysis->arena, bool, (size_t)analysis->job->world_size);
    uint64_t entered;

    for (int side = 0; need->comm && side < 2; side++) {
        const struct mg_comm_group *group = &need->comm->groups[side];
        for (int32_t i = 0; i < group->size && i < analysis->job->world_size; i++) {
            int32_t world_rank = mg_comms_world_rank(group, i);
            if (world_rank >= 0 && world_rank < analysis->job->world_size)
                is_unknown[world_rank] =
                    !mg_comms_entered(need->comm, mg_analysis_rank(analysis, world_rank), &entered);
        }
    }
    for (int32_t world_rank = 0; world_rank < analysis->job->world_size; world_rank++)
        if (need->comm ? is_unknown[world_rank] : !mg_analysis_rank(analysis, world_rank))
            mg_rankset_add(&analysis->arena, &unknown, world_rank);
    return unknown;
}

static void say_unknown(struct mg_blame *blame, struct mg_waiter waiter)
{
    struct mg_analysis *analysis = blame->analysis;
    struct mg_need need = need_for(blame, waiter, NULL);
    struct mg_rankset unknown = list_unknown(analysis, &need);
    const char *what = mg_words_need(analysis, waiter.rank, &need);
    bool foreign = need.comm && (need.comm->flags & MG_COMM_FOREIGN) && !unknown.spans.count;
    const char *who = foreign ? "the other job's processes" : "some of the ranks involved";

    if (need.whom == MG_WHOM_UNKNOWN && !mg_op_is_collective(need.op->kind))
        mg_blame_say(blame, "rank %" PRId32 " waits for %s, and nothing is known of that process",
                     waiter.rank->world_rank, what);
    else
        mg_blame_say(blame, "%s does not finish, and nothing is known of %s", what,
                     unknown.spans.count ? mg_words_ranks(analysis, &unknown) : who);
    mg_blame_trace_need(blame, waiter.rank, &need);
    if (foreign)
        mg_blame_note(blame, "spawned and connected processes are a job of their own, with its own "
                             "report if they are guarded and hang too");
    else
        mg_blame_note(blame, "no rank is blamed: one that has no record may be unguarded, not yet "
                             "started or on a host that does not answer");
}

bool mg_blame_unknown_ranks(struct mg_blame *blame)
{
    const struct mg_wait_graph *waits = blame->waits;

    if (!blame->sinks.component[waits->unknown])
        return false;
    struct nearest nearest = find_nearest(blame, (struct mg_nodes){ &waits->unknown, 1 });
    if (!nearest.first.rank)
        return false;
    for (uint32_t node = waits->first_thread[0]; node < waits->first_set; node++)
        if (nearest.threads[node])
            mg_blame_mark(blame, mg_wait_graph_who(waits, node).rank, MG_PART_NEAREST);
    if (mg_blame_next_cause(blame))
        say_unknown(blame, nearest.first);
    return true;
}

/* Members that differ in size may choose different algorithms, which then wait for each other. */
static bool blame_arguments(struct mg_blame *blame, const struct mg_need *need)
{
    struct mg_disagreement *found =
        mg_op_is_collective(need->op->kind) && need->comm
            ? mg_disagreement_in_calls(blame->analysis, need->comm, MG_ASPECT_TYPE)
            : NULL;

    if (!found || found->seq != need->op->seq)
        return false;
    mg_blame_disagreement(blame, found);
    return true;
}

static const char *name_stuck_call(const struct mg_blame *blame, const struct nearest *stuck)
{
    const struct mg_wait_graph *waits = blame->waits;
    uint16_t call = mg_thread_waiting_call(stuck->first.thread)->call;

    for (uint32_t node = waits->first_thread[0]; node < waits->first_set; node++)
        if (stuck->threads[node] &&
            mg_thread_waiting_call(mg_wait_graph_who(waits, node).thread)->call != call)
            return mg_words(blame->analysis, "%s and other calls", mg_call_name(call));
    return mg_call_name(call);
}

static void say_library(struct mg_blame *blame, const struct nearest *stuck,
                        const struct mg_need *need)
{
    struct mg_analysis *analysis = blame->analysis;
    struct mg_waiter who = stuck->first;
    const char *call = mg_words_call(analysis, who.rank, need->op);
    bool is_file = need->comm && need->comm->sample->kind == MG_COMM_FILE;
    const char *suspects = is_file || need->op->call == MG_CALL_File_open
                               ? "the file system, the MPI library or the network"
                               : "the MPI library or the network";

    if (need->whom == MG_WHOM_UNRECORDED) {
        mg_blame_say(blame, "%s %s not returned from %s", mg_words_ranks(analysis, &stuck->ranks),
                     mg_phrase_agree(&stuck->ranks, "has", "have"), name_stuck_call(blame, stuck));
        mg_blame_note(blame, "no rank is blamed: what this call waits for is not on record");
        return;
    }
    if (mg_op_is_collective(need->op->kind) || !need->op->comm_id)
        mg_blame_say(blame, "all ranks have entered %s, but it does not return: suspect %s",
                     mg_words_need(analysis, who.rank, need), suspects);
    else
        mg_blame_say(blame,
                     "rank %" PRId32 "'s %s has been matched, but does not finish: suspect %s",
                     who.rank->world_rank, call, suspects);
    mg_blame_note(blame,
                  "no rank is blamed: each has done its part. A very large transfer%s looks "
                  "the same",
                  need->op->reduction == MG_REDUCTION_USER ? " or a slow user-defined reduction"
                                                           : "");
    mg_blame_trace_need(blame, who.rank, need);
}

void mg_blame_library(struct mg_blame *blame, struct mg_nodes ends)
{
    const struct mg_wait_graph *waits = blame->waits;
    struct nearest stuck = { .threads = MG_NEW(&blame->analysis->arena, bool, waits->first_set) };

    /* An end is a thread, or the set of MPI_Init or MPI_Finalize with nobody left in it. */
    MG_EACH (end, ends) {
        struct mg_nodes threads = { end, 1 };
        if (*end >= waits->first_set)
            threads = mg_graph_parents(&waits->graph, *end);
        MG_EACH (node, threads) {
            struct mg_waiter who = mg_wait_graph_who(waits, *node);
            if (who.thread) {
                stuck.threads[*node] = true;
                mg_blame_mark(blame, who.rank, MG_PART_NEAREST);
            }
        }
    }
    gather_ranks(blame, &stuck);
    if (!stuck.first.rank)
        return;
    struct mg_need need = { .op = &stuck.first.thread->call, .whom = MG_WHOM_UNRECORDED };
    if (!is_unrecorded(blame, stuck.first))
        need = blame->needs.all.items[0];
    if (!blame_arguments(blame, &need) && mg_blame_next_cause(blame))
        say_library(blame, &stuck, &need);
}
