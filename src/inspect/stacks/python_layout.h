/* What differs between the versions of CPython, 3.8 to 3.14. The inspector's child. */
#pragma once

#include "inspect/stacks/task.h"

/* Offsets of fields, each named after its structure. */
struct mg_python_layout {
    unsigned minor; /* version; 0 for none */
    uint64_t runtime_interpreters, interpreter_next, interpreter_threads;
    uint64_t thread_next;
    uint64_t thread_id;    /* a pthread_t before 3.11, then the kernel's number */
    uint64_t thread_frame; /* in 3.11 and 3.12, leads to the _PyCFrame that has `cframe_frame` */
    uint64_t cframe_frame;
    uint64_t frame_previous, frame_code;
    uint64_t frame_instruction; /* an index before 3.11, then a pointer */
    uint64_t frame_entry;       /* `is_entry` in 3.11, then `owner` */
    uint64_t code_file, code_name, code_lines, code_first_line, code_instructions;
    uint64_t ascii_data, compact_data; /* of a string */
};

/* Returns false for a version or a build that we do not know. */
bool mg_python_layout_find(struct mg_python_layout *layout, unsigned minor, struct mg_peek *peek,
                           uint64_t runtime);

/* The line of an instruction by a code object's table, or 0. `instruction` counts as `f_lasti`
   does before 3.11, and from then on in units of two bytes. */
uint32_t mg_python_line(unsigned minor, const uint8_t *table, size_t table_bytes,
                        int32_t first_line, int64_t instruction);
