/* Reads the table of Python's lines. Any context. */
#include "record/python.h"

/* Returns false if the name is empty, or outside the table. */
static bool copy_name(char *name, size_t name_bytes, const struct mg_python_lines *lines, size_t at)
{
    size_t length = 0;

    for (; at + length < sizeof lines->text && length + 1 < name_bytes; length++)
        if (!(name[length] = lines->text[at + length]))
            break;
    name[length] = '\0';
    return length > 0;
}

bool mg_python_lines_read(const struct mg_python_lines *lines, uint64_t frame,
                          struct mg_python_source *source)
{
    struct mg_python_line entry = lines->entries[mg_python_index(frame)];

    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    source->line = entry.line;
    return mg_python_is_frame(frame) &&
           copy_name(source->file, sizeof source->file, lines, entry.file_at) &&
           copy_name(source->function, sizeof source->function, lines, entry.function_at);
}
