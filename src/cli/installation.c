/* Where the other parts of this copy of mpiguard are. Offline. */
#include "cli/installation.h"

#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

struct mg_installation mg_installation_find(struct mg_arena *arena)
{
    char path[PATH_MAX];
    const char *command = realpath("/proc/self/exe", path) ? path : program_invocation_name;
    const char *prefix = dirname(dirname(mg_arena_printf(arena, "%s", command)));
    const char *library_dir = mg_arena_printf(arena, "%s/lib", strcmp(prefix, "/") ? prefix : "");
    return (struct mg_installation){
        .command = mg_arena_printf(arena, "%s", command),
        .library_dir = library_dir,
        .library = mg_arena_printf(arena, "%s/libmpiguard.so", library_dir),
    };
}
