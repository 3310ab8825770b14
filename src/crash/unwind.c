/* Raw stacks of the calling thread, living or dying. Any context, also in malloc: nothing here
   allocates, opens a file, changes errno or can fault. */
#include "crash/unwind.h"

#include "crash/cfi.h"
#include "crash/crash.h"
#include "crash/maps.h"

enum { MOST_HANDLER_FRAMES = 256, LARGEST_GUESSED_FRAME_BYTES = 64 << 10 };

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
    *pc = values[MG_MACHINE_RETURN];
    if (cursor->interrupted && (!MG_MACHINE_CALL_BYTES || mg_cfi_read(cursor, sp, pc)) &&
        is_described(*pc)) {
        values[MG_MACHINE_SP] += MG_MACHINE_CALL_BYTES;
        return true;
    }
    values[MG_MACHINE_SP] = fp + 2 * sizeof fp;
    if (fp - sp >= LARGEST_GUESSED_FRAME_BYTES || !mg_cfi_read(cursor, fp + sizeof fp, pc))
        return false;
    *pc = mg_machine_code_address(*pc);
    return mg_cfi_read(cursor, fp, &values[MG_MACHINE_FP]) && mg_maps_can_read(*pc);
}

static bool step(struct mg_cursor *cursor)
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

/* All read as return addresses: an interrupted instruction has 1 added. */
static uint64_t frame_of(const struct mg_cursor *cursor)
{
    return cursor->registers.pc + cursor->interrupted;
}

MG_NOINLINE size_t mg_crash_unwind(uint64_t *frames, size_t most)
{
    struct mg_cursor cursor = { .registers.pc = (uintptr_t)__builtin_return_address(0) };
    cursor.registers.values[MG_MACHINE_SP] = (uintptr_t)__builtin_dwarf_cfa();
    cursor.registers.values[MG_MACHINE_FP] = *(uintptr_t *)__builtin_frame_address(0);
    size_t count = 0;
    for (bool more = true; more && count < most; more = count < most && step(&cursor))
        frames[count++] = frame_of(&cursor);
    return count;
}

void mg_unwind_into(struct mg_death *death, const ucontext_t *context, bool interrupted)
{
    struct mg_cursor cursor = { mg_machine_registers(context), .interrupted = interrupted };
    if (interrupted && !mg_maps_can_read(cursor.registers.pc) && !step(&cursor))
        return;
    uint32_t count = 0;
    do {
        death->frames[count] = frame_of(&cursor);
        death->frame_count = ++count;
    } while (count < MG_DEATH_FRAMES && step(&cursor));
}

struct mg_trail mg_unwind_search(const ucontext_t *here, const struct mg_signal_fault *fault)
{
    struct mg_trail trail = { 0 };
    struct mg_cursor cursor = { .registers = mg_machine_registers(here) };
    for (int depth = 0; depth < MOST_HANDLER_FRAMES && !trail.reached_fault && step(&cursor);
         depth++) {
        trail.passed_handler |= cursor.interrupted;
        trail.reached_fault = fault->context && cursor.registers.pc == fault->pc &&
                              cursor.registers.values[MG_MACHINE_SP] == fault->sp;
    }
    return trail;
}
