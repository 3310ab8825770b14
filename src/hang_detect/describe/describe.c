/* Reduces the wait graph to a few groups of ranks and their edges, for a report. Monitor or
   offline. */
#include "hang_detect/describe/describe.h"

#include "hang_detect/describe/labels.h"
#include "hang_detect/describe/words.h"
#include "hang_detect/hang_detect.h"
#include "hang_detect/hangs.h"

#include <inttypes.h>
#include <string.h>

/* A set of groups is the bits of one word. */
enum { MOST_GROUPS = 48, MOST_EDGES = 128 };

struct description {
    struct mg_analysis *analysis;
    const struct mg_wait_graph *waits;
    struct mg_findings *findings;
    struct mg_rank_places places;
    uint32_t
        *place_of;    /* for each thread's node, or a threadless rank's: the place's id plus one */
    uint64_t *groups; /* for each node: the groups that it stands for */
    uint8_t edge_of[MOST_GROUPS][MOST_GROUPS]; /* from and to: the edge's index plus one */
    struct draft *drafts;                      /* for each edge */
    struct mg_needs needs;                     /* scratch */
};

/* Without findings, the culprits are those that would be blamed if the job were hung. */
static const bool *find_culprits(const struct description *description)
{
    struct mg_analysis *analysis = description->analysis;
    bool *culprit = MG_NEW(&analysis->arena, bool, analysis->job->ranks.count);
    const struct mg_findings *findings = description->findings;
    struct mg_findings as_if_hung = { 0 };

    if (!findings->all.count) {
        mg_hangs_find(description->waits, 0, &as_if_hung);
        findings = &as_if_hung;
    }
    MG_EACH (finding, findings->all)
        if (!finding->resolved && finding->culprits.spans.count)
            MG_EACH (rank, analysis->job->ranks)
                culprit[mg_analysis_index(analysis, rank)] |=
                    mg_rankset_has(&finding->culprits, rank->world_rank);
    mg_arena_free(&as_if_hung.arena);
    return culprit;
}

static void list_places(struct description *description, const bool *culprit)
{
    struct mg_analysis *analysis = description->analysis;

    description->place_of = MG_NEW(&analysis->arena, uint32_t, description->waits->first_set);
    MG_EACH (rank, analysis->job->ranks) {
        uint32_t index = mg_analysis_index(analysis, rank);
        enum mg_part part = culprit[index] ? MG_PART_CULPRIT : MG_PART_NONE;
        if (!rank->threads.count)
            description->place_of[index] =
                1 + mg_places_add(analysis, &description->places, rank, NULL, part);
        MG_EACH (thread, rank->threads)
            if (mg_places_is_relevant(analysis, rank, thread, part))
                description->place_of[mg_wait_graph_thread(description->waits, rank, thread)] =
                    1 + mg_places_add(analysis, &description->places, rank, thread, part);
    }
    mg_places_sort(&description->places);
}

static void add_groups(struct description *description)
{
    struct mg_findings *findings = description->findings;
    size_t count = description->places.all.count, left_out = 0;

    for (size_t i = 0; i < count; i++) {
        const struct mg_rank_place *place = &description->places.all.items[i];
        if (i >= MOST_GROUPS) {
            left_out += place->count;
            continue;
        }
        struct mg_site site = mg_places_site(description->analysis, &description->places, i);
        site.ranks = (struct mg_rankset){ 0 };
        mg_rankset_add_all(&findings->arena, &site.ranks, &place->ranks);
        site.state = mg_arena_printf(&findings->arena, "%s", site.state);
        *MG_PUSH(&findings->arena, findings->groups) = (struct mg_group){
            .site = site, .culprit = place->part == MG_PART_CULPRIT, .still_ms = place->still_ms
        };
    }
    if (left_out)
        *MG_PUSH(&findings->arena, findings->unknowns) = mg_arena_printf(
            &findings->arena, "%zu threads at %zu further places are left out of the groups",
            left_out, count - MOST_GROUPS);
}

static uint64_t groups_below(const struct description *description, uint32_t node)
{
    struct mg_nodes children = mg_graph_children(&description->waits->graph, node);
    uint64_t groups = 0;

    MG_EACH (child, children)
        groups |= description->groups[*child];
    return groups;
}

static void map_nodes_to_groups(struct description *description)
{
    const struct mg_wait_graph *waits = description->waits;
    struct mg_arena *arena = &description->analysis->arena;
    uint64_t *bit_of = MG_NEW(arena, uint64_t, description->places.all.count + 1);

    for (size_t i = 0; i < description->findings->groups.count; i++)
        bit_of[description->places.all.items[i].id + 1] = UINT64_C(1) << i;
    description->groups = MG_NEW(arena, uint64_t, waits->graph.flags.count);
    for (uint32_t node = 0; node < waits->first_set; node++) {
        struct mg_waiter who = mg_wait_graph_who(waits, node);
        uint64_t *of_rank =
            &description->groups[mg_analysis_index(description->analysis, who.rank)];
        description->groups[node] |= bit_of[description->place_of[node]];
        if (who.thread && (who.thread->progress || !*of_rank))
            *of_rank |= description->groups[node];
    }
    for (uint32_t node = waits->first_set; node < waits->graph.flags.count; node++)
        if (node != waits->everybody)
            description->groups[node] = groups_below(description, node);
}

