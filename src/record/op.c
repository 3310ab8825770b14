/* Names for the numbers in an operation. Any context. */
#include "record/op.h"

#include "calls/predefined.h"

#include <stddef.h>

#define REDUCTION_NAME(name) "MPI_" #name,
#define TYPE_NAME(name, reading) "MPI_" #name,

const char *mg_reduction_name(unsigned reduction)
{
    static const char names[][32] = { "", "a user-defined operation",
                                      MG_REDUCTIONS(REDUCTION_NAME) };

    if (reduction == MG_REDUCTION_NONE)
        return NULL;
    return reduction < MG_REDUCTION_LIMIT ? names[reduction] : "an unknown operation";
}

const char *mg_basic_type_name(unsigned basic_type)
{
    static const char names[][32] = { "", MG_BASIC_TYPES(TYPE_NAME) };

    return basic_type != MG_BASIC_NONE && basic_type < MG_BASIC_LIMIT ? names[basic_type] : NULL;
}
