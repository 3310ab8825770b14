/* Raw stacks of a dying thread, from libunwind. Signal handler, but for loading.

   The library is opened privately: linked in, it would replace the program's _Unwind_* functions
   and break pthread_cancel. */
#include "crash/unwind.h"

#include "crash/machine.h"
#include "crash/maps.h"

#include <dlfcn.h>
#include <string.h>

#define UNW_LOCAL_ONLY
#include <libunwind.h>

#define QUOTE(name) #name
#define SYMBOL_OF(macro) QUOTE(macro)

enum { MOST_HANDLER_FRAMES = 256 };

static struct {
    __typeof__(unw_init_local2) *init;
    __typeof__(unw_step) *step;
    __typeof__(unw_get_reg) *get_register;
    __typeof__(unw_is_signal_frame) *is_signal_frame;
    bool loaded;
} library;

/* A cursor points into its context. */
struct walk {
    unw_cursor_t cursor;
    ucontext_t context;
};

void mg_unwind_load(void)
{
    /* Binding now keeps the loader out of the handler. */
    void *handle = dlopen("libunwind.so.8", RTLD_NOW | RTLD_LOCAL);
    if (!handle)
        return;
    library.init = dlsym(handle, SYMBOL_OF(unw_init_local2));
    library.step = dlsym(handle, SYMBOL_OF(unw_step));
    library.get_register = dlsym(handle, SYMBOL_OF(unw_get_reg));
    library.is_signal_frame = dlsym(handle, SYMBOL_OF(unw_is_signal_frame));
    library.loaded =
        library.init && library.step && library.get_register && library.is_signal_frame;
}

static bool begin(struct walk *walk, const ucontext_t *context, bool interrupted)
{
    if (!library.loaded)
        return false;

    /* The kernel's context is shorter than libc's. */
    memset(&walk->context, 0, sizeof walk->context);
    walk->context.uc_mcontext = context->uc_mcontext;
    if (interrupted && !mg_maps_can_read(mg_machine_pc(context)) &&
        !mg_machine_undo_call(&walk->context))
        return false;
    return library.init(&walk->cursor, (unw_context_t *)&walk->context,
                        interrupted ? UNW_INIT_SIGNAL_FRAME : 0) == 0;
}

static uintptr_t read_register(struct walk *walk, unw_regnum_t number)
{
    unw_word_t value = 0;
    library.get_register(&walk->cursor, number, &value);
    return value;
}

void mg_unwind_into(struct mg_death *death, const ucontext_t *context, bool interrupted)
{
    struct walk walk;
    if (!begin(&walk, context, interrupted))
        return;
    uint32_t count = 0;
    do {
        uintptr_t address = read_register(&walk, UNW_REG_IP);
        if (!address)
            break;
        death->frames[count] = address + (interrupted && count == 0);
        death->frame_count = ++count;
    } while (count < MG_DEATH_FRAMES && library.step(&walk.cursor) > 0);
}

struct mg_trail mg_unwind_search(const ucontext_t *here, const struct mg_fault *fault)
{
    struct mg_trail trail = { 0 };
    struct walk walk;
    if (!begin(&walk, here, false))
        return trail;
    bool more = true;
    for (int depth = 0; more && depth < MOST_HANDLER_FRAMES && !trail.reached_fault; depth++) {
        /* The step into a call through a null pointer reports the end of the stack. */
        more = library.step(&walk.cursor) > 0;
        trail.passed_handler |= library.is_signal_frame(&walk.cursor) > 0;
        trail.reached_fault = fault->context && read_register(&walk, UNW_REG_IP) == fault->pc &&
                              read_register(&walk, UNW_REG_SP) == fault->sp;
    }
    return trail;
}
