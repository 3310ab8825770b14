/* The exported Fortran symbols. Application thread.

   A shim notes which call this is and where it came from, then jumps to the real binding with the
   arguments untouched. So one shim serves every binding, descriptors and hidden lengths included,
   and the call is recorded once, by the C wrapper that the binding reaches. */
#include "record/stub_assembly.h"

    .hidden mg_stub_targets, mg_stub_bind

/* The scratch register carries the call's number in its upper half, as far as the note. */
.macro stub name, number, call
    begin_function \name
#if defined(__x86_64__)
    movl $(\call << 16 | \number), %r11d
    jmp note_and_forward
#else
    mov w9, #\number
    movk w9, #\call, lsl #16
    b note_and_forward
#endif
    end_function \name
.endm

#include "fortran_stubs.inc"
#if MG_STUBS > 0x10000
#error "a stub's number must fit in 16 bits"
#endif

    .cfi_startproc
    other_stubs
    .cfi_endproc

    hot_text
    .cfi_startproc
    busy_stubs

note_and_forward:
    find_context
#if defined(__x86_64__)
    movq (%rsp), %xmm15
    movq %xmm15, %fs:MG_CONTEXT_NOTE_SITE(%r10)
    movq %rsp, %fs:MG_CONTEXT_NOTE_STACK(%r10)
    rorl $16, %r11d
    movw %r11w, %fs:MG_CONTEXT_NOTE_CALL(%r10)
    movq %xmm15, %fs:MG_CONTEXT_NOTE_FRESH(%r10)
    shrl $16, %r11d
#else
    mov x11, sp
    stp x11, x30, [x10, #MG_CONTEXT_NOTE_STACK]
    lsr w11, w9, #16
    strh w11, [x10, #MG_CONTEXT_NOTE_CALL]
    str x30, [x10, #MG_CONTEXT_NOTE_FRESH]
    uxth w9, w9
#endif
    jump_through mg_stub_targets
    .cfi_endproc
