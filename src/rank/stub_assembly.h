/* What the assembler sources share with each other and with C.

   A stub puts the address of its struct mg_stub in a scratch register, r11 or x9, and jumps on. No
   argument register and nothing on the stack changes, so it needs to know no prototype.

   These sources do not declare themselves fit for a shadow stack, since mg_call_from is not. */
#pragma once

/* Offsets in struct mg_context, which context.c checks. */
#define MG_CONTEXT_SHIM_STACK 0
#define MG_CONTEXT_SHIM_SITE 8
#define MG_CONTEXT_SHIM_FRESH 16
#define MG_CONTEXT_SHIM_CALLEE 24
#define MG_CONTEXT_SHIM_CALL 32
#define MG_CONTEXT_FRAME 40

/* The layout of struct mg_stub, which stubs.c checks. */
#define MG_STUB_CALLEE 8
#define MG_STUB_CALL 16
#define MG_STUB_BYTES 24

#define MG_STUBS 4096
#define MG_STUB_CODE_BYTES 16

#ifdef __ASSEMBLER__
/* clang-format off */

#if !defined(__x86_64__) && !defined(__aarch64__)
#error "mpiguard has stubs for x86-64 and AArch64 only"
#endif

.macro begin_function name
    .globl \name
    .hidden \name
    .type \name, %function
\name:
.endm

.macro end_function name
    .size \name, . - \name
.endm

    .section .note.GNU-stack, "", %progbits
    .text

/* clang-format on */
#endif