/* Why one thread waits for a group. */
struct reason {
    const struct mg_rank *rank;
    struct mg_need need; /* with `is_known` false, only `op`: the thread's call */
    bool is_known;
};

/* An edge while its waiters are collected. */
struct draft {
    struct reason first;
    bool varies;
};

static struct reason find_reason(const struct description *description, struct mg_waiter who,
                                 uint32_t to, const struct mg_needs *needs)
{
    const struct mg_need *best = NULL;

    MG_EACH (need, needs->all) {
        if (need->rank &&
            (description->groups[mg_analysis_index(description->analysis, need->rank)] >> to & 1)) {
            best = need;
            break;
        }
        if (!best || best->whom <= MG_WHOM_RANK)
            best = need;
    }
    return (struct reason){ who.rank, best ? *best : (struct mg_need){ .op = &who.thread->call },
                            best };
}

static bool is_tagged(const struct mg_op *op)
{
    return op->tag >= MG_TAG_ANY && op->kind >= MG_OP_SEND && op->kind <= MG_OP_PROBE;
}

static const char *name_reason(struct mg_analysis *analysis, const struct reason *reason)
{
    const struct mg_op *op = reason->need.op;

    if (op->kind == MG_OP_LOCK)
        return "window lock";
    if (is_tagged(op))
        return mg_words(analysis, "%s with %s",
                        mg_op_is_send(op->kind) ? "receive of a message" : "message",
                        mg_words_tag(analysis, op->tag));
    return reason->is_known ? mg_words_need(analysis, reason->rank, &reason->need) : "";
}

/* The common reasons are compared without making their text. */
static bool are_same_reason(struct mg_analysis *analysis, const struct reason *a,
                            const struct reason *b)
{
    struct mg_operation x = { a->rank, a->need.op }, y = { b->rank, b->need.op };

    if (is_tagged(x.op) && is_tagged(y.op))
        return x.op->tag == y.op->tag && mg_op_is_send(x.op->kind) == mg_op_is_send(y.op->kind);
    if (a->is_known && b->is_known && mg_op_is_collective(x.op->kind) &&
        mg_op_is_collective(y.op->kind))
        return mg_words_same_collective(analysis, x, y);
    return strcmp(name_reason(analysis, a), name_reason(analysis, b)) == 0;
}

static void add_waiter(struct description *description, struct mg_waiter who, uint32_t from,
                       uint64_t targets)
{
    struct mg_findings *findings = description->findings;
    struct mg_needs *needs = &description->needs;
    bool listed = false;

    for (; targets; targets &= targets - 1) {
        uint32_t to = (uint32_t)__builtin_ctzll(targets);
        uint8_t *number = &description->edge_of[from][to];
        if (!*number && findings->edges.count == MOST_EDGES)
            continue;
        if (!*number) {
            *MG_PUSH(&findings->arena, findings->edges) = (struct mg_wait_edge){ from, .to = to };
            *number = (uint8_t)findings->edges.count;
        }
        struct draft *draft = &description->drafts[*number - 1];
        mg_rankset_add(&findings->arena, &findings->edges.items[*number - 1].waiters,
                       who.rank->world_rank);
        if (draft->varies)
            continue;
        if (!listed)
            mg_needs_list(description->analysis, who.rank, who.thread, needs);
        listed = true;
        struct reason reason = find_reason(description, who, to, needs);
        if (draft->first.rank) {
            draft->varies = !are_same_reason(description->analysis, &draft->first, &reason);
            continue;
        }
        draft->first = reason;
        findings->groups.items[from].waits_for_any |=
            who.thread->call.kind == MG_OP_WAIT_ANY ||
            (needs->all.count == 1 && needs->all.items[0].whom == MG_WHOM_ANY_MEMBER);
    }
}

static void add_edges(struct description *description)
{
    const struct mg_wait_graph *waits = description->waits;
    struct mg_findings *findings = description->findings;
    struct draft *drafts = MG_NEW(&description->analysis->arena, struct draft, MOST_EDGES);

    description->drafts = drafts;
    for (uint32_t node = waits->first_thread[0]; node < waits->first_set; node++)
        if (description->groups[node])
            add_waiter(description, mg_wait_graph_who(waits, node),
                       (uint32_t)__builtin_ctzll(description->groups[node]),
                       groups_below(description, node));
    for (size_t i = 0; i < findings->edges.count; i++) {
        const char *reason = name_reason(description->analysis, &drafts[i].first);
        findings->edges.items[i].reason =
            drafts[i].varies ? mg_arena_printf(&findings->arena, "varies; for rank %" PRId32 ": %s",
                                               drafts[i].first.rank->world_rank, reason)
                             : mg_arena_printf(&findings->arena, "%s", reason);
    }
}

