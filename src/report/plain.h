/* Escapes text that a user chose, so that it is safe to print. Monitor or offline.

   Every format passes its strings through here, so that a sentence reads the same in all. */
#pragma once

#include "base/arena.h"

/* Valid UTF-8 on one line, which cannot steer a terminal or reorder the text around it: each byte
   of a control character or of an invalid sequence is spelt "\x1b". Returns `text` itself if it is
   plain already. */
const char *mg_plain_text(struct mg_arena *arena, const char *text);

/* The number of characters in plain text. */
size_t mg_plain_width(const char *plain);

/* Plain text of at most `most` characters, with "..." in place of the middle of a longer one. */
const char *mg_plain_shorten(struct mg_arena *arena, const char *text, size_t most);
