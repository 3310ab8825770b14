/* A quick test that rules out most symbols by their first letters. Any context. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

enum { MG_NAME_FILTER_LETTERS = 4, MG_NAME_FILTER_BITS = 11 };

/* All zero lets nothing pass. */
struct mg_name_filter {
    bool passes[1 << MG_NAME_FILTER_BITS];
};

/* Here and below, MG_NAME_FILTER_LETTERS bytes of the name are read. */
static inline uint32_t mg_name_filter_slot(const char *name)
{
    uint32_t letters;

    memcpy(&letters, name, sizeof letters);
    return letters * UINT32_C(0x9e3779b1) >> (32 - MG_NAME_FILTER_BITS);
}

/* Lets all names pass that begin as this one does. Threads may add at the same time. */
static inline void mg_name_filter_add(struct mg_name_filter *filter, const char *name)
{
    __atomic_store_n(&filter->passes[mg_name_filter_slot(name)], true, __ATOMIC_RELAXED);
}

/* Also true for a few names that were not added. */
static inline bool mg_name_filter_passes(const struct mg_name_filter *filter, const char *name)
{
    return __atomic_load_n(&filter->passes[mg_name_filter_slot(name)], __ATOMIC_RELAXED);
}
