/* Recognises MPI libraries, and starts the back end for one of them. Application thread.

   A process may have several loaded, such as a layer that translates between ABIs and the MPI below
   it. The first known one that gets a call is guarded, and the others are left alone. */
#pragma once

#include "rank/loader/dynamic.h"
#include "rank/plugin.h"

/* Loads the back end that an MPI library is likely to need. dlopen resets dlerror, so the time for
   that is while the library itself is being loaded, and not its first call. */
void mg_mpi_library_prepare(const struct mg_dynamic *library);

/* The back end, if `function` is in the guarded library. Chooses that library if none is yet. */
const struct mg_backend *mg_mpi_library_backend(const void *function);

bool mg_mpi_library_holds(const void *address);
bool mg_mpi_library_has_seen_init(void);

/* Whether the guarded library has gone, or has been loaded anew at the same address. `newcomer` is
   an address in the module that is being loaded. */
bool mg_mpi_library_was_unloaded(const void *newcomer);

/* Guards no library from now on. `why` may be null, or else is told by the function below. */
void mg_mpi_library_give_up(const char *why);

/* For a call that starts MPI and found no back end. */
void mg_mpi_library_warn_unguarded(void);
