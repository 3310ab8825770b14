/* MPI's Fortran bindings, as their symbols show them. Application thread. */
#pragma once

#include "base/compiler.h"

#include <stdbool.h>

/* The call behind a symbol of any binding and compiler, such as mpi_send_ or mpi_send_f08ts_.
   `stem` is what follows "mpi_". Returns 0 if there is none. */
unsigned mg_fortran_find_call(const char *stem);

/* Whether code is in a binding that ships with an MPI, rather than in somebody's own layer. */
MG_EXPORT bool mg_fortran_is_own_binding(const void *code);

/* In shims.S, as targets for a stub. */
__attribute__((visibility("hidden"))) void mg_shim_fortran(void);
__attribute__((visibility("hidden"))) void mg_shim_tool(void);
