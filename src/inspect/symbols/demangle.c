/* Demangles C++ with libiberty, and the Fortran of GNU, Intel and LLVM. Monitor or offline. */
#include "inspect/symbols/demangle.h"

#include "calls/calls.h"

#include <libiberty/demangle.h>
#include <stdlib.h>
#include <string.h>

static const char fortran_letters[] = "abcdefghijklmnopqrstuvwxyz0123456789_";

/* "relax.constprop.0" is relax, but "relax._omp_fn.0" says that this is a parallel region. */
static char *without_suffixes(struct mg_arena *arena, const char *symbol)
{
    char *name = mg_arena_printf(arena, "%.*s", (int)strcspn(symbol, "@"), symbol);
    char *dot = name[0] ? strchr(name + 1, '.') : NULL;

    if (dot && !strstr(dot, "omp_"))
        *dot = '\0';
    return name;
}

static const char *demangle_cxx(struct mg_arena *arena, const char *name)
{
    char *demangled = cplus_demangle_v3(name, DMGL_ANSI);
    const char *copy = demangled ? mg_arena_printf(arena, "%s", demangled) : NULL;

    free(demangled);
    return copy;
}

static const char *demangle_fortran(struct mg_arena *arena, const char *name)
{
    static const struct {
        const char *prefix, *separator, *suffix;
    } schemes[] = { { "__", "_MOD_", "" }, { "_QM", "P", "" }, { "", "_mp_", "_" } };

    for (size_t i = 0; i < MG_LENGTH(schemes); i++) {
        if (strncmp(name, schemes[i].prefix, strlen(schemes[i].prefix)) != 0)
            continue;

        const char *module = name + strlen(schemes[i].prefix);
        const char *separator = strstr(module, schemes[i].separator);
        if (!separator || separator == module)
            continue;

        const char *procedure = separator + strlen(schemes[i].separator);
        int length = (int)strlen(procedure) - (int)strlen(schemes[i].suffix);
        if (length > 0 && strcmp(procedure + length, schemes[i].suffix) == 0)
            return mg_arena_printf(arena, "%.*s::%.*s", (int)(separator - module), module, length,
                                   procedure);
    }
    return NULL;
}

const char *mg_demangle_scoped(struct mg_arena *arena, const char *symbol)
{
    const char *name = without_suffixes(arena, symbol);

    return strncmp(name, "_Z", 2) == 0 ? demangle_cxx(arena, name) : demangle_fortran(arena, name);
}

const char *mg_demangle(struct mg_arena *arena, const char *symbol, bool has_fortran)
{
    const char *scoped = mg_demangle_scoped(arena, symbol);

    if (scoped)
        return scoped;

    char *name = without_suffixes(arena, symbol);
    size_t length = strlen(name);
    if (has_fortran && length > 1 && name[0] != '_' && name[length - 1] == '_' &&
        strspn(name, fortran_letters) == length)
        name[length - 1] = '\0';
    return name;
}

bool mg_demangle_is_call(const char *name, unsigned call)
{
    const char *wanted = mg_call_name(call);

    name += name[0] == 'P' || name[0] == 'p';
    if (strncasecmp(name, wanted, strlen(wanted)) != 0)
        return false;

    const char *rest = name + strlen(wanted);
    return rest[strspn(rest, "_")] == '\0' || strncmp(rest, "_f08", strlen("_f08")) == 0;
}
