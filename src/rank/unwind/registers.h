/* Registers and signal frames, for each processor. Any context. */
#pragma once

#include "base/machine_code.h"

#include <stdint.h>
#include <ucontext.h>

/* Registers go by their numbers in DWARF. A call pushes MG_MACHINE_CALL_BYTES. */
#ifdef __x86_64__
enum { MG_MACHINE_FP = 6, MG_MACHINE_SP, MG_MACHINE_RETURN = 16, MG_MACHINE_REGISTERS };
enum { MG_MACHINE_CALL_BYTES = 8 };
#else
enum { MG_MACHINE_FP = 29, MG_MACHINE_RETURN, MG_MACHINE_SP, MG_MACHINE_REGISTERS };
enum { MG_MACHINE_CALL_BYTES = 0 };
#endif

struct mg_registers {
    uintptr_t pc, values[MG_MACHINE_REGISTERS];
};

struct mg_registers mg_machine_registers(const ucontext_t *context);

/* If these are the registers with which a signal handler returns, what it interrupted; or null. */
const ucontext_t *mg_machine_signal_context(const struct mg_registers *registers);

uintptr_t mg_machine_pc(const ucontext_t *context);
uintptr_t mg_machine_sp(const ucontext_t *context);
