/* Hung and slow jobs of any size, made up one host at a time. */
#pragma once

#include "findings/findings.h"
#include "snapshot/model/snapshot.h"

enum { RANKS_PER_HOST = 128 };

enum shape { SHAPE_MISSING, SHAPE_RING, SHAPE_HALO, SHAPE_WAITALL, SHAPE_STRAGGLER, SHAPES };

/* The ranks form a periodic grid of RANKS_PER_HOST x rows x planes, with a host for each row. */
struct grid {
    int32_t rows, planes;
};

static inline int32_t grid_ranks(struct grid grid)
{
    return RANKS_PER_HOST * grid.rows * grid.planes;
}

/* Fills an empty job with what this host's monitor would publish. */
void shape_fill_host(struct mg_job *job, enum shape shape, struct grid grid, int32_t host);

/* The finding has the kind and the culprits that the shape was given, and all others as victims. */
bool shape_is_diagnosed(enum shape shape, struct grid grid, const struct mg_finding *finding);
