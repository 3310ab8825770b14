/* Turns a compiler's symbol into the name that the programmer wrote. Any context: nothing here
   allocates memory or needs another library. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* The length of the symbol without a version ("@GLIBC_2.2.5") and without the suffix that marks a
   compiler's copy of a function (".isra.0"). */
size_t mg_demangle_stem_length(const char *symbol);

/* The next two write a name of at most `room` bytes, its null included. They return false if the
   symbol is not of their kind or the name does not fit. */

/* "solver::relax" for a procedure of a Fortran module, compiled by GNU, Intel or LLVM. A procedure
   that is contained in another has the scope of its host. */
bool mg_demangle_fortran(const char *symbol, char *name, size_t room);

/* "mesh::Grid::exchange" for a C++ function: no parameters and no template arguments. A lambda has
   the name of the function that holds it. */
bool mg_demangle_cxx(const char *symbol, char *name, size_t room);
