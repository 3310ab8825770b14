/* Reads and moves signal frames on AArch64. Signal handler. */
#include "crash/machine/machine.h"

#ifdef __aarch64__

#include "base/hash.h"
#include "crash/handler.h"
#include "rank/maps.h"

#include <errno.h>
#include <stddef.h>
#include <string.h>

enum { FRAME_ALIGNMENT = 16, EXTRA_RECORD = 0x45585401, SYNDROME_RECORD = 0x45535201 };

/* The syndrome's classes of exception, and its flags for an access to data. */
enum { FETCH_ABORT = 0x20, DATA_ABORT = 0x24, WAS_WRITE = 1 << 6, WAS_CACHE_OPERATION = 1 << 8 };

/* The kernel's records of further registers. In an EXTRA_RECORD, the word is a pointer. */
struct record {
    uint32_t magic, bytes;
    uintptr_t word;
};

/* Null if the context has none. */
static struct record *find_record(const ucontext_t *context, uint32_t magic)
{
    const size_t room = sizeof context->uc_mcontext.__reserved;

    for (size_t at = 0; at + sizeof(struct record) <= room;) {
        struct record *record = (void *)((uintptr_t)context->uc_mcontext.__reserved + at);

        if (record->magic == magic)
            return record;
        at += record->bytes ? record->bytes : room;
    }
    return NULL;
}

uint64_t mg_machine_digest(const ucontext_t *context)
{
    uint64_t digest = mg_hash_extend(context->uc_mcontext.pc, context->uc_mcontext.sp);
    for (int i = 0; i <= MG_MACHINE_RETURN; i++)
        digest = mg_hash_extend(digest, context->uc_mcontext.regs[i]);
    return digest;
}

enum mg_access mg_machine_access(const ucontext_t *context, uintptr_t address)
{
    const struct record *record = mg_under_valgrind ? NULL : find_record(context, SYNDROME_RECORD);
    uint64_t syndrome = record ? record->word : 0, class = syndrome >> 26 & 0x3f;

    if (address == mg_machine_pc(context) || class == FETCH_ABORT)
        return MG_ACCESS_RUN;
    if (class != DATA_ABORT || (syndrome & WAS_CACHE_OPERATION))
        return MG_ACCESS_UNKNOWN;
    return syndrome & WAS_WRITE ? MG_ACCESS_WRITE : MG_ACCESS_READ;
}

int mg_machine_syscall_argument(const ucontext_t *context)
{
    (void)context;
    return -1; /* the result has replaced it */
}

uintptr_t mg_machine_interrupted_argument(const ucontext_t *context, unsigned number)
{
    const unsigned long long *registers = context->uc_mcontext.regs;

    /* The result has replaced the first. */
    return number > 0 && (int64_t)registers[0] == -EINTR ? registers[number] : 0;
}

bool mg_machine_is_frame(const void *caller_sp, const siginfo_t *info, const ucontext_t *context)
{
    (void)context;
    return caller_sp == info;
}

bool mg_machine_can_move_frames(void)
{
    /* chkfeat, which clears the bit if a guarded control stack would object to the move. */
    register uint64_t is_unguarded __asm__("x16") = 1;
    __asm__ volatile("hint 40" : "+r"(is_unguarded));
    return is_unguarded && !mg_under_valgrind;
}

void mg_machine_move_frame(const struct mg_delivery *delivery)
{
    const ucontext_t *context = delivery->context;
    uintptr_t start = (uintptr_t)delivery->info;
    uintptr_t end = (uintptr_t)context->uc_stack.ss_sp + context->uc_stack.ss_size;
    uintptr_t shift = (mg_machine_sp(context) - end) & -FRAME_ALIGNMENT;
    if (!mg_maps_has_room(start + shift, end + shift))
        return;

    memcpy((void *)(start + shift), (const void *)start, end - start);
    ucontext_t *moved = (ucontext_t *)((uintptr_t)context + shift);
    struct record *extra = find_record(moved, EXTRA_RECORD);
    if (extra)
        extra->word += shift;

    /* The frame ends in a copy of the interrupted frame pointer and link register. */
    uintptr_t link = ((end - 2 * sizeof(uintptr_t)) & -FRAME_ALIGNMENT) + shift;
    register uintptr_t number __asm__("x0") = (uintptr_t)delivery->number;
    register uintptr_t info __asm__("x1") = start + shift;
    register ucontext_t *third __asm__("x2") = moved;
    register mg_handler_fn *entry __asm__("x16") = delivery->entry;
    __asm__ volatile("mov sp, x1\n\t"
                     "mov x30, %4\n\t"
                     "mov x29, %5\n\t"
                     "br x16"
                     :
                     : "r"(number), "r"(info), "r"(third), "r"(entry), "r"(delivery->returns_to),
                       "r"(link)
                     : "x30", "memory");
    __builtin_unreachable();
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
