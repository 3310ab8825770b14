/* MPI's Fortran bindings, as their symbols show them. Application thread. */
#include "fortran_shims/bindings.h"

#include "calls/calls.h"
#include "rank/loader/dynamic.h"

#include <string.h>

static bool drop_suffix(const char *stem, size_t *length, const char *suffix)
{
    size_t suffix_length = strlen(suffix);

    if (*length < suffix_length ||
        memcmp(stem + *length - suffix_length, suffix, suffix_length) != 0)
        return false;
    *length -= suffix_length;
    return true;
}

/* Only mpi_f08 has large counts. MPICH 4 ends their names in _large; MPI-4.1 has C's _c. */
unsigned mg_fortran_find_call(const char *stem)
{
    static const char suffixes[][8] = { "_f08", "_f08ts", "_cptr", "_CPTR" };
    size_t length = strlen(stem);

    drop_suffix(stem, &length, "_");
    drop_suffix(stem, &length, "_");
    bool large = drop_suffix(stem, &length, "_large");
    for (size_t i = 0; i < MG_LENGTH(suffixes); i++)
        drop_suffix(stem, &length, suffixes[i]);

    unsigned call = mg_call_find(stem, length);
    return large && mg_call_exists(call | MG_FORM_LARGE) ? call | MG_FORM_LARGE : call;
}

/* Only an MPI has reason to define the profiling names. */
bool mg_fortran_is_own_binding(const void *code)
{
    static const char names[][16] = { "pmpi_init_", "pmpi_init", "pmpi_init__", "PMPI_INIT",
                                      "pmpi_init_f08_" };
    struct mg_dynamic module;

    if (!mg_dynamic_by_address(code, &module))
        return false;
    for (size_t i = 0; i < MG_LENGTH(names); i++)
        if (mg_dynamic_symbol(&module, names[i]))
            return true;
    return false;
}
