/* Recovers the frames that tail calls leave out. The inspector's child.

   An optimised function that ends in MPI_Barrier jumps there, so the return address is its
   caller's. DWARF says which function each call instruction calls, and which jumps that one may end
   in. */
#include "inspect/symbols/debug_info.h"

#include "base/demangle.h"
#include "inspect/symbols/symbol_name.h"

#include <dwarf.h>

enum { MOST_JUMPS = 4, MOST_NESTING = 64, MOST_FUNCTIONS = 64 };

struct chain {
    uint64_t jumps[MOST_JUMPS]; /* addresses, outermost first */
    size_t length;
};

struct search {
    struct mg_debug_info *info;
    uint16_t callee;
    const struct mg_symbol *inner; /* the function to reach, if it is in this binary; or null */
    uint64_t return_address;       /* of the call to start from; 0 once that is found */
    struct chain path, found;
    unsigned chains_found, functions_seen;
    bool unsure; /* some jump could not be followed */
};

static void search_scope(struct search *search, Dwarf_Die *scope, int depth);

/* DWARF 5 and the GNU extension before it name the same attributes differently. */
static Dwarf_Attribute *attribute_of(Dwarf_Die *call, unsigned name, unsigned gnu_name,
                                     Dwarf_Attribute *attribute)
{
    return dwarf_attr(call, name, attribute) ? attribute : dwarf_attr(call, gnu_name, attribute);
}

static uint64_t return_address_of(Dwarf_Die *call)
{
    Dwarf_Attribute attribute;
    Dwarf_Addr address;

    if (dwarf_formaddr(dwarf_attr(call, DW_AT_call_pc, &attribute), &address) == 0)
        return address + 1;
    if (dwarf_formaddr(attribute_of(call, DW_AT_call_return_pc, DW_AT_low_pc, &attribute),
                       &address) == 0)
        return address;
    return 0;
}

/* From a declaration to the code, if that is in this binary. */
static bool find_definition(struct mg_debug_info *info, Dwarf_Die *function)
{
    if (dwarf_hasattr(function, DW_AT_low_pc) || dwarf_hasattr(function, DW_AT_ranges))
        return true;

    const char *name = mg_debug_info_symbol_name(function);
    const struct mg_symbol *symbol = name ? mg_symbol_table_named(info->symbols, name) : NULL;
    return symbol && mg_debug_info_function(info, symbol->range.start, function);
}

static bool is_callee(const char *name, uint16_t callee)
{
    return callee == MG_CALLEE_OTHER_MODULE ||
           (callee != MG_CALLEE_UNKNOWN && name && mg_symbol_name_is_call(name, callee));
}

/* A clone, such as "relax.constprop.0" or "relax.cold", is the same function. */
static bool is_inner(const struct search *search, Dwarf_Die *function)
{
    const char *name = search->inner ? mg_debug_info_symbol_name(function) : NULL;
    size_t length = name ? mg_demangle_stem_length(search->inner->name) : 0;

    return name && ((strncmp(name, search->inner->name, length) == 0 && !name[length]) ||
                    dwarf_haspc(function, search->inner->range.start) > 0);
}

static void note_chain(struct search *search)
{
    search->found = search->path;
    search->chains_found++;
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by MOST_JUMPS */
static void follow(struct search *search, Dwarf_Die *call)
{
    Dwarf_Attribute attribute;
    Dwarf_Die target;

    if (!dwarf_formref_die(attribute_of(call, DW_AT_call_origin, DW_AT_abstract_origin, &attribute),
                           &target) ||
        ++search->functions_seen > MOST_FUNCTIONS) {
        search->unsure = true;
    } else if (is_inner(search, &target)) {
        note_chain(search);
    } else if (find_definition(search->info, &target)) {
        search_scope(search, &target, 0);
    } else if (is_callee(mg_debug_info_symbol_name(&target), search->callee)) {
        note_chain(search);
    }
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by MOST_JUMPS */
static void visit_call(struct search *search, Dwarf_Die *call)
{
    uint64_t return_address = return_address_of(call);
    Dwarf_Attribute attribute;

    if (search->return_address != 0) {
        if (return_address == search->return_address) {
            search->return_address = 0;
            follow(search, call);
            search->return_address = UINT64_MAX; /* matches none of the calls that remain */
        }
        return;
    }
    if (!attribute_of(call, DW_AT_call_tail_call, DW_AT_GNU_tail_call, &attribute))
        return;
    if (search->path.length == MOST_JUMPS || return_address == 0) {
        search->unsure = true;
        return;
    }
    search->path.jumps[search->path.length++] = return_address - 1;
    follow(search, call);
    search->path.length--;
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by MOST_NESTING */
static void search_scope(struct search *search, Dwarf_Die *scope, int depth)
{
    Dwarf_Die die;

    if (depth > MOST_NESTING || dwarf_child(scope, &die) != 0)
        return;
    do {
        int tag = dwarf_tag(&die);
        if (tag == DW_TAG_call_site || tag == DW_TAG_GNU_call_site)
            visit_call(search, &die);
        else if (tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block)
            search_scope(search, &die, depth + 1);
    } while (dwarf_siblingof(&die, &die) == 0);
}

void mg_tail_calls_add_sources(struct mg_debug_info *info, struct mg_arena *arena,
                               struct mg_location *location)
{
    struct search search = { .info = info,
                             .callee = location->callee,
                             .return_address = location->offset + 1 };
    Dwarf_Die caller;

    if (location->inner_distance)
        search.inner = mg_symbol_table_at(info->symbols,
                                          location->offset + (uint64_t)location->inner_distance);
    if ((location->callee == MG_CALLEE_UNKNOWN && !search.inner) ||
        !mg_debug_info_function(info, location->offset, &caller))
        return;
    search_scope(&search, &caller, 0);
    if (search.chains_found != 1 || search.unsure)
        return;
    for (size_t i = search.found.length; i > 0; i--)
        mg_debug_info_add_sources(info, search.found.jumps[i - 1], arena, location);
}
