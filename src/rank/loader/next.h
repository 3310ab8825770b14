/* The function that one of ours stands in for. Any context, once the constructors have run. */
#pragma once

#include "rank/loader/dynamic.h"

/* Defines next_<name>(). Other libraries' constructors may call before ours has run, and a signal
   handler may not take the loader's lock, so the look-up is made by whichever comes first. */
#define MG_DEFINE_NEXT(name)                                                                       \
    static __typeof__(name) *next_##name(void)                                                     \
    {                                                                                              \
        static void *_Atomic found;                                                                \
        if (!found)                                                                                \
            found = mg_dynamic_next_symbol(#name);                                                 \
        return (__typeof__(name) *)found;                                                          \
    }                                                                                              \
    __attribute__((constructor)) static void find_next_##name(void)                                \
    {                                                                                              \
        next_##name();                                                                             \
    }
