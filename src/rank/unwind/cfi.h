/* Steps from a frame to its caller's by DWARF call frame information. Any context. */
#pragma once

#include "rank/unwind/registers.h"
#include "rank/unwind/rules.h"

#include <stdbool.h>

struct mg_cursor {
    struct mg_registers registers;
    bool interrupted;        /* the pc is that of a signal's context, and no return address */
    uintptr_t readable_page; /* the last that the kernel has vouched for */
};

/* Reads a word at any address, or returns false. */
bool mg_cfi_read(struct mg_cursor *cursor, uintptr_t address, uintptr_t *word);

/* The description of the function that holds this address, or null. */
const uint8_t *mg_cfi_find(uintptr_t address, uintptr_t *function);

enum mg_cfi_outcome { MG_CFI_STEPPED, MG_CFI_END, MG_CFI_UNDESCRIBED, MG_CFI_SIGNAL_FRAME };

/* Changes the registers only if it has stepped. */
enum mg_cfi_outcome mg_cfi_step(struct mg_cursor *cursor);

/* The same step as a rule, if one can say it. `is_in_libc` is left false. */
struct mg_rule mg_cfi_rule(uintptr_t return_address);
