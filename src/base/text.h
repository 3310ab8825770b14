/* Text helpers that ignore the locale and allocate nothing. Any context. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Part of a string; it need not end in a null. */
struct mg_text {
    const char *start;
    size_t length;
};

struct mg_text mg_text_of(const char *string);

/* Without the spaces and quotes around it. */
struct mg_text mg_text_trim(struct mg_text text);

/* Compares without regard to letter case, and takes '_' and '-' for the same. */
bool mg_text_is(struct mg_text text, const char *word);

/* The same, with each word of a list such as "on yes true". */
bool mg_text_is_one_of(struct mg_text text, const char *words);

/* Finds the word that somebody meant: start from `{ .typed = text }` and offer each valid word. */
struct mg_spelling {
    struct mg_text typed;
    const char *nearest;
    size_t distance;
    bool is_close; /* near enough to be a typing mistake */
};

void mg_spelling_offer(struct mg_spelling *spelling, const char *word);

/* The length of the UTF-8 character at the start of `string`, or 0 if it is invalid, a control
   character or the end. */
size_t mg_text_printable_bytes(const char *string);
