/* What the C and the Fortran stubs share. For assembler sources only.

   A stub puts its number in a scratch register, r11 or w9, and jumps on. No argument register and
   nothing on the stack changes, so it needs to know no prototype. */
#ifndef MG_RECORD_STUB_ASSEMBLY_H
#define MG_RECORD_STUB_ASSEMBLY_H

/* Offsets in struct mg_context, which context.c checks. */
#define MG_CONTEXT_NOTE_STACK 0
#define MG_CONTEXT_NOTE_SITE 8
#define MG_CONTEXT_NOTE_FRESH 16
#define MG_CONTEXT_NOTE_CALL 24
#define MG_CONTEXT_VIA_TOOL 32

#ifdef __ASSEMBLER__
/* clang-format off */

#if defined(__x86_64__)
#include <cet.h>
#define MG_LANDING_PAD _CET_ENDBR
#elif defined(__aarch64__)
#define MG_LANDING_PAD
#else
#error "mpiguard has stubs for x86-64 and AArch64 only"
#endif

.macro begin_function name
    .globl \name
    .type \name, %function
\name:
    MG_LANDING_PAD
.endm

.macro end_function name
    .size \name, . - \name
.endm

/* Where MG_HOT puts a function. */
.macro hot_text
    .section .text.hot, "ax"
.endm

/* Jumps to entry r11 or w9 of a table of addresses. */
.macro jump_through table
#if defined(__x86_64__)
    leaq \table(%rip), %r10
    movq (%r10,%r11,8), %r10
    testq %r10, %r10
    jz mg_stub_bind
    jmp *%r10
#else
    adrp x16, \table
    add x16, x16, :lo12:\table
    add x16, x16, w9, uxtw #3
    ldar x16, [x16]
    cbz x16, 1f
    br x16
1:  b mg_stub_bind
#endif
.endm

/* Leaves the offset of this thread's mg_context from %fs in r10, or its address in x10. */
.macro find_context
#if defined(__x86_64__)
    movq mg_context@gottpoff(%rip), %r10
#else
    mrs x11, tpidr_el0
    adrp x10, :gottprel:mg_context
    ldr x10, [x10, :gottprel_lo12:mg_context]
    add x10, x10, x11
#endif
.endm

    .section .note.GNU-stack, "", %progbits
    .text

/* clang-format on */
#endif
#endif
