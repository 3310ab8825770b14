/* Reads CPython's frames, for a rank and for the inspector alike. Any context. */
#include "base/python/frames.h"

#include <string.h>

enum {
    MOST_TABLE_BYTES = 1 << 20,
    UTF8_BYTES = 4,

    /* The same in all versions. */
    BYTES_DATA_AT = 32,
    STRING_STATE_AT = 32,
    FIRST_C_OWNER = 3, /* a frame with this owner or a later one only marks a call from C */
    POINTER_TAG_BITS = 3,
};

static int32_t read_int(struct mg_python_memory *memory, uint64_t address)
{
    return (int32_t)mg_python_number(memory, address, sizeof(int32_t));
}

uint64_t mg_python_first_frame(struct mg_python_memory *memory, uint64_t thread)
{
    const struct mg_python_layout *layout = memory->layout;
    uint64_t frame = mg_python_word(memory, thread + layout->thread_frame);

    return mg_python_has_cframe(layout) ? mg_python_word(memory, frame + layout->cframe_frame)
                                        : frame;
}

bool mg_python_read_frame(struct mg_python_memory *memory, uint64_t address,
                          struct mg_python_frame *frame)
{
    const struct mg_python_layout *layout = memory->layout;
    uint64_t entry = mg_python_number(memory, address + layout->frame_entry, 1);
    uint64_t code =
        mg_python_word(memory, address + layout->frame_code) & ~(uint64_t)POINTER_TAG_BITS;
    uint64_t instruction = mg_python_word(memory, address + layout->frame_instruction);

    *frame = (struct mg_python_frame){
        .previous = mg_python_word(memory, address + layout->frame_previous),
        .instruction = layout->minor < 11
                           ? (int32_t)instruction
                           : (int64_t)(instruction - code - layout->code_instructions) / 2,
        .is_entry = layout->minor < 11 || entry >= (layout->minor == 11 ? 1 : FIRST_C_OWNER),
    };
    if (layout->minor >= 12 && frame->is_entry)
        return true;

    /* From 3.13 on, a frame whose code has no first line checks what __init__ returns. */
    if (layout->minor < 13 || read_int(memory, code + layout->code_first_line) != 0)
        frame->code = code;
    return memory->view(memory, code, layout->code_lines) != NULL;
}

/* Python keeps the bytes of a file name that is not UTF-8 as the surrogates from 0xdc80. */
static char *put_utf8(char *out, uint32_t character)
{
    if (character < 0x80 || (character >= 0xdc80 && character <= 0xdcff)) {
        *out++ = (char)character;
        return out;
    }

    int following = character < 0x800 ? 1 : 2 + (character >= 0x10000);
    *out++ = (char)(0xff80 >> following | character >> 6 * following);
    while (following-- > 0)
        *out++ = (char)(0x80 | (character >> 6 * following & 0x3f));
    return out;
}

/* Fails unless the object looks like a compact string, as the names in code objects are. Of a
   string that is too long it keeps the end, which for a file is the part that tells most. */
static bool read_string(struct mg_python_memory *memory, uint64_t object, char *text,
                        size_t text_bytes)
{
    const struct mg_python_layout *layout = memory->layout;
    uint64_t length = mg_python_word(memory, object + MG_PYTHON_OBJECT_LENGTH_AT);
    uint32_t state = (uint32_t)read_int(memory, object + STRING_STATE_AT);
    size_t width = state >> 2 & 7;
    bool is_compact = state >> 5 & 1, is_ascii = state >> 6 & 1;
    uint64_t data = object + (is_ascii ? layout->ascii_data : layout->compact_data);

    if (!is_compact || (width != 1 && width != 2 && width != 4) || length > INT32_MAX)
        return false;

    size_t room = (text_bytes - 1) / (is_ascii ? 1 : UTF8_BYTES);
    size_t kept = length < room ? length : room;
    const char *characters = memory->view(memory, data + (length - kept) * width, kept * width);
    for (size_t i = 0; characters && i < kept; i++) {
        uint32_t character = 0;
        memcpy(&character, characters + i * width, width);
        text = put_utf8(text, is_ascii ? character & 0x7f : character);
    }
    *text = '\0';
    return characters != NULL;
}

bool mg_python_read_source(struct mg_python_memory *memory, const struct mg_python_frame *frame,
                           struct mg_python_source *source)
{
    const struct mg_python_layout *layout = memory->layout;
    uint64_t object = mg_python_word(memory, frame->code + layout->code_lines);
    uint64_t bytes = mg_python_word(memory, object + MG_PYTHON_OBJECT_LENGTH_AT);
    int32_t first_line = read_int(memory, frame->code + layout->code_first_line);
    const uint8_t *table =
        bytes <= MOST_TABLE_BYTES ? memory->view(memory, object + BYTES_DATA_AT, bytes) : NULL;

    source->line =
        table ? mg_python_line(layout->minor, table, bytes, first_line, frame->instruction) : 0;
    return read_string(memory, mg_python_word(memory, frame->code + layout->code_file),
                       source->file, sizeof source->file) &&
           read_string(memory, mg_python_word(memory, frame->code + layout->code_name),
                       source->function, sizeof source->function);
}

enum mg_python_origin mg_python_origin_of(const char *file)
{
    if (strstr(file, "/mpi4py/") || strncmp(file, "mpi4py/", strlen("mpi4py/")) == 0)
        return MG_PYTHON_MPI;
    if (strstr(file, "/site-packages/") || strstr(file, "/dist-packages/") ||
        strstr(file, "<__array_function__ "))
        return MG_PYTHON_PACKAGE;
    if (strstr(file, "/lib/python3.") || strstr(file, "/lib64/python3.") ||
        strstr(file, "<frozen "))
        return MG_PYTHON_STANDARD;
    return MG_PYTHON_PROGRAM;
}
