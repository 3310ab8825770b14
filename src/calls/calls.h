/* The MPI calls by number, as gen/calls.txt lists them. Any context, signal handlers included.

   Call numbers are stored in snapshots and never change; 0 means none. The numbers of classes,
   modes, flows, traits and roles do change, and must not be stored. */
#pragma once

#include "base/compiler.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* enum mg_call (MG_CALL_Allreduce, ..., MG_CALLS) and MG_MOST_PARAMS. Also enum mg_class and
   mg_mode (see gen/classes.py), mg_flow and mg_trait (gen/traits.py), and mg_role (gen/roles.py).
 */
#include "call_numbers.inc"

/* The low bits of a call's number tell the forms of one family apart. */
enum { MG_FORM_LARGE = 1, MG_FORM_NONBLOCKING = 2, MG_FORM_PERSISTENT = 4, MG_FORMS = 8 };

/* The plain form: MG_CALL_Send for MPI_Isend_c. */
static inline unsigned mg_call_family(unsigned call)
{
    return call & ~(MG_FORMS - 1U);
}

/* A large-count call matches its ordinary form. */
static inline bool mg_call_matches(unsigned a, unsigned b)
{
    return (a | MG_FORM_LARGE) == (b | MG_FORM_LARGE);
}

/* It returns a request, rather than wait for its operation. */
static inline bool mg_call_only_posts(unsigned call)
{
    return call & (MG_FORM_NONBLOCKING | MG_FORM_PERSISTENT);
}

/* What kind of call it is. All forms of a family have the same traits. */
struct mg_traits {
    uint8_t call_class; /* enum mg_class */
    uint8_t mode;       /* enum mg_mode */
    uint8_t flow;       /* enum mg_flow; MG_FLOW_NONE outside MG_CLASS_COLLECTIVE */
    uint16_t bits;      /* enum mg_trait */
};

/* All zero for a number that is no call. */
const struct mg_traits *mg_call_traits(unsigned call);

static inline bool mg_call_starts_mpi(unsigned call)
{
    enum mg_class call_class = mg_call_traits(call)->call_class;

    return call_class == MG_CLASS_INIT || call_class == MG_CLASS_SESSION_INIT;
}

/* It tests or starts something, and then returns without waiting for another rank. */
static inline bool mg_call_never_waits(unsigned call)
{
    enum mg_class call_class = mg_call_traits(call)->call_class;

    return call & MG_FORM_NONBLOCKING || call_class == MG_CLASS_START ||
           call_class == MG_CLASS_TEST || call_class == MG_CLASS_IPROBE;
}

/* MPI_Reduce_scatter and its like: the input has one block for each rank of the local group. */
static inline bool mg_traits_scatter_reduction(const struct mg_traits *traits)
{
    return traits->flow == MG_FLOW_AMONG_ALL && !(traits->bits & MG_TRAIT_RECEIVES_BLOCKS) &&
           traits->bits & MG_TRAIT_SENDS_BLOCKS;
}

bool mg_call_exists(unsigned call);

/* "MPI_Allreduce"; "an unknown MPI call" for any number that is none. */
const char *mg_call_name(unsigned call);

struct mg_param {
    char name[23];
    uint8_t role; /* enum mg_role */
};

struct mg_params {
    const struct mg_param *items;
    size_t count;
};

/* In the order of the C binding. */
struct mg_params mg_call_params(unsigned call);

/* The call whose name, after "MPI_", is the first `length` letters of `stem` in any case. 0 if
   there is none, or if it needs no wrapper. */
unsigned mg_call_find(const char *stem, size_t length);
