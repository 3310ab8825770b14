/* How to step from one return address to the next, in a form that is small enough to keep and
   quick to apply. Application thread. */
#pragma once

#include "base/compiler.h"

#include <stdbool.h>
#include <stdint.h>

/* How to find a frame's canonical frame address (CFA), which is its caller's stack pointer. */
enum mg_rule_kind {
    MG_RULE_NO_CODE,    /* the address is in no module */
    MG_RULE_UNKNOWN,    /* it has no unwind table, or one that needs other registers */
    MG_RULE_OUTERMOST,  /* it has no caller */
    MG_RULE_FROM_SP,    /* the stack pointer plus `cfa` */
    MG_RULE_FROM_FP,    /* the frame pointer plus `cfa` */
    MG_RULE_THROUGH_FP, /* the word at that address, in a frame that has realigned the stack */
};

/* Where the caller's frame pointer is. */
enum mg_rule_fp { MG_FP_LOST, MG_FP_KEPT, MG_FP_AT_CFA, MG_FP_AT_FP };

struct mg_rule {
    int32_t cfa, fp;        /* offsets in bytes */
    int32_t return_address; /* its slot's offset from the CFA */
    uint8_t kind;           /* enum mg_rule_kind */
    uint8_t fp_place;       /* enum mg_rule_fp */
    bool is_in_libc;
};

/* The rule of the frame that a call returns to. It is slow, and keeps errno. */
MG_EXPORT struct mg_rule mg_rules_find(uintptr_t return_address);

/* A new module may lie where an unloaded one was, and then the rules for its addresses are wrong.
   Whoever keeps rules has `forget` called after each load. */
MG_EXPORT void mg_rules_watch_loads(void (*forget)(void));
void mg_rules_note_load(void);
