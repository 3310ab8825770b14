/* Lets AddressSanitizer start, which refuses to unless it is the first library. Runs in the dynamic
   loader, and then as a constructor.

   The sanitizer looks before any constructor has run, and passes over modules without a name. So
   where it is loaded, the front library goes without its name until its own constructors run. */
#include "rank/loader/link_order.h"

#include <link.h>
#include <stddef.h>

extern void __asan_init(void) __attribute__((weak)); // NOLINT: the sanitizer chose the name

static struct link_map *own_module;
static char *own_name;
static char no_name[1];

const char *mg_link_order_lasting_name(const char *name)
{
    return name == no_name ? own_name : name;
}

static void take_name_back(void)
{
    if (own_module)
        own_module->l_name = own_name;
}

/* The loader calls this while it relocates the library, so it may call nothing. */
__attribute__((used, no_sanitize_address)) static void (*put_name_aside(void))(void)
{
    for (struct link_map *module = __asan_init ? _r_debug.r_map : NULL; module;
         module = module->l_next) {
        if (module->l_ld == _DYNAMIC) {
            own_module = module;
            own_name = module->l_name;
            module->l_name = no_name;
        }
    }
    return take_name_back;
}

__attribute__((visibility("hidden"), ifunc("put_name_aside"))) void mg_link_order_restore(void);

__attribute__((constructor(101))) static void restore(void)
{
    mg_link_order_restore();
}
