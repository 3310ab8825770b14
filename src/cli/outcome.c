/* How `mpiguard run` learns of its jobs' findings. Offline. */
#include "cli/outcome.h"

#include "monitor/monitor.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

/* The analysis may run on another host, so folders that hosts share come first. */
static const char *writable_folder(const char *report_dir, char here[PATH_MAX])
{
    const char *folders[] = { report_dir, getcwd(here, PATH_MAX), getenv("TMPDIR") };
    for (size_t i = 0; i < MG_LENGTH(folders); i++) {
        struct stat folder;
        if (folders[i] && *folders[i] == '/' && stat(folders[i], &folder) == 0 &&
            S_ISDIR(folder.st_mode) && access(folders[i], W_OK | X_OK) == 0)
            return folders[i];
    }
    return "/tmp";
}

const char *mg_outcome_expect(struct mg_arena *arena, const char *report_dir)
{
    char here[PATH_MAX];
    uint64_t token;
    if (getrandom(&token, sizeof token, GRND_NONBLOCK) != sizeof token)
        token = (uint64_t)getpid();
    const char *path = mg_arena_printf(arena, "%s/.mpiguard-run-%016" PRIx64,
                                       writable_folder(report_dir, here), token);
    setenv(MG_OUTCOME_VARIABLE, path, true);
    return path;
}

static bool has_error(struct mg_arena *arena, FILE *file)
{
    MG_LIST(const char *) failed_jobs = { 0 };
    for (char line[512]; fgets(line, sizeof line, file);) {
        const char *job = line + 1;
        size_t kept = 0;
        MG_EACH (failed, failed_jobs)
            if (strcmp(*failed, job) != 0)
                failed_jobs.items[kept++] = *failed;
        failed_jobs.count = kept;
        if (line[0] == '1')
            *MG_PUSH(arena, failed_jobs) = mg_arena_printf(arena, "%s", job);
    }
    return failed_jobs.count > 0;
}

bool mg_outcome_collect(struct mg_arena *arena, const char *path)
{
    struct stat status;
    if (lstat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return false;
    FILE *file = fopen(path, "re");
    bool found = file && has_error(arena, file);
    if (file)
        fclose(file);
    unlink(path);
    return found;
}
