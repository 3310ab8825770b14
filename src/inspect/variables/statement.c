/* Cuts a statement out of a source file, and finds names in it. The inspector's child. */
#include "inspect/variables/statement.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

enum { MOST_FILE_BYTES = 16 << 20, MOST_CONTINUATIONS = 8 };

const char *mg_statement_read_file(struct mg_arena *arena, const char *path)
{
    struct stat status;

    if (!path || stat(path, &status) != 0 || !S_ISREG(status.st_mode) ||
        status.st_size > MOST_FILE_BYTES)
        return NULL;
    FILE *file = fopen(path, "re");

    if (!file)
        return NULL;
    char *text = MG_NEW(arena, char, (size_t)status.st_size + 1);

    text[fread(text, 1, (size_t)status.st_size, file)] = '\0';
    fclose(file);
    return text;
}

static int count_unclosed(const char *start, const char *end)
{
    int unclosed = 0;

    for (; start < end; start++)
        unclosed += (*start == '(') - (*start == ')');
    return unclosed;
}

static const char *next_line(const char *at)
{
    at = strchrnul(at, '\n');
    return at + (*at != '\0');
}

/* A call over several lines is given its first line in C, and its last in Fortran. */
const char *mg_statement_read(struct mg_arena *arena, const struct mg_source *source)
{
    const char *text = mg_statement_read_file(arena, source->file), *start = text;

    if (!text || source->line == 0)
        return "";
    for (uint32_t line = 1; line < source->line && *start; line++)
        start = next_line(start);
    const char *end = next_line(start);

    for (int i = 0; i < MOST_CONTINUATIONS; i++) {
        int unclosed = count_unclosed(start, end);

        if (unclosed > 0)
            end = next_line(end);
        if (unclosed < 0 && start > text)
            for (start--; start > text && start[-1] != '\n';)
                start--;
    }
    return mg_arena_printf(arena, "%.*s", (int)(end - start), start);
}

static bool is_of_a_name(char letter)
{
    return isalnum((unsigned char)letter) || letter == '_';
}

/* The next mention from `at` on, or null. */
static const char *find(const char *text, const char *at, const char *name, bool ignores_case)
{
    for (; name[0] && (at = ignores_case ? strcasestr(at, name) : strstr(at, name)); at++)
        if (!is_of_a_name(at[strlen(name)]) &&
            (at == text || !(is_of_a_name(at[-1]) || strchr(".>%", at[-1]))))
            return at;
    return NULL;
}

bool mg_statement_names(const char *text, const char *name, bool ignores_case)
{
    return find(text, text, name, ignores_case);
}

bool mg_statement_passes(const char *text, const char *name, bool ignores_case)
{
    for (const char *at = text; (at = find(text, at, name, ignores_case)); at++) {
        const char *before = at;

        while (before > text + 1 && (isspace((unsigned char)before[-1]) || before[-1] == '&'))
            before--;
        if (before > text + 1 &&
            (before[-1] == ',' || (before[-1] == '(' && !strchr(">)", before[-2]))))
            return true;
    }
    return false;
}
