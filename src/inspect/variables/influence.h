/* Shows from a function's source text that what some receives deliver cannot steer it. The
   inspector's child.

   That is so if their buffers and statuses are the function's own, and it only prints them, writes
   them, or adds them to variables of which the same holds. It is also so if the receives follow
   each other directly and have constant sources. Any text that is not understood counts as a use.
 */
#pragma once

#include "snapshot/model/location.h"

#include <elfutils/libdw.h>

/* `lines` are those of the calls that posted and completed the receives, in the order in which they
   were made. All are in `function`, whose source is `file`. */
bool mg_influence_is_absent(struct mg_arena *arena, Dwarf_Die *function, const char *file,
                            const uint32_t *lines, size_t count);
