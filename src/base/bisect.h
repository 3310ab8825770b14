/* Binary search. Any context. */
#pragma once

#include <stddef.h>

/* Yields how many of the indexes below `count` satisfy `condition`, an expression in `index`. Those
   that do must come before those that do not. */
#define MG_BISECT(index, count, condition)                                                         \
    ({                                                                                             \
        size_t low_ = 0, high_ = (count);                                                          \
        while (low_ < high_) {                                                                     \
            size_t index = low_ + (high_ - low_) / 2;                                              \
            if (condition)                                                                         \
                low_ = index + 1;                                                                  \
            else                                                                                   \
                high_ = index;                                                                     \
        }                                                                                          \
        low_;                                                                                      \
    })
