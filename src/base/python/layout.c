/* The layouts of CPython's structures on 64-bit Linux, and its three formats of line table. Any
   context. The offsets are those of each version's internal headers. */
#include "base/python/layout.h"

#include "base/compiler.h"

#include <stdlib.h>
#include <string.h>

/* From 3.13 on _PyRuntime opens with a table of offsets, and the numbers here, but for those of
   strings and exceptions, say where in that table each one is. */
enum { FIRST_WITH_OFFSETS = 13, FREE_THREADED_AT = 16 };

/* clang-format off */
static const struct mg_python_layout layouts[] = {
    /*     runtime  interp.  thread              frame                 code                       string    exceptions */
    {  8,  16, 32,  0,  8,     8, 176,  24, 0,    24,  32, 104,   0,   104, 112, 120,  40,   0,   48, 72,   144, 8, 24, 40 },
    {  9,  16, 32,  0,  8,     8, 176,  24, 0,    24,  32, 104,   0,   104, 112, 120,  40,   0,   48, 72,   144, 8, 24, 40 },
    { 10,  16, 32,  0,  8,     8, 176,  24, 0,    24,  32,  96,   0,   104, 112, 120,  40,   0,   48, 72,   144, 8, 24, 40 },
    { 11,  24, 40,  0, 16,     8, 160,  56, 8,    48,  32,  56,  68,   112, 128, 136,  72, 184,   48, 72,   120, 0,  8, 48 },
    { 12,  24, 40,  0, 72,     8, 144,  56, 0,     8,   0,  56,  70,   112, 128, 136,  68, 192,   40, 56,   104, 0,  8, 48 },
    { 13,  32, 40, 64, 72,   168, 200, 184, 0,   232, 240, 248, 264,   280, 296, 304, 312, 344,   40, 56,   120, 0,  8, 48 },
    { 14,  32, 40, 64, 72,   192, 224, 208, 0,   256, 264, 272, 288,   320, 336, 344, 352, 384,   40, 56,   120, 0,  8, 48 },
};
/* clang-format on */

uint64_t mg_python_number(struct mg_python_memory *memory, uint64_t address, size_t bytes)
{
    const void *view = memory->view(memory, address, bytes);
    uint64_t number = 0;

    if (view)
        memcpy(&number, view, bytes);
    return number;
}

static bool read_offsets(struct mg_python_layout *layout, struct mg_python_memory *memory,
                         uint64_t runtime)
{
    uint64_t *offsets[] = {
        &layout->runtime_finalizing,  &layout->runtime_interpreters, &layout->interpreter_next,
        &layout->interpreter_threads, &layout->thread_next,          &layout->thread_id,
        &layout->thread_frame,        &layout->frame_previous,       &layout->frame_code,
        &layout->frame_instruction,   &layout->frame_entry,          &layout->code_file,
        &layout->code_name,           &layout->code_lines,           &layout->code_first_line,
        &layout->code_instructions,
    };
    const char *cookie = memory->view(memory, runtime, strlen("xdebugpy"));

    if (!cookie || memcmp(cookie, "xdebugpy", strlen("xdebugpy")) != 0 ||
        mg_python_word(memory, runtime + FREE_THREADED_AT) != 0)
        return false;
    for (size_t i = 0; i < MG_LENGTH(offsets); i++)
        *offsets[i] = mg_python_word(memory, runtime + *offsets[i]);
    return true;
}

/* The layouts may still change after an alpha or a beta release, such as 3.14.0a1. */
unsigned mg_python_minor(const char *version)
{
    char stage = version[strspn(version, ".0123456789")];
    unsigned long minor = strncmp(version, "3.", 2) == 0 ? strtoul(version + 2, NULL, 10) : 0;

    for (size_t i = 0; i < MG_LENGTH(layouts); i++)
        if (layouts[i].minor == minor && stage != 'a' && stage != 'b')
            return layouts[i].minor;
    return 0;
}

bool mg_python_layout_find(struct mg_python_layout *layout, unsigned minor,
                           struct mg_python_memory *memory, uint64_t runtime)
{
    for (size_t i = 0; i < MG_LENGTH(layouts); i++) {
        if (layouts[i].minor != minor)
            continue;
        *layout = layouts[i];
        return minor < FIRST_WITH_OFFSETS || read_offsets(layout, memory, runtime);
    }
    return false;
}

/* Up to 3.9: pairs of the distance to the next line's first byte, and the change of line. */
static int64_t line_by_starts(const uint8_t *table, size_t bytes, int64_t line, int64_t offset)
{
    for (size_t i = 0; i + 1 < bytes; i += 2) {
        offset -= table[i];
        if (offset < 0)
            break;
        line += (int8_t)table[i + 1];
    }
    return line;
}

/* 3.10: pairs of the length of a stretch of code, and the change of line that applies to it. */
static int64_t line_by_lengths(const uint8_t *table, size_t bytes, int64_t line, int64_t offset)
{
    for (size_t i = 0; i + 1 < bytes; i += 2) {
        if ((int8_t)table[i + 1] != INT8_MIN)
            line += (int8_t)table[i + 1];
        offset -= table[i];
        if (offset < 0)
            return line;
    }
    return 0;
}

/* Six bits to a byte, least first; the lowest bit of the whole is the sign. */
static int64_t signed_number(const uint8_t *at, const uint8_t *end)
{
    int64_t number = 0;

    for (unsigned shift = 0; at < end && shift < 32; shift += 6) {
        number |= (int64_t)(*at & 0x3f) << shift;
        if (!(*at++ & 0x40))
            break;
    }
    return number & 1 ? -(number >> 1) : number >> 1;
}

/* From 3.11: entries that open with a byte of the form 1ffffnnn, for n + 1 instructions. */
static int64_t line_by_entries(const uint8_t *table, size_t bytes, int64_t line, int64_t index)
{
    enum { ONE_LINE = 10, NO_COLUMNS = 13, LONG = 14 };

    for (size_t i = 0; i < bytes; i++) {
        unsigned form = table[i] >> 3 & 0xf;

        if (!(table[i] & 0x80))
            continue;
        if (form == NO_COLUMNS || form == LONG)
            line += signed_number(table + i + 1, table + bytes);
        else if (form >= ONE_LINE && form < NO_COLUMNS)
            line += form - ONE_LINE;
        index -= (table[i] & 7) + 1;
        if (index < 0)
            return line;
    }
    return 0;
}

uint32_t mg_python_line(unsigned minor, const uint8_t *table, size_t table_bytes,
                        int32_t first_line, int64_t instruction)
{
    int64_t line;

    if (instruction < 0)
        line = first_line;
    else if (minor < 10)
        line = line_by_starts(table, table_bytes, first_line, instruction);
    else if (minor == 10)
        line = line_by_lengths(table, table_bytes, first_line, 2 * instruction);
    else
        line = line_by_entries(table, table_bytes, first_line, instruction);
    return line > 0 && line <= INT32_MAX ? (uint32_t)line : 0;
}
