/* The exported MPI_ and PMPI_ symbols. Application thread.

   Each jumps through its entry of mg_stub_targets, which its first call fills in. Nearly all start
   as zero, so that a process that never calls MPI has next to nothing to relocate. The hot calls
   have direct stubs, with no test for zero, and their entries start as mg_stub_bind. */
#include "record/stub_assembly.h"

    .hidden mg_stub_targets, mg_stub_wrappers, mg_stub_bind, mg_stub_via_tool, mg_stub_resolve

.macro stub name, number, direct, call
    begin_function \name
#if defined(__x86_64__)
    movl $\number, %r11d
    .if \direct
    jmp *mg_stub_targets + 8 * \number(%rip)
    .else
    movq mg_stub_targets + 8 * \number(%rip), %r10
    testq %r10, %r10
    jz mg_stub_bind
    jmp *%r10
    .endif
#else
    mov w9, #\number
    jump_through mg_stub_targets
#endif
    end_function \name
.endm

#include "c_stubs.inc"

    hot_text
    .cfi_startproc
    busy_stubs
    .cfi_endproc

    .text
    .cfi_startproc
    other_stubs

/* The target of an MPI_ name that another tool defines too: tells the wrapper to forward there. */
    begin_function mg_stub_via_tool
    find_context
#if defined(__x86_64__)
    movq $1, %fs:MG_CONTEXT_VIA_TOOL(%r10)
#else
    mov x11, #1
    str x11, [x10, #MG_CONTEXT_VIA_TOOL]
#endif
    jump_through mg_stub_wrappers
    end_function mg_stub_via_tool
    .cfi_endproc

/* Calls mg_stub_resolve(number, return address) and jumps to the result. It keeps the floating-point
   argument registers too, since a name such as mpi_put may belong to an unrelated library. */
    .cfi_startproc
    begin_function mg_stub_bind
#if defined(__x86_64__)
    subq $200, %rsp
    .cfi_adjust_cfa_offset 200
    .irp n, 0, 1, 2, 3, 4, 5, 6, 7
    movups %xmm\n, 64 + 16 * \n(%rsp)
    .endr
    .set offset, 0
    .irp register, rdi, rsi, rdx, rcx, r8, r9, rax, r11
    movq %\register, offset(%rsp)
    .set offset, offset + 8
    .endr
    movl %r11d, %edi
    movq 200(%rsp), %rsi
    call mg_stub_resolve
    movq %rax, %r10
    .irp n, 0, 1, 2, 3, 4, 5, 6, 7
    movups 64 + 16 * \n(%rsp), %xmm\n
    .endr
    .set offset, 0
    .irp register, rdi, rsi, rdx, rcx, r8, r9, rax, r11
    movq offset(%rsp), %\register
    .set offset, offset + 8
    .endr
    addq $200, %rsp
    .cfi_adjust_cfa_offset -200
    jmp *%r10
#else
    stp x29, x30, [sp, #-224]!
    .cfi_adjust_cfa_offset 224
    .cfi_rel_offset x29, 0
    .cfi_rel_offset x30, 8
    stp x0, x1, [sp, #16]
    stp x2, x3, [sp, #32]
    stp x4, x5, [sp, #48]
    stp x6, x7, [sp, #64]
    stp x8, x9, [sp, #80]
    stp q0, q1, [sp, #96]
    stp q2, q3, [sp, #128]
    stp q4, q5, [sp, #160]
    stp q6, q7, [sp, #192]
    mov w0, w9
    mov x1, x30
    bl mg_stub_resolve
    mov x16, x0
    ldp x0, x1, [sp, #16]
    ldp x2, x3, [sp, #32]
    ldp x4, x5, [sp, #48]
    ldp x6, x7, [sp, #64]
    ldp x8, x9, [sp, #80]
    ldp q0, q1, [sp, #96]
    ldp q2, q3, [sp, #128]
    ldp q4, q5, [sp, #160]
    ldp q6, q7, [sp, #192]
    ldp x29, x30, [sp], #224
    .cfi_adjust_cfa_offset -224
    .cfi_restore x29
    .cfi_restore x30
    br x16
#endif
    end_function mg_stub_bind
    .cfi_endproc

    .data
    .balign 64
    .globl mg_stub_targets
mg_stub_targets:
    .rept MG_DIRECT_STUBS
    .quad mg_stub_bind
    .endr
    .zero 8 * (MG_STUBS - MG_DIRECT_STUBS)

    .bss
    .balign 8
    .globl mg_stub_wrappers
mg_stub_wrappers:
    .zero 8 * MG_STUBS