/* For each node, the groups that wait for it with only sets in between. */
static const uint64_t *find_waiting_groups(const struct description *description)
{
    const struct mg_wait_graph *waits = description->waits;
    uint32_t count = (uint32_t)waits->graph.flags.count;
    uint64_t *waiting = MG_NEW(&description->analysis->arena, uint64_t, count);

    for (uint32_t node = waits->first_thread[0]; node < waits->first_set; node++) {
        struct mg_nodes children = mg_graph_children(&waits->graph, node);
        MG_EACH (child, children)
            waiting[*child] |= description->groups[node];
    }
    waiting[waits->everybody] = 0;
    for (uint32_t node = count; node-- > waits->first_set;) {
        struct mg_nodes children = mg_graph_children(&waits->graph, node);
        MG_EACH (child, children)
            waiting[*child] |= waiting[node];
    }
    return waiting;
}

static void add_awaited(struct description *description, int32_t world_rank, uint64_t froms,
                        uint64_t tos)
{
    struct mg_findings *findings = description->findings;

    for (; froms; froms &= froms - 1) {
        for (uint64_t rest = tos; rest; rest &= rest - 1) {
            uint8_t number = description->edge_of[__builtin_ctzll(froms)][__builtin_ctzll(rest)];
            if (number)
                mg_rankset_add(&findings->arena, &findings->edges.items[number - 1].awaited,
                               world_rank);
        }
    }
}

static void list_awaited(struct description *description)
{
    const uint32_t *first_thread = description->waits->first_thread;
    const uint64_t *waiting = find_waiting_groups(description);

    MG_EACH (rank, description->analysis->job->ranks) {
        uint32_t index = mg_analysis_index(description->analysis, rank);
        add_awaited(description, rank->world_rank, waiting[index], description->groups[index]);
        for (uint32_t node = first_thread[index]; node < first_thread[index + 1]; node++)
            add_awaited(description, rank->world_rank, waiting[node], description->groups[node]);
    }
}

/* If `lone` is one rank, takes it out of `ranks`. */
static void remove_lone(struct mg_arena *arena, struct mg_rankset *ranks,
                        const struct mg_rankset *lone)
{
    struct mg_rankset rest = { 0 };

    if (!lone->spans.count || mg_rankset_count(lone) > 1)
        return;
    int32_t world_rank = lone->spans.items[0].first;
    MG_EACH (span, ranks->spans) {
        mg_rankset_add_span(arena, &rest, span->first,
                            span->last < world_rank ? span->last : world_rank - 1);
        mg_rankset_add_span(arena, &rest, span->first > world_rank ? span->first : world_rank + 1,
                            span->last);
    }
    *ranks = rest;
}

/* A set of the graph, such as the members of a communicator, may hold the waiter too. But a rank
   waits for itself only if it has named itself as the peer. */
static void drop_waits_for_self(struct description *description)
{
    struct mg_findings *findings = description->findings;
    size_t kept = 0;

    MG_EACH (edge, findings->edges) {
        const struct reason *reason = &description->drafts[edge - findings->edges.items].first;
        bool is_own_peer = reason->need.whom == MG_WHOM_RANK && reason->need.rank == reason->rank;

        if (!is_own_peer) {
            remove_lone(&findings->arena, &edge->awaited, &edge->waiters);
            remove_lone(&findings->arena, &edge->waiters, &edge->awaited);
        }
        if (edge->awaited.spans.count)
            findings->edges.items[kept++] = *edge;
    }
    findings->edges.count = kept;
}

/* A job that has been ended as a whole is shown as it last stood. */
static bool all_are_gone(const struct mg_job *job)
{
    MG_EACH (rank, job->ranks)
        if (rank->life != MG_LIFE_GONE)
            return false;
    return true;
}

void mg_hang_describe(const struct mg_job *job, struct mg_findings *findings)
{
    const struct mg_wait_graph *waits = findings->waits;
    bool as_last_seen = all_are_gone(job);

    if (!waits || waits->analysis->job != job || waits->analysis->as_last_seen != as_last_seen)
        waits = mg_hangs_build_waits(job, as_last_seen, findings);
    struct description description = { .analysis = waits->analysis,
                                       .waits = waits,
                                       .findings = findings };

    findings->groups.count = findings->edges.count = 0;
    findings->messages.count = findings->histories.count = findings->labels.all.count = 0;
    const bool *culprit = find_culprits(&description);
    list_places(&description, culprit);
    add_groups(&description);
    map_nodes_to_groups(&description);
    add_edges(&description);
    list_awaited(&description);
    drop_waits_for_self(&description);
    mg_describe_queues(description.analysis, culprit, findings);
    mg_describe_histories(description.analysis, &description.places, findings);
    mg_labels_explain(description.analysis, findings);
    mg_hang_drop_waits(findings);
}
