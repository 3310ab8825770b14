/* The stubs' instructions: each jumps to the target in its entry of mg_stubs. Application thread. */
#include "rank/stub_assembly.h"

    .hidden mg_stubs, mg_stub_resolve

    .balign MG_STUB_CODE_BYTES
    .cfi_startproc
    begin_function mg_stub_code
    .set entry, 0
    .rept MG_STUBS
#if defined(__x86_64__)
    leaq mg_stubs + entry(%rip), %r11
    jmp *(%r11)
#else
    adrp x9, mg_stubs + entry
    add x9, x9, :lo12:mg_stubs + entry
    ldar x16, [x9]
    br x16
#endif
    .balign MG_STUB_CODE_BYTES
    .set entry, entry + MG_STUB_BYTES
    .endr
    end_function mg_stub_code
    .cfi_endproc

/* Calls mg_stub_resolve(stub, integer arguments) and jumps to the result. It keeps the
   floating-point argument registers too, since a name such as mpi_put may belong to an unrelated
   library. */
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
    movq %r11, %rdi
    movq %rsp, %rsi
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
    mov x0, x9
    add x1, sp, #16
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
