/* Makes users' text harmless. Monitor or offline. */
#include "report/plain.h"

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

static bool is_continuation(char byte)
{
    return ((unsigned char)byte & 0xc0) == 0x80;
}

static bool is_printable(uint32_t code)
{
    bool control = code < 0x20 || (code >= 0x7f && code <= 0x9f);
    bool breaks_or_reorders =
        (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
    bool surrogate = code >= 0xd800 && code <= 0xdfff;
    return !control && !breaks_or_reorders && !surrogate && code <= 0x10ffff;
}

/* The length of the character at `text`, or 0 unless it is well formed and printable. */
static size_t printable_bytes(const char *text)
{
    static const uint32_t least_code[] = { [2] = 0x80, [3] = 0x800, [4] = 0x10000 };
    unsigned char lead = (unsigned char)text[0];
    if (lead < 0x80)
        return is_printable(lead);
    if (lead < 0xc0 || lead >= 0xf8)
        return 0;

    size_t bytes = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
    uint32_t code = lead & (0x7fU >> bytes);
    for (size_t i = 1; i < bytes; i++) {
        if (!is_continuation(text[i]))
            return 0;
        code = code << 6 | ((unsigned char)text[i] & 0x3fU);
    }
    return code >= least_code[bytes] && is_printable(code) ? bytes : 0;
}

static bool is_plain(const char *text)
{
    size_t bytes;
    while ((bytes = printable_bytes(text)) > 0)
        text += bytes;
    return *text == '\0';
}

const char *mg_plain_text(struct mg_arena *arena, const char *text)
{
    if (is_plain(text))
        return text;

    char *plain = mg_arena_alloc(arena, strlen(text) + 1, strlen("\\xff"));
    for (char *end = plain; *text;) {
        size_t bytes = printable_bytes(text);
        if (bytes > 0) {
            end = mempcpy(end, text, bytes);
            text += bytes;
        } else {
            end += snprintf(end, sizeof "\\xff", "\\x%02x", (unsigned char)*text++);
        }
    }
    return plain;
}

size_t mg_plain_width(const char *plain)
{
    size_t width = 0;
    for (; *plain; plain++)
        width += !is_continuation(*plain);
    return width;
}

static const char *skip_characters(const char *plain, size_t count)
{
    while (count-- > 0) {
        do
            plain++;
        while (is_continuation(*plain));
    }
    return plain;
}

const char *mg_plain_shorten(struct mg_arena *arena, const char *text, size_t most)
{
    const char *plain = mg_plain_text(arena, text);
    size_t width = mg_plain_width(plain);
    if (width <= most)
        return plain;

    size_t kept = most - strlen("...");
    const char *head_end = skip_characters(plain, kept / 2);
    const char *tail = skip_characters(head_end, width - kept);
    return mg_arena_printf(arena, "%.*s...%s", (int)(head_end - plain), plain, tail);
}
