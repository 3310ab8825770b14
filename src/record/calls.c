/* Looks calls up in the generated table. Any context. */
#include "record/calls.h"

struct call_row {
    uint16_t name, first_param, param_count;
};

#include "call_table.inc"

bool mg_call_exists(unsigned call)
{
    return call < MG_CALLS && rows[call].name != 0;
}

const char *mg_call_name(unsigned call)
{
    return mg_call_exists(call) ? &names[rows[call].name] : "an unknown MPI call";
}

struct mg_params mg_call_params(unsigned call)
{
    if (!mg_call_exists(call))
        return (struct mg_params){ params, 0 };
    return (struct mg_params){ &params[rows[call].first_param], rows[call].param_count };
}
