/* Chooses the ranks of a scene, and prepares their trails for comparison. Monitor or offline. */
#include "hang_detect/history/scene.h"

#include "base/hash.h"
#include "calls/calls.h"
#include "hang_detect/matching/comms.h"
#include "snapshot/model/path.h"

/* The suspects must leave room for the ranks that they have dealt with. */
enum { MOST_SUSPECTS = MG_SCENE_MOST_RANKS / 2 };

const struct mg_past *mg_scene_past(const struct mg_scene *scene, int32_t world_rank)
{
    for (size_t i = 0; i < scene->count; i++)
        if (scene->pasts[i].rank->world_rank == world_rank)
            return &scene->pasts[i];
    return NULL;
}

/* An optimiser copies calls, so steps whose paths read the same all get the site of the first. */
static struct mg_step with_original_site(struct mg_scene *scene, struct mg_step step)
{
    struct mg_arena *arena = &scene->analysis->arena;

    if (!step.site)
        return step;
    uint32_t *number = mg_idmap_at(arena, &scene->copies, step.site);
    if (!*number) {
        uint32_t *first = mg_idmap_at(arena, &scene->paths,
                                      mg_path_key(&scene->analysis->job->locations, step.site));
        if (!*first) {
            *MG_PUSH(arena, scene->sites) = step.site;
            *first = (uint32_t)scene->sites.count;
        }
        *number = *first;
    }
    step.site = scene->sites.items[*number - 1];
    return step;
}

static void append(struct mg_analysis *analysis, struct mg_past *past, struct mg_step step)
{
    uint32_t at = past->count++;
    uint64_t key = mg_hash_extend(step.site, (uint64_t)step.call << 8 | step.kind);

    /* The kind of a collective changes with its amount of data. */
    if (mg_op_is_collective(step.kind))
        key = mg_hash_extend(step.site, step.call);
    past->steps[at] = step;
    past->peers[at] = mg_comms_peer_world_rank(analysis, past->rank, step.comm_id, step.peer);
    past->keys[MG_LIKE_SITE][at] = (uint32_t)key;
    past->keys[MG_LIKE_PEER][at] = (uint32_t)mg_hash_extend(key, (uint32_t)past->peers[at]);
}

static bool is_wait(unsigned kind)
{
    return kind == MG_OP_WAIT_ALL || kind == MG_OP_WAIT_ANY;
}

/* How often a program tests, or repeats a wait, depends on timing. */
static bool is_telling(const struct mg_step *step, const struct mg_step *previous)
{
    if (is_wait(step->kind))
        return !mg_call_never_waits(step->call) && step->site != previous->site;
    return step->kind >= MG_OP_SEND && step->kind < MG_OP_KINDS && step->kind != MG_OP_LOCK;
}

/* Predicts each step from the longest run of steps before it that has occurred before. */
static void find_surprises(struct mg_arena *arena, struct mg_past *past)
{
    static const uint32_t lengths[] = { 2, 8, 32, 128 };
    const uint32_t *keys = past->keys[MG_LIKE_PEER];

    past->surprises = MG_NEW(arena, bool, past->count);
    for (size_t i = 0; i < MG_LENGTH(lengths); i++) {
        struct mg_arena scratch = { 0 };
        struct mg_idmap latest = { 0 }; /* by a rolling hash of the run */
        uint32_t *before = MG_NEW(&scratch, uint32_t, past->count);
        uint64_t run = 0, oldest_factor = 1;

        for (uint32_t at = 0; at < past->count; at++) {
            if (at >= lengths[i]) {
                uint32_t *known = mg_idmap_at(&scratch, &latest, mg_hash_word(run)), last = *known;
                if (last)
                    past->surprises[at] =
                        keys[last] != keys[at] && keys[before[last]] == keys[last];
                before[at] = last;
                *known = at;
            }
            run = run * MG_HASH_MULTIPLIER + keys[at];
            if (at < lengths[i])
                oldest_factor *= MG_HASH_MULTIPLIER;
            else
                run -= keys[at - lengths[i]] * oldest_factor;
        }
        mg_arena_free(&scratch);
    }
}

