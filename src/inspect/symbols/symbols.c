/* Gives locations their sources, and corrects their owners by those. The inspector's child, except
   for mg_symbols_owner. */
#include "inspect/symbols/symbols.h"

#include "calls/calls.h"
#include "inspect/symbols/symbol_name.h"

#include <fnmatch.h>
#include <string.h>

static void add_name(struct mg_arena *arena, const struct mg_symbol_table *table,
                     struct mg_location *location)
{
    const struct mg_symbol *symbol = mg_symbol_table_at(table, location->offset);

    if (symbol)
        MG_PUSH(arena, location->sources)->function =
            mg_symbol_name(arena, symbol->name, table->has_fortran);
}

void mg_symbols_add(struct mg_binaries *binaries, struct mg_job *job, bool with_lines)
{
    MG_EACH (location, job->locations.all) {
        struct mg_binary *binary =
            mg_binaries_get(binaries, location, job->ranks.items[0].process.pid);

        location->sources.count = 0;
        if (with_lines) {
            struct mg_debug_info *info = mg_binary_debug_info(binaries, binary);
            uint64_t address = location->offset;

            if (location->callee == MG_CALLEE_NONE)
                address = mg_debug_info_statement(info, address);
            else
                mg_tail_calls_add_sources(info, &job->arena, location);
            mg_debug_info_add_sources(info, address, &job->arena, location);
        }
        if (location->sources.count == 0)
            add_name(&job->arena, mg_binary_symbols(binaries, binary), location);
    }
}

/* The owner of code that was linked in statically, by its name. If the function has a source file,
   the user may have compiled it, so only the unmistakable names count. */
static enum mg_owner owner_by_name(const struct mg_source *source)
{
    static const struct {
        const char *pattern;
        enum mg_owner owner;
        bool unmistakable;
    } rules[] = {
        { "_start", MG_OWNER_RUNTIME, true },      { "_gfortran*", MG_OWNER_RUNTIME, true },
        { "_Fortran*", MG_OWNER_RUNTIME, true },   { "for__*", MG_OWNER_RUNTIME, true },
        { "for_read_*", MG_OWNER_RUNTIME, false }, { "for_write_*", MG_OWNER_RUNTIME, false },
        { "__cxa_*", MG_OWNER_RUNTIME, true },     { "__kmp*", MG_OWNER_RUNTIME, true },
        { "std::*", MG_OWNER_LIBRARY, false },     { "__gnu_cxx::*", MG_OWNER_LIBRARY, false },
        { "MPI::*", MG_OWNER_LIBRARY, true },      { "H5[A-Z_]*", MG_OWNER_LIBRARY, false },
        { "BI_*", MG_OWNER_LIBRARY, false },       { "Petsc[A-Z]*", MG_OWNER_LIBRARY, false },
    };

    for (size_t i = 0; source->function && i < MG_LENGTH(rules); i++)
        if ((rules[i].unmistakable || !source->file) &&
            fnmatch(rules[i].pattern, source->function, 0) == 0)
            return rules[i].owner;
    return MG_OWNER_APPLICATION;
}

/* Another tool's wrapper, in whichever module. */
static bool is_mpi_function(const char *name)
{
    if (!name || !strcasestr(name, "mpi_"))
        return false;
    for (unsigned call = 1; call < MG_CALLS; call++)
        if (mg_symbol_name_is_call(name, call))
            return true;
    return false;
}

enum mg_owner mg_symbols_owner(const struct mg_location *location)
{
    enum mg_owner owner = location->owner;

    if (owner > MG_OWNER_LIBRARY || !location->module || location->sources.count == 0)
        return owner;
    if (is_mpi_function(location->sources.items[location->sources.count - 1].function))
        return MG_OWNER_MPI;
    if (owner == MG_OWNER_LIBRARY)
        return owner;
    MG_EACH (source, location->sources) {
        owner =
            mg_locations_is_system_header(source->file) ? MG_OWNER_LIBRARY : owner_by_name(source);
        if (owner == MG_OWNER_APPLICATION)
            break;
    }
    return owner;
}
