/* Finds deadlocks and stalls in the wait graph. Monitor or offline.

   Both searches start from the nodes that can continue, and release whatever waits for them. For a
   deadlock those are all nodes that might continue. For a stall they are only those that made
   progress within the timeout. The nodes that remain are hung, and the culprits are where their
   waits end. */
#include "hang_detect/hangs.h"

#include "base/clock.h"
#include "base/options.h"
#include "hang_detect/blame/blame.h"
#include "hang_detect/describe/words.h"
#include "hang_detect/hang_detect.h"

#include <inttypes.h>

/* A large job's start may take this long on a cold file system. */
enum { LEAST_INIT_TIMEOUT_MS = 5 * 60 * 1000 };

enum { MOST_STALL_MARGIN_MS = 5000 };

enum { MOST_CULPRIT_SITES = 5, MOST_ORIGIN_SITES = 3 };

/* One flag for each node. */
struct search {
    const struct mg_wait_graph *waits;
    bool *released;
    bool *starts;    /* the threads whose hanging is worth a finding */
    bool *explained; /* held up by what has been found so far */
};

static bool *new_flags(const struct mg_wait_graph *waits)
{
    return MG_NEW(&waits->analysis->arena, bool, waits->graph.flags.count);
}

static void blame_cycle(struct mg_blame *blame, struct mg_nodes cycle)
{
    if (!mg_blame_misalignment(blame, cycle, true) && !mg_blame_messages(blame, cycle) &&
        !mg_blame_misalignment(blame, cycle, false) && !mg_blame_collectives(blame, cycle))
        mg_blame_whole_cycle(blame, cycle);
}

/* MPI and unknown ranks are suspected only where no rank can be named. */
static void blame_sinks(struct mg_blame *blame, const bool *explained)
{
    MG_LIST(uint32_t) singles = { 0 };

    MG_EACH (sink, blame->sinks.all)
        if (sink->count == 1 && !explained[sink->items[0]])
            *MG_PUSH(&blame->analysis->arena, singles) = sink->items[0];
    struct mg_nodes ends = { singles.items, singles.count };
    mg_blame_absent_ranks(blame, ends);
    MG_EACH (sink, blame->sinks.all)
        if (sink->count > 1 && !explained[sink->items[0]])
            blame_cycle(blame, *sink);
    if (!blame->causes && !mg_blame_unknown_ranks(blame))
        mg_blame_library(blame, ends);
}

/* Marks as victims the ranks whose threads the sinks block. Returns how long all of the hung
   threads have been without progress. */
static uint64_t mark_victims(struct mg_blame *blame, struct search *search)
{
    const struct mg_wait_graph *waits = search->waits;
    bool *held = new_flags(waits);
    uint64_t waited_ms = UINT64_MAX;

    for (uint32_t node = 0; node < waits->graph.flags.count; node++)
        held[node] = blame->sinks.component[node] != 0;
    mg_graph_spread(&waits->graph, held);
    for (uint32_t node = 0; node < waits->graph.flags.count; node++) {
        struct mg_waiter who = mg_wait_graph_who(waits, node);
        if (!held[node] || search->explained[node])
            continue;
        search->explained[node] = true;
        if (!who.thread)
            continue;
        mg_blame_mark(blame, who.rank, MG_PART_VICTIM);
        if (search->starts[node] && who.thread->still_ms < waited_ms)
            waited_ms = who.thread->still_ms;
    }
    return waited_ms == UINT64_MAX ? 0 : waited_ms;
}

static struct mg_rank_places list_places(const struct mg_blame *blame, struct mg_findings *findings,
                                         struct mg_finding *finding)
{
    struct mg_analysis *analysis = blame->analysis;
    struct mg_rank_places places = { 0 };

    MG_EACH (rank, analysis->job->ranks) {
        enum mg_part part = blame->parts[mg_analysis_index(analysis, rank)];
        if (!part)
            continue;
        mg_rankset_add(&findings->arena,
                       part == MG_PART_CULPRIT ? &finding->culprits : &finding->victims,
                       rank->world_rank);
        if (!rank->threads.count)
            mg_places_add(analysis, &places, rank, NULL, part);
        MG_EACH (thread, rank->threads)
            if (mg_places_is_relevant(analysis, rank, thread, part))
                mg_places_add(analysis, &places, rank, thread, part);
    }
    mg_places_sort(&places);
    return places;
}

