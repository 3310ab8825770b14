/* Merges stacks into a tree. Monitor or offline.

   Threads whose stacks look the same after folding share a shape, so each distinct stack is folded
   once. The tree is built from as many shapes as fit. The ranks are added afterwards, in ascending
   order, which is the cheap way to fill a rank set. */
#include "report/stack_tree.h"

#include "base/hash.h"
#include "report/overview.h"

#include <stdlib.h>

struct shape {
    const struct mg_thread *example;
    size_t threads, order;
    bool has_culprit;
    struct mg_frames frames;          /* these two only if it is in the tree */
    MG_LIST(struct mg_branch *) path; /* the branches that it runs through */
};

struct merger {
    struct mg_arena *arena;
    struct mg_arena scratch;
    const struct mg_job *job;
    struct mg_idmap by_stack, by_reading; /* positions in `shapes`, counted from 1 */
    MG_LIST(struct shape *) shapes;
    MG_LIST(struct shape *) shape_of_thread; /* for the threads with a stack, in the job's order */
};

static uint16_t call_of(const struct mg_thread *thread)
{
    return thread->activity == MG_ACTIVITY_IN_CALL ? thread->call.call : 0;
}

static struct mg_frames fold(struct mg_arena *arena, const struct mg_job *job,
                             const struct mg_thread *thread)
{
    return mg_frames_fold(arena, &job->locations, thread->stack, call_of(thread));
}

static uint32_t classify_by_reading(struct merger *merger, const struct mg_thread *thread)
{
    struct mg_arena arena = { 0 };
    struct mg_frames frames = fold(&arena, merger->job, thread);
    uint64_t key = 0;
    MG_EACH (frame, frames.all)
        key = mg_hash_extend(key, mg_frame_key(frame));
    mg_arena_free(&arena);

    uint32_t *number = mg_idmap_at(&merger->scratch, &merger->by_reading, key);
    if (!*number) {
        struct shape shape = { .example = thread, .order = merger->shapes.count };
        *MG_PUSH(&merger->scratch, merger->shapes) =
            mg_arena_copy(&merger->scratch, &shape, sizeof shape);
        *number = (uint32_t)merger->shapes.count;
    }
    return *number;
}

static void classify(struct merger *merger, const struct mg_thread *thread, bool culprit)
{
    uint64_t key = call_of(thread);
    MG_EACH (id, thread->stack.frames)
        key = mg_hash_extend(key, *id);

    uint32_t *number = mg_idmap_at(&merger->scratch, &merger->by_stack, key);
    if (!*number)
        *number = classify_by_reading(merger, thread);

    struct shape *shape = merger->shapes.items[*number - 1];
    shape->threads++;
    shape->has_culprit |= culprit;
    *MG_PUSH(&merger->scratch, merger->shape_of_thread) = shape;
}

static int compare_sizes(size_t a, size_t b)
{
    return (a > b) - (a < b);
}

static int most_telling_first(const void *left, const void *right)
{
    const struct shape *a = *(struct shape *const *)left, *b = *(struct shape *const *)right;
    if (a->has_culprit != b->has_culprit)
        return b->has_culprit - a->has_culprit;
    return a->threads != b->threads ? compare_sizes(b->threads, a->threads)
                                    : compare_sizes(a->order, b->order);
}

static bool agree_at(const struct shape *a, const struct shape *b, size_t depth)
{
    return depth < a->frames.all.count && depth < b->frames.all.count &&
           mg_frame_key(&a->frames.all.items[depth]) == mg_frame_key(&b->frames.all.items[depth]);
}

/* Moves the shapes that agree with the first at `depth` to the front, and counts them. */
static size_t gather_like_first(struct shape **shapes, size_t count, size_t depth)
{
    size_t alike = 1;
    for (size_t i = 1; i < count; i++) {
        if (agree_at(shapes[0], shapes[i], depth)) {
            struct shape *other = shapes[alike];
            shapes[alike++] = shapes[i];
            shapes[i] = other;
        }
    }
    return alike;
}

