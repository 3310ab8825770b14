/* Steps through an AArch64 stack by the unwind tables that libdw reads. The inspector's child.

   libdwfl's own steps end at a signed return address. They also lose their way in code that has no
   table here: stubs of the procedure linkage table, the vDSO, and the return from a signal handler.
 */
#include "inspect/stacks/unwind.h"

#ifdef __aarch64__

#include "base/machine_code.h"

#include <dwarf.h>
#include <signal.h>
#include <stddef.h>
#include <stdlib.h>
#include <ucontext.h>

enum { FIRST_KEPT = 19, LINK = 30, WORD_BYTES = sizeof(uint64_t) };

struct cursor {
    struct mg_target *target;
    struct mg_task_registers registers;
    bool interrupted;
};

static bool get(const struct mg_task_registers *registers, uint64_t number, uint64_t *value)
{
    if (number >= MG_TASK_REGISTERS || !(registers->known >> number & 1))
        return false;
    *value = registers->values[number];
    return true;
}

static void set(struct mg_task_registers *registers, int number, uint64_t value)
{
    registers->values[number] = value;
    registers->known |= UINT64_C(1) << number;
}

/* The canonical frame address is a register plus an offset, or else this returns null. */
static const Dwarf_Op *base_of(Dwarf_Frame *row)
{
    Dwarf_Op *rule;
    size_t length;

    return row && dwarf_frame_cfa(row, &rule, &length) == 0 && length == 1 &&
                   rule->atom == DW_OP_bregx
               ? rule
               : NULL;
}

/* Where the caller's value of a register is: at an offset from that address, or in a register. */
struct place {
    enum { LOST, AT_OFFSET, IN_REGISTER } kind;
    uint64_t value;
};

static struct place place_of(Dwarf_Frame *row, int number)
{
    Dwarf_Op room[3], *rule;
    size_t length;

    if (dwarf_frame_register(row, number, room, &rule, &length) != 0)
        return (struct place){ LOST, 0 };
    if (length == 0)
        return (struct place){ rule ? LOST : IN_REGISTER, (uint64_t)number };
    if (rule->atom == DW_OP_regx)
        return (struct place){ IN_REGISTER, rule->number };
    if (rule->atom != DW_OP_call_frame_cfa || rule[length - 1].atom == DW_OP_stack_value)
        return (struct place){ LOST, 0 };
    if (length == 1 || (length == 2 && rule[1].atom == DW_OP_plus_uconst))
        return (struct place){ AT_OFFSET, length == 2 ? rule[1].number : 0 };
    return (struct place){ LOST, 0 };
}

static bool fetch(const struct cursor *cursor, struct place place, uint64_t cfa, uint64_t *value)
{
    if (place.kind == AT_OFFSET)
        return mg_target_read(cursor->target, cfa + place.value, value);
    return place.kind == IN_REGISTER && get(&cursor->registers, place.value, value);
}

uint64_t mg_unwind_frame_bytes(struct mg_target *target, uint64_t address)
{
    Dwarf_Frame *row = mg_target_row(target, address);
    const Dwarf_Op *base = base_of(row);
    uint64_t bytes = base && base->number == MG_REGISTER_SP ? base->number2 : 0;

    free(row);
    return bytes;
}

/* The frame pointer points at the slot in which the caller's is saved. */
uint64_t mg_unwind_find_sp(struct mg_target *target, uint64_t address, uint64_t fp,
                           uint64_t fallback)
{
    Dwarf_Frame *row = mg_target_row(target, address);
    struct place saved = row ? place_of(row, MG_REGISTER_FP) : (struct place){ LOST, 0 };
    uint64_t bytes = mg_unwind_frame_bytes(target, address);

    free(row);
    return bytes && saved.kind == AT_OFFSET ? fp - saved.value - bytes : fallback;
}

