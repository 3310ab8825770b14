/* The lines of Python that a thread is executing. The inspector's child.

   They are read out of the interpreter's memory while the thread stands still. No code runs in the
   rank, and a structure that is not as expected ends the stack and does nothing worse. */
#pragma once

#include "base/python/layout.h"
#include "inspect/stacks/task.h"
#include "inspect/stacks/unwind.h"

enum { MG_PYTHON_MOST_FRAMES = 128 };

/* All zero stands for a process without an interpreter that we can read. */
struct mg_python {
    struct mg_peek *peek;
    struct mg_python_layout layout;
    uint64_t runtime;                  /* the address of _PyRuntime */
    struct mg_range module, evaluator; /* the interpreter's code, and its main loop */
};

struct mg_python_stack {
    uint64_t locations[MG_PYTHON_MOST_FRAMES]; /* innermost first */
    bool
        entered_from_c[MG_PYTHON_MOST_FRAMES]; /* the outermost frame of one run of the main loop */
    size_t count, taken;
};

void mg_python_find(struct mg_python *python, struct mg_target *target);

/* Adds the frames' locations to the job. */
void mg_python_read_stack(const struct mg_python *python, struct mg_job *job, int32_t tid,
                          struct mg_python_stack *stack);

/* Moves the frames of the next run of the main loop, or all that are left, to a thread's stack. */
void mg_python_take_frames(struct mg_python_stack *from, bool all, struct mg_arena *arena,
                           struct mg_stack *to);

static inline bool mg_python_is_interpreter(const struct mg_python *python, uint64_t address)
{
    return address >= python->module.start && address < python->module.end;
}

static inline bool mg_python_is_evaluating(const struct mg_python *python, uint64_t address)
{
    return address >= python->evaluator.start && address < python->evaluator.end;
}
