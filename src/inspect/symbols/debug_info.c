/* Looks addresses up in DWARF, reading only the compilation units that are asked about. The
   inspector's child.

   libdw's own look-ups need .debug_aranges, which Clang leaves out, and miss functions that are
   nested in others, as Fortran's contained procedures and OpenMP regions are. */
#include "inspect/symbols/debug_info.h"

#include "inspect/symbols/symbol_name.h"

#include <dwarf.h>
#include <string.h>

enum { MOST_NESTING = 64, MOST_INLINED = 32 };

struct function_range {
    struct mg_range range;
    Dwarf_Die die;
};

struct unit {
    Dwarf_Die die;  /* has the line table */
    Dwarf_Die tree; /* the same, or its other half in a .dwo file */
    bool indexed;
    MG_LIST(struct function_range) functions;
};

struct mg_unit_range {
    struct mg_range range;
    struct unit *unit;
};

/* Steps through a DIE's ranges from `*position` 0. Linkers leave discarded code at 0 or 1. */
static bool next_range(Dwarf_Die *die, ptrdiff_t *position, Dwarf_Addr *base,
                       struct mg_range *range)
{
    while ((*position = dwarf_ranges(die, *position, base, &range->start, &range->end)) > 0)
        if (range->start > 1 && range->start < range->end)
            return true;
    return false;
}

void mg_debug_info_open(struct mg_debug_info *info, Elf *elf, const struct mg_symbol_table *symbols)
{
    Dwarf_CU *cursor = NULL;
    Dwarf_Die die;

    info->symbols = symbols;
    info->dwarf = elf ? dwarf_begin_elf(elf, DWARF_C_READ, NULL) : NULL;
    while (info->dwarf &&
           dwarf_get_units(info->dwarf, cursor, &cursor, NULL, NULL, &die, NULL) == 0) {
        struct unit *unit = MG_NEW(&info->arena, struct unit, 1);
        struct mg_range range;
        Dwarf_Addr base = 0;

        unit->die = unit->tree = die;
        for (ptrdiff_t position = 0; die.addr && next_range(&die, &position, &base, &range);)
            *MG_PUSH(&info->arena, info->units) = (struct mg_unit_range){ range, unit };
    }
    MG_RANGES_SORT(info->units);
}

