/* The lines of Python that a rank has met. Any context.

   A frame of Python is a 64-bit word that no code address can equal, and that names an entry of
   this table. So it can stand wherever a record has a return address: in a call path, a crash's
   stack or a holder of memory. Entries are only appended, and are complete before a frame names
   them. */
#pragma once

#include "base/python/frames.h"

enum { MG_PYTHON_LINES = 4096, MG_PYTHON_TEXT_BYTES = 64 << 10 };

struct mg_python_line {
    uint32_t file_at, function_at; /* offsets in `text`, where each name ends with a NUL */
    uint32_t line;                 /* or 0 */
};

struct mg_python_lines {
    struct mg_python_line entries[MG_PYTHON_LINES];
    char text[MG_PYTHON_TEXT_BYTES];
};

enum { MG_PYTHON_TAG = 0x7079, MG_PYTHON_TAG_SHIFT = 48 };

/* It is odd, so that it names the same entry after 1 is subtracted, as from a return address. */
static inline uint64_t mg_python_frame(uint32_t index)
{
    return (uint64_t)MG_PYTHON_TAG << MG_PYTHON_TAG_SHIFT | (uint64_t)index << 1 | 1;
}

static inline bool mg_python_is_frame(uint64_t address)
{
    return (address | (2 * MG_PYTHON_LINES - 1)) == mg_python_frame(MG_PYTHON_LINES - 1);
}

static inline uint32_t mg_python_index(uint64_t frame)
{
    return (frame >> 1) % MG_PYTHON_LINES;
}

/* Copies a frame's line out of a table that may be damaged. Returns false if it has no such line.
 */
bool mg_python_lines_read(const struct mg_python_lines *lines, uint64_t frame,
                          struct mg_python_source *source);
