/* Names the function at an address from its module's symbol table. Application thread.

   Reports get their names from the monitor. These names are for the rules of MPIGUARD_SUPPRESS,
   which the rank itself applies. dladdr would not do, since it knows exported functions only. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { MG_FUNCTION_NAME_BYTES = 1024 };

struct mg_function_names {
    char symbol[MG_FUNCTION_NAME_BYTES];    /* "_ZN4grid4swapEv", "__grid_MOD_swap" */
    char qualified[MG_FUNCTION_NAME_BYTES]; /* "grid::swap" */
    const char *plain;                      /* "swap" */

    /* The symbol without its final underscores. "my_mp_swap_" may be Intel's my::swap, but it may
       also be any compiler's external procedure my_mp_swap. */
    char external[MG_FUNCTION_NAME_BYTES];
    bool is_fortran;
};

/* Returns false if the file has no symbol for that offset. */
bool mg_function_names_find(const char *path, uint64_t offset, struct mg_function_names *names);
