/* Walks the calling thread's stack. Any context. */
#include "rank/unwind/unwind.h"

#include "base/compiler.h"
#include "rank/maps.h"

enum { LARGEST_GUESSED_FRAME_BYTES = 64 << 10 };

static bool is_described(uintptr_t return_address)
{
    uintptr_t function;
    return mg_cfi_find(return_address - 1, &function) != NULL;
}

/* For code without tables. It may have been stopped before it made a frame, as after a call to a
   bad address. Otherwise a frame pointer is the only hope. */
static bool guess_caller(struct mg_cursor *cursor)
{
    uintptr_t *values = cursor->registers.values, *pc = &cursor->registers.pc;
    uintptr_t sp = values[MG_MACHINE_SP], fp = values[MG_MACHINE_FP];
    *pc = mg_machine_code_address(values[MG_MACHINE_RETURN]);
    if (cursor->interrupted && (!MG_MACHINE_CALL_BYTES || mg_cfi_read(cursor, sp, pc)) &&
        is_described(*pc)) {
        values[MG_MACHINE_SP] += MG_MACHINE_CALL_BYTES;
        return true;
    }
    values[MG_MACHINE_SP] = fp + 2 * sizeof fp;
    if (fp - sp >= LARGEST_GUESSED_FRAME_BYTES || !mg_cfi_read(cursor, fp + sizeof fp, pc))
        return false;
    *pc = mg_machine_code_address(*pc);
    if (!mg_cfi_read(cursor, fp, &values[MG_MACHINE_FP]) || !mg_maps_can_read(*pc))
        return false;
#ifdef __aarch64__
    /* The saved registers may lie anywhere in a frame, but the caller's table says where its are.
     */
    struct mg_rule rule = mg_cfi_rule(*pc);
    if (rule.kind == MG_RULE_FROM_SP && rule.fp_place == MG_FP_AT_CFA)
        values[MG_MACHINE_SP] = values[MG_MACHINE_FP] - (uintptr_t)(intptr_t)(rule.fp + rule.cfa);
#endif
    return true;
}

bool mg_unwind_step(struct mg_cursor *cursor)
{
    enum mg_cfi_outcome outcome = mg_cfi_step(cursor);
    if (outcome == MG_CFI_END)
        return false;
    const ucontext_t *context =
        outcome == MG_CFI_STEPPED ? NULL : mg_machine_signal_context(&cursor->registers);
    if (context)
        cursor->registers = mg_machine_registers(context);
    else if (outcome != MG_CFI_STEPPED && !guess_caller(cursor))
        return false;
    cursor->interrupted = context != NULL;
    return true;
}

MG_NOINLINE size_t mg_unwind_here(uint64_t *frames, size_t most)
{
    struct mg_cursor cursor = { .registers.pc = (uintptr_t)__builtin_return_address(0) };
    cursor.registers.values[MG_MACHINE_SP] = (uintptr_t)__builtin_dwarf_cfa();
    cursor.registers.values[MG_MACHINE_FP] = *(uintptr_t *)__builtin_frame_address(0);
    size_t count = 0;
    for (bool more = true; more && count < most; more = count < most && mg_unwind_step(&cursor))
        frames[count++] = mg_unwind_address(&cursor);
    return count;
}
