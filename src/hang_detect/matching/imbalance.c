/* Finds the sender and receiver whose amounts differ in a gather, scatter or all-to-all. Monitor or
   offline.

   Each member adds up what it sends and subtracts what it expects, each multiplied by a weight for
   the pair of ranks. If one pair disagrees, the sum over all members is that pair's weight times a
   small number. Divided by any other weight the sum is effectively random, and is rarely that
   small. */
#include "hang_detect/matching/imbalance.h"

#include "record/comm.h"

/* Together these keep the chance of naming a pair wrongly below 1 in 8,000. */
enum { MOST_MEMBERS = 256 };
#define MOST_EXCESS (INT64_C(1) << 34)

/* Modulo 2^64, by Newton's iteration: each step doubles the 3 bits that are right at first. */
static uint64_t inverse(uint64_t odd)
{
    uint64_t result = odd;

    for (int step = 0; step < 5; step++)
        result *= 2 - odd * result;
    return result;
}

bool mg_imbalance_find(uint64_t sum, int32_t comm_size, struct mg_imbalance *found)
{
    int candidates = 0;

    for (int32_t from = 0; from < comm_size && comm_size <= MOST_MEMBERS; from++) {
        for (int32_t to = 0; to < comm_size; to++) {
            int64_t excess = (int64_t)(sum * inverse(mg_pair_weight(from, to)));

            if (excess > -MOST_EXCESS && excess < MOST_EXCESS && candidates++ == 0)
                *found = (struct mg_imbalance){ from, to, excess };
        }
    }
    return candidates == 1;
}
