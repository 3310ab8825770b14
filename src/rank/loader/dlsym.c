/* Calls dlsym as if from another module. Application thread.

   The loader tells who is asking from the return address. So dlsym is made to return to an
   instruction in that module which does nothing but return again. */
#include "rank/loader/dynamic.h"

#include "base/compiler.h"

#include <string.h>

/* In call_from.S. */
__attribute__((visibility("hidden"))) void *
mg_call_from(void *handle, const char *name, void *function, const void *exit, size_t exit_kind);

#if defined(__x86_64__)
static const char *const exits[] = { "\xc3" }; /* ret */
#else
/* ldp x29, x30, [sp], #16; ret. The second has autiasp between them. */
static const char *const exits[] = { "\xfd\x7b\xc1\xa8\xc0\x03\x5f\xd6",
                                     "\xfd\x7b\xc1\xa8\xbf\x23\x03\xd5\xc0\x03\x5f\xd6" };
#endif

/* The end of _init is best: it has no unwind table, so a profiler's unwinder stops there. */
static const void *find_exit(const struct mg_dynamic *module, const char *code)
{
    for (size_t i = 0; i < module->segment_count; i++) {
        const Elf64_Phdr *segment = &module->segments[i];
        uintptr_t start = module->base + segment->p_vaddr, end = start + segment->p_filesz;

        if (segment->p_type != PT_LOAD || (~segment->p_flags & (PF_R | PF_X)))
            continue;
        if (module->init > start && module->init < end)
            start = module->init;
        const void *found = memmem((const void *)start, end - start, code, strlen(code));
        if (found)
            return found;
    }
    return NULL;
}

void *mg_dynamic_dlsym(const struct mg_dynamic *module, void *handle, const char *name)
{
    static void *_Atomic function;

    if (!function)
        function = mg_dynamic_first_symbol("dlsym");
    for (size_t kind = 0; kind < MG_LENGTH(exits); kind++) {
        const void *exit = find_exit(module, exits[kind]);
        if (exit)
            return mg_call_from(handle, name, function, exit, kind);
    }
    return ((void *(*)(void *, const char *))function)(handle, name);
}
