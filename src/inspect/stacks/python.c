/* Follows CPython's pointers from _PyRuntime to a thread's frames. The inspector's child. */
#include "inspect/stacks/python.h"

#include "base/hash.h"

#include <stdlib.h>
#include <string.h>

enum {
    MOST_LINKS = 4096, /* followed in one list, which may be changing or have a loop */
    MOST_CHARACTERS = 1024,
    MOST_TABLE_BYTES = 1 << 20,

    /* The same in all versions. */
    OBJECT_LENGTH_AT = 16,
    BYTES_DATA_AT = 32,
    STRING_STATE_AT = 32,
    FIRST_C_OWNER = 3, /* a frame with this owner or a later one only marks a call from C */
    POINTER_TAG_BITS = 3,

/* Of the kernel's thread number in glibc's struct pthread. */
#if defined(__x86_64__)
    PTHREAD_TID_AT = 0x2d0,
#else
    PTHREAD_TID_AT = 0xd0,
#endif
};

static uint64_t address_of(const struct mg_symbol *symbol, const struct mg_mapped_module *mapped)
{
    return symbol ? symbol->range.start + mapped->module.bias : 0;
}

/* Py_Version came with 3.11; before it, the file's name has to do. */
static unsigned minor_version(struct mg_peek *peek, uint64_t version_address, const char *name)
{
    const char *version = strstr(name, "python3.");

    if (version_address)
        return mg_peek_word(peek, version_address) >> 16 & 0xff;
    return version ? (unsigned)strtoul(version + strlen("python3."), NULL, 10) : 0;
}

static bool find_in_module(struct mg_python *python, struct mg_target *target,
                           const struct mg_mapped_module *mapped, const char *name)
{
    const struct mg_symbol_table *table =
        mg_binary_symbols(target->binaries, mg_target_binary(target, mapped));
    const struct mg_symbol *loop = mg_symbol_table_named(table, "_PyEval_EvalFrameDefault");
    uint64_t runtime = address_of(mg_symbol_table_named(table, "_PyRuntime"), mapped);
    uint64_t version = address_of(mg_symbol_table_named(table, "Py_Version"), mapped);
    struct mg_python_layout layout;

    if (!loop || !runtime ||
        !mg_python_layout_find(&layout, minor_version(&target->peek, version, name), &target->peek,
                               runtime))
        return false;
    *python = (struct mg_python){
        .peek = &target->peek,
        .layout = layout,
        .runtime = runtime,
        .module = { mapped->module.start, mapped->module.end },
        .evaluator = { address_of(loop, mapped), loop->range.end + mapped->module.bias },
    };
    return true;
}

void mg_python_find(struct mg_python *python, struct mg_target *target)
{
    mg_address_map_add_live(&target->map);
    MG_EACH (mapped, target->map.modules) {
        const char *name = strrchr(mapped->path, '/');

        if (name && (strstr(name, "/python") || strstr(name, "/libpython")) &&
            mg_address_map_read_headers(&target->map, mapped) &&
            find_in_module(python, target, mapped, name))
            return;
    }
}

static int32_t read_int(struct mg_peek *peek, uint64_t address)
{
    int32_t value = 0;

    return mg_peek_read(peek, address, &value, sizeof value) ? value : 0;
}

