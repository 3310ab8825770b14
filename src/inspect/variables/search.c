/* Searches a frame's scopes and a module's static variables. The inspector's child.

   An optimiser lets variables and nameless temporaries share a place on the stack. So a variable
   there is accused only if it is surely alive: the source of the call names it, or its function was
   compiled without optimisation. */
#include "inspect/variables/search.h"

#include "calls/predefined.h"
#include "inspect/symbols/symbol_name.h"
#include "inspect/variables/influence.h"
#include "inspect/variables/statement.h"
#include "inspect/variables/types.h"
#include "record/op.h"

#include <dwarf.h>
#include <stdio.h>
#include <string.h>

/* Static variables beyond this much debug information get only their size checked. */
enum { MOST_INDEXED_BYTES = 64 << 20, MOST_NESTING = 64 };

struct static_variable {
    uint64_t address;
    Dwarf_Die die;
};

struct mg_statics {
    const struct mg_binary *binary;
    MG_LIST(struct static_variable) all;
};

/* One inquiry. */
struct job {
    struct mg_variable_search *search;
    struct mg_binary *binary;
    struct mg_debug_info *info;
    struct mg_dwarf_frame frame;
    struct mg_inquiry_reply *reply;
    struct mg_arena arena;
    MG_LIST(const char *) statements; /* of the function, and then of each that is inlined there */
    bool is_acquitted;
};

/* Where a variable is declared, relative to the frame's instruction. */
struct scope {
    int depth;
    size_t inlinings;
    bool is_open;
};

static enum mg_inquiry_result compare(const struct mg_inquiry_piece *piece, struct mg_scalar scalar,
                                      bool is_fortran)
{
    if (scalar.kind == MG_SCALAR_ANY)
        return MG_INQUIRY_FITS;
    if (scalar.bytes != piece->scalar_bytes ||
        (scalar.kind == MG_SCALAR_REAL) != (piece->kind == MG_SCALAR_REAL))
        return MG_INQUIRY_TYPE_DIFFERS;

    /* C keeps Fortran's logicals in integers. */
    return scalar.kind == piece->kind || scalar.kind == MG_SCALAR_INTEGER ||
                   (piece->kind == MG_SCALAR_LOGICAL && !is_fortran)
               ? MG_INQUIRY_FITS
               : MG_INQUIRY_SIGN_DIFFERS;
}

/* Characters often stand for bytes. They do not if there is one for each number of the variable. */
static bool stands_for_bytes(const struct mg_inquiry_request *request,
                             const struct mg_inquiry_reply *variable, struct mg_scalar scalar)
{
    return scalar.bytes == 1 || request->start != variable->start ||
           (request->end - request->start) * scalar.bytes != variable->end - variable->start;
}

/* Completes a reply that has the bounds of a variable whose items start at `start`. */
static void judge(struct job *job, Dwarf_Die *variable, Dwarf_Die *type, uint64_t start,
                  struct mg_inquiry_reply *reply)
{
    const struct mg_inquiry_request *request = job->frame.request;

    reply->result = MG_INQUIRY_FITS;
    snprintf(reply->name, sizeof reply->name, "%s", dwarf_diename(variable));
    for (uint32_t i = 0; i < request->piece_count && i < MG_INQUIRY_PIECES; i++) {
        const struct mg_inquiry_piece *piece = &request->pieces[i];

        if (piece->address < start || (reply->end && piece->address >= reply->end))
            continue;
        struct mg_scalar scalar = mg_dwarf_scalar_at(&job->frame, type, piece->address - start);
        enum mg_inquiry_result result = compare(piece, scalar, mg_dwarf_is_fortran(variable));

        if (result <= reply->result ||
            (piece->kind == MG_SCALAR_CHARACTER && stands_for_bytes(request, reply, scalar)))
            continue;
        reply->result = result;
        reply->piece = i;
        snprintf(reply->type_name, sizeof reply->type_name, "%s", scalar.name);
    }
}