void mg_debug_info_close(struct mg_debug_info *info)
{
    dwarf_end(info->dwarf);
    mg_arena_free(&info->arena);
    *info = (struct mg_debug_info){ 0 };
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by MOST_NESTING */
static void index_functions(struct mg_arena *arena, struct unit *unit, Dwarf_Die *parent, int depth)
{
    Dwarf_Die die;

    if (depth > MOST_NESTING || dwarf_child(parent, &die) != 0)
        return;
    do {
        struct mg_range range;
        Dwarf_Addr base = 0;

        if (dwarf_tag(&die) == DW_TAG_subprogram)
            for (ptrdiff_t position = 0; next_range(&die, &position, &base, &range);)
                *MG_PUSH(arena, unit->functions) = (struct function_range){ range, die };
        index_functions(arena, unit, &die, depth + 1);
    } while (dwarf_siblingof(&die, &die) == 0);
}

static struct unit *unit_at(struct mg_debug_info *info, uint64_t address)
{
    struct mg_unit_range *found = MG_RANGES_FIND(info->units, address);
    struct unit *unit = found ? found->unit : NULL;
    uint8_t type = 0;
    Dwarf_Die split;

    if (!unit || unit->indexed)
        return unit;
    unit->indexed = true;
    if (dwarf_cu_info(unit->die.cu, NULL, &type, NULL, &split, NULL, NULL, NULL) == 0 &&
        type == DW_UT_skeleton && split.addr)
        unit->tree = split;
    index_functions(&info->arena, unit, &unit->tree, 0);
    MG_RANGES_SORT(unit->functions);
    return unit;
}

bool mg_debug_info_function(struct mg_debug_info *info, uint64_t address, Dwarf_Die *function)
{
    struct unit *unit = unit_at(info, address);
    struct function_range *found = unit ? MG_RANGES_FIND(unit->functions, address) : NULL;

    if (found)
        *function = found->die;
    return found;
}

/* Moves `scope` to its child block or inlined call that holds the address. */
static bool descend(Dwarf_Die *scope, uint64_t address)
{
    Dwarf_Die die;

    if (dwarf_child(scope, &die) != 0)
        return false;
    do {
        int tag = dwarf_tag(&die);
        if ((tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block) &&
            dwarf_haspc(&die, address) > 0) {
            *scope = die;
            return true;
        }
    } while (dwarf_siblingof(&die, &die) == 0);
    return false;
}

/* The function that holds the address and then those inlined into it, outermost first. */
static size_t find_functions(struct mg_debug_info *info, uint64_t address,
                             Dwarf_Die functions[MOST_INLINED])
{
    size_t count = 0;
    Dwarf_Die scope;

    if (!mg_debug_info_function(info, address, &scope))
        return 0;
    functions[count++] = scope;
    while (descend(&scope, address)) {
        /* Past the limit the innermost replaces its caller. */
        if (dwarf_tag(&scope) == DW_TAG_inlined_subroutine)
            functions[count < MOST_INLINED ? count++ : count - 1] = scope;
    }
    return count;
}

static const char *text_of(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;

    return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

const char *mg_debug_info_symbol_name(Dwarf_Die *function)
{
    const char *name = text_of(function, DW_AT_linkage_name);

    if (!name)
        name = text_of(function, DW_AT_MIPS_linkage_name);
    return name ? name : text_of(function, DW_AT_name);
}

/* `symbol` may be null. DWARF has only the bare name of a C++ function with internal linkage. */
static const char *name_of(struct mg_arena *arena, Dwarf_Die *function,
                           const struct mg_symbol *symbol)
{
    const char *mangled = mg_debug_info_symbol_name(function);
    const char *name = mangled ? mg_symbol_name_scoped(arena, mangled) : NULL;

    if (!name && symbol)
        name = mg_symbol_name_scoped(arena, symbol->name);
    return name ? name : mg_arena_text(arena, text_of(function, DW_AT_name));
}

static const char *full_path(struct mg_arena *arena, struct unit *unit, const char *file)
{
    const char *folder = text_of(&unit->die, DW_AT_comp_dir);

    while (strncmp(file, "./", 2) == 0)
        file += 2;
    if (file[0] == '/' || !folder || folder[0] != '/')
        return mg_arena_printf(arena, "%s", file);
    return mg_arena_printf(arena, "%s/%s", folder, file);
}

/* Line 0 is the compiler's word for code that belongs to no one line. */
static struct mg_source place_of(struct mg_arena *arena, struct unit *unit, const char *file,
                                 uint64_t line)
{
    if (!file || line == 0)
        return (struct mg_source){ 0 };
    return (struct mg_source){ .file = full_path(arena, unit, file), .line = (uint32_t)line };
}

static struct mg_source place_of_instruction(struct mg_arena *arena, struct unit *unit,
                                             uint64_t address)
{
    Dwarf_Line *row = dwarf_getsrc_die(&unit->die, address);
    int line = 0;

    if (!row || dwarf_lineno(row, &line) != 0 || line < 0)
        return (struct mg_source){ 0 };
    return place_of(arena, unit, dwarf_linesrc(row, NULL, NULL), (uint64_t)line);
}

uint64_t mg_debug_info_statement(struct mg_debug_info *info, uint64_t address)
{
    enum { REACH_BYTES = 64 };
    struct unit *unit = unit_at(info, address);
    struct function_range *function = unit ? MG_RANGES_FIND(unit->functions, address) : NULL;
    uint64_t start = 0;
    Dwarf_Lines *rows;
    size_t count;

    if (!function || dwarf_getsrclines(&unit->die, &rows, &count) != 0)
        return address;
    for (size_t i = 0; i < count; i++) {
        Dwarf_Line *row = dwarf_onesrcline(rows, i);
        bool begins = false;
        Dwarf_Addr at;

        if (dwarf_lineaddr(row, &at) != 0 || at > address)
            break;
        if (dwarf_linebeginstatement(row, &begins) == 0 && begins)
            start = at;
    }
    return start >= function->range.start && address - start <= REACH_BYTES ? start : address;
}

static struct mg_source place_of_call(struct mg_arena *arena, struct unit *unit, Dwarf_Die *inlined)
{
    Dwarf_Attribute attribute;
    Dwarf_Word file_index, line;
    Dwarf_Files *files;

    if (dwarf_formudata(dwarf_attr(inlined, DW_AT_call_file, &attribute), &file_index) != 0 ||
        dwarf_formudata(dwarf_attr(inlined, DW_AT_call_line, &attribute), &line) != 0 ||
        dwarf_getsrcfiles(&unit->die, &files, NULL) != 0)
        return (struct mg_source){ 0 };
    return place_of(arena, unit, dwarf_filesrc(files, file_index, NULL, NULL), line);
}

void mg_debug_info_add_sources(struct mg_debug_info *info, uint64_t address, struct mg_arena *arena,
                               struct mg_location *location)
{
    struct unit *unit = unit_at(info, address);
    Dwarf_Die functions[MOST_INLINED];

    if (!unit)
        return;

    const struct mg_symbol *symbol = mg_symbol_table_at(info->symbols, address);
    struct mg_source source = place_of_instruction(arena, unit, address);
    size_t count = find_functions(info, address, functions);
    for (size_t i = count; i > 1; i--) {
        source.function = name_of(arena, &functions[i - 1], NULL);
        *MG_PUSH(arena, location->sources) = source;
        source = place_of_call(arena, unit, &functions[i - 1]);
    }
    source.function = count > 0 ? name_of(arena, &functions[0], symbol) : NULL;
    if (!source.function && symbol)
        source.function = mg_symbol_name(arena, symbol->name, info->symbols->has_fortran);
    if (source.function || source.file)
        *MG_PUSH(arena, location->sources) = source;
}
