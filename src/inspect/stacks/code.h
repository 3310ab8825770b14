/* Reads the calls and jumps in another process's machine code. The inspector's child. */
#pragma once

#include "inspect/stacks/unwind.h"

/* 0 if no symbol covers the address. */
uint64_t mg_code_function_start(struct mg_target *target, uint64_t address);

/* What the instruction before a return address calls, or 0 if that cannot be told. */
uint64_t mg_code_called_before(struct mg_peek *peek, uint64_t return_address);

/* Whether `function` is the one at `start`, or jumps to it. Compilers split a function into a quick
   check and a body, and turn a last call into a jump. */
bool mg_code_leads_to(struct mg_target *target, uint64_t function, uint64_t start);

/* Whether the call at `address` can have led to `inner`, or with 0 whether it is a call at all. */
bool mg_code_can_call(struct mg_target *target, uint64_t address, uint64_t inner);

/* Whether the stack is whole, and each of its calls can have led to the next. */
bool mg_code_fits_together(struct mg_target *target, const struct mg_native_stack *stack);
