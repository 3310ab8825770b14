/* Follows the names that hold what was received through a function's statements. The inspector's
   child. */
#include "inspect/variables/influence.h"

#include "inspect/variables/outline.h"
#include "inspect/variables/statement.h"
#include "inspect/variables/types.h"

#include <ctype.h>
#include <dwarf.h>
#include <string.h>

enum { NONE = -1, MOST_NAMES = 32, MOST_NESTING = 64 };

/* Calls, with the positions of their arguments. */
static const struct signature {
    const char *names;
    int sent, buffer, source, status;
} signatures[] = {
    { "MPI_Recv MPI_Recv_c", NONE, 0, 3, 6 },
    { "MPI_Irecv MPI_Irecv_c MPI_Recv_init", NONE, 0, 3, NONE },
    { "MPI_Sendrecv", 0, 5, 8, 11 },
    { "MPI_Wait", NONE, NONE, NONE, 1 },
    { "MPI_Waitall MPI_Test", NONE, NONE, NONE, 2 },
    { "MPI_Testall", NONE, NONE, NONE, 3 },
    { "MPI_Send MPI_Isend MPI_Ssend MPI_Issend MPI_Bsend MPI_Ibsend MPI_Rsend MPI_Irsend", 0, NONE,
      NONE, NONE },
};

/* Statements that start so pass nothing on to the rest of the program. */
static const char dead_ends[] =
    "printf fprintf cout cerr print write memset free delete allocate deallocate";
static const char fortran_types[] =
    "integer real double doubleprecision complex logical character type dimension";

struct call {
    const struct signature *signature; /* null if the statement makes no such call */
    const char *parenthesis;
};

enum storage {
    UNDECLARED,
    OWN,     /* no other name or function reaches it, unless the text says so */
    OBJECT,  /* likewise, but its parts may lie elsewhere */
    POINTER, /* likewise, if it is only ever given fresh memory */
    SHARED,
};

struct name {
    const char *text;
    enum storage storage;
};

struct reading {
    struct mg_arena *arena;
    Dwarf_Die *function;
    bool is_fortran;
    const struct mg_outline_statement *first, *last; /* of the calls */
    MG_LIST(struct name) names;                      /* that hold something received */
    bool has_shared_name;
};

static bool is_letter(char letter)
{
    return isalpha((unsigned char)letter) || letter == '_';
}

static struct call find_call(const char *at)
{
    for (; (at = strcasestr(at, "MPI_")); at++) {
        const char *after = mg_outline_skip_spaces(mg_outline_skip_name(at));

        for (size_t i = 0; *after == '(' && i < MG_LENGTH(signatures); i++)
            if (mg_outline_is_among(at, signatures[i].names))
                return (struct call){ &signatures[i], after };
    }
    return (struct call){ 0 };
}

/* The first of the `stops` that is not in brackets, or the end. */
static const char *find_outside_brackets(const char *at, const char *stops)
{
    while (*at && !strchr(stops, *at))
        at = *at == '(' || *at == '[' ? mg_outline_skip_brackets(at) : at + 1;
    return at;
}

/* Empty if there is none. */
static const char *argument(struct call call, int position)
{
    const char *at = call.parenthesis;

    for (int i = 0; i < position && *at && *at != ')'; i++)
        at = find_outside_brackets(at + 1, ",)");
    return position == NONE || !*at || *at == ')' ? "" : mg_outline_skip_spaces(at + 1);
}

/* Passes over a cast and an ampersand. */
static const char *name_in(const char *argument)
{
    if (*argument == '(')
        argument = mg_outline_skip_spaces(mg_outline_skip_brackets(argument));
    return *argument == '&' ? mg_outline_skip_spaces(argument + 1) : argument;
}

/* What follows a name with its subscripts. */
static const char *skip_element(const char *at)
{
    at = mg_outline_skip_spaces(mg_outline_skip_name(at));
    while (*at == '(' || *at == '[')
        at = mg_outline_skip_spaces(mg_outline_skip_brackets(at));
    return at;
}

static bool begins_with(const char *text, const char *prefix)
{
    return text && strncmp(text, prefix, strlen(prefix)) == 0;
}

static enum storage storage_of(Dwarf_Die *variable)
{
    Dwarf_Die type;

