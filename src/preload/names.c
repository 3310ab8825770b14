/* Tells which symbols name MPI calls. Any context. */
#include "preload/names.h"

#include "base/compiler.h"
#include "calls/calls.h"
#include "fortran_shims/bindings.h"

#include <string.h>

static bool skip_prefix(const char **text, const char *prefix)
{
    bool found = strncmp(*text, prefix, strlen(prefix)) == 0;

    *text += found ? strlen(prefix) : 0;
    return found;
}

static unsigned find_call(const char *name, bool *is_fortran)
{
    if ((name[0] | 0x20) != 'm' && name[0] != 'P')
        return 0;
    bool profiling = skip_prefix(&name, "P"), lower = !profiling && skip_prefix(&name, "mpi");
    if (!lower && !skip_prefix(&name, "MPI"))
        return 0;
    bool extension = skip_prefix(&name, lower ? "x" : "X");
    if (!skip_prefix(&name, "_"))
        return 0;

    unsigned call = lower ? 0 : mg_call_find(name, strlen(name));
    *is_fortran = !call || strcmp(name, mg_call_name(call) + strlen("MPI_")) != 0;
    if (*is_fortran) {
        bool upper = !strpbrk(name, "abcdefghijklmnopqrstuvwxyz");
        call = !profiling && (lower || upper) ? mg_fortran_find_call(name) : 0;
    }

    /* Open MPI 4's persistent collectives. Other extensions differ from their namesakes. */
    return extension && call % MG_FORMS != MG_FORM_PERSISTENT ? 0 : call;
}

struct mg_name mg_name_parse(const char *text)
{
    struct mg_name name = { .text = text };

    name.call = find_call(text, &name.is_fortran);
    return name;
}

bool mg_name_is_call(const char *name)
{
    return mg_name_parse(name).call != 0;
}

void mg_name_add_calls(struct mg_name_filter *filter)
{
    static const char prefixes[][5] = { "MPI_", "MPIX", "PMPI", "mpi_", "mpix" };

    for (size_t i = 0; i < MG_LENGTH(prefixes); i++)
        mg_name_filter_add(filter, prefixes[i]);
}