static bool step_by_row(struct cursor *cursor, Dwarf_Frame *row)
{
    struct mg_task_registers caller = { 0 };
    const Dwarf_Op *base = base_of(row);
    struct place link = place_of(row, dwarf_frame_info(row, NULL, NULL, NULL));
    uint64_t cfa, value;

    if (!get(&cursor->registers, base->number, &cfa))
        return false;
    cfa += base->number2;
    if (!fetch(cursor, link, cfa, &caller.pc))
        return false;
    for (int i = FIRST_KEPT; i < LINK; i++)
        if (fetch(cursor, place_of(row, i), cfa, &value))
            set(&caller, i, value);
    set(&caller, MG_REGISTER_SP, cfa);
    cursor->registers = caller;
    return true;
}

static bool is_described(struct mg_target *target, uint64_t return_address)
{
    Dwarf_Frame *row = mg_target_row(target, mg_machine_code_address(return_address) - 1);
    bool found = row;

    free(row);
    return found;
}

/* A function that has stored no frame record has its return address in the link register. */
static bool step_by_record(struct cursor *cursor)
{
    struct mg_task_registers *registers = &cursor->registers, caller = { 0 };
    uint64_t fp = 0, outer_fp, link;
    bool has_record = get(registers, MG_REGISTER_FP, &fp) &&
                      fp >= registers->values[MG_REGISTER_SP] &&
                      mg_target_read(cursor->target, fp, &outer_fp) &&
                      mg_target_read(cursor->target, fp + WORD_BYTES, &caller.pc);

    caller.pc = mg_machine_code_address(caller.pc);
    if (get(registers, LINK, &link) && mg_machine_code_address(link) != caller.pc &&
        is_described(cursor->target, link)) {
        registers->pc = link;
        registers->known &= ~(UINT64_C(1) << LINK);
        return true;
    }
    if (!has_record)
        return false;
    set(&caller, MG_REGISTER_FP, outer_fp);
    set(&caller, MG_REGISTER_SP,
        mg_unwind_find_sp(cursor->target, caller.pc - 1, outer_fp, fp + 2 * sizeof fp));
    *registers = caller;
    return true;
}

static bool is_at_sigreturn(const struct cursor *cursor)
{
    /* mov x8, 139; svc 0 */
    return mg_peek_word(&cursor->target->peek, cursor->registers.pc) == 0xd4000001d2801168;
}

/* The context holds the registers in DWARF's order, and then the program counter. */
static bool step_by_context(struct cursor *cursor)
{
    struct mg_task_registers *registers = &cursor->registers;
    uint64_t at = registers->values[MG_REGISTER_SP] + sizeof(siginfo_t) +
                  offsetof(ucontext_t, uc_mcontext.regs);

    for (int i = 0; i < MG_TASK_REGISTERS; i++, at += WORD_BYTES)
        if (!mg_target_read(cursor->target, at, &registers->values[i]))
            return false;
    registers->known = (UINT64_C(1) << MG_TASK_REGISTERS) - 1;
    return mg_target_read(cursor->target, at, &registers->pc);
}

static bool step(struct cursor *cursor, uint64_t address)
{
    Dwarf_Frame *row = mg_target_row(cursor->target, address);
    bool stepped = base_of(row) ? step_by_row(cursor, row) : step_by_record(cursor);

    free(row);
    cursor->registers.pc = mg_machine_code_address(cursor->registers.pc);
    return stepped && cursor->registers.pc;
}

void mg_unwind_aarch64(struct mg_target *target, struct mg_native_stack *stack)
{
    struct cursor cursor = { target, *target->registers, .interrupted = true };

    for (bool more = true; more && stack->count < MG_UNWIND_MOST_FRAMES; stack->count++) {
        bool is_signal = is_at_sigreturn(&cursor);
        bool is_exact = cursor.interrupted || is_signal;

        stack->interrupted[stack->count] = is_exact;
        stack->addresses[stack->count] = cursor.registers.pc - !is_exact;
        more =
            is_signal ? step_by_context(&cursor) : step(&cursor, cursor.registers.pc - !is_exact);
        cursor.interrupted = is_signal;
    }
}

#endif
