/* Finds the rank's interpreter, and checks that it is one whose frames can be read. Application
   thread.

   A freed code object's address is soon reused for other code, and before 3.12 nothing in the
   object shows that. So the destructor of code objects is wrapped, as are those of MemoryError and
   SystemExit. Each takes one store into the type, and the interpreter calls them with the GIL. */
#include "rank/python/interpreter.h"

#include "base/python/command.h"
#include "rank/loader/dynamic.h"
#include "rank/maps.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

enum { PAGE_BYTES = 4096 };

struct mg_interpreter mg_interpreter;
MG_THREAD_LOCAL uintptr_t mg_interpreter_lasting_thread;

static mg_python_dealloc_fn *dealloc_code, *dealloc_memory_error, *dealloc_system_exit;

static void free_code(void *code)
{
    mg_python_forget_code(code);
    dealloc_code(code);
}

static void free_memory_error(void *error)
{
    mg_python_forget_memory_error();
    dealloc_memory_error(error);
}

static void free_system_exit(void *exception)
{
    mg_python_free_system_exit(exception, dealloc_system_exit);
}

static void wrap_destructor(uintptr_t type, mg_python_dealloc_fn **original,
                            mg_python_dealloc_fn *wrapper)
{
    mg_python_dealloc_fn **slot = (mg_python_dealloc_fn **)(type + MG_PYTHON_TYPE_DEALLOC_AT);

    *original = *slot;
    __atomic_store_n(slot, wrapper, __ATOMIC_RELEASE);
}

static const void *view(struct mg_python_memory *memory, uint64_t address, size_t bytes)
{
    struct mg_own_memory *own = MG_CONTAINER_OF(memory, struct mg_own_memory, memory);

    if (address < PAGE_BYTES || address + bytes < address)
        return NULL;
    for (uint64_t page = address / PAGE_BYTES; page <= (address + bytes - !!bytes) / PAGE_BYTES;
         page++) {
        uintptr_t *known = &own->readable_pages[page % MG_LENGTH(own->readable_pages)];
        if (*known != page && !mg_maps_can_read(page * PAGE_BYTES))
            return NULL;
        *known = page;
    }
    return (const void *)address;
}

struct mg_own_memory mg_interpreter_memory(void)
{
    return (struct mg_own_memory){ .memory = { view, &mg_interpreter.layout } };
}

/* A program that embeds Python may have unloaded it. */
static bool is_loaded(struct mg_python_memory *memory)
{
    return mg_interpreter.is_readable &&
           mg_python_word(memory, mg_interpreter.code_type + MG_PYTHON_TYPE_DEALLOC_AT) ==
               (uintptr_t)free_code;
}

uintptr_t mg_interpreter_checked_thread(struct mg_python_memory *memory)
{
    return is_loaded(memory) ? mg_interpreter_own_thread() : 0;
}

static bool find_own_code(struct mg_interpreter *found)
{
    struct mg_dynamic module;
    uintptr_t end = 0;

    if (!mg_dynamic_by_address((void *)found->this_thread, &module))
        return false;
    for (size_t i = 0; i < module.segment_count; i++) {
        const Elf64_Phdr *segment = &module.segments[i];
        if (segment->p_type != PT_LOAD)
            continue;
        found->code_start = end ? found->code_start : module.base + segment->p_vaddr;
        end = module.base + segment->p_vaddr + segment->p_memsz;
    }
    found->code_bytes = end - found->code_start;
    return true;
}

/* Free-threaded builds and some debugging builds have a longer header in each object. */
static bool has_usual_objects(struct mg_python_memory *memory, uintptr_t code_type)
{
    return code_type && mg_python_word(memory, code_type + MG_PYTHON_OBJECT_TYPE_AT) ==
                            (uintptr_t)mg_dynamic_first_symbol("PyType_Type");
}

static void learn_layout(uintptr_t runtime)
{
    struct mg_own_memory own = mg_interpreter_memory();
    struct mg_interpreter *found = &mg_interpreter;
    const char *(*version)(void) = mg_dynamic_first_symbol("Py_GetVersion");
    const uintptr_t *memory_error = mg_dynamic_first_symbol("PyExc_MemoryError");

    found->code_type = (uintptr_t)mg_dynamic_first_symbol("PyCode_Type");
    found->none = (uintptr_t)mg_dynamic_first_symbol("_Py_NoneStruct");
    found->this_thread = mg_dynamic_first_symbol("PyGILState_GetThisThreadState");
    if (!version || !memory_error || !found->this_thread ||
        !has_usual_objects(&own.memory, found->code_type) || !find_own_code(found) ||
        !mg_python_layout_find(&found->layout, mg_python_minor(version()), &own.memory, runtime))
        return;
    found->finalizing = (void *)(runtime + found->layout.runtime_finalizing);
    found->interpreters = (void *)(runtime + found->layout.runtime_interpreters);
    found->memory_error_type = *memory_error;
    wrap_destructor(found->code_type, &dealloc_code, free_code);
    wrap_destructor(found->memory_error_type, &dealloc_memory_error, free_memory_error);
    found->is_readable = true;
}

static bool is_embedded(void)
{
    char program[PATH_MAX] = "";

    return readlink("/proc/self/exe", program, sizeof program - 1) < 0 ||
           !mg_python_is_command(program);
}

/* A program that embeds Python may replace any thread's state. It also gets each exception back as
   a status, and may well go on. */
static void follow_command(void)
{
    const uintptr_t *system_exit = mg_dynamic_first_symbol("PyExc_SystemExit");

    if (mg_interpreter.is_readable && gettid() == getpid() && mg_interpreter_is_alone())
        mg_interpreter_lasting_thread = mg_interpreter_own_thread();
    if (mg_python_watch_exceptions() && mg_interpreter.is_readable && system_exit)
        wrap_destructor(*system_exit, &dealloc_system_exit, free_system_exit);
}

void mg_python_look(void)
{
    static _Atomic uint64_t seen_loads;
    static atomic_bool is_found;

    uint64_t loads = is_found ? seen_loads : mg_dynamic_count_loads().loads;
    if (loads == seen_loads)
        return;
    int saved_errno = errno;
    uintptr_t runtime = (uintptr_t)mg_dynamic_first_symbol("_PyRuntime");
    seen_loads = loads;
    if (runtime && !atomic_exchange(&is_found, true) && mg_python_map_tables()) {
        learn_layout(runtime);
        if (!is_embedded())
            follow_command();
    }
    errno = saved_errno;
}

bool mg_python_owns(uint64_t return_address)
{
    struct mg_own_memory own = mg_interpreter_memory();
    struct mg_dynamic module;

    mg_python_look();
    if (!is_loaded(&own.memory))
        return false;
    return return_address - mg_interpreter.code_start < mg_interpreter.code_bytes ||
           (mg_dynamic_by_address((const void *)return_address, &module) &&
            strstr(module.path, "/mpi4py/MPI."));
}
