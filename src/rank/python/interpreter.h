/* What the files of this folder know of the rank's interpreter. Any context, unless a comment says
   otherwise. */
#pragma once

#include "base/python/frames.h"
#include "rank/python/python.h"

#include <stdatomic.h>

enum { MG_PYTHON_DEEPEST = 128 };

typedef void mg_python_dealloc_fn(void *object);

struct mg_interpreter {
    atomic_bool is_readable; /* the other fields are set, and never change */
    struct mg_python_layout layout;
    void *(*this_thread)(void); /* PyGILState_GetThisThreadState, which needs no GIL */
    const _Atomic uintptr_t *finalizing, *interpreters; /* in _PyRuntime */
    uintptr_t code_type, memory_error_type, none;
    uintptr_t code_start, code_bytes; /* its own machine code */
};

extern struct mg_interpreter mg_interpreter __attribute__((visibility("hidden")));

/* On the first thread of the interpreter's own command, its PyThreadState in the main interpreter,
   which lasts until finalization. Otherwise 0. */
extern MG_THREAD_LOCAL uintptr_t mg_interpreter_lasting_thread
    __attribute__((visibility("hidden")));

/* Finalization frees the states of threads that are still running. */
MG_INLINE bool mg_interpreter_is_finalizing(void)
{
    return *mg_interpreter.finalizing != 0;
}

MG_INLINE bool mg_interpreter_is_alone(void)
{
    return mg_interpreter.interpreters[0] == mg_interpreter.interpreters[1];
}

/* The calling thread's PyThreadState, or 0 if it has none that can be trusted. Before 3.12, a
   thread that runs a sub-interpreter is still given its state in the main one. */
MG_INLINE uintptr_t mg_interpreter_own_thread(void)
{
    if (mg_interpreter_is_finalizing() ||
        (mg_interpreter.layout.minor < 12 && !mg_interpreter_is_alone()))
        return 0;
    return (uintptr_t)mg_interpreter.this_thread();
}

/* This process's memory. The kernel is asked about each page before it is read. */
struct mg_own_memory {
    struct mg_python_memory memory;
    uintptr_t readable_pages[16];
};

struct mg_own_memory mg_interpreter_memory(void);

/* Like mg_interpreter_own_thread, but also where there is no interpreter, or it was unloaded. */
uintptr_t mg_interpreter_checked_thread(struct mg_python_memory *memory);

/* frames.c: call it once, before any other function here. Returns false without memory. */
bool mg_python_map_tables(void);

/* frames.c: the interpreter calls this as it frees a code object. */
void mg_python_forget_code(const void *code);

/* frames.c: enters a line in the record. Returns its frame, or 0 if there is no room. */
uint64_t mg_python_add_line(const struct mg_python_source *source);

/* frames.c: shortens a stack to `most` frames, and returns their number. Frames of installed code
   are left out first, so that the program's own are kept. */
size_t mg_python_shorten(uint64_t *frames, size_t count, size_t most);

/* exceptions.c: has the interpreter tell us of an uncaught exception, and returns whether it
   can. Application thread. */
bool mg_python_watch_exceptions(void);

/* exceptions.c: frees a SystemExit with `dealloc`, and records it if it ends the script with a
   failure. Only once mg_python_watch_exceptions has returned true. */
void mg_python_free_system_exit(void *exception, mg_python_dealloc_fn *dealloc);

/* exceptions.c: the interpreter calls this as it frees a MemoryError. */
void mg_python_forget_memory_error(void);
