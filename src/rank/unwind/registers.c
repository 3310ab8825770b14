/* Registers and signal frames, for each processor. Any context. */
#include "rank/unwind/registers.h"

#include "rank/maps.h"

#include <signal.h>
#include <stddef.h>

#ifdef __x86_64__

uintptr_t mg_machine_pc(const ucontext_t *context)
{
    return (uintptr_t)context->uc_mcontext.gregs[REG_RIP];
}

uintptr_t mg_machine_sp(const ucontext_t *context)
{
    return (uintptr_t)context->uc_mcontext.gregs[REG_RSP];
}

struct mg_registers mg_machine_registers(const ucontext_t *context)
{
    static const uint8_t places[MG_MACHINE_REGISTERS] = {
        REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_R8,
        REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP,
    };
    struct mg_registers registers = { .pc = mg_machine_pc(context) };
    for (size_t i = 0; i < MG_MACHINE_REGISTERS; i++)
        registers.values[i] = (uintptr_t)context->uc_mcontext.gregs[places[i]];
    return registers;
}

const ucontext_t *mg_machine_signal_context(const struct mg_registers *registers)
{
    static const uint8_t sigreturn[] = { 0x48, 0xc7, 0xc0, 15, 0, 0, 0, 0x0f, 0x05 };
    uintptr_t sp = registers->values[MG_MACHINE_SP];
    return mg_maps_holds(registers->pc, sigreturn, sizeof sigreturn) &&
                   mg_maps_can_read_all(sp, offsetof(ucontext_t, uc_sigmask))
               ? (const ucontext_t *)sp
               : NULL;
}

#else

uintptr_t mg_machine_pc(const ucontext_t *context)
{
    return context->uc_mcontext.pc;
}

uintptr_t mg_machine_sp(const ucontext_t *context)
{
    return context->uc_mcontext.sp;
}

struct mg_registers mg_machine_registers(const ucontext_t *context)
{
    struct mg_registers registers = { .pc = mg_machine_pc(context) };
    for (int i = 0; i <= MG_MACHINE_RETURN; i++)
        registers.values[i] = context->uc_mcontext.regs[i];
    registers.values[MG_MACHINE_SP] = mg_machine_sp(context);
    return registers;
}

const ucontext_t *mg_machine_signal_context(const struct mg_registers *registers)
{
    static const uint32_t sigreturn[] = { 0xd2801168, 0xd4000001 };
    uintptr_t context = registers->values[MG_MACHINE_SP] + sizeof(siginfo_t);
    return mg_maps_holds(registers->pc, sigreturn, sizeof sigreturn) &&
                   mg_maps_can_read_all(context, offsetof(ucontext_t, uc_mcontext.pstate))
               ? (const ucontext_t *)context
               : NULL;
}

#endif