/* Culprits and victims at one line stay apart, which mg_findings_add_site alone would not do. */
static void add_place(struct mg_analysis *analysis, const struct mg_rank_places *places,
                      size_t index, struct mg_findings *findings, struct mg_finding *finding)
{
    struct mg_site site = mg_places_site(analysis, places, index);
    struct mg_finding apart = { 0 };

    mg_findings_add_site(findings, &apart, &site);
    *MG_PUSH(&findings->arena, finding->sites) = apart.sites.items[0];
}

static void add_sites(const struct mg_blame *blame, const struct mg_rank_places *places,
                      struct mg_findings *findings, struct mg_finding *finding)
{
    size_t next = 0;

    while (next < places->all.count && next < MOST_CULPRIT_SITES &&
           places->all.items[next].part > MG_PART_VICTIM)
        add_place(blame->analysis, places, next++, findings, finding);
    for (size_t i = 0; i < blame->origins.count && i < MOST_ORIGIN_SITES; i++)
        mg_findings_add_site(findings, finding, &blame->origins.items[i]);
    while (next < places->all.count && finding->sites.count < MG_FINDING_MOST_SITES)
        add_place(blame->analysis, places, next++, findings, finding);
}

/* The thread that the census found free, or null. */
static const struct mg_thread *free_thread(const struct mg_rank *rank)
{
    MG_EACH (thread, rank->threads)
        if (thread->hold == MG_HOLD_NONE)
            return thread;
    return NULL;
}

static const char *name_free_thread(struct mg_analysis *analysis, const struct mg_rank *rank)
{
    const struct mg_thread *thread = free_thread(rank);

    if (!thread || !thread->doing)
        return mg_words(analysis, "another thread of rank %" PRId32 " could still call MPI",
                        rank->world_rank);

    uint64_t location = mg_job_thread_location(analysis->job, thread);
    const char *function = mg_locations_source(&analysis->job->locations, location)->function;
    return mg_words(analysis,
                    "thread %" PRIu32 " of rank %" PRId32 " could still call MPI; it is %s%s%s%s%s",
                    thread->tid, rank->world_rank, thread->doing, function ? " in " : "",
                    function ? function : "", location ? " at " : "",
                    location ? mg_words_place(analysis, location) : "");
}

/* Why the cycle does not prove a deadlock, or null. The reason names one culprit. */
static const char *name_doubt(struct mg_analysis *analysis, const struct mg_rank_places *places)
{
    const struct mg_rank *open = NULL;

    MG_EACH (place, places->all) {
        const struct mg_rank *rank = place->rank;
        if (place->part != MG_PART_CULPRIT || !place->thread ||
            !mg_analysis_is_in_mpi(analysis, rank))
            continue;
        if (place->thread->activity == MG_ACTIVITY_POLLING)
            return mg_words(analysis, "rank %" PRId32 " is polling, and may yet give up",
                            rank->world_rank);
        if (rank->gaps & ~(uint32_t)(MG_GAP_SITE_TOTALS | MG_GAP_EVICTED))
            return mg_words(analysis, "the record of rank %" PRId32 " is incomplete",
                            rank->world_rank);
        if (!mg_wait_graph_is_held(rank) && (!open || (!free_thread(open) && free_thread(rank))))
            open = rank;
    }
    return open ? name_free_thread(analysis, open) : NULL;
}

static void add_finding(const struct mg_blame *blame, uint64_t waited_ms,
                        struct mg_findings *findings)
{
    struct mg_finding *finding = mg_findings_add(
        findings, blame->proven ? MG_FINDING_DEADLOCK : MG_FINDING_STALL, "%s", blame->summary);
    struct mg_rank_places places = list_places(blame, findings, finding);
    const char *doubt = blame->proven ? NULL : name_doubt(blame->analysis, &places);
    size_t untold = blame->causes - 1 - blame->further_causes.count;

    finding->waited_ms = waited_ms;
    finding->provisional = blame->provisional;
    finding->precedes_exception = blame->precedes_exception;
    if (blame->outlier && blame->causes == 1)
        finding->outlier = mg_rankset_of(&findings->arena, blame->outlier->world_rank);
    add_sites(blame, &places, findings, finding);
    MG_EACH (cause, blame->further_causes)
        mg_findings_add_note(findings, finding, "also, %s", *cause);
    if (untold)
        mg_findings_add_note(findings, finding, "and %zu more, each independent of the others",
                             untold);
    MG_EACH (note, blame->notes)
        mg_findings_add_note(findings, finding, "%s", *note);
    if (doubt)
        mg_findings_add_note(findings, finding, "not proven: %s", doubt);
}