static void note_shape(struct merger *merger, struct mg_branch *branch, struct shape *shape)
{
    branch->threads += shape->threads;
    branch->has_culprit |= shape->has_culprit;
    MG_EACH (frame, shape->frames.all)
        branch->has_application |= frame->owner == MG_OWNER_APPLICATION;
    *MG_PUSH(&merger->scratch, shape->path) = branch;
}

/* Gives `parent` one child for each distinct frame that the shapes have at `depth`. The recursion
   is no deeper than the number of shapes. */
static void grow(struct merger *merger, struct mg_branch *parent, struct shape **shapes,
                 size_t count, size_t depth)
{
    for (size_t alike; count > 0; shapes += alike, count -= alike) {
        alike = gather_like_first(shapes, count, depth);
        struct mg_frames *frames = &shapes[0]->frames;
        if (depth == frames->all.count)
            continue;

        size_t end = depth + 1;
        while (end < frames->all.count && gather_like_first(shapes, alike, end) == alike)
            end++;
        struct mg_branch *branch = MG_NEW(merger->arena, struct mg_branch, 1);
        branch->frames.all.items = frames->all.items + depth;
        branch->frames.all.count = end - depth;
        for (size_t i = 0; i < alike; i++)
            note_shape(merger, branch, shapes[i]);
        *MG_PUSH(merger->arena, parent->children) = branch;
        grow(merger, branch, shapes, alike, end);
    }
}

static void add_ranks(struct merger *merger, struct mg_stack_tree *tree)
{
    size_t next = 0;
    MG_EACH (rank, merger->job->ranks) {
        size_t first = next;
        MG_EACH (thread, rank->threads) {
            if (thread->stack.frames.count == 0)
                continue;
            struct shape *shape = merger->shape_of_thread.items[next++];
            tree->threads_left_out += shape->path.count == 0;
            MG_EACH (branch, shape->path)
                mg_rankset_add(merger->arena, &(*branch)->ranks, rank->world_rank);
        }
        if (next == first)
            mg_rankset_add(merger->arena, &tree->ranks_without_stack, rank->world_rank);
    }
}

static int outliers_first(const void *left, const void *right)
{
    const struct mg_branch *a = *(struct mg_branch *const *)left;
    const struct mg_branch *b = *(struct mg_branch *const *)right;
    if (a->has_application != b->has_application)
        return b->has_application - a->has_application;
    if (a->has_culprit != b->has_culprit)
        return b->has_culprit - a->has_culprit;
    if (a->threads != b->threads)
        return compare_sizes(a->threads, b->threads);
    return a->ranks.spans.items[0].first - b->ranks.spans.items[0].first;
}

static void sort_children(struct mg_branch *branch)
{
    if (branch->children.count > 1)
        qsort(branch->children.items, branch->children.count, sizeof(struct mg_branch *),
              outliers_first);
    MG_EACH (child, branch->children)
        sort_children(*child);
}

struct mg_stack_tree mg_stack_tree_merge(struct mg_arena *arena, const struct mg_report *report)
{
    struct merger merger = { .arena = arena, .job = &report->job };
    struct mg_rankset culprits = mg_overview_culprits(&merger.scratch, &report->findings);
    MG_EACH (rank, report->job.ranks) {
        bool culprit = mg_rankset_has(&culprits, rank->world_rank);
        MG_EACH (thread, rank->threads) {
            if (thread->stack.frames.count > 0)
                classify(&merger, thread, culprit);
        }
    }

    struct shape **shapes = merger.shapes.items;
    size_t count = merger.shapes.count;
    if (count > MG_STACK_TREE_MOST_STACKS) {
        qsort(shapes, count, sizeof(struct shape *), most_telling_first);
        count = MG_STACK_TREE_MOST_STACKS;
    }
    for (size_t i = 0; i < count; i++)
        shapes[i]->frames = fold(arena, &report->job, shapes[i]->example);

    struct mg_stack_tree tree = { 0 };
    grow(&merger, &tree.root, shapes, count, 0);
    add_ranks(&merger, &tree);
    sort_children(&tree.root);
    mg_arena_free(&merger.scratch);
    return tree;
}
