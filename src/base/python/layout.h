/* What differs between the versions of CPython, 3.8 to 3.14. Any context. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Offsets of fields, each named after its structure. */
struct mg_python_layout {
    unsigned minor; /* version; 0 for none */
    uint64_t runtime_finalizing;
    uint64_t runtime_interpreters; /* the newest; the next field is the main one */
    uint64_t interpreter_next, interpreter_threads;
    uint64_t thread_next;
    uint64_t thread_id;    /* a pthread_t before 3.11, then the kernel's number */
    uint64_t thread_frame; /* in 3.11 and 3.12, leads to the _PyCFrame that has `cframe_frame` */
    uint64_t cframe_frame;
    uint64_t frame_previous, frame_code;
    uint64_t frame_instruction; /* an index before 3.11, then a pointer */
    uint64_t frame_entry;       /* `is_entry` in 3.11, then `owner` */
    uint64_t code_file, code_name, code_lines, code_first_line, code_instructions;
    uint64_t ascii_data, compact_data;                           /* of a string */
    uint64_t thread_handling, handling_value, handling_previous; /* `exc_info`, and its items */
    uint64_t exception_context;
};

/* The same in all versions. */
enum {
    MG_PYTHON_OBJECT_TYPE_AT = 8,
    MG_PYTHON_OBJECT_LENGTH_AT = 16,
    MG_PYTHON_TYPE_DEALLOC_AT = 48,
    MG_PYTHON_TYPE_BASE_AT = 256,
};

/* An interpreter's memory, in this process or another. */
struct mg_python_memory {
    /* Returns a pointer to these bytes, or null if they cannot be read. */
    const void *(*view)(struct mg_python_memory *memory, uint64_t address, size_t bytes);
    const struct mg_python_layout *layout;
};

/* Reads a number of at most 8 bytes. Returns 0 if it cannot be read. */
uint64_t mg_python_number(struct mg_python_memory *memory, uint64_t address, size_t bytes);

static inline uint64_t mg_python_word(struct mg_python_memory *memory, uint64_t address)
{
    return mg_python_number(memory, address, sizeof(uint64_t));
}

static inline bool mg_python_has_cframe(const struct mg_python_layout *layout)
{
    return layout->minor == 11 || layout->minor == 12;
}

/* The minor number of a version such as "3.12.1", or 0 if we do not know its layout. */
unsigned mg_python_minor(const char *version);

/* `runtime` is the address of _PyRuntime. Returns false for a version or a build that we do not
   know. */
bool mg_python_layout_find(struct mg_python_layout *layout, unsigned minor,
                           struct mg_python_memory *memory, uint64_t runtime);

/* The line of an instruction by a code object's table, or 0. `instruction` counts as `f_lasti`
   does before 3.11, and from then on in units of two bytes. */
uint32_t mg_python_line(unsigned minor, const uint8_t *table, size_t table_bytes,
                        int32_t first_line, int64_t instruction);
