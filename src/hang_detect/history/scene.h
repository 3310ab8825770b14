/* The few ranks around a finding whose pasts are compared, each with the steps of its trail.
   Monitor or offline. */
#pragma once

#include "base/rankset.h"
#include "hang_detect/analysis.h"

enum { MG_SCENE_MOST_RANKS = 32 };

/* How closely two steps must agree to count as the same. Sizes, tags and communicators change too
   often in correct programs to be compared. */
enum mg_likeness {
    MG_LIKE_SITE, /* the same call from the same place; this also holds between ranks */
    MG_LIKE_PEER, /* and with the same peer or root */
    MG_LIKENESSES
};

/* One rank's past. Step 0 is blank, and stands for the beginning. */
struct mg_past {
    const struct mg_rank *rank;
    uint32_t count;
    struct mg_step *steps;
    int32_t *peers;                /* the world rank of each step's peer or root, or -1 */
    uint32_t *keys[MG_LIKENESSES]; /* equal for steps that are alike */
    bool *surprises; /* the steps before it usually lead to another step, or never else to this */
};

struct mg_scene {
    struct mg_idmap copies, paths; /* by a site and by its path's key: 1 + an index in `sites` */
    MG_LIST(uint64_t) sites;
    struct mg_analysis *analysis;
    size_t count;
    struct mg_past pasts[MG_SCENE_MOST_RANKS];
    uint64_t comparisons; /* of steps, so far */
};

/* Takes the suspects, and then the ranks that they have dealt with, the nearest first. A rank
   without a trail is left out. */
void mg_scene_build(struct mg_scene *scene, struct mg_analysis *analysis,
                    const struct mg_rankset *suspects);

/* Null if the rank is not in the scene. */
const struct mg_past *mg_scene_past(const struct mg_scene *scene, int32_t world_rank);
