/* Looks calls up in the generated table. Any context.

   The front library exports these functions, so that a rank maps the table only once. */
#include "calls/calls.h"

#include "base/compiler.h"

#include <string.h>

struct call_row {
    uint16_t name, first_param, param_count;
};

#include "call_table.inc"

MG_EXPORT bool mg_call_exists(unsigned call)
{
    return call < MG_CALLS && rows[call].name != 0;
}

MG_EXPORT const char *mg_call_name(unsigned call)
{
    return mg_call_exists(call) ? &names[rows[call].name] : "an unknown MPI call";
}

MG_EXPORT const struct mg_traits *mg_call_traits(unsigned call)
{
    return &family_traits[mg_call_exists(call) ? call / MG_FORMS : 0];
}

MG_EXPORT struct mg_params mg_call_params(unsigned call)
{
    if (!mg_call_exists(call))
        return (struct mg_params){ params, 0 };
    return (struct mg_params){ &params[rows[call].first_param], rows[call].param_count };
}

/* strncasecmp would follow the program's locale. */
static int compare_stem(const char *stem, size_t length, const char *known)
{
    for (size_t i = 0; i < length; i++) {
        int difference = (stem[i] | 0x20) - (known[i] | 0x20);
        if (difference || !known[i])
            return known[i] ? difference : 1;
    }
    return known[length] ? -1 : 0;
}

MG_EXPORT unsigned mg_call_find(const char *stem, size_t length)
{
    for (size_t low = 0, high = MG_LENGTH(wrapped_by_name); low < high;) {
        size_t middle = (low + high) / 2;
        unsigned call = wrapped_by_name[middle];
        int order = compare_stem(stem, length, &names[rows[call].name] + strlen("MPI_"));

        if (order == 0)
            return call;
        if (order < 0)
            high = middle;
        else
            low = middle + 1;
    }
    return 0;
}
