/* The few DWARF operations with which compilers describe variables in memory. The inspector's
   child. */
#include "inspect/variables/frame.h"

#include "inspect/variables/types.h"

#include <dwarf.h>

enum { MOST_OPERANDS = 8 };

/* The registers that a call preserves. The stack pointer is left out: some compilers describe
   variables by the value that it had before they pushed the call's arguments. */
#if defined(__x86_64__)
#define KNOWN_REGISTERS (1U << 3 | 1U << 6 | 0xfU << 12)
#else
#define KNOWN_REGISTERS (0x7ffU << 19)
#endif

struct machine {
    uint64_t stack[MOST_OPERANDS];
    int depth;
    struct mg_dwarf_place place;
};

static bool push(struct machine *machine, uint64_t word)
{
    if (machine->depth == MOST_OPERANDS)
        return false;
    machine->stack[machine->depth++] = word;
    return true;
}

static bool push_register(const struct mg_dwarf_frame *frame, struct machine *machine,
                          unsigned number, uint64_t offset)
{
    return KNOWN_REGISTERS >> number & 1 &&
           push(machine, frame->request->registers[number] + offset);
}

/* Of DW_OP_addr and its indexed forms; 0 for any other operation. */
static uint64_t address_of(Dwarf_Attribute *attribute, const Dwarf_Op *op)
{
    Dwarf_Attribute indexed;
    Dwarf_Addr address = op->atom == DW_OP_addr ? op->number : 0;

    if ((op->atom == DW_OP_addrx || op->atom == DW_OP_GNU_addr_index) &&
        (dwarf_getlocation_attr(attribute, op, &indexed) != 0 ||
         dwarf_formaddr(&indexed, &address) != 0))
        return 0;
    return address;
}

static bool operate(struct mg_dwarf_frame *frame, struct machine *machine, const Dwarf_Op *op)
{
    if (machine->depth == 0)
        return false;
    uint64_t *top = &machine->stack[machine->depth - 1];

    if (op->atom == DW_OP_deref) {
        machine->place.is_indirect = true;
        return mg_peek_copy(frame->peek, *top, top, sizeof *top);
    }
    if (op->atom == DW_OP_stack_value) {
        machine->place.is_value = true;
    } else if (op->atom == DW_OP_plus_uconst) {
        *top += op->number;
    } else if (machine->depth > 1 && (op->atom == DW_OP_plus || op->atom == DW_OP_minus)) {
        top[-1] += op->atom == DW_OP_plus ? *top : -*top;
        machine->depth--;
    } else {
        return false;
    }
    return true;
}

// NOLINTBEGIN(misc-no-recursion): a frame base is evaluated without a frame base

static bool evaluate(struct mg_dwarf_frame *frame, Dwarf_Attribute *attribute,
                     struct mg_dwarf_place *place);

static bool step(struct mg_dwarf_frame *frame, struct machine *machine, Dwarf_Attribute *attribute,
                 const Dwarf_Op *op)
{
    unsigned code = op->atom;
    struct mg_dwarf_place base;
    Dwarf_Attribute room;

    if (code == DW_OP_fbreg)
        return dwarf_whatattr(attribute) != DW_AT_frame_base &&
               evaluate(frame, dwarf_attr(&frame->function, DW_AT_frame_base, &room), &base) &&
               push(machine, base.word + op->number);
    if (code == DW_OP_call_frame_cfa)
        return push(machine, frame->request->cfa);
    if (code >= DW_OP_breg0 && code <= DW_OP_breg31)
        return push_register(frame, machine, code - DW_OP_breg0, op->number);
    if (code >= DW_OP_reg0 && code <= DW_OP_reg31) {
        machine->place.is_value = true;
        return push_register(frame, machine, code - DW_OP_reg0, 0);
    }
    if (code >= DW_OP_lit0 && code <= DW_OP_lit31)
        return push(machine, code - DW_OP_lit0);
    if (code >= DW_OP_const1u && code <= DW_OP_consts)
        return push(machine, op->number);
    uint64_t address = address_of(attribute, op);

    return address ? push(machine, address + frame->bias) : operate(frame, machine, op);
}

static bool evaluate(struct mg_dwarf_frame *frame, Dwarf_Attribute *attribute,
                     struct mg_dwarf_place *place)
{
    struct machine machine = { 0 };
    Dwarf_Op *ops;
    size_t count;

    if (!attribute)
        return false;
    machine.place.is_fixed = dwarf_getlocation(attribute, &ops, &count) == 0;
    if (!machine.place.is_fixed &&
        dwarf_getlocation_addr(attribute, frame->pc, &ops, &count, 1) != 1)
        return false;
    for (size_t i = 0; i < count; i++)
        if (!step(frame, &machine, attribute, &ops[i]))
            return false;
    *place = machine.place;
    place->word = machine.stack[0];
    return machine.depth == 1;
}

// NOLINTEND(misc-no-recursion)

bool mg_dwarf_locate(struct mg_dwarf_frame *frame, Dwarf_Die *variable,
                     struct mg_dwarf_place *place)
{
    Dwarf_Attribute attribute;

    return evaluate(frame, dwarf_attr(variable, DW_AT_location, &attribute), place);
}

bool mg_dwarf_read(struct mg_dwarf_frame *frame, struct mg_dwarf_place place, size_t bytes,
                   int64_t *value)
{
    uint64_t word = place.word;

    if ((bytes != sizeof(int32_t) && bytes != sizeof word) ||
        (!place.is_value && !mg_peek_copy(frame->peek, place.word, &word, bytes)))
        return false;
    *value = bytes == sizeof word ? (int64_t)word : (int32_t)word;
    return true;
}

bool mg_dwarf_bound(struct mg_dwarf_frame *frame, Dwarf_Attribute *bound, int64_t *value)
{
    unsigned form = dwarf_whatform(bound);
    struct mg_dwarf_place place;
    Dwarf_Die variable, type;

    if (form == DW_FORM_sdata || form == DW_FORM_implicit_const)
        return dwarf_formsdata(bound, value) == 0;
    if (form == DW_FORM_udata || form == DW_FORM_data1 || form == DW_FORM_data2 ||
        form == DW_FORM_data4 || form == DW_FORM_data8)
        return dwarf_formudata(bound, (Dwarf_Word *)value) == 0;
    if (dwarf_formref_die(bound, &variable))
        return mg_dwarf_locate(frame, &variable, &place) && mg_dwarf_type_of(&variable, &type) &&
               mg_dwarf_read(frame, place, (size_t)dwarf_bytesize(&type), value);
    if (!evaluate(frame, bound, &place))
        return false;
    *value = (int64_t)place.word;
    return true;
}

uint64_t mg_dwarf_static_address(Dwarf_Die *variable)
{
    Dwarf_Attribute attribute;
    Dwarf_Op *ops;
    size_t count;

    if (!dwarf_attr(variable, DW_AT_location, &attribute) ||
        dwarf_getlocation(&attribute, &ops, &count) != 0 || count != 1)
        return 0;
    return address_of(&attribute, ops);
}
