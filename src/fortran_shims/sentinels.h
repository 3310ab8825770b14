/* The addresses by which Fortran says MPI_BOTTOM, MPI_IN_PLACE and the like. Application thread.

   A binding should turn them into the C constants. The wrappers test every argument that could be
   one, in case a binding or a C layer did not. */
#pragma once

#include "base/compiler.h"

#include <stdbool.h>
#include <stdint.h>

enum mg_sentinel {
    MG_SENTINEL_NONE,
    MG_SENTINEL_BOTTOM,
    MG_SENTINEL_IN_PLACE,
    MG_SENTINEL_STATUS_IGNORE,
    MG_SENTINEL_STATUSES_IGNORE,
    MG_SENTINEL_ERRCODES_IGNORE,
    MG_SENTINEL_UNWEIGHTED,
    MG_SENTINEL_WEIGHTS_EMPTY,
    MG_SENTINEL_ARGV_NULL,
    MG_SENTINEL_ARGVS_NULL,
};

enum { MG_SENTINEL_FILTER_BITS = 10 };

/* Nonzero at the hash of every known sentinel. */
extern MG_EXPORT uint8_t mg_sentinel_filter[1 << MG_SENTINEL_FILTER_BITS];

static inline unsigned mg_sentinel_hash(const void *address)
{
    return ((uint32_t)(uintptr_t)address * 0x9e3779b1U) >> (32 - MG_SENTINEL_FILTER_BITS);
}

/* The quick test: true for every sentinel, and for about one other address in fifty. */
static inline bool mg_sentinel_is_possible(const void *address)
{
    return mg_sentinel_filter[mg_sentinel_hash(address)];
}

MG_EXPORT enum mg_sentinel mg_sentinel_identify(const void *address);

/* "MPI_BOTTOM". */
MG_EXPORT const char *mg_sentinel_name(enum mg_sentinel sentinel);

struct mg_dynamic;

/* Learns the sentinels that a module defines. There may be several of each: one for mpif.h
   and one for mpi_f08, and one in every privately loaded module. */
void mg_sentinel_learn(const struct mg_dynamic *module);
