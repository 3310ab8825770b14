/* Names functions for reports. C++ goes through libiberty, which also gives the arguments of
   templates. Monitor or offline. */
#include "inspect/symbols/symbol_name.h"

#include "base/demangle.h"
#include "calls/calls.h"

#include <demangle.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_FORTRAN_BYTES = 512 }; /* the language allows 63 characters in each name */

static const char fortran_letters[] = "abcdefghijklmnopqrstuvwxyz0123456789_";

/* "relax.constprop.0" is relax, but "relax._omp_fn.0" says that this is a parallel region. */
static char *without_suffixes(struct mg_arena *arena, const char *symbol)
{
    size_t length = mg_demangle_stem_length(symbol);

    if (symbol[length] == '.' && strstr(symbol + length, "omp_"))
        length = strcspn(symbol, "@");
    return mg_arena_printf(arena, "%.*s", (int)length, symbol);
}

const char *mg_symbol_name_scoped(struct mg_arena *arena, const char *symbol)
{
    const char *name = without_suffixes(arena, symbol);
    char fortran[MOST_FORTRAN_BYTES];

    if (strncmp(name, "_Z", 2) != 0)
        return mg_arena_text(arena,
                             mg_demangle_fortran(name, fortran, sizeof fortran) ? fortran : NULL);

    char *demangled = cplus_demangle_v3(name, DMGL_ANSI);
    name = mg_arena_text(arena, demangled);
    free(demangled);
    return name;
}

const char *mg_symbol_name(struct mg_arena *arena, const char *symbol, bool has_fortran)
{
    const char *scoped = mg_symbol_name_scoped(arena, symbol);

    if (scoped)
        return scoped;

    char *name = without_suffixes(arena, symbol);
    size_t length = strlen(name);
    if (has_fortran && length > 1 && name[0] != '_' && name[length - 1] == '_' &&
        strspn(name, fortran_letters) == length)
        name[length - 1] = '\0';
    return name;
}

bool mg_symbol_name_is_call(const char *name, unsigned call)
{
    const char *wanted = mg_call_name(call);

    name += name[0] == 'P' || name[0] == 'p';
    if (strncasecmp(name, wanted, strlen(wanted)) != 0)
        return false;

    const char *rest = name + strlen(wanted);
    return rest[strspn(rest, "_")] == '\0' || strncmp(rest, "_f08", strlen("_f08")) == 0;
}
