/* Finds the pair of members behind a sum of balances that is not zero. Monitor or offline. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define MG_IMBALANCE_UNPLACED                                                                      \
    "no rank is blamed: the sum over all pairs shows the difference, but not which pairs have it"

struct mg_imbalance {
    int32_t from_comm_rank, to_comm_rank;
    int64_t excess; /* sent less expected, over all the calls */
};

/* Returns false unless exactly one pair explains the sum. */
bool mg_imbalance_find(uint64_t sum, int32_t comm_size, struct mg_imbalance *found);
