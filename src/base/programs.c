/* Finding a program by its name. Monitor or offline. */
#include "base/programs.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *runnable(struct mg_arena *arena, const char *name, const char *directory)
{
    const char *path = *name == '/' ? name : mg_arena_printf(arena, "%s/%s", directory, name);
    struct stat file;

    if (access(path, X_OK) != 0 || stat(path, &file) != 0)
        return NULL;
    errno = EACCES;
    return S_ISREG(file.st_mode) ? path : NULL;
}

const char *mg_program_find(struct mg_arena *arena, const char *name, const char *directory)
{
    if (strchr(name, '/'))
        return runnable(arena, name, directory);
    char *folders = mg_arena_text(arena, getenv("PATH") ? getenv("PATH") : "/usr/bin:/bin");
    for (const char *folder; (folder = strsep(&folders, ":"));) {
        const char *path = *folder ? mg_arena_printf(arena, "%s/%s", folder, name) : name;
        if ((path = runnable(arena, path, directory)))
            return path;
    }
    errno = ENOENT;
    return NULL;
}
