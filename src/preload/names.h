/* Tells which symbols name MPI calls. Any context. */
#pragma once

#include "rank/loader/name_filter.h"

struct mg_name {
    const char *text;

    /* The number of the call that this C or Fortran symbol names, or 0 if that has no wrapper.
       Fortran's profiling names give 0 too: the bindings use them among themselves. */
    unsigned call;
    bool is_fortran;
};

struct mg_name mg_name_parse(const char *text);

bool mg_name_is_call(const char *name);

/* Lets all such names pass. */
void mg_name_add_calls(struct mg_name_filter *filter);
