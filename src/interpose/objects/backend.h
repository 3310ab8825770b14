/* The back end's ways into the MPI library. Application thread.

       application -> [Fortran binding] -> [another tool] -> wrapper -> layers -> MPI library

   The back end never calls an MPI_ or PMPI_ function by name, which would lead back to the stubs.
 */
#pragma once

#include "calls/calls.h"
#include "interpose/objects/abi.h"

/* The function types mg_fn_Send, and so on. */
#include "function_types.inc"

#pragma GCC visibility push(hidden)
extern void *mg_real[MG_CALLS]; /* the library's own; null where it has none */
extern void *mg_next[MG_CALLS]; /* the outermost layer, or else the library's */
extern bool mg_backend_is_strict;
#pragma GCC visibility pop

/* Calls the library unrecorded: MG_REAL(Comm_rank)(comm, &rank). Null if it lacks the call. */
#define MG_REAL(name) ((mg_fn_##name *)mg_real[MG_CALL_##name])

/* Puts `function` between a wrapper and the library, and yields the function that it must forward
   to. If the library lacks the call, it does nothing and yields null. For use while the back end
   loads. A layer runs while the call is recorded as in progress. It also sees the calls that MPI
   makes to itself, for which mg_context.frame is that of the application's outer call. */
#define MG_LAYER(name, function)                                                                   \
    ((mg_fn_##name *)mg_backend_layer(MG_CALL_##name, (mg_fn_##name *){ function }))

void *mg_backend_layer(unsigned call, void *function);

/* Install the layers of errors.c and alloc_mem.c. */
void mg_errors_install(void);
void mg_alloc_mem_install(void);

/* Called when MPI_Init or MPI_Init_thread has succeeded. */
void mg_errors_after_init(void);
