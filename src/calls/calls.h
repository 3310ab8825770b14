/* The MPI calls by number, as gen/calls.txt lists them. Any context, signal handlers included.

   Call numbers are stored in snapshots and never change; 0 means none. Role numbers do
   change, and must not be stored. */
#ifndef MG_CALLS_CALLS_H
#define MG_CALLS_CALLS_H

#include "base/compiler.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* enum mg_call (MG_CALL_Allreduce, ..., MG_CALLS), enum mg_role (MG_ROLE_COUNT, ...; see
   gen/roles.py) and MG_MOST_PARAMS. */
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

static inline bool mg_call_starts_mpi(unsigned call)
{
    return call == MG_CALL_Init || call == MG_CALL_Init_thread || call == MG_CALL_Session_init;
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

#endif
