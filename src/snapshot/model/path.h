/* The call path of a site, frame by frame, and the words for it. Monitor or offline.

   Real programs call MPI through helpers and libraries, so the line of the call often says little.
   Two frames of a path say more: the nearest one that a person can find in the source, and the one
   at which the path parts from another rank's. */
#pragma once

#include "snapshot/model/location.h"

enum { MG_PATH_MOST_FRAMES = 48 };

/* One function of a path. A location has several where code was inlined. */
struct mg_path_level {
    const struct mg_location *location;
    const struct mg_source *source; /* never null: what is unknown is blank */
    uint64_t key;                   /* equal for frames that read the same */
};

struct mg_path {
    size_t count;                                     /* 0 for an unknown site */
    size_t home;                                      /* the frame of mg_locations_source */
    struct mg_path_level frames[MG_PATH_MOST_FRAMES]; /* innermost first */
};

/* The path is valid until the table changes. */
void mg_path_read(const struct mg_locations *table, uint64_t id, struct mg_path *path);

/* The same for a piece of a stack, innermost first, that holds the location `id`. */
void mg_path_read_stack(const struct mg_locations *table, const uint64_t *frames, size_t count,
                        uint64_t id, struct mg_path *path);

/* Equal for paths that read the same. Their ids may differ, because an optimiser copies calls. */
uint64_t mg_path_key(const struct mg_locations *table, uint64_t id);

/* Whether the keys are equal. It is quick for most pairs. */
bool mg_path_reads_as(const struct mg_locations *table, uint64_t a, uint64_t b);

/* The frame to show: `home`, or the nearest to it that has a name or a line. */
size_t mg_path_shown(const struct mg_path *path);

/* How many frames, from the innermost, read the same in both. */
size_t mg_path_common(const struct mg_path *a, const struct mg_path *b);

/* The frame of `path` in the function where the two paths part, seen from the outside. It is
   `path->count` if nothing tells them apart. */
size_t mg_path_parting(const struct mg_path *path, const struct mg_path *other);

/* "solver.c:24", else "app+0x12f4", else a few words. The location may be null. */
const char *mg_path_place(struct mg_arena *arena, const struct mg_location *location,
                          const struct mg_source *source);

/* A frame for a sentence: "solver.c:24", else "relax (app+0x12f4)" or in a library "pdlarfb", else
 * as mg_path_place. */
const char *mg_path_level_phrase(struct mg_arena *arena, const struct mg_path_level *frame);

/* How the program came to the frame `shown`, as far as that tells the path from `other`:
   "from step.c:8 (advance)", "via total_energy from main.c:30" or "through H5Dwrite". Without
   `other` it names the nearest caller. Null if there is nothing to add. */
const char *mg_path_route(struct mg_arena *arena, const struct mg_path *path, size_t shown,
                          const struct mg_path *other);

/* "through H5Dwrite": the function that the frame has called on the way to MPI, or null. */
const char *mg_path_route_inwards(struct mg_arena *arena, const struct mg_path *path, size_t shown);

/* mg_locations_phrase with the route: "helper.c:9 from main.c:30". `other_id` may be 0. */
const char *mg_path_phrase(struct mg_arena *arena, const struct mg_locations *table, uint64_t id,
                           uint64_t other_id);
