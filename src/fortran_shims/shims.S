/* The exported Fortran symbols. Application thread.

   A shim notes which call this is and where it came from, then jumps to the real binding with the
   arguments untouched. So one shim serves every binding, descriptors and hidden lengths included,
   and the call is recorded once, by the C wrapper that the binding reaches. */
#include "record/stub_assembly.h"

    .hidden mg_stub_targets, mg_stub_bind

.macro stub name, number
    begin_function \name
#if defined(__x86_64__)
    movl $\number, %r11d
    jmp note_and_forward
#else
    mov w9, #\number
    b note_and_forward
#endif
    end_function \name
.endm

    .cfi_startproc
#include "fortran_stubs.inc"

note_and_forward:
    find_context
#if defined(__x86_64__)
    movq (%rsp), %xmm15
    movq %xmm15, %fs:MG_CONTEXT_NOTE_SITE(%r10)
    movq %rsp, %fs:MG_CONTEXT_NOTE_STACK(%r10)
    movl %r11d, %fs:MG_CONTEXT_NOTE_STUB(%r10)
    movl $1, %fs:MG_CONTEXT_NOTE_FRESH(%r10)
#else
    mov x11, sp
    stp x30, x11, [x10, #MG_CONTEXT_NOTE_SITE]
    mov w11, #1
    stp w9, w11, [x10, #MG_CONTEXT_NOTE_STUB]
#endif
    jump_through mg_stub_targets
    .cfi_endproc