    if (dwarf_tag(variable) != DW_TAG_variable || dwarf_hasattr(variable, DW_AT_declaration) ||
        !mg_dwarf_type_of(variable, &type))
        return SHARED;
    switch (dwarf_tag(&type)) {
    case DW_TAG_pointer_type:
        return mg_dwarf_is_fortran(variable) ? OWN : POINTER;
    case DW_TAG_reference_type:
    case DW_TAG_rvalue_reference_type:
        return SHARED;
    case DW_TAG_structure_type:
    case DW_TAG_class_type:
        return begins_with(dwarf_diename(&type), "vector<") ||
                       begins_with(dwarf_diename(&type), "array<")
                   ? OWN
                   : OBJECT;
    default:
        return OWN;
    }
}

/* Of several variables with the name, the least certain counts. */
/* NOLINTNEXTLINE(misc-no-recursion): bounded by MOST_NESTING */
static enum storage find_storage(Dwarf_Die *scope, const char *name, int depth)
{
    enum storage worst = UNDECLARED;
    Dwarf_Die die;

    for (int end = depth > MOST_NESTING || dwarf_child(scope, &die); !end;
         end = dwarf_siblingof(&die, &die)) {
        enum storage storage = UNDECLARED;

        if (dwarf_tag(&die) == DW_TAG_lexical_block)
            storage = find_storage(&die, name, depth + 1);
        else if (dwarf_diename(&die) && strcmp(dwarf_diename(&die), name) == 0)
            storage = storage_of(&die);
        worst = storage > worst ? storage : worst;
    }
    return worst;
}

/* `is_whole` says that the variable itself is meant, and nothing that it leads to. */
static void add_name(struct reading *reading, const char *at, bool is_whole)
{
    const char *text =
        mg_arena_printf(reading->arena, "%.*s", (int)(mg_outline_skip_name(at) - at), at);
    enum storage storage = find_storage(reading->function, text, 0);

    reading->has_shared_name |= storage == UNDECLARED || storage == SHARED ||
                                (storage == OBJECT && !is_whole) ||
                                reading->names.count == MOST_NAMES;
    MG_EACH (name, reading->names)
        if (strcmp(name->text, text) == 0)
            return;
    if (reading->names.count < MOST_NAMES)
        *MG_PUSH(reading->arena, reading->names) = (struct name){ text, storage };
}

/* It may be `a`, `&a`, `&a[i]`, `a + i`, `a(i)` or `a.data()`. Returns false for any other form. */
static bool add_argument(struct reading *reading, const char *argument)
{
    const char *name = name_in(argument), *end = skip_element(name);

    if (!*argument ||
        mg_outline_is_among(name, "MPI_STATUS_IGNORE MPI_STATUSES_IGNORE NULL nullptr"))
        return true;
    if (begins_with(end, ".data()"))
        end = skip_element(end + 1);
    if (*end == '+' && !reading->is_fortran)
        end = skip_element(mg_outline_skip_spaces(end + 1));
    if (!is_letter(*name) || (*end != ',' && *end != ')'))
        return false;
    add_name(reading, name,
             reading->is_fortran ||
                 (*argument == '&' && end == mg_outline_skip_spaces(mg_outline_skip_name(name))));
    return true;
}

static const char *skip_namespace(const char *text)
{
    return begins_with(text, "std::") ? text + strlen("std::") : text;
}

/* In C, a type is followed by a name. */
static bool is_declaration(const struct reading *reading,
                           const struct mg_outline_statement *statement)
{
    const char *at = skip_namespace(statement->text);

    if (statement->is_control || !is_letter(*at))
        return false;
    if (reading->is_fortran)
        return mg_outline_is_among(at, fortran_types) && *skip_element(at) != '=';
    at = mg_outline_skip_name(at);
    if (at[0] == '<' && is_letter(at[1]) && strchr(at, '>'))
        at = strchr(at, '>') + 1;
    return is_letter(at[strspn(at, " *")]);
}

/* The name that is declared or assigned in the part of a statement that holds `mention`; or null.
 */
