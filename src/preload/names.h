/* Tells which symbols name MPI calls. Any context. */
#pragma once

#include "rank/loader/name_filter.h"

/* The number of the call that a C or Fortran symbol names, or 0 if that has no wrapper. Fortran's
   profiling names give 0 too: the bindings use them among themselves. */
unsigned mg_name_parse(const char *name, bool *is_fortran);

bool mg_name_is_call(const char *name);

/* Lets all such names pass. */
void mg_name_add_calls(struct mg_name_filter *filter);
