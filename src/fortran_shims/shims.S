/* The target of a stub whose name is defined by a Fortran binding or by another PMPI tool.
   Application thread.

   A shim notes which call this is and where it came from, then jumps to that definition with the
   arguments untouched. So one shim serves every binding, descriptors and hidden lengths
   included, and the call is recorded once, by the C wrapper that it reaches. */
#include "rank/stub_assembly.h"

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

    .section .text.hot, "ax"
    .cfi_startproc

/* If a tool is called by a binding, by another tool or by MPI itself, no site is noted. */
    begin_function mg_shim_tool
    find_context
#if defined(__x86_64__)
    cmpq $0, %fs:MG_CONTEXT_FRAME(%r10)
    jne 1f
    cmpq $0, %fs:MG_CONTEXT_SHIM_FRESH(%r10)
    jne 1f
#else
    ldr x11, [x10, #MG_CONTEXT_FRAME]
    cbnz x11, 1f
    ldr x11, [x10, #MG_CONTEXT_SHIM_FRESH]
    cbnz x11, 1f
#endif
    end_function mg_shim_tool

    begin_function mg_shim_fortran
    find_context
#if defined(__x86_64__)
    movups MG_STUB_CALLEE(%r11), %xmm15
    movups %xmm15, %fs:MG_CONTEXT_SHIM_CALLEE(%r10)
    movq (%rsp), %xmm15
    movq %xmm15, %fs:MG_CONTEXT_SHIM_SITE(%r10)
    movq %rsp, %fs:MG_CONTEXT_SHIM_STACK(%r10)
    movq %xmm15, %fs:MG_CONTEXT_SHIM_FRESH(%r10)
1:  jmp *MG_STUB_CALLEE(%r11)
#else
    ldp x11, x12, [x9, #MG_STUB_CALLEE]
    stp x11, x12, [x10, #MG_CONTEXT_SHIM_CALLEE]
    mov x11, sp
    stp x11, x30, [x10, #MG_CONTEXT_SHIM_STACK]
    str x30, [x10, #MG_CONTEXT_SHIM_FRESH]
1:  ldr x16, [x9, #MG_STUB_CALLEE]
    br x16
#endif
    end_function mg_shim_fortran
    .cfi_endproc