static const char *find_target(const struct reading *reading,
                               const struct mg_outline_statement *statement, const char *mention)
{
    const char *at = statement->text, *target = NULL;

    if (!is_declaration(reading, statement)) {
        const char *after = skip_element(at);

        after += *after && strchr("+-*", *after);
        return !statement->is_control && is_letter(*at) && after[0] == '=' && after[1] != '=' &&
                       after[1] != '>'
                   ? at
                   : NULL;
    }
    while (*at && at <= mention) {
        if (is_letter(*at)) {
            target = at;
            at = skip_element(at);
        } else if (*at == '&') {
            return NULL;
        } else {
            at = *at == '=' ? find_outside_brackets(at, ",") : at + 1;
        }
    }
    return target;
}

static bool is_outside_brackets(const char *text, const char *mention)
{
    while (text < mention)
        text = *text == '(' || *text == '[' ? mg_outline_skip_brackets(text) : text + 1;
    return text == mention;
}

static bool asks_for_size(const char *text, const char *mention)
{
    const char *before = mention;

    while (before > text && strchr(" (*", before[-1]))
        before--;
    while (before > text && is_letter(before[-1]))
        before--;
    return mg_outline_is_among(before, "sizeof") ||
           begins_with(mg_outline_skip_name(mention), ".size()");
}

/* A pointer may be given fresh memory, and its items any value. */
static bool may_be_assigned(const struct name *name, const char *mention)
{
    const char *after = mg_outline_skip_spaces(mg_outline_skip_name(mention));

    if (begins_with(skip_element(mention), "=>"))
        return false;
    return name->storage != POINTER || *after != '=' || strstr(after, "alloc(") ||
           mg_outline_is_among(mg_outline_skip_spaces(after + 1), "new NULL nullptr");
}

/* What is sent between the calls may change what the other ranks send. */
static bool is_harmless(struct reading *reading, const struct mg_outline_statement *statement,
                        struct name name, const char *mention)
{
    const char *text = statement->text, *target = find_target(reading, statement, mention);
    struct call call = find_call(text);

    if (asks_for_size(text, mention))
        return true;
    if (call.signature)
        return mention == name_in(argument(call, call.signature->buffer)) ||
               mention == name_in(argument(call, call.signature->status)) ||
               (mention == name_in(argument(call, call.signature->sent)) &&
                (statement < reading->first || statement > reading->last));
    if (mention == target)
        return may_be_assigned(&name, mention);
    if (!target)
        return mg_outline_is_among(skip_namespace(text), dead_ends);
    if (!is_outside_brackets(text, mention) || strpbrk(target, "&|?") || strchr(mention, '=') ||
        strchr(target, '=') != strrchr(target, '='))
        return false;
    add_name(reading, target, true);
    return true;
}

static bool leaves_alone(struct reading *reading, const struct mg_outline_statement *statement,
                         struct name name)
{
    const char *text = statement->text;

    for (const char *at = text; *at; at += !is_letter(*at) ? 1 : mg_outline_skip_name(at) - at)
        if (mg_outline_is_among(at, name.text) && !is_harmless(reading, statement, name, at))
            return false;
    return true;
}

/* A macro may hide a use, so those count wherever they are. */
static bool all_leave_alone(struct reading *reading, const struct mg_outline *outline,
                            const struct mg_outline_statement *from,
                            const struct mg_outline_statement *to)
{
    for (size_t i = 0; i < reading->names.count; i++)
        MG_EACH (statement, outline->statements)
            if (((statement >= from && statement <= to) || statement->text[0] == '#') &&
                !leaves_alone(reading, statement, reading->names.items[i]))
                return false;
    return true;
}

/* Sets `first` and `last`. Returns false if a line shows none of the known calls. */
static bool find_calls(struct reading *reading, const struct mg_outline *outline, uint32_t line)
{
    bool is_found = false;

    MG_EACH (statement, outline->statements) {
        if (line < statement->first_line || line > statement->last_line ||
            !find_call(statement->text).signature)
            continue;
        is_found = true;
        if (!reading->first || statement < reading->first)
            reading->first = statement;
        if (!reading->last || statement > reading->last)
            reading->last = statement;
    }
    return is_found;
}