/* This also holds in the first round of a loop, where nothing can be predicted yet. */
static void find_unique_pairs(struct mg_past *past)
{
    const uint32_t *keys = past->keys[MG_LIKE_SITE];
    struct mg_arena scratch = { 0 };
    struct mg_idmap counts = { 0 };

    for (uint32_t at = 1; at < past->count; at++)
        ++*mg_idmap_at(&scratch, &counts, mg_hash_extend(keys[at - 1], keys[at]));
    for (uint32_t at = 1; at < past->count; at++)
        past->surprises[at] |= mg_idmap_get(&counts, mg_hash_extend(keys[at - 1], keys[at])) == 1;
    mg_arena_free(&scratch);
}

static void add_rank(struct mg_scene *scene, const struct mg_rank *rank)
{
    struct mg_analysis *analysis = scene->analysis;

    if (!rank || !rank->trail.count || !rank->threads.count || !mg_analysis_is_counted(rank) ||
        scene->count == MG_SCENE_MOST_RANKS || mg_scene_past(scene, rank->world_rank))
        return;
    struct mg_past *past = &scene->pasts[scene->count++];
    size_t room = rank->trail.count + 2;

    *past = (struct mg_past){ .rank = rank,
                              .steps = MG_NEW(&analysis->arena, struct mg_step, room),
                              .peers = MG_NEW(&analysis->arena, int32_t, room) };
    for (int likeness = 0; likeness < MG_LIKENESSES; likeness++)
        past->keys[likeness] = MG_NEW(&analysis->arena, uint32_t, room);
    append(analysis, past, (struct mg_step){ .peer = MG_PEER_NONE });
    MG_EACH (recorded, rank->trail) {
        struct mg_step step = with_original_site(scene, *recorded);
        if (is_telling(&step, &past->steps[past->count - 1]))
            append(analysis, past, step);
    }

    /* These show that the rank has gone beyond its last step. */
    const struct mg_thread *thread = rank->threads.items;
    if (mg_analysis_has_finished(rank))
        append(analysis, past, (struct mg_step){ .kind = MG_OP_FINALIZE, .peer = MG_PEER_NONE });
    else if (thread->missed.count && thread->missed.items[0].kind == MG_OP_PROBE)
        append(analysis, past, mg_step_of(thread->missed.items));
    find_surprises(&analysis->arena, past);
    find_unique_pairs(past);
}

/* Adds the peers of the rank's steps, the latest first, and a few members of their communicators.
 */
static void add_partners(struct mg_scene *scene, const struct mg_past *past)
{
    enum { LATEST_STEPS = 256, MEMBERS = 4 };
    struct mg_analysis *analysis = scene->analysis;

    for (uint32_t at = past->count; at-- > 1 && past->count - at <= LATEST_STEPS;) {
        const struct mg_step *step = &past->steps[at];
        const struct mg_job_comm *comm = mg_comms_find(analysis, past->rank, step->comm_id);

        add_rank(scene, mg_analysis_rank(analysis, past->peers[at]));
        for (size_t i = 0; comm && i < comm->holders.count && i < MEMBERS; i++)
            add_rank(scene, comm->holders.items[i].rank);
    }
}

void mg_scene_build(struct mg_scene *scene, struct mg_analysis *analysis,
                    const struct mg_rankset *suspects)
{
    size_t tried = 0;

    *scene = (struct mg_scene){ .analysis = analysis };
    MG_EACH (span, suspects->spans)
        for (int64_t at = span->first; at <= span->last && tried++ < MOST_SUSPECTS; at++)
            add_rank(scene, mg_analysis_rank(analysis, (int32_t)at));
    for (size_t i = 0; i < scene->count && scene->count < MG_SCENE_MOST_RANKS; i++)
        add_partners(scene, &scene->pasts[i]);
    if (analysis->job->ranks.count <= MG_SCENE_MOST_RANKS)
        MG_EACH (rank, analysis->job->ranks)
            add_rank(scene, rank);
}