/* Without optimisation, Clang gives each variable a place of its own. GCC does so in a function's
   outermost scope, unless it protects the stack. */
static bool has_own_place(struct job *job, struct scope scope)
{
    Dwarf_Die unit, *function = &job->frame.function;
    Dwarf_Attribute attribute;
    const char *producer = dwarf_diecu(function, &unit, NULL, NULL)
                               ? dwarf_formstring(dwarf_attr(&unit, DW_AT_producer, &attribute))
                               : NULL;

    if (producer && strstr(producer, "clang version"))
        return !dwarf_hasattr(function, DW_AT_call_all_calls) &&
               !dwarf_hasattr(function, DW_AT_GNU_all_call_sites);
    if (!producer || scope.depth > 0 || !strstr(producer, "GNU ") || !strstr(producer, " -g") ||
        strstr(producer, " -fstack-protector"))
        return false;
    for (const char *level = producer; (level = strstr(level, " -O")); level++)
        if (level[strlen(" -O")] != '0')
            return false;
    return true;
}

static const char *statement_in(const struct job *job, struct scope scope)
{
    return scope.inlinings < job->statements.count ? job->statements.items[scope.inlinings] : "";
}

/* Any variable at the buffer's address that suits the call acquits it: the optimiser may have
   merged two calls into one. */
static void consider_holder(struct job *job, Dwarf_Die *variable, struct scope scope)
{
    const struct mg_inquiry_request *request = job->frame.request;
    struct mg_dwarf_place place;
    Dwarf_Die type;

    if (!mg_dwarf_locate(&job->frame, variable, &place) || place.is_value ||
        !mg_dwarf_type_of(variable, &type) ||
        (place.is_indirect && dwarf_tag(variable) == DW_TAG_formal_parameter))
        return;
    struct mg_inquiry_reply reply = { .start = place.word,
                                      .end = place.word + mg_dwarf_type_bytes(&job->frame, &type) };

    if (request->start < reply.start || request->start >= reply.end || reply.end > request->cfa)
        return;
    judge(job, variable, &type, reply.start, &reply);
    job->is_acquitted = reply.result == MG_INQUIRY_FITS && request->end <= reply.end;
    if (job->is_acquitted || (scope.is_open && place.is_fixed &&
                              ((!place.is_indirect && has_own_place(job, scope)) ||
                               mg_statement_names(statement_in(job, scope), dwarf_diename(variable),
                                                  mg_dwarf_is_fortran(variable)))))
        *job->reply = reply;
}

/* Allocated memory has no declared type. So the source of the call must pass the pointer without a
   cast, and name the datatype. */
