/* Names of functions as their authors wrote them. Monitor or offline. */
#pragma once

#include "base/arena.h"

#include <stdbool.h>

/* "mesh::Grid<double>::exchange" for C++, without parameters, and "solver::relax" for a procedure
   of a Fortran module. Null for a name that is mangled in neither way. */
const char *mg_symbol_name_scoped(struct mg_arena *arena, const char *symbol);

/* The same, or else the symbol without its version, the compiler's mark of a clone and, in a binary
   that holds Fortran, the appended underscore. */
const char *mg_symbol_name(struct mg_arena *arena, const char *symbol, bool has_fortran);

/* Whether the name is one of those of an MPI call, such as "MPI_Barrier", "PMPI_Barrier",
   "mpi_barrier_" and "mpi_barrier_f08_". */
bool mg_symbol_name_is_call(const char *name, unsigned call);
