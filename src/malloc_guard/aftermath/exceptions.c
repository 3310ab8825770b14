/* What became of the std::bad_alloc that a refusal threw. Signal handler, on the dying thread. */
#include "malloc_guard/aftermath/exceptions.h"

#include "rank/loader/dynamic.h"

#include <unistd.h>

/* The start of __cxa_eh_globals, as the Itanium C++ ABI lays it out. */
struct exceptions {
    const void *caught;
    unsigned uncaught;
};

static bool is_in(const struct mg_dynamic *module, const char *function, uint64_t return_address)
{
    const Elf64_Sym *symbol = mg_dynamic_entry(module, function);

    return symbol && return_address - 1 - module->base - symbol->st_value < symbol->st_size;
}

bool mg_exception_was_handled(const struct mg_refusal *refusal)
{
    struct mg_dynamic runtime;
    uint64_t caller = refusal->frames[0], outer = refusal->frames[1];

    if (refusal->stock.tid != (uint32_t)gettid() ||
        !mg_dynamic_by_address((const void *)caller, &runtime) || !is_in(&runtime, "_Znwm", caller))
        return false;

    /* The nothrow forms catch the exception themselves, and return null. */
    if (is_in(&runtime, "_ZnwmRKSt9nothrow_t", outer) ||
        is_in(&runtime, "_ZnamRKSt9nothrow_t", outer))
        return false;
    const struct exceptions *(*find)(void) = mg_dynamic_first_symbol("__cxa_get_globals");
    return find && !find()->caught && !find()->uncaught;
}
