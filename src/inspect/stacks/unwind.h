/* Walks the native stacks of one process with libdwfl. The inspector's child. */
#pragma once

#include "inspect/stacks/task.h"
#include "inspect/symbols/binary.h"
#include "snapshot/reader/address_map.h"

#include <elfutils/libdwfl.h>

enum { MG_UNWIND_MOST_FRAMES = 256 };

/* A live process. Fill in `binaries`, `map.live_pid` and `peek.pid`, and zero the rest. */
struct mg_target {
    struct mg_binaries *binaries;
    struct mg_address_map map;
    struct mg_peek peek;
    Dwfl *dwfl;
    const struct mg_task_registers *registers; /* of the thread being unwound */
};

struct mg_native_stack {
    uint64_t addresses[MG_UNWIND_MOST_FRAMES]; /* innermost first, each inside its instruction */
    bool interrupted[MG_UNWIND_MOST_FRAMES];   /* the frame was not making a call */
    size_t count;
    bool whole;   /* it reaches the thread's first function, or the most that we keep */
    bool has_gap; /* the innermost frame's caller is left out */
};

/* The thread must not return meanwhile from a frame that is not copied. With few registers known
   the walk may end early. */
void mg_unwind(struct mg_target *target, const struct mg_task_registers *registers,
               struct mg_native_stack *stack);

/* The same for a thread at rest in the kernel, from its stack pointer and program counter alone. */
void mg_unwind_resting(struct mg_target *target, const struct mg_task *task,
                       struct mg_native_stack *stack);

/* For a running thread of which no register is known: the latest calls that it has made. The
   innermost of them may have returned. */
void mg_unwind_latest_calls(struct mg_target *target, const struct mg_task *task,
                            struct mg_native_stack *stack);

#ifdef __aarch64__
/* The stack pointer of the function at `address`, given its frame pointer; or else `fallback`. */
uint64_t mg_unwind_find_sp(struct mg_target *target, uint64_t address, uint64_t fp,
                           uint64_t fallback);

/* How far the function at `address` has lowered the stack pointer; 0 if that is unknown. */
uint64_t mg_unwind_frame_bytes(struct mg_target *target, uint64_t address);

/* The steps of mg_unwind, from the target's registers. */
void mg_unwind_aarch64(struct mg_target *target, struct mg_native_stack *stack);
#endif

/* The unwind table's row for an address, for the caller to free; or null. */
Dwarf_Frame *mg_target_row(struct mg_target *target, uint64_t address);

/* While a thread is being unwound. It prefers the copy of the stack that came with the registers.
 */
bool mg_target_read(struct mg_target *target, uint64_t address, uint64_t *word);

struct mg_binary *mg_target_binary(struct mg_target *target, const struct mg_mapped_module *mapped);

/* The function at `address`, or null. Add `bias` to its range for addresses in the process. */
const struct mg_symbol *mg_target_symbol(struct mg_target *target, uint64_t address,
                                         uint64_t *bias);

/* Of the module that holds the address. The path is empty if none does. */
const char *mg_target_path(struct mg_target *target, uint64_t address);
enum mg_owner mg_target_owner(struct mg_target *target, uint64_t address);

void mg_target_free(struct mg_target *target);
