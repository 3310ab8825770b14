/* Reads CPython's frames, for a rank and for the inspector alike. Any context. No code of the
   interpreter runs, and a structure that is not as expected ends the stack. */
#pragma once

#include "base/python/layout.h"

enum { MG_PYTHON_FILE_BYTES = 1024, MG_PYTHON_FUNCTION_BYTES = 256 };

struct mg_python_frame {
    uint64_t previous;   /* the caller's frame, or 0 */
    uint64_t code;       /* 0 for a frame that the interpreter made for its own use */
    int64_t instruction; /* as mg_python_line takes it */
    bool is_entry;       /* C code has called this frame, or the one inside if this has no code */
};

struct mg_python_source {
    char file[MG_PYTHON_FILE_BYTES], function[MG_PYTHON_FUNCTION_BYTES]; /* UTF-8 */
    uint32_t line;                                                       /* or 0 */
};

/* Whose code a file holds. */
enum mg_python_origin { MG_PYTHON_PROGRAM, MG_PYTHON_PACKAGE, MG_PYTHON_STANDARD, MG_PYTHON_MPI };

/* The innermost frame of a PyThreadState, or 0. */
uint64_t mg_python_first_frame(struct mg_python_memory *memory, uint64_t thread);

/* These return false if what they read makes no sense. */
bool mg_python_read_frame(struct mg_python_memory *memory, uint64_t address,
                          struct mg_python_frame *frame);
bool mg_python_read_source(struct mg_python_memory *memory, const struct mg_python_frame *frame,
                           struct mg_python_source *source);

enum mg_python_origin mg_python_origin_of(const char *file);
