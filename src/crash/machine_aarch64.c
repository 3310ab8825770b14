/* Registers, signal frames and stacks on AArch64. Signal handler. */
#include "crash/machine.h"

#ifdef __aarch64__

#include "base/hash.h"

enum { LINK_REGISTER = 30, INSTRUCTION_BYTES = 4 };

uintptr_t mg_machine_pc(const ucontext_t *context)
{
    return context->uc_mcontext.pc;
}

uintptr_t mg_machine_sp(const ucontext_t *context)
{
    return context->uc_mcontext.sp;
}

uint64_t mg_machine_digest(const ucontext_t *context)
{
    uint64_t digest = mg_hash_extend(context->uc_mcontext.pc, context->uc_mcontext.sp);
    for (int i = 0; i <= LINK_REGISTER; i++)
        digest = mg_hash_extend(digest, context->uc_mcontext.regs[i]);
    return digest;
}

enum mg_access mg_machine_access(const ucontext_t *context, uintptr_t address)
{
    return address == mg_machine_pc(context) ? MG_ACCESS_RUN : MG_ACCESS_UNKNOWN;
}

int mg_machine_syscall_argument(const ucontext_t *context)
{
    (void)context;
    return -1; /* the result has replaced it */
}

bool mg_machine_undo_call(ucontext_t *context)
{
    context->uc_mcontext.pc = context->uc_mcontext.regs[LINK_REGISTER] - INSTRUCTION_BYTES;
    return true;
}

bool mg_machine_is_frame(const void *caller_sp, const siginfo_t *info, const ucontext_t *context)
{
    (void)context;
    return caller_sp == info;
}

bool mg_machine_can_move_frames(void)
{
    return false;
}

void mg_machine_move_frame(const struct mg_delivery *delivery,
                           void (*resume)(int, siginfo_t *, void *, void *))
{
    (void)delivery, (void)resume;
}

__asm__(".pushsection .text\n"
        ".balign 4\n"
        ".globl mg_machine_call_on_stack\n"
        ".hidden mg_machine_call_on_stack\n"
        ".type mg_machine_call_on_stack, %function\n"
        "mg_machine_call_on_stack:\n"
        "    .cfi_startproc\n"
        "    stp x29, x30, [sp, -16]!\n"
        "    .cfi_def_cfa_offset 16\n"
        "    .cfi_offset 29, -16\n"
        "    .cfi_offset 30, -8\n"
        "    mov x29, sp\n"
        "    .cfi_def_cfa_register 29\n"
        "    mov sp, x2\n"
        "    blr x1\n"
        "    mov sp, x29\n"
        "    ldp x29, x30, [sp], 16\n"
        "    .cfi_restore 29\n"
        "    .cfi_restore 30\n"
        "    .cfi_def_cfa sp, 0\n"
        "    ret\n"
        "    .cfi_endproc\n"
        ".size mg_machine_call_on_stack, . - mg_machine_call_on_stack\n"
        ".popsection");

#endif
