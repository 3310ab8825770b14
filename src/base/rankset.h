/* Sets of world ranks, kept as sorted spans. Monitor or offline. */
#pragma once

#include "base/arena.h"

#include <stdbool.h>
#include <stdint.h>

struct mg_span {
    int32_t first, last;
};

/* All zero is the empty set. Spans are ascending and never touch. */
struct mg_rankset {
    MG_LIST(struct mg_span) spans;
};

/* Constant time when ranks come in ascending order, linear otherwise. */
void mg_rankset_add(struct mg_arena *arena, struct mg_rankset *set, int32_t world_rank);
void mg_rankset_add_span(struct mg_arena *arena, struct mg_rankset *set, int32_t first,
                         int32_t last);
void mg_rankset_add_all(struct mg_arena *arena, struct mg_rankset *set,
                        const struct mg_rankset *more);
struct mg_rankset mg_rankset_of(struct mg_arena *arena, int32_t world_rank);

bool mg_rankset_has(const struct mg_rankset *set, int32_t world_rank);
bool mg_rankset_overlaps(const struct mg_rankset *a, const struct mg_rankset *b);
bool mg_rankset_covers(const struct mg_rankset *set, const struct mg_rankset *part);
bool mg_rankset_equals(const struct mg_rankset *a, const struct mg_rankset *b);
size_t mg_rankset_count(const struct mg_rankset *set);

/* The whole set, "0-1,3"; "" when empty. */
const char *mg_rankset_format(struct mg_arena *arena, const struct mg_rankset *set);

/* For a sentence: "rank 2", "ranks 0-1,3", or "ranks 0,2,4,6,... (512 ranks)" when that is long. */
const char *mg_rankset_phrase(struct mg_arena *arena, const struct mg_rankset *set);
