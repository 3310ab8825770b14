/* What a parameter's role does to an argument before the call: a Fortran sentinel becomes the C
   constant, and a callback gets a trampoline. Application thread. */
#pragma once

#include "fortran_shims/sentinels.h"
#include "interpose/entry/entry.h"

#define MG_FILTER_sentinel(argument, call, index, caller)                                          \
    (MG_UNLIKELY(mg_sentinel_is_possible(argument))                                                \
         ? mg_filter_sentinel(argument, call, index, caller)                                       \
         : (argument))

#define MG_FILTER_callback(argument, call, index, caller) mg_filter_callback(argument, call)

/* Translates the argument if it is a sentinel that parameter `index` of the call can take. */
void *mg_filter_sentinel(const void *argument, unsigned call, unsigned index, uint64_t caller);

/* A function that runs `callback` with the depth guard lifted, so that its MPI calls count. */
void *mg_filter_callback(void *callback, unsigned call);
