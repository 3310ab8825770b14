/* Walks the stack by call frame information alone, with all registers. Application thread. */
#include "rank/frames.h"

#include "rank/unwind/cfi.h"

enum { MOST_FRAMES = 256 };

bool mg_frames_find(uint64_t word, struct mg_stack_frame *frame)
{
    ucontext_t context;

    if (getcontext(&context) != 0)
        return false;
    struct mg_cursor cursor = { .registers = mg_machine_registers(&context) };

    for (int depth = 0; depth < MOST_FRAMES; depth++) {
        struct mg_registers own = cursor.registers;

        if (mg_cfi_step(&cursor) != MG_CFI_STEPPED)
            return false;
        uint64_t cfa = cursor.registers.values[MG_MACHINE_SP];

        if (own.pc != word && (word < own.values[MG_MACHINE_SP] || word >= cfa))
            continue;
        *frame = (struct mg_stack_frame){ .return_address = own.pc,
                                          .caller = cursor.registers.pc,
                                          .start = own.values[MG_MACHINE_SP],
                                          .cfa = cfa };
        for (int i = 0; i < MG_MACHINE_REGISTERS; i++)
            frame->registers[i] = own.values[i];
        return true;
    }
    return false;
}
