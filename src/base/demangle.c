/* Reads the names of procedures out of Fortran and C++ symbols. Any context.

   C++ follows the Itanium ABI. Only the function's own name is decoded, and types are skipped. */
#include "base/demangle.h"

#include "base/compiler.h"
#include "base/text.h"

#include <string.h>

#define DIGITS "0123456789"
#define CAPITALS "ABCDEFGHIJKLMNOPQRSTUVWXYZ"

/* A name that is being built. `length` grows even when the text has stopped fitting. */
struct output {
    char *text;
    size_t length, room;
};

static void append(struct output *out, struct mg_text part)
{
    if (out->length + part.length < out->room) {
        memcpy(out->text + out->length, part.start, part.length);
        out->text[out->length + part.length] = '\0';
    }
    out->length += part.length;
}

static void append_scoped(struct output *out, struct mg_text part)
{
    if (out->length > 0)
        append(out, mg_text_of("::"));
    append(out, part);
}

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static bool is_one_of(char character, const char *set)
{
    return character && strchr(set, character);
}

size_t mg_demangle_stem_length(const char *symbol)
{
    /* GNU puts a dot between a module and its submodule: "__solver.fast_MOD_relax". */
    const char *marker = strstr(symbol, "_MOD_");
    size_t start = marker ? (size_t)(marker - symbol) : symbol[0] == '.';

    return start + strcspn(symbol + start, ".@");
}

bool mg_demangle_fortran(const char *symbol, char *name, size_t room)
{
    /* The compilers write the programmer's names in lower case. So a capital letter or a dot ends
       the module's name, and whatever follows up to the marker is a submodule or a host. */
    static const struct {
        const char *prefix, *marker, *suffix;
    } schemes[] = {
        { "__", "_MOD_", "" }, /* GNU: __solver_MOD_relax */
        { "_QM", "P", "" },    /* LLVM: _QMsolverPrelax, _QMsolverFhostPrelax */
        { "_QF", "P", "" },    /* LLVM, outside a module: _QFhostPrelax, _QFPrelax */
        { "", "_IP_", "_" },   /* Intel, contained: host_IP_relax_, solver_mp_host_IP_relax_ */
        { "", "_mp_", "_" },   /* Intel: solver_mp_relax_ */
    };
    const char *end = symbol + strlen(symbol);

    for (size_t i = 0; i < MG_LENGTH(schemes); i++) {
        if (!starts_with(symbol, schemes[i].prefix))
            continue;
        const char *scope = symbol + strlen(schemes[i].prefix);
        const char *marker = strstr(scope, schemes[i].marker);
        if (!marker)
            continue;
        const char *procedure = marker + strlen(schemes[i].marker);
        const char *suffix = end - strlen(schemes[i].suffix);
        if (suffix <= procedure || strcmp(suffix, schemes[i].suffix) != 0)
            continue;

        struct output out = { name, 0, room };
        const char *module_end = schemes[i].suffix[0] ? strstr(scope, "_mp_") : NULL;
        if (!module_end || module_end > marker)
            module_end = marker;
        size_t length = strcspn(scope, "." CAPITALS);
        if (length > (size_t)(module_end - scope))
            length = (size_t)(module_end - scope);
        append(&out, (struct mg_text){ scope, length });
        append_scoped(&out, (struct mg_text){ procedure, (size_t)(suffix - procedure) });
        return out.length < room;
    }
    return false;
}

/* Reads an identifier after its length, as in "4Grid". It is cut short where the symbol ends. */
static struct mg_text take_identifier(const char **at)
{
    size_t length = 0;

    for (; is_one_of(**at, DIGITS); ++*at)
        length = 10 * length + (size_t)(**at - '0');
    struct mg_text identifier = { *at, strnlen(*at, length) };
    *at += identifier.length;
    return identifier;
}

static const char *skip_past(const char *at, char last)
{
    at = strchrnul(at, last);
    return *at ? at + 1 : at;
}

/* Skips one code of a type, or a whole group of them up to its closing E. */
/* NOLINTNEXTLINE(misc-no-recursion): each level takes at least one byte of the symbol */
static const char *skip_code(const char *at)
{
    if (is_one_of(at[0], DIGITS)) {
        take_identifier(&at);
        return at;
    }
    if (!at[0] || !at[1])
        return at + strlen(at);
    if (at[0] == 'L' && at[1] != '_') /* a constant: its type and its value */
        return skip_past(skip_code(at + 1), 'E');
    if (is_one_of(at[0], "AST") && is_one_of(at[1], "_" DIGITS CAPITALS))
        return skip_past(at, '_'); /* an array's size, or a reference to an earlier part */
    if (starts_with(at, "Dv") || starts_with(at, "Ut"))
        return skip_past(at, '_'); /* a vector's size, or an unnamed type */
    if (at[0] == 'D' || (is_one_of(at[0], "C_") && is_one_of(at[1], DIGITS)))
        return at + 2;

    bool is_lambda = starts_with(at, "Ul");
    if (!is_lambda && !is_one_of(at[0], "FIJNXZ"))
        return at + 1;
    for (at++; *at && *at != 'E';)
        at = skip_code(at);
    return skip_past(at, is_lambda ? '_' : 'E');
}

static void append_operator(struct output *out, const char *code)
{
    static const char *const operators[] = {
        "aS=",  "pL+=", "mI-=",  "mL*=", "dV/=", "pl+",  "mi-",  "ml*",  "dv/",
        "eq==", "ne!=", "ix[]",  "pp++", "mm--", "rm%",  "an&",  "or|",  "eo^",
        "aa&&", "oo||", "nt!",   "co~",  "rM%=", "aN&=", "oR|=", "eO^=", "gt>",
        "ge>=", "rs>>", "rS>>=", "pt->", "ng-",  "ps+",  "de*",  "ad&"
    };

    append_scoped(out, mg_text_of("operator"));
    for (size_t i = 0; i < MG_LENGTH(operators); i++)
        if (strncmp(code, operators[i], 2) == 0)
            append(out, mg_text_of(operators[i] + 2));
}

bool mg_demangle_cxx(const char *symbol, char *name, size_t room)
{
    struct output out = { name, 0, room };
    struct mg_text last = mg_text_of("");

    if (!starts_with(symbol, "_Z"))
        return false;
    const char *at = symbol + 1 + strspn(symbol + 1, "Z");
    bool nested = *at == 'N';
    if (nested)
        at += 1 + strspn(at + 1, "rVKRO"); /* the qualifiers of a member function */
    if (starts_with(at, "St")) {
        append(&out, mg_text_of("std"));
        at += 2;
    }
    do {
        at += *at == 'L'; /* static */
        if (is_one_of(*at, DIGITS)) {
            last = take_identifier(&at);
            if (!starts_with(last.start, "_GLOBAL__N")) /* the anonymous namespace */
                append_scoped(&out, last);
        } else if (*at == 'I' || *at == 'B') { /* template arguments, or an ABI tag */
            at = skip_code(at + (*at == 'B'));
        } else if (is_one_of(*at, "CD")) { /* a constructor or a destructor */
            append_scoped(&out, mg_text_of(*at == 'D' ? "~" : ""));
            append(&out, last);
            break;
        } else if (*at >= 'a' && *at <= 'z') {
            append_operator(&out, at);
            break;
        } else {
            return false;
        }
    } while (nested && *at != 'E');
    return out.length > 0 && out.length < room;
}
