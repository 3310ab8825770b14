/* Text helpers that ignore the locale and allocate nothing. Any context. */
#include "base/text.h"

#include <stdint.h>
#include <string.h>

enum { LONGEST_WORD = 48 };

struct mg_text mg_text_of(const char *string)
{
    return (struct mg_text){ string, strlen(string) };
}

static bool is_wrapping(char c)
{
    return c == ' ' || (c >= '\t' && c <= '\r') || c == '"' || c == '\'';
}

struct mg_text mg_text_trim(struct mg_text text)
{
    while (text.length && is_wrapping(text.start[0])) {
        text.start++;
        text.length--;
    }
    while (text.length && is_wrapping(text.start[text.length - 1]))
        text.length--;
    return text;
}

static int fold(char c)
{
    if (c == '_')
        return '-';
    return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
}

static bool same_letters(const char *a, const char *b, size_t length)
{
    for (size_t i = 0; i < length; i++)
        if (fold(a[i]) != fold(b[i]))
            return false;
    return true;
}

bool mg_text_is(struct mg_text text, const char *word)
{
    return strlen(word) == text.length && same_letters(text.start, word, text.length);
}

bool mg_text_is_one_of(struct mg_text text, const char *words)
{
    while (*words) {
        size_t length = strcspn(words, " ");
        if (length == text.length && same_letters(text.start, words, length))
            return true;
        words += length + (words[length] == ' ');
    }
    return false;
}

static size_t least(size_t a, size_t b)
{
    return a < b ? a : b;
}

/* The insertions, deletions, replacements and swaps of neighbours that turn `a` into `b`. */
static size_t edit_distance(struct mg_text a, struct mg_text b)
{
    size_t a_length = least(a.length, LONGEST_WORD), b_length = least(b.length, LONGEST_WORD);
    uint8_t cost[3][LONGEST_WORD + 1] = { { 0 } };
    for (size_t j = 0; j <= b_length; j++)
        cost[0][j] = (uint8_t)j;
    for (size_t i = 1; i <= a_length; i++) {
        uint8_t *row = cost[i % 3], *above = cost[(i + 2) % 3], *two_above = cost[(i + 1) % 3];
        row[0] = (uint8_t)i;
        for (size_t j = 1; j <= b_length; j++) {
            size_t best = above[j - 1] + (fold(a.start[i - 1]) != fold(b.start[j - 1]));
            best = least(best, least(above[j], row[j - 1]) + 1);
            if (i > 1 && j > 1 && fold(a.start[i - 1]) == fold(b.start[j - 2]) &&
                fold(a.start[i - 2]) == fold(b.start[j - 1]))
                best = least(best, two_above[j - 2] + 1U);
            row[j] = (uint8_t)best;
        }
    }
    return cost[a_length % 3][b_length];
}

static bool contains(struct mg_text whole, struct mg_text part)
{
    for (size_t at = 0; part.length >= 3 && at + part.length <= whole.length; at++)
        if (same_letters(whole.start + at, part.start, part.length))
            return true;
    return false;
}

void mg_spelling_offer(struct mg_spelling *spelling, const char *word)
{
    struct mg_text typed = spelling->typed, offered = mg_text_of(word);
    size_t distance = edit_distance(typed, offered);
    bool is_close = distance <= (offered.length + 2) / 3 || contains(typed, offered) ||
                    contains(offered, typed);
    bool is_better = is_close == spelling->is_close ? distance < spelling->distance : is_close;
    if (!spelling->nearest || is_better)
        *spelling = (struct mg_spelling){ typed, word, distance, is_close };
}

size_t mg_text_printable_bytes(const char *string)
{
    /* Anything below these is an overlong form, or for two bytes a C1 control. */
    static const uint32_t lowest[] = { [2] = 0xa0, [3] = 0x800, [4] = 0x10000 };
    const unsigned char *bytes = (const unsigned char *)string;
    if (bytes[0] < 0x80)
        return bytes[0] >= ' ' && bytes[0] != 0x7f;
    if (bytes[0] < 0xc0 || bytes[0] >= 0xf8)
        return 0;

    size_t length = 2 + (bytes[0] >= 0xe0) + (bytes[0] >= 0xf0);
    uint32_t code = bytes[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (bytes[i] & 0x3f);
    }
    bool is_surrogate = code >= 0xd800 && code <= 0xdfff;
    return code >= lowest[length] && code <= 0x10ffff && !is_surrogate ? length : 0;
}
