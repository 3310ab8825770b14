/* The source text of a call, as evidence of which variables it uses. The inspector's child. */
#pragma once

#include "snapshot/model/location.h"

/* The whole file, or null. */
const char *mg_statement_read_file(struct mg_arena *arena, const char *path);

/* The line, and its neighbours as far as its parentheses reach. Empty if it cannot be read. */
const char *mg_statement_read(struct mg_arena *arena, const struct mg_source *source);

/* Whether the text has the name as a word of its own, and not as a member of something. */
bool mg_statement_names(const char *text, const char *name, bool ignores_case);

/* Whether an argument starts with the name, so that no cast changes its type. */
bool mg_statement_passes(const char *text, const char *name, bool ignores_case);