/* Whether nothing runs between the receives, and no variable chooses a later source. */
static bool are_fixed(const struct reading *reading, const struct mg_outline_statement *start)
{
    if (reading->first > start && reading->first[-1].is_control && !reading->is_fortran)
        return false;
    for (const struct mg_outline_statement *at = reading->first; at <= reading->last; at++) {
        struct call call = find_call(at->text);
        const char *source = call.signature ? argument(call, call.signature->source) : NULL;

        if (!source || at->is_control ||
            (at > reading->first && *source &&
             (!isdigit((unsigned char)*source) || *skip_element(source) != ',')))
            return false;
    }
    return true;
}

/* The statement with the function's closing brace. In Fortran, it takes in the procedures that the
   function contains, since they see its variables. */
static const struct mg_outline_statement *find_function_end(const struct reading *reading,
                                                            const struct mg_outline *outline,
                                                            const struct mg_outline_statement *at,
                                                            bool *contains)
{
    const struct mg_outline_statement *last =
        outline->statements.items + outline->statements.count - 1;

    for (int depth = 0; at < last; at++) {
        const char *text = at->text;

        depth += (*text == '{') - (*text == '}');
        *contains |= reading->is_fortran && mg_outline_is_among(text, "contains");
        if (at > reading->last &&
            (reading->is_fortran ? !*contains && begins_with(text, "end subroutine")
                                 : *text == '}' && depth <= 0))
            break;
    }
    return at;
}

/* Whether every way from the first call leads to the last, before any text that follows it. */
static bool is_unavoidable(const struct reading *reading)
{
    int open_blocks = 0;

    for (const struct mg_outline_statement *at = reading->first; at <= reading->last; at++) {
        const char *text = at->text;

        if (at->is_control &&
            (at + 1 >= reading->last || !mg_outline_is_among(text, "if for while do")))
            return false;
        if (*text == '{' || (reading->is_fortran && mg_outline_is_among(text, "then do")))
            open_blocks++;
        else if (*text == '}' ||
                 (reading->is_fortran && mg_outline_is_among(text, "end endif enddo")))
            open_blocks -= open_blocks > 0;
    }
    return open_blocks == 0;
}

static enum mg_syntax syntax_of(Dwarf_Die *function)
{
    Dwarf_Die unit;
    Dwarf_Attribute attribute;
    const char *producer = dwarf_diecu(function, &unit, NULL, NULL)
                               ? dwarf_formstring(dwarf_attr(&unit, DW_AT_producer, &attribute))
                               : NULL;

    if (!mg_dwarf_is_fortran(function))
        return MG_SYNTAX_C;
    return producer && strstr(producer, "-ffixed-form") ? MG_SYNTAX_FIXED_FORM
                                                        : MG_SYNTAX_FREE_FORM;
}

bool mg_influence_is_absent(struct mg_arena *arena, Dwarf_Die *function, const char *file,
                            const uint32_t *lines, size_t count)
{
    struct reading reading = { .arena = arena,
                               .function = function,
                               .is_fortran = mg_dwarf_is_fortran(function) };
    const char *source = mg_statement_read_file(arena, file);
    bool goes_back = false, contains = false;
    int first_line;

    if (!source || count == 0 || dwarf_decl_line(function, &first_line) != 0)
        return false;
    struct mg_outline outline = mg_outline_make(arena, source, syntax_of(function));
    const struct mg_outline_statement *start = outline.statements.items;

    for (size_t i = 0; i < count; i++) {
        if (!find_calls(&reading, &outline, lines[i]))
            return false;
        goes_back |= i > 0 && lines[i] <= lines[i - 1];
    }
    for (const struct mg_outline_statement *at = reading.first; at <= reading.last; at++) {
        struct call call = find_call(at->text);

        if (call.signature && !(add_argument(&reading, argument(call, call.signature->buffer)) &&
                                add_argument(&reading, argument(call, call.signature->status))))
            return false;
    }
    while (start < reading.first && start->last_line < (uint32_t)first_line)
        start++;
    if (!goes_back && are_fixed(&reading, start))
        return all_leave_alone(&reading, &outline, reading.first, reading.last);
    const struct mg_outline_statement *end =
        find_function_end(&reading, &outline, start, &contains);

    return all_leave_alone(&reading, &outline, start,
                           goes_back || contains || !is_unavoidable(&reading) ? end
                                                                              : reading.last) &&
           !reading.has_shared_name;
}
