/* The stacks of all threads, merged into a tree whose branches are labelled with ranks. Monitor or
   offline. The time is proportional to the job's size, and the tree's size has a fixed limit. */
#pragma once

#include "report/frames.h"
#include "report/report.h"

enum { MG_STACK_TREE_MOST_STACKS = 48 };

/* The frames that some threads have in common, down to where their stacks differ. */
struct mg_branch {
    struct mg_rankset ranks;
    size_t threads;
    bool has_culprit;     /* of an unresolved finding */
    bool has_application; /* here or further in; MPI's own threads have none */
    struct mg_frames frames;
    MG_LIST(struct mg_branch *) children; /* the culprits' first, then the outliers */
};

struct mg_stack_tree {
    struct mg_branch root;   /* has only children */
    size_t threads_left_out; /* for lack of room; culprits' stacks and common ones are kept */
    struct mg_rankset ranks_without_stack;
};

struct mg_stack_tree mg_stack_tree_merge(struct mg_arena *arena, const struct mg_report *report);
