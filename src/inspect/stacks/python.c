/* Follows CPython's pointers from _PyRuntime to a thread's frames. The inspector's child. */
#include "inspect/stacks/python.h"

#include "base/python/frames.h"
#include "snapshot/model/location_python.h"

#include <stdlib.h>
#include <string.h>

enum {
    MOST_LINKS = 4096, /* followed in one list, which may be changing or have a loop */

/* Of the kernel's thread number in glibc's struct pthread. */
#if defined(__x86_64__)
    PTHREAD_TID_AT = 0x2d0,
#else
    PTHREAD_TID_AT = 0xd0,
#endif
};

struct remote {
    struct mg_python_memory memory;
    struct mg_peek *peek;
    struct mg_arena copies;
};

static const void *view(struct mg_python_memory *memory, uint64_t address, size_t bytes)
{
    struct remote *remote = MG_CONTAINER_OF(memory, struct remote, memory);
    char *copy = MG_NEW(&remote->copies, char, bytes + 1);

    return mg_peek_read(remote->peek, address, copy, bytes) ? copy : NULL;
}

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
    struct remote remote = { .memory = { view, &layout }, .peek = &target->peek };
    bool is_known = loop && runtime &&
                    mg_python_layout_find(&layout, minor_version(&target->peek, version, name),
                                          &remote.memory, runtime);

    mg_arena_free(&remote.copies);
    if (!is_known)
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

/* The innermost frame of the thread, in whichever interpreter it is running one. */
static uint64_t find_frame(struct mg_python_memory *memory, uint64_t runtime, int32_t tid)
{
    const struct mg_python_layout *layout = memory->layout;
    uint64_t interpreter = mg_python_word(memory, runtime + layout->runtime_interpreters);

    for (int links = 0; interpreter && links < MOST_LINKS; links++) {
        uint64_t thread = mg_python_word(memory, interpreter + layout->interpreter_threads);

        for (; thread && links < MOST_LINKS; links++) {
            uint64_t id = mg_python_word(memory, thread + layout->thread_id);
            uint64_t frame = mg_python_first_frame(memory, thread);

            if (layout->minor < 11)
                id = mg_python_number(memory, id + PTHREAD_TID_AT, sizeof tid);
            if (id == (uint64_t)tid && frame)
                return frame;
            thread = mg_python_word(memory, thread + layout->thread_next);
        }
        interpreter = mg_python_word(memory, interpreter + layout->interpreter_next);
    }
    return 0;
}

void mg_python_read_stack(const struct mg_python *python, struct mg_job *job, int32_t tid,
                          struct mg_python_stack *stack)
{
    struct remote remote = { .memory = { view, &python->layout }, .peek = python->peek };
    struct mg_python_memory *memory = &remote.memory;
    struct mg_python_frame frame = { .previous = python->runtime
                                                     ? find_frame(memory, python->runtime, tid)
                                                     : 0 };
    struct mg_python_source source;

    stack->count = 0;
    for (int links = 0; links < MOST_LINKS && stack->count < MG_PYTHON_MOST_FRAMES; links++) {
        if (!frame.previous || !mg_python_read_frame(memory, frame.previous, &frame) ||
            (frame.code && !mg_python_read_source(memory, &frame, &source)))
            break;
        if (frame.code) {
            stack->locations[stack->count] =
                mg_locations_add_python(&job->arena, &job->locations, &source);
            stack->entered_from_c[stack->count++] = frame.is_entry;
        } else if (stack->count > 0) {
            stack->entered_from_c[stack->count - 1] |= frame.is_entry;
        }
    }
    mg_arena_free(&remote.copies);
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