static bool is_hung(const struct search *search)
{
    for (uint32_t node = search->waits->first_thread[0]; node < search->waits->first_set; node++)
        if (search->starts[node] && !search->released[node])
            return true;
    return false;
}

static void report(struct search *search, bool proven, struct mg_findings *findings)
{
    const struct mg_wait_graph *waits = search->waits;
    struct mg_analysis *analysis = waits->analysis;
    struct mg_blame blame = { analysis, waits, .proven = proven, .released = search->released };

    mg_graph_find_sinks(&waits->graph, search->released, search->starts, &blame.sinks);
    blame.parts = MG_NEW(&analysis->arena, uint8_t, analysis->job->ranks.count);
    blame_sinks(&blame, search->explained);
    if (blame.causes)
        add_finding(&blame, mark_victims(&blame, search), findings);
}

static bool may_cancel(const struct mg_wait_graph *waits, const bool *released)
{
    for (uint32_t node = waits->first_thread[0]; node < waits->first_set; node++)
        if ((waits->graph.flags.items[node] & MG_NODE_CANCELLABLE) && !released[node] &&
            released[waits->thread_rank[node - waits->first_thread[0]]])
            return true;
    return false;
}

/* Marks all that might continue. Nodes with the flag `unfree` do not count as free. Once a request
   can be cancelled, all are taken to be, which keeps the search linear. */
static void release_free(const struct mg_wait_graph *waits, unsigned unfree, bool *released)
{
    const uint8_t *flags = waits->graph.flags.items;

    for (uint32_t node = 0; node < waits->graph.flags.count; node++)
        released[node] = (flags[node] & (MG_NODE_FREE | unfree)) == MG_NODE_FREE;
    mg_graph_release(&waits->graph, released);
    if (!may_cancel(waits, released))
        return;
    for (uint32_t node = 0; node < waits->graph.flags.count; node++)
        released[node] |= (flags[node] & MG_NODE_CANCELLABLE) != 0;
    mg_graph_release(&waits->graph, released);
}

/* Whether more threads would be deadlocked if a census found every open rank held. */
static bool hinges_on_census(const struct mg_wait_graph *waits, const bool *released)
{
    bool has_open = false, hinges = false;

    for (uint32_t node = 0; node < waits->first_thread[0]; node++)
        has_open |= waits->graph.flags.items[node] & MG_NODE_OPEN;
    if (!has_open)
        return false;

    bool *if_held = new_flags(waits);
    release_free(waits, MG_NODE_OPEN, if_held);
    for (uint32_t node = waits->first_thread[0]; node < waits->first_set; node++)
        hinges |= released[node] && !if_held[node];
    return hinges;
}

static void find_deadlock(struct search *search, struct mg_findings *findings)
{
    const struct mg_wait_graph *waits = search->waits;

    for (uint32_t node = waits->first_thread[0]; node < waits->first_set; node++)
        search->starts[node] = true;
    release_free(waits, 0, search->released);
    findings->wants_census = hinges_on_census(waits, search->released);
    if (is_hung(search))
        report(search, true, findings);
}

static bool has_moved(const struct mg_analysis *analysis, const struct mg_rank *rank,
                      uint64_t timeout_ms)
{
    bool is_dead = rank->life == MG_LIFE_GONE && !analysis->as_last_seen;

    return rank->still_ms < timeout_ms && !is_dead && !mg_analysis_has_finished(rank);
}

/* The job is still starting if some rank has entered MPI_Init recently. A rank that is known not to
   have called it gets no more time than any other late rank. */
static bool is_starting(const struct mg_job *job, uint64_t timeout_ms)
{
    uint64_t limit_ms = timeout_ms > LEAST_INIT_TIMEOUT_MS ? timeout_ms : LEAST_INIT_TIMEOUT_MS;

    MG_EACH (rank, job->ranks)
        if (rank->phase == MG_PHASE_BEFORE_INIT)
            limit_ms = timeout_ms;
    MG_EACH (rank, job->ranks)
        MG_EACH (thread, rank->threads)
            if (thread->activity == MG_ACTIVITY_IN_CALL && thread->call.kind == MG_OP_INIT &&
                thread->still_ms < limit_ms)
                return true;
    return false;
}

