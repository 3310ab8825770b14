/* Makes a function of the MPI library itself misbehave, by writing a jump over its start. A second
   definition of its name would not do: the guard leaves a stand-in for MPI alone. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static void replace(const char *name, void *replacement)
{
    Dl_info library;
    void *known = dlsym(RTLD_DEFAULT, name);
    if (!known || !dladdr(known, &library))
        return;
    char *code = dlsym(dlopen(library.dli_fname, RTLD_LAZY), name); /* not the guard's stub */
#ifdef __x86_64__
    const uint8_t jump[] = { 0xff, 0x25, 0, 0, 0, 0 };
#else
    const uint32_t jump[] = { 0x58000050, 0xd61f0200 };
#endif
    uintptr_t page = (uintptr_t)code & -(uintptr_t)getpagesize();
    char *end = code + sizeof jump + sizeof replacement;
    mprotect((void *)page, (uintptr_t)end - page, PROT_READ | PROT_WRITE | PROT_EXEC);
    memcpy(code, jump, sizeof jump);
    memcpy(code + sizeof jump, &replacement, sizeof replacement);
    __builtin___clear_cache(code, end);
}