/* The innermost frame of the thread, in whichever interpreter it is running one. */
static uint64_t find_frame(const struct mg_python *python, int32_t tid)
{
    const struct mg_python_layout *layout = &python->layout;
    struct mg_peek *peek = python->peek;
    uint64_t interpreter = mg_peek_word(peek, python->runtime + layout->runtime_interpreters);

    for (int links = 0; interpreter && links < MOST_LINKS; links++) {
        uint64_t thread = mg_peek_word(peek, interpreter + layout->interpreter_threads);

        for (; thread && links < MOST_LINKS; links++) {
            uint64_t id = mg_peek_word(peek, thread + layout->thread_id);
            uint64_t frame = mg_peek_word(peek, thread + layout->thread_frame);

            if (layout->minor < 11)
                id = (uint64_t)read_int(peek, id + PTHREAD_TID_AT);
            if (layout->minor == 11 || layout->minor == 12)
                frame = mg_peek_word(peek, frame + layout->cframe_frame);
            if (id == (uint64_t)tid && frame)
                return frame;
            thread = mg_peek_word(peek, thread + layout->thread_next);
        }
        interpreter = mg_peek_word(peek, interpreter + layout->interpreter_next);
    }
    return 0;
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

/* Null unless the object looks like a compact string, as the names in code objects are. */
static const char *read_string(const struct mg_python *python, struct mg_arena *arena,
                               uint64_t object)
{
    uint64_t length = mg_peek_word(python->peek, object + OBJECT_LENGTH_AT);
    uint32_t state = (uint32_t)read_int(python->peek, object + STRING_STATE_AT);
    size_t width = state >> 2 & 7;
    bool is_compact = state >> 5 & 1, is_ascii = state >> 6 & 1;
    uint64_t data = object + (is_ascii ? python->layout.ascii_data : python->layout.compact_data);

    if (!is_compact || (width != 1 && width != 2 && width != 4) || length > MOST_CHARACTERS)
        return NULL;

    char *text = MG_NEW(arena, char, 4 * length + 1), *out = text;
    for (size_t i = 0; i < length; i++) {
        uint32_t character = 0;
        if (!mg_peek_read(python->peek, data + i * width, &character, width))
            return NULL;
        out = put_utf8(out, character);
    }
    return text;
}

static uint32_t read_line(const struct mg_python *python, struct mg_arena *arena, uint64_t frame,
                          uint64_t code)
{
    const struct mg_python_layout *layout = &python->layout;
    struct mg_peek *peek = python->peek;
    uint64_t object = mg_peek_word(peek, code + layout->code_lines);
    uint64_t bytes = mg_peek_word(peek, object + OBJECT_LENGTH_AT);
    int64_t instruction = read_int(peek, frame + layout->frame_instruction);

    if (layout->minor >= 11)
        instruction = (int64_t)(mg_peek_word(peek, frame + layout->frame_instruction) -
                                (code + layout->code_instructions)) /
                      2;
    if (bytes > MOST_TABLE_BYTES)
        return 0;

    uint8_t *table = MG_NEW(arena, uint8_t, bytes);
    if (!mg_peek_read(peek, object + BYTES_DATA_AT, table, bytes))
        return 0;
    return mg_python_line(layout->minor, table, bytes,
                          read_int(peek, code + layout->code_first_line), instruction);
}

static enum mg_owner owner_of(const char *file)
{
    if (strstr(file, "/mpi4py/"))
        return MG_OWNER_MPI;
    if (strstr(file, "/site-packages/") || strstr(file, "/dist-packages/"))
        return MG_OWNER_LIBRARY;
    if (strstr(file, "/lib/python3.") || strstr(file, "/lib64/python3.") ||
        strstr(file, "<frozen "))
        return MG_OWNER_RUNTIME;
    return MG_OWNER_APPLICATION;
}

/* Returns 0 if the frame makes no sense. */
static uint64_t locate_frame(const struct mg_python *python, struct mg_job *job, uint64_t frame)
{
    const struct mg_python_layout *layout = &python->layout;
    uint64_t code =
        mg_peek_word(python->peek, frame + layout->frame_code) & ~(uint64_t)POINTER_TAG_BITS;
    struct mg_arena scratch = { 0 };
    struct mg_source source = {
        .function =
            read_string(python, &scratch, mg_peek_word(python->peek, code + layout->code_name)),
        .file = read_string(python, &scratch, mg_peek_word(python->peek, code + layout->code_file)),
        .line = read_line(python, &scratch, frame, code),
    };
    struct mg_location location = { .sources = { .items = &source, .count = 1 } };

    if (source.function && source.file) {
        location.id = mg_hash_bytes(source.line, source.file, strlen(source.file) + 1);
        location.id = mg_hash_bytes(location.id, source.function, strlen(source.function)) | 1;
        location.owner = owner_of(source.file);
        mg_locations_merge(&job->arena, &job->locations, &location);
    }
    mg_arena_free(&scratch);
    return location.id;
}

void mg_python_read_stack(const struct mg_python *python, struct mg_job *job, int32_t tid,
                          struct mg_python_stack *stack)
{
    const struct mg_python_layout *layout = &python->layout;
    uint64_t frame = python->runtime ? find_frame(python, tid) : 0;

    stack->count = 0;
    for (int links = 0; frame && links < MOST_LINKS && stack->count < MG_PYTHON_MOST_FRAMES;
         links++) {
        uint8_t entry = 1;

        if (layout->minor >= 11 &&
            !mg_peek_read(python->peek, frame + layout->frame_entry, &entry, sizeof entry))
            return;
        if (layout->minor < 12 || entry < FIRST_C_OWNER) {
            stack->locations[stack->count] = locate_frame(python, job, frame);
            if (stack->locations[stack->count] == 0)
                return;
            stack->entered_from_c[stack->count++] = layout->minor < 12 && entry;
        } else if (stack->count > 0) {
            stack->entered_from_c[stack->count - 1] = true;
        }
        frame = mg_peek_word(python->peek, frame + layout->frame_previous);
    }
}

void mg_python_take_frames(struct mg_python_stack *from, bool all, struct mg_arena *arena,
                           struct mg_stack *to)
{
    while (from->taken < from->count) {
        *MG_PUSH(arena, to->frames) = from->locations[from->taken];
        if (from->entered_from_c[from->taken++] && !all)
            return;
    }
}