/* A call whose needs are not on record may be waiting for anybody. */
static bool waits_for_anybody(const struct mg_wait_graph *waits, uint32_t node,
                              struct mg_needs *needs)
{
    struct mg_waiter who = mg_wait_graph_who(waits, node);

    if (!(waits->graph.flags.items[node] & MG_NODE_ANY))
        return false;
    mg_needs_list(waits->analysis, who.rank, who.thread, needs);
    return mg_needs_are_unrecorded(needs);
}

/* Marks what has made progress within `recent_ms`, or waits only for such. The search starts from
   the threads that have waited for `timeout_ms`. Returns whether any of those is hung. */
static bool release_moving(struct search *search, uint64_t timeout_ms, uint64_t recent_ms)
{
    const struct mg_wait_graph *waits = search->waits;
    struct mg_analysis *analysis = waits->analysis;
    struct mg_needs needs = { 0 };
    bool job_moves = false;

    for (uint32_t node = 0; node < waits->graph.flags.count; node++) {
        struct mg_waiter who = mg_wait_graph_who(waits, node);
        bool waiting = who.thread && mg_analysis_is_waiting(analysis, who.rank, who.thread);
        if (who.thread)
            search->released[node] = !waiting || who.thread->still_ms < timeout_ms;
        else
            search->released[node] = who.rank && has_moved(analysis, who.rank, recent_ms);
        job_moves |= !who.thread && search->released[node];
        search->starts[node] = waiting && !search->released[node] && !search->explained[node] &&
                               !(job_moves && waits_for_anybody(waits, node, &needs));
    }
    search->released[waits->unstarted] = is_starting(analysis->job, timeout_ms);
    mg_graph_release(&waits->graph, search->released);
    return is_hung(search);
}

/* Ranks that get stuck together reach the timeout a moment apart. So once one has made a stall,
   those that have nearly reached it are named too. */
static void find_stall(struct search *search, uint64_t timeout_ms, struct mg_findings *findings)
{
    uint64_t margin_ms = mg_clamp(timeout_ms / 2, 0, MOST_STALL_MARGIN_MS);

    if (release_moving(search, timeout_ms, timeout_ms) &&
        release_moving(search, timeout_ms, timeout_ms - margin_ms))
        report(search, false, findings);
}

void mg_hangs_find(const struct mg_wait_graph *waits, uint64_t timeout_ms,
                   struct mg_findings *findings)
{
    struct search search = { waits, new_flags(waits), new_flags(waits), new_flags(waits) };

    find_deadlock(&search, findings);
    if (timeout_ms != MG_TIMEOUT_OFF)
        find_stall(&search, timeout_ms, findings);
}

static bool anybody_waits(const struct mg_analysis *analysis)
{
    MG_EACH (rank, analysis->job->ranks)
        if (mg_analysis_is_in_mpi(analysis, rank))
            return true;
    return false;
}

void mg_hang_drop_waits(struct mg_findings *findings)
{
    if (findings->waits)
        mg_arena_free(&findings->waits->analysis->arena);
    findings->waits = NULL;
}

struct mg_wait_graph *mg_hangs_build_waits(const struct mg_job *job, bool as_last_seen,
                                           struct mg_findings *findings)
{
    struct mg_analysis *analysis = MG_NEW(&findings->arena, struct mg_analysis, 1);

    mg_hang_drop_waits(findings);
    *analysis = (struct mg_analysis){ .job = job, .as_last_seen = as_last_seen };
    findings->arena.dependent = &analysis->arena;
    findings->waits = MG_NEW(&findings->arena, struct mg_wait_graph, 1);
    mg_wait_graph_build(analysis, findings->waits);
    return findings->waits;
}

void mg_hang_find(const struct mg_job *job, const struct mg_hang_query *query,
                  struct mg_findings *findings)
{
    mg_hang_drop_waits(findings);
    if (anybody_waits(&(struct mg_analysis){ .job = job, .as_last_seen = query->as_last_seen }))
        mg_hangs_find(mg_hangs_build_waits(job, query->as_last_seen, findings), query->timeout_ms,
                      findings);
}
