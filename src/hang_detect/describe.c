/* Boils the wait graph down to a few groups of ranks, for a person to look at. Monitor or
   offline. */
#include "hang_detect/describe.h"

#include "hang_detect/hang_detect.h"
#include "hang_detect/hangs.h"
#include "hang_detect/words.h"

/* A set of groups is the bits of one word. */
enum { MOST_GROUPS = 48, MOST_EDGES = 128 };

struct picture {
    struct mg_scene *scene;
    struct mg_wait_graph waits;
    struct mg_findings *findings;
    struct mg_places places;
    uint32_t
        *place_of;    /* for each thread's node, or a threadless rank's: the place's id plus one */
    uint64_t *groups; /* for each node: the groups that it stands for */
};

static void flag_culprits(const struct mg_scene *scene, const struct mg_findings *findings,
                          bool *culprit)
{
    MG_EACH (finding, findings->all)
        if (!finding->resolved && finding->culprits.spans.count)
            MG_EACH (rank, scene->job->ranks)
                culprit[mg_scene_index(scene, rank)] |=
                    mg_rankset_has(&finding->culprits, rank->world_rank);
}

static const bool *find_culprits(const struct picture *picture)
{
    struct mg_scene *scene = picture->scene;
    bool *culprit = MG_NEW(&scene->arena, bool, scene->job->ranks.count);
    struct mg_findings as_if_hung = { 0 };

    if (picture->findings->all.count) {
        flag_culprits(scene, picture->findings, culprit);
        return culprit;
    }
    mg_hangs_find(&picture->waits, 0, &as_if_hung);
    flag_culprits(scene, &as_if_hung, culprit);
    mg_arena_free(&as_if_hung.arena);
    return culprit;
}

static void list_places(struct picture *picture, const bool *culprit)
{
    struct mg_scene *scene = picture->scene;

    picture->place_of = MG_NEW(&scene->arena, uint32_t, picture->waits.first_set);
    MG_EACH (rank, scene->job->ranks) {
        uint32_t index = mg_scene_index(scene, rank);
        enum mg_part part = culprit[index] ? MG_PART_CULPRIT : MG_PART_NONE;
        if (!rank->threads.count)
            picture->place_of[index] = 1 + mg_places_add(scene, &picture->places, rank, NULL, part);
        MG_EACH (thread, rank->threads)
            if (mg_places_is_telling(scene, rank, thread, part))
                picture->place_of[mg_wait_graph_thread(&picture->waits, rank, thread)] =
                    1 + mg_places_add(scene, &picture->places, rank, thread, part);
    }
    mg_places_sort(&picture->places);
}

static void add_groups(struct picture *picture)
{
    struct mg_findings *findings = picture->findings;
    size_t count = picture->places.all.count, left_out = 0;

    for (size_t i = 0; i < count; i++) {
        const struct mg_place *place = &picture->places.all.items[i];
        if (i >= MOST_GROUPS) {
            left_out += place->count;
            continue;
        }
        struct mg_site site = mg_places_site(picture->scene, &picture->places, i);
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

static uint64_t groups_below(const struct picture *picture, uint32_t node)
{
    struct mg_nodes children = mg_graph_children(&picture->waits.graph, node);
    uint64_t groups = 0;

    MG_EACH (child, children)
        groups |= picture->groups[*child];
    return groups;
}

static void map_nodes_to_groups(struct picture *picture)
{
    const struct mg_wait_graph *waits = &picture->waits;
    struct mg_arena *arena = &picture->scene->arena;
    uint64_t *bit_of = MG_NEW(arena, uint64_t, picture->places.all.count + 1);

    for (size_t i = 0; i < picture->findings->groups.count; i++)
        bit_of[picture->places.all.items[i].id + 1] = UINT64_C(1) << i;
    picture->groups = MG_NEW(arena, uint64_t, waits->graph.flags.count);
    for (uint32_t node = 0; node < waits->first_set; node++) {
        struct mg_waiter who = mg_wait_graph_who(waits, node);
        uint64_t *of_rank = &picture->groups[mg_scene_index(picture->scene, who.rank)];
        picture->groups[node] |= bit_of[picture->place_of[node]];
        if (who.thread && (who.thread->progress || !*of_rank))
            *of_rank |= picture->groups[node];
    }
    for (uint32_t node = waits->first_set; node < waits->graph.flags.count; node++)
        if (node != waits->everybody)
            picture->groups[node] = groups_below(picture, node);
}

static const char *name_reason(struct picture *picture, struct mg_waiter who, uint64_t group,
                               struct mg_needs *needs)
{
    struct mg_scene *scene = picture->scene;
    const struct mg_need *best = NULL;

    mg_needs_list(scene, who.rank, who.thread, needs);
    MG_EACH (need, needs->all) {
        if (need->rank && (picture->groups[mg_scene_index(scene, need->rank)] & group)) {
            best = need;
            break;
        }
        if (!best || best->whom <= MG_WHOM_RANK)
            best = need;
    }
    const struct mg_op *op = best ? best->op : &who.thread->call;
    if (op->kind == MG_OP_LOCK)
        return "window lock";
    if (op->tag >= MG_TAG_ANY && op->kind >= MG_OP_SEND && op->kind <= MG_OP_PROBE)
        return mg_words(scene, "%s with %s",
                        mg_op_is_send(op->kind) ? "receive of a message" : "message",
                        mg_words_tag(scene, op->tag));
    return best ? mg_words_need(scene, who.rank, best) : "";
}

static void add_edges(struct picture *picture)
{
    const struct mg_wait_graph *waits = &picture->waits;
    struct mg_findings *findings = picture->findings;
    uint64_t drawn[MOST_GROUPS] = { 0 };
    struct mg_needs needs = { 0 };

    for (uint32_t node = waits->first_thread[0]; node < waits->first_set; node++) {
        if (!picture->groups[node])
            continue;
        uint32_t from = (uint32_t)__builtin_ctzll(picture->groups[node]);
        uint64_t targets = groups_below(picture, node) & ~drawn[from];
        struct mg_waiter who = mg_wait_graph_who(waits, node);
        drawn[from] |= targets;
        for (; targets && findings->edges.count < MOST_EDGES; targets &= targets - 1) {
            uint32_t to = (uint32_t)__builtin_ctzll(targets);
            const char *reason = name_reason(picture, who, UINT64_C(1) << to, &needs);
            *MG_PUSH(&findings->arena, findings->edges) =
                (struct mg_wait_edge){ from, to, mg_arena_printf(&findings->arena, "%s", reason) };
            findings->groups.items[from].waits_for_any |=
                who.thread->call.kind == MG_OP_WAIT_ANY ||
                (needs.all.count == 1 && needs.all.items[0].whom == MG_WHOM_ANY_MEMBER);
        }
    }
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
    struct mg_scene scene = { .job = job, .as_last_seen = all_are_gone(job) };
    struct picture picture = { .scene = &scene, .findings = findings };

    findings->groups.count = findings->edges.count = 0;
    findings->messages.count = findings->histories.count = 0;
    mg_wait_graph_build(&scene, &picture.waits);
    const bool *culprit = find_culprits(&picture);
    list_places(&picture, culprit);
    add_groups(&picture);
    map_nodes_to_groups(&picture);
    add_edges(&picture);
    mg_describe_queues(&scene, culprit, findings);
    mg_describe_histories(&scene, &picture.places, findings);
    mg_arena_free(&scene.arena);
}
