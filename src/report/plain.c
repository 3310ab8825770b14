/* Escapes text that a user chose, so that it is safe to print. Monitor or offline. */
#include "report/plain.h"

#include "base/text.h"

#include <stdio.h>
#include <string.h>

static bool is_continuation(char byte)
{
    return ((unsigned char)byte & 0xc0) == 0x80;
}

/* U+2028 to U+202E and U+2066 to U+2069: line separators, and overrides of the text's direction. */
static bool breaks_or_reorders(const unsigned char *bytes)
{
    return bytes[0] == 0xe2 && ((bytes[1] == 0x80 && bytes[2] >= 0xa8 && bytes[2] <= 0xae) ||
                                (bytes[1] == 0x81 && bytes[2] >= 0xa6 && bytes[2] <= 0xa9));
}

static size_t printable_bytes(const char *text)
{
    size_t bytes = mg_text_printable_bytes(text);
    return bytes == 3 && breaks_or_reorders((const unsigned char *)text) ? 0 : bytes;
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
