/* mg_call_from(first, second, function, exit, exit_kind) calls function(first, second) with `exit`
   as its return address. See dlsym.c. Application thread. */
#include "rank/stub_assembly.h"

    .cfi_startproc
    begin_function mg_call_from
#if defined(__x86_64__)
    /* Twice, which keeps the stack aligned. */
    pushq %rcx
    .cfi_adjust_cfa_offset 8
    pushq %rcx
    .cfi_adjust_cfa_offset 8
    jmp *%rdx
#else
    cbz x4, 1f
    hint #25 /* paciasp */
1:  stp x29, x30, [sp, #-16]!
    .cfi_adjust_cfa_offset 16
    .cfi_rel_offset x30, 8
    mov x30, x3
    mov x16, x2
    br x16
#endif
    end_function mg_call_from
    .cfi_endproc
