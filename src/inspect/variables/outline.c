/* Blanks what is not code, and then finds where each statement ends. The inspector's child. */
#include "inspect/variables/outline.h"

#include <ctype.h>
#include <string.h>

enum { CONTINUATION_COLUMN = 5 };

/* It stands for the end of a line whose statement goes on in the next. */
enum { SOFT_BREAK = '\v' };

/* A head is followed by the statement that it controls. */
static const char heads[] = "if else elseif for while switch where forall";
static const char jumps[] = "do case default goto go return break continue cycle exit select "
                            "selectcase try catch throw";

const char *mg_outline_skip_name(const char *at)
{
    while (isalnum((unsigned char)*at) || *at == '_')
        at++;
    return at;
}

const char *mg_outline_skip_spaces(const char *at)
{
    while (isspace((unsigned char)*at))
        at++;
    return at;
}

const char *mg_outline_skip_brackets(const char *at)
{
    for (int depth = 0; *at; at++) {
        depth += (*at == '(' || *at == '[') - (*at == ')' || *at == ']');
        if (depth <= 0)
            return at + 1;
    }
    return at;
}

bool mg_outline_is_among(const char *at, const char *words)
{
    size_t length = (size_t)(mg_outline_skip_name(at) - at);

    for (; *words; words = mg_outline_skip_spaces(strchrnul(words, ' ')))
        if (strcspn(words, " ") == length && strncasecmp(words, at, length) == 0)
            return true;
    return false;
}

static char *blank(char *at, const char *end)
{
    for (; at < end; at++)
        *at = *at == '\n' ? '\n' : ' ';
    return at;
}

/* A string that is not closed ends with its line. */
static char *blank_string(char *quote, bool has_escapes)
{
    char *end = quote + 1;

    while (*end && *end != *quote && *end != '\n')
        end += 1 + (has_escapes && end[0] == '\\' && end[1]);
    return blank(quote + 1, end) + (*end == *quote);
}

static void clean_c(char *at)
{
    while (*at) {
        if (at[0] == '/' && at[1] == '/') {
            at = blank(at, strchrnul(at, '\n'));
        } else if (at[0] == '/' && at[1] == '*') {
            const char *end = strstr(at + 2, "*/");

            at = blank(at, end ? end + 2 : at + strlen(at));
        } else if (*at == '"' || *at == '\'') {
            at = blank_string(at, true);
        } else if (at[0] == '\\' && at[1] == '\n') {
            *at++ = ' ';
            *at++ = SOFT_BREAK;
        } else {
            at++;
        }
    }
}

/* Joins the lines from the last code before `at` up to `at`, or up to the next code after it. */
static void join_back(const char *start, char *at)
{
    for (; at > start && isspace((unsigned char)at[-1]); at--)
        at[-1] = at[-1] == '\n' ? SOFT_BREAK : at[-1];
}

static void clean_fortran(char *start, bool is_fixed)
{
    bool is_continued = false;

    for (char *at = start, *line = start; *at;) {
        if (*at == '\n') {
            line = ++at;
        } else if (is_fixed && at == line + CONTINUATION_COLUMN &&
                   strspn(line, " ") == CONTINUATION_COLUMN && *at != '0') {
            join_back(start, at);
            *at++ = ' ';
        } else if (*at == '!' || (is_fixed && at == line && strchr("cC*", *at))) {
            at = blank(at, strchrnul(at, '\n'));
        } else if (*at == '&' || isspace((unsigned char)*at)) {
            is_continued |= *at == '&';
            *at++ = ' ';
        } else {
            if (is_continued)
                join_back(start, at);
            is_continued = false;
            *at = (char)tolower((unsigned char)*at);
            at = *at == '"' || *at == '\'' ? blank_string(at, false) : at + 1;
        }
    }
}

/* Fortran may put a number or a name before a statement, and C a name. */
static const char *skip_label(const char *at)
{
    const char *end = mg_outline_skip_spaces(mg_outline_skip_name(at));

    if (end[0] == ':' && end[1] != ':')
        return mg_outline_skip_spaces(end + 1);
    return isdigit((unsigned char)*at) ? end : at;
}

static const char *find_end(const char *at, bool is_c)
{
    const char *after_word = mg_outline_skip_spaces(mg_outline_skip_name(at));

    if (*at == '#')
        return strchrnul(at, '\n');
    if (*at == '{' || *at == '}')
        return at + 1;
    if (mg_outline_is_among(at, heads) || (is_c && mg_outline_is_among(at, "do")))
        return *after_word == '(' ? mg_outline_skip_brackets(after_word) : mg_outline_skip_name(at);
    while (*at && !strchr(is_c ? ";{}" : ";\n", *at))
        at = *at == '(' && is_c ? mg_outline_skip_brackets(at) : at + 1;
    return at;
}

struct mg_outline mg_outline_make(struct mg_arena *arena, const char *source, enum mg_syntax syntax)
{
    struct mg_outline outline = { 0 };
    char *code = mg_arena_text(arena, source);
    uint32_t line = 1;

    if (syntax == MG_SYNTAX_C)
        clean_c(code);
    else
        clean_fortran(code, syntax == MG_SYNTAX_FIXED_FORM);
    for (const char *at = code; *at;) {
        if (isspace((unsigned char)*at) || *at == ';') {
            line += *at == '\n' || *at == SOFT_BREAK;
            at++;
            continue;
        }
        const char *end = find_end(at, syntax == MG_SYNTAX_C);
        char *text = MG_NEW(arena, char, (size_t)(end - at) + 1);
        struct mg_outline_statement *statement = MG_PUSH(arena, outline.statements);

        statement->text = text;
        statement->first_line = line;
        statement->is_control = skip_label(at) != at || mg_outline_is_among(at, heads) ||
                                mg_outline_is_among(at, jumps);
        for (; at < end; at++) {
            line += *at == '\n' || *at == SOFT_BREAK;
            *text++ = isspace((unsigned char)*at) ? ' ' : *at;
        }
        statement->last_line = line;
    }
    return outline;
}