static void consider_pointer(struct job *job, Dwarf_Die *variable, struct scope scope)
{
    const struct mg_inquiry_request *request = job->frame.request;
    const char *statement = statement_in(job, scope),
               *datatype = mg_basic_type_name(request->basic_type);
    struct mg_dwarf_place place;
    uint64_t address;
    Dwarf_Die item;

    if (scope.is_open && datatype &&
        mg_statement_passes(statement, dwarf_diename(variable), mg_dwarf_is_fortran(variable)) &&
        mg_statement_names(statement, datatype, true) &&
        mg_dwarf_locate(&job->frame, variable, &place) &&
        mg_dwarf_follow(&job->frame, variable, place, &address, &item) &&
        address == request->start) {
        judge(job, variable, &item, address, job->reply);
        job->is_acquitted = job->reply->result == MG_INQUIRY_FITS;
    }
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by MOST_NESTING */
static void search_scope(struct job *job, Dwarf_Die *parent, struct scope scope)
{
    Dwarf_Die die;

    for (int end = scope.depth > MOST_NESTING || dwarf_child(parent, &die);
         !end && !job->is_acquitted; end = dwarf_siblingof(&die, &die)) {
        int tag = dwarf_tag(&die);

        if (tag == DW_TAG_lexical_block || tag == DW_TAG_inlined_subroutine)
            search_scope(job, &die,
                         (struct scope){ scope.depth + 1,
                                         scope.inlinings + (tag == DW_TAG_inlined_subroutine),
                                         dwarf_haspc(&die, job->frame.pc) > 0 });
        else if ((tag != DW_TAG_variable && tag != DW_TAG_formal_parameter) || !dwarf_diename(&die))
            continue;
        else if (job->frame.request->kind == MG_INQUIRY_STACK)
            consider_holder(job, &die, scope);
        else
            consider_pointer(job, &die, scope);
    }
}

/* The members of a common block are left out, since each unit may declare them differently. */
/* NOLINTNEXTLINE(misc-no-recursion): bounded by MOST_NESTING */
static void index_statics(struct mg_arena *arena, struct mg_statics *statics, Dwarf_Die *parent,
                          int depth)
{
    Dwarf_Die die;

    for (int end = depth > MOST_NESTING || dwarf_child(parent, &die); !end;
         end = dwarf_siblingof(&die, &die)) {
        int tag = dwarf_tag(&die);
        uint64_t address = tag == DW_TAG_variable ? mg_dwarf_static_address(&die) : 0;

        if (address && dwarf_diename(&die))
            *MG_PUSH(arena, statics->all) = (struct static_variable){ address, die };
        else if (tag == DW_TAG_subprogram || tag == DW_TAG_lexical_block ||
                 tag == DW_TAG_namespace || tag == DW_TAG_module ||
                 tag == DW_TAG_inlined_subroutine)
            index_statics(arena, statics, &die, depth + 1);
    }
}

static struct mg_statics *statics_of(struct job *job)
{
    struct mg_arena *arena = &job->search->binaries.arena;
    Dwarf_CU *cursor = NULL;
    Dwarf_Die unit;

    MG_EACH (statics, job->search->statics)
        if (statics->binary == job->binary)
            return statics;
    struct mg_statics *statics = MG_PUSH(arena, job->search->statics);

    statics->binary = job->binary;
    while (job->info->dwarf &&
           dwarf_get_units(job->info->dwarf, cursor, &cursor, NULL, NULL, &unit, NULL) == 0 &&
           unit.addr && dwarf_dieoffset(&unit) < MOST_INDEXED_BYTES)
        index_statics(arena, statics, &unit, 0);
    return statics;
}

/* The size is the symbol's, which covers a whole common block or EQUIVALENCE. The type is checked
   only if the symbol holds one variable. */
static void search_statics(struct job *job)
{
    const struct mg_symbol_table *table = mg_binary_symbols(&job->search->binaries, job->binary);
    const struct mg_symbol *symbol = mg_symbol_table_at(table, job->frame.pc);
    struct mg_inquiry_reply *reply = job->reply;
    Dwarf_Die *variable = NULL, type;

    if (!symbol) {
        reply->result = job->info->dwarf ? MG_INQUIRY_UNKNOWN : MG_INQUIRY_FUTILE;
        return;
    }
    reply->result = MG_INQUIRY_FITS;
    reply->start = symbol->range.start + job->frame.bias;
    reply->end = symbol->range.end + job->frame.bias;
    snprintf(reply->name, sizeof reply->name, "%s",
             mg_symbol_name(&job->arena, symbol->name, table->has_fortran));
    struct mg_statics *statics = statics_of(job);

    MG_EACH (each, statics->all) {
        if (each->address < symbol->range.start || each->address >= symbol->range.end)
            continue;
        if (each->address > symbol->range.start ||
            (variable && strcmp(dwarf_diename(variable), dwarf_diename(&each->die)) != 0))
            return;
        variable = &each->die;
    }
    if (variable && mg_dwarf_type_of(variable, &type) &&
        mg_dwarf_type_bytes(&job->frame, &type) == reply->end - reply->start)
        judge(job, variable, &type, reply->start, reply);
}

/* Narrows a function to the innermost one that is inlined there at `pc`. */
static void find_inlined(Dwarf_Die *function, uint64_t pc)
{
    Dwarf_Die die;

    for (int end = dwarf_child(function, &die), depth = 0; !end && depth < MOST_NESTING;) {
        int tag = dwarf_tag(&die);

        if ((tag != DW_TAG_lexical_block && tag != DW_TAG_inlined_subroutine) ||
            dwarf_haspc(&die, pc) <= 0) {
            end = dwarf_siblingof(&die, &die);
            continue;
        }
        if (tag == DW_TAG_inlined_subroutine)
            *function = die;
        end = dwarf_child(&die, &die);
        depth++;
    }
}

/* The calls must all be in one function. */
static bool ignores_source(struct job *job)
{
    const struct mg_inquiry_request *request = job->frame.request;
    uint32_t lines[MG_INQUIRY_PIECES], count = 0;
    const char *file = NULL;
    Dwarf_Die first, function;

    for (; count < request->piece_count && count < MG_INQUIRY_PIECES; count++) {
        uint64_t pc = request->pieces[count].address - 1 - job->frame.bias;
        struct mg_location call = { 0 };

        if (!mg_debug_info_function(job->info, pc, &function))
            return false;
        find_inlined(&function, pc);
        mg_debug_info_add_sources(job->info, pc, &job->arena, &call);
        if (call.sources.count == 0 || !call.sources.items[0].file ||
            (file &&
             (function.addr != first.addr || strcmp(file, call.sources.items[0].file) != 0)))
            return false;
        first = function;
        file = call.sources.items[0].file;
        lines[count] = call.sources.items[0].line;
    }
    return file && mg_influence_is_absent(&job->arena, &first, file, lines, count);
}

static void search_frame(struct job *job)
{
    enum mg_inquiry_kind kind = job->frame.request->kind;
    struct mg_location call = { 0 };

    if (!job->info->dwarf)
        job->reply->result = MG_INQUIRY_FUTILE;
    if (!mg_debug_info_function(job->info, job->frame.pc, &job->frame.function))
        return;
    if (kind == MG_INQUIRY_SOURCE) {
        job->reply->result = ignores_source(job) ? MG_INQUIRY_IGNORES_SOURCE : MG_INQUIRY_UNKNOWN;
        return;
    }
    mg_debug_info_add_sources(job->info, job->frame.pc, &job->arena, &call);
    for (size_t i = call.sources.count; i > 0; i--)
        *MG_PUSH(&job->arena, job->statements) =
            mg_statement_read(&job->arena, &call.sources.items[i - 1]);
    search_scope(job, &job->frame.function, (struct scope){ .is_open = true });
    if (kind != MG_INQUIRY_POINTER || job->reply->result != MG_INQUIRY_UNKNOWN ||
        call.sources.count == 0)
        return;
    struct mg_statics *statics = statics_of(job);

    MG_EACH (each, statics->all)
        if (!job->is_acquitted)
            consider_pointer(job, &each->die, (struct scope){ 0, call.sources.count - 1, true });
}

void mg_variables_search(struct mg_variable_search *search, const struct mg_location *location,
                         const struct mg_inquiry_request *request, struct mg_inquiry_reply *reply)
{
    bool is_static = request->kind == MG_INQUIRY_STATIC;
    uint64_t address = is_static ? request->start : request->return_address - 1;
    struct job job = { .search = search,
                       .binary = mg_binaries_get(&search->binaries, location, search->peek.pid),
                       .frame = { .request = request,
                                  .peek = &search->peek,
                                  .pc = location->offset,
                                  .bias = address - location->offset },
                       .reply = reply };

    job.info = mg_binary_debug_info(&search->binaries, job.binary);
    if (is_static)
        search_statics(&job);
    else
        search_frame(&job);
    mg_arena_free(&job.arena);
}
