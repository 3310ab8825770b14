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
    bool whole; /* it reaches the thread's first function, or the most that we keep */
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

struct mg_binary *mg_target_binary(struct mg_target *target, const struct mg_mapped_module *mapped);

/* The function at `address`, or null. Add `bias` to its range for addresses in the process. */
const struct mg_symbol *mg_target_symbol(struct mg_target *target, uint64_t address,
                                         uint64_t *bias);

void mg_target_free(struct mg_target *target);
