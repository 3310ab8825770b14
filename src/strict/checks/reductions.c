/* Which predefined reductions are defined for which types. Application thread. */
#include "calls/predefined.h"
#include "interpose/handlers/collectives.h"
#include "strict/checks/arguments.h"

enum reading { RAW, PACKED, TEXT, SIGNED, UNSIGNED, REAL, COMPLEX, LOGICAL };

/* The groups of types in the MPI standard. CHARACTERS are in none of its groups, and it lists the
   PAIRS one by one. */
enum group {
    C_INTEGERS = 1 << 0,
    OTHER_INTEGERS = 1 << 1,
    REALS = 1 << 2,
    COMPLEXES = 1 << 3,
    LOGICALS = 1 << 4,
    BYTES = 1 << 5,
    CHARACTERS = 1 << 6,
    PAIRS = 1 << 7,
    INTEGERS = C_INTEGERS | OTHER_INTEGERS,
};

struct domain {
    unsigned defined;
    unsigned tolerated; /* common libraries give these the obvious meaning */
};

static struct domain domain_of(unsigned reduction)
{
    switch (reduction) {
    case MG_REDUCTION_MAX:
    case MG_REDUCTION_MIN:
        return (struct domain){ INTEGERS | REALS, CHARACTERS | BYTES };
    case MG_REDUCTION_SUM:
    case MG_REDUCTION_PROD:
        return (struct domain){ INTEGERS | REALS | COMPLEXES, CHARACTERS | BYTES };
    case MG_REDUCTION_LAND:
    case MG_REDUCTION_LOR:
    case MG_REDUCTION_LXOR:
        return (struct domain){ C_INTEGERS | LOGICALS, OTHER_INTEGERS | CHARACTERS | BYTES };
    case MG_REDUCTION_BAND:
    case MG_REDUCTION_BOR:
    case MG_REDUCTION_BXOR:
        return (struct domain){ INTEGERS | BYTES, CHARACTERS };
    default:
        return (struct domain){ PAIRS, 0 };
    }
}

static unsigned group_of(unsigned basic_type)
{
#define AS_READING(name, reading) reading,
    static const uint8_t readings[] = { PACKED, MG_BASIC_TYPES(AS_READING) };
    static const unsigned groups[] = {
        [RAW] = BYTES,  [TEXT] = C_INTEGERS,   [SIGNED] = C_INTEGERS, [UNSIGNED] = C_INTEGERS,
        [REAL] = REALS, [COMPLEX] = COMPLEXES, [LOGICAL] = LOGICALS,
    };

    if (basic_type == MG_BASIC_CHAR || basic_type == MG_BASIC_WCHAR ||
        basic_type == MG_BASIC_CHARACTER)
        return CHARACTERS;
    if (basic_type == MG_BASIC_INTEGER1 ||
        (basic_type >= MG_BASIC_AINT && basic_type <= MG_BASIC_INTEGER8))
        return OTHER_INTEGERS;
    return groups[readings[basic_type]];
}

static unsigned group_of_type(const struct mg_datatype *type)
{
    return type->signature.elements == 2 ? PAIRS : group_of(type->signature.basic_type);
}

bool mg_arguments_reduction_is_standard(const struct mg_checked_call *call,
                                        const struct mg_datatype *type)
{
    if (call->reduction > MG_REDUCTION_USER)
        return type->handle.permanent && group_of_type(type) & domain_of(call->reduction).defined;
    MG_TABLES_LOCKED;
    return mg_handles_find(MG_HANDLE_OP, MG_ARG(call, OP, uint64_t));
}

static void check_domain(struct mg_checked_call *call, unsigned reduction,
                         const struct mg_datatype *type)
{
    const struct mg_signature *signature = &type->signature;
    unsigned group = group_of_type(type);
    struct domain domain = domain_of(reduction);

    if (group & domain.defined || (group != PAIRS && signature->basic_type == MG_BASIC_NONE))
        return;
    struct mg_fault fault = { .check = MG_USAGE_REDUCTION,
                              .at = call->place,
                              .flags = group & domain.tolerated ? MG_USAGE_TOLERATED : 0 };

    call->is_invalid |= !fault.flags;
    call->is_repeatable = false;
    mg_fault_report(&fault, "applies %s to %s, for which the standard does not define it",
                    mg_reduction_name(reduction),
                    group == PAIRS ? "a pair type" : mg_basic_type_name(signature->basic_type));
}

void mg_arguments_check_reduction(struct mg_checked_call *call)
{
    unsigned reduction = call->reduction =
        (uint8_t)mg_collective_reduction(MG_ARG(call, OP, MPI_Op));
    bool is_one_sided = mg_call_has(call, MG_ROLE_WIN);
    const struct mg_datatype *type = NULL;

    for (unsigned i = 0; i < call->prototype->buffer_count; i++)
        type = call->buffers[i].region.type ? call->buffers[i].region.type : type;
    if (reduction <= MG_REDUCTION_USER || !type)
        return;
    if (reduction == MG_REDUCTION_REPLACE || reduction == MG_REDUCTION_NO_OP) {
        if (!is_one_sided)
            MG_INVALID(call, MG_USAGE_REDUCTION,
                       "reduces with %s, which is for one-sided calls only",
                       mg_reduction_name(reduction));
    } else if (type->handle.permanent) {
        check_domain(call, reduction, type);
    } else if (!is_one_sided && type->signature.elements > 2) {
        /* Libraries take a copy of a predefined type, or of a pair, for the type itself. */
        MG_INVALID(call, MG_USAGE_REDUCTION,
                   "applies %s to a derived datatype, for which the standard does not define it",
                   mg_reduction_name(reduction));
    }
}
