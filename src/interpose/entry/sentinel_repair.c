/* Translates a Fortran sentinel that has reached the C interface. Application thread. */
#include "interpose/entry/filters.h"

#include "fortran_shims/bindings.h"
#include "interpose/errors/faults.h"

static bool role_takes(enum mg_role role, enum mg_sentinel sentinel)
{
    switch (sentinel) {
    case MG_SENTINEL_BOTTOM:
    case MG_SENTINEL_IN_PLACE:
        return role == MG_ROLE_SENDBUF || role == MG_ROLE_RECVBUF || role == MG_ROLE_BUFFER;
    case MG_SENTINEL_STATUS_IGNORE:
    case MG_SENTINEL_STATUSES_IGNORE:
        return role == MG_ROLE_STATUS || role == MG_ROLE_STATUSES;
    case MG_SENTINEL_ERRCODES_IGNORE:
        return role == MG_ROLE_ERRCODES;
    case MG_SENTINEL_UNWEIGHTED:
    case MG_SENTINEL_WEIGHTS_EMPTY:
        return role == MG_ROLE_WEIGHTS;
    case MG_SENTINEL_ARGV_NULL:
    case MG_SENTINEL_ARGVS_NULL:
        return role == MG_ROLE_ARGV || role == MG_ROLE_ARGVS;
    default:
        return false;
    }
}

static void *c_constant(enum mg_sentinel sentinel)
{
    void *const constants[] = {
        [MG_SENTINEL_BOTTOM] = MPI_BOTTOM,
        [MG_SENTINEL_IN_PLACE] = MPI_IN_PLACE,
        [MG_SENTINEL_STATUS_IGNORE] = MPI_STATUS_IGNORE,
        [MG_SENTINEL_STATUSES_IGNORE] = MPI_STATUSES_IGNORE,
        [MG_SENTINEL_ERRCODES_IGNORE] = MPI_ERRCODES_IGNORE,
        [MG_SENTINEL_UNWEIGHTED] = MPI_UNWEIGHTED,
        [MG_SENTINEL_WEIGHTS_EMPTY] = MPI_WEIGHTS_EMPTY,
        [MG_SENTINEL_ARGV_NULL] = MPI_ARGV_NULL,
        [MG_SENTINEL_ARGVS_NULL] = MPI_ARGVS_NULL,
    };
    return constants[sentinel];
}

/* MPI's own bindings may pass on a sentinel where they know that nothing reads it. That is not
   reported, because the program could not change it. */
static bool comes_from_own_binding(unsigned call, uint64_t caller)
{
    return mg_fortran_is_own_binding((const void *)caller) ||
           (mg_shim_site_is_for(call, &caller) &&
            mg_fortran_is_own_binding(mg_context.shim.callee));
}

void *mg_filter_sentinel(const void *argument, unsigned call, unsigned index, uint64_t caller)
{
    enum mg_sentinel sentinel = mg_sentinel_identify(argument);
    const struct mg_param *param = &mg_call_params(call).items[index];

    if (!role_takes(param->role, sentinel))
        return (void *)argument;
    if (!comes_from_own_binding(call, caller)) {
        struct mg_fault fault = { .check = MG_USAGE_SENTINEL,
                                  .at = { mg_call_site(call, caller), call },
                                  .variant = sentinel };

        mg_fault_report(&fault, "got Fortran's %s untranslated as '%s'; mpiguard translated it",
                        mg_sentinel_name(sentinel), param->name);
    }
    return c_constant(sentinel);
}
