/* Reads and moves signal frames on x86-64. Signal handler. */
#include "crash/machine/machine.h"

#ifdef __x86_64__

#include "base/hash.h"
#include "crash/handler.h"
#include "rank/maps.h"

#include <errno.h>
#include <stddef.h>
#include <string.h>

enum {
    RED_ZONE_BYTES = 128,
    FRAME_ALIGNMENT = 64, /* of the vector registers' save area */
    PAGE_FAULT = 14,
    FAULT_WAS_WRITE = 1 << 1,
    FAULT_WAS_FETCH = 1 << 4,
};

uint64_t mg_machine_digest(const ucontext_t *context)
{
    uint64_t digest = 0;
    for (int i = REG_R8; i <= REG_EFL; i++)
        digest = mg_hash_extend(digest, (uint64_t)context->uc_mcontext.gregs[i]);

    /* A handler for SIGFPE recovers by masking the exception. */
    const struct _libc_fpstate *floats = context->uc_mcontext.fpregs;
    if (floats && !mg_under_valgrind)
        digest = mg_hash_extend(digest, (uint64_t)floats->mxcsr << 16 | floats->cwd);
    return digest;
}

enum mg_access mg_machine_access(const ucontext_t *context, uintptr_t address)
{
    const greg_t *registers = context->uc_mcontext.gregs;
    if (address == mg_machine_pc(context))
        return MG_ACCESS_RUN;
    if (registers[REG_TRAPNO] != PAGE_FAULT || mg_under_valgrind)
        return MG_ACCESS_UNKNOWN;
    if (registers[REG_ERR] & FAULT_WAS_FETCH)
        return MG_ACCESS_RUN;
    return registers[REG_ERR] & FAULT_WAS_WRITE ? MG_ACCESS_WRITE : MG_ACCESS_READ;
}

int mg_machine_syscall_argument(const ucontext_t *context)
{
    /* The syscall instruction leaves its return address in rcx. */
    const greg_t *registers = context->uc_mcontext.gregs;
    return registers[REG_RCX] == registers[REG_RIP] ? (int)registers[REG_RDI] : -1;
}

uintptr_t mg_machine_interrupted_argument(const ucontext_t *context, unsigned number)
{
    static const int places[] = { REG_RDI, REG_RSI, REG_RDX, REG_R10, REG_R8, REG_R9 };
    const greg_t *registers = context->uc_mcontext.gregs;

    return registers[REG_RAX] == -EINTR ? (uintptr_t)registers[places[number]] : 0;
}

bool mg_machine_is_frame(const void *caller_sp, const siginfo_t *info, const ucontext_t *context)
{
    (void)info;
    return caller_sp == context;
}

bool mg_machine_can_move_frames(void)
{
    /* rdsspq %rax, which does nothing unless a shadow stack would object to the move. */
    uint64_t shadow_stack = 0;
    if (!mg_under_valgrind)
        __asm__ volatile(".byte 0xf3, 0x48, 0x0f, 0x1e, 0xc8" : "+a"(shadow_stack));
    return !mg_under_valgrind && shadow_stack == 0;
}

void mg_machine_move_frame(const struct mg_delivery *delivery)
{
    const ucontext_t *context = delivery->context;
    uintptr_t start = (uintptr_t)context - sizeof(void *); /* the return address */
    uintptr_t end = (uintptr_t)context->uc_stack.ss_sp + context->uc_stack.ss_size;
    uintptr_t shift = (mg_machine_sp(context) - RED_ZONE_BYTES - end) & -FRAME_ALIGNMENT;
    if (!mg_maps_has_room(start + shift, end + shift))
        return;

    memcpy((void *)(start + shift), (const void *)start, end - start);
    ucontext_t *moved = (ucontext_t *)((uintptr_t)context + shift);
    if (moved->uc_mcontext.fpregs)
        moved->uc_mcontext.fpregs = (void *)((uintptr_t)moved->uc_mcontext.fpregs + shift);
    __asm__ volatile("mov %0, %%rsp\n\t"
                     "jmp *%1"
                     :
                     : "r"(start + shift), "a"(delivery->entry), "D"(delivery->number),
                       "S"((uintptr_t)delivery->info + shift), "d"(moved)
                     : "memory");
    __builtin_unreachable();
}

__asm__(".pushsection .text\n"
        ".globl mg_machine_call_on_stack\n"
        ".hidden mg_machine_call_on_stack\n"
        ".type mg_machine_call_on_stack, @function\n"
        "mg_machine_call_on_stack:\n"
        "    .cfi_startproc\n"
        "    push %rbp\n"
        "    .cfi_def_cfa_offset 16\n"
        "    .cfi_offset %rbp, -16\n"
        "    mov %rsp, %rbp\n"
        "    .cfi_def_cfa_register %rbp\n"
        "    mov %rdx, %rsp\n"
        "    call *%rsi\n"
        "    leave\n"
        "    .cfi_def_cfa %rsp, 8\n"
        "    ret\n"
        "    .cfi_endproc\n"
        ".size mg_machine_call_on_stack, . - mg_machine_call_on_stack\n"
        ".popsection");

#endif
