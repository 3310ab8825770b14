/* Cuts C, C++ or Fortran source text into statements. The inspector's child. */
#pragma once

#include "base/arena.h"

#include <stdbool.h>
#include <stdint.h>

enum mg_syntax { MG_SYNTAX_C, MG_SYNTAX_FREE_FORM, MG_SYNTAX_FIXED_FORM };

/* A brace is a statement. So is the head of a branch or loop, such as `if (done)`. */
struct mg_outline_statement {
    const char *text; /* on one line, without comments or the content of strings; Fortran's is in
                         lower case */
    uint32_t first_line, last_line;
    bool is_control; /* it may choose the statement that runs next */
};

struct mg_outline {
    MG_LIST(struct mg_outline_statement) statements;
};

struct mg_outline mg_outline_make(struct mg_arena *arena, const char *source,
                                  enum mg_syntax syntax);

/* What follows the name at `at`, the spaces there, or the bracket that opens there. */
const char *mg_outline_skip_name(const char *at);
const char *mg_outline_skip_spaces(const char *at);
const char *mg_outline_skip_brackets(const char *at);

/* Whether the name at `at` is one of the words, which are separated by spaces. */
bool mg_outline_is_among(const char *at, const char *words);
