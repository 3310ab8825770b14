/* What an allocator offers beside the standard family: sized frees, jemalloc's and tcmalloc's own
   functions, and operator new. Application thread.

   These names are not exported, since a program may probe for them. Its imports are redirected
   where the allocator defines them. All take only integers and pointers, and at most four. */
#include "malloc_guard/heap_profile.h"
#include "malloc_guard/malloc_guard.h"
#include "malloc_guard/serve.h"
#include "malloc_guard/state.h"
#include "rank/loader/dynamic.h"

#include <string.h>

#define CALLER __builtin_return_address(0)

static void *release(mg_extra_fn *original, uintptr_t block, uintptr_t b, uintptr_t c)
{
    if ((mg_guard.has_fast_path && !mg_heap_profile_may_list((void *)block)) || !block ||
        !mg_guard_enter())
        return original(block, b, c, 0);
    mg_serve_release((void *)block);
    original(block, b, c, 0); /* the thread stays inside the guard, since this may call free */
    mg_guard_leave();
    return NULL;
}

/* It resizes in place, and returns the new size. */
static void *resize(mg_extra_fn *original, const uintptr_t arguments[4], const void *caller)
{
    void *block = (void *)arguments[0];
    if (!mg_guard_enter())
        return original(arguments[0], arguments[1], arguments[2], arguments[3]);
    mg_serve_release(block);
    void *bytes = original(arguments[0], arguments[1], arguments[2], arguments[3]);
    mg_serve_book(block, (size_t)bytes, caller);
    mg_guard_leave();
    return bytes;
}

#define RELEASES release(original, a, b, c)
#define RESIZES resize(original, (uintptr_t[]){ a, b, c, d }, CALLER)
#define ALLOCATES(kind, items, item_bytes, old_block)                                              \
    mg_serve_resolved(&(struct mg_allocation){ MG_ALLOCATOR_##kind,                                \
                                               items,                                              \
                                               item_bytes,                                         \
                                               0,                                                  \
                                               (void *)(old_block),                                \
                                               CALLER,                                             \
                                               original,                                           \
                                               { a, b, c } })

/* clang-format off */
#define EACH_EXTRA(X)                                                                              \
    X(free_sized, RELEASES) X(free_aligned_sized, RELEASES) X(cfree, RELEASES)                     \
    X(dallocx, RELEASES) X(sdallocx, RELEASES) X(xallocx, RESIZES)                                 \
    X(mallocx, ALLOCATES(MALLOC, 1, a, 0)) X(rallocx, ALLOCATES(REALLOC, 1, b, a))                 \
    X(tc_free, RELEASES) X(tc_cfree, RELEASES) X(tc_free_sized, RELEASES)                          \
    X(tc_malloc, ALLOCATES(MALLOC, 1, a, 0)) X(tc_calloc, ALLOCATES(CALLOC, a, b, 0))              \
    X(tc_realloc, ALLOCATES(REALLOC, 1, b, a)) X(tc_memalign, ALLOCATES(MEMALIGN, 1, b, 0))        \
    X(tc_valloc, ALLOCATES(VALLOC, 1, a, 0)) X(tc_pvalloc, ALLOCATES(PVALLOC, 1, a, 0))            \
    X(tc_malloc_skip_new_handler, ALLOCATES(MALLOC, 1, a, 0))
/* clang-format on */

#define DEFINE(name, action)                                                                       \
    static mg_extra_fn *_Atomic original_##name;                                                   \
    static void *guarded_##name(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d)                \
    {                                                                                              \
        mg_extra_fn *original = original_##name;                                                   \
        (void)d;                                                                                   \
        return action;                                                                             \
    }
#define LIST(name, action) { #name, guarded_##name, &original_##name },

EACH_EXTRA(DEFINE)

static const struct extra {
    const char *name;
    mg_extra_fn *guarded;
    mg_extra_fn *_Atomic *original;
} extras[] = { EACH_EXTRA(LIST) };

static const struct extra *find_extra(const char *name)
{
    for (size_t i = 0; i < MG_LENGTH(extras); i++)
        if (name[0] == extras[i].name[0] && strcmp(name, extras[i].name) == 0)
            return &extras[i];
    return NULL;
}

/* How the names of all forms of operator new and delete begin. */
static const char operators[][8] = { "_Znwm", "_Znam", "_ZdlPv", "_ZdaPv" };

static bool is_new_or_delete(const char *name)
{
    for (size_t i = 0; name[0] == '_' && i < MG_LENGTH(operators); i++)
        if (strncmp(name, operators[i], strlen(operators[i])) == 0)
            return true;
    return false;
}

/* The C++ library's operators come down to malloc and free, and know how to throw. */
static void *standard_operator(const char *name)
{
    struct mg_dynamic module;
    for (size_t i = 0; mg_dynamic_by_symbol(i, "_ZSt15get_new_handlerv", &module);
         i = module.index + 1)
        if (!mg_dynamic_holds(&module, (uintptr_t)mg_next_allocator.malloc))
            return mg_dynamic_symbol(&module, name);
    return NULL;
}

bool mg_malloc_may_replace(const char *name)
{
    if (!mg_guard_enter())
        return false;
    mg_guard_leave();
    return find_extra(name) || is_new_or_delete(name);
}

bool mg_malloc_add_names(struct mg_name_filter *filter)
{
    struct mg_dynamic allocator;

    if (!mg_next_resolve() || !mg_dynamic_by_address((void *)mg_next_allocator.malloc, &allocator))
        return false;
    for (size_t i = 0; i < MG_LENGTH(extras); i++)
        if (mg_dynamic_entry(&allocator, extras[i].name))
            mg_name_filter_add(filter, extras[i].name);
    for (size_t i = 0; i < MG_LENGTH(operators); i++)
        if (mg_dynamic_entry(&allocator, operators[i]))
            mg_name_filter_add(filter, operators[i]);
    return true;
}

void *mg_malloc_replacement(const char *name, void *original)
{
    struct mg_dynamic allocator, front;
    const struct extra *extra = find_extra(name);

    /* If the allocator comes before the guard, the guard has not counted its blocks. */
    if (!mg_dynamic_by_address((void *)mg_next_allocator.malloc, &allocator) ||
        !mg_dynamic_holds(&allocator, (uintptr_t)original) ||
        !mg_dynamic_by_address(extras, &front) ||
        !mg_dynamic_holds(&front, (uintptr_t)mg_dynamic_first_symbol("malloc")))
        return NULL;

    /* A checker must go on seeing whether new is paired with delete. Only a budget comes first. */
    bool is_checker = mg_guard.under_sanitizer || strstr(basename(allocator.path), "debug");
    if (!extra)
        return is_checker && !mg_guard.usable_size ? NULL : standard_operator(name);
    *extra->original = (mg_extra_fn *)original;
    return (void *)extra->guarded;
}
