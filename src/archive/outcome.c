/* Tells `mpiguard run` which of its jobs had an error. Monitor or offline. */
#include "archive/outcome.h"

#include "archive/store.h"
#include "base/options.h"
#include "record/identity.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define LOCAL_DIRECTORY "/tmp"

void mg_outcome_expect(const char *report_dir)
{
    /* The analysis may run on another host, so directories that hosts share come first. */
    char here[PATH_MAX], path[PATH_MAX + NAME_MAX];
    const char *const directories[] = { report_dir, getcwd(here, sizeof here), getenv("TMPDIR") };
    const char *chosen = NULL;
    for (size_t i = 0; i < MG_LENGTH(directories) && !chosen; i++)
        if (directories[i] && directories[i][0] == '/' && mg_store_probe(directories[i]) == 0)
            chosen = directories[i];
    snprintf(path, sizeof path, "%s/.mpiguard-run-%016" PRIx64, chosen ? chosen : LOCAL_DIRECTORY,
             mg_identity_token());
    setenv(MG_OUTCOME_VARIABLE, path, true);
}

void mg_outcome_tell(bool has_error, const char *job_id, const char *report_path)
{
    static bool has_fallen_back; /* for good, because the local lines count as the later ones */
    const char *path = getenv(MG_OUTCOME_VARIABLE);
    if (!path || !*path)
        return;
    struct mg_arena scratch = { 0 };
    char *text = mg_arena_printf(&scratch, "%d %s %s\n", has_error, job_id, report_path);
    struct mg_bytes line = { text, strlen(text) };
    struct mg_store chosen = mg_store_of(path), local = mg_store_at(LOCAL_DIRECTORY, chosen.name);
    if (!has_fallen_back) {
        /* If the directory is absent, the command runs on another host and would find neither. */
        int error = mg_store_append(&chosen, "", line);
        has_fallen_back = error && error != ENOENT;
    }
    if (has_fallen_back)
        mg_store_append(&local, "", line);
    mg_arena_free(&scratch);
}

static void take_line(struct mg_arena *arena, const char *line, struct mg_failed_jobs *failed)
{
    const char *job = line + 2;
    size_t kept = 0;
    MG_EACH (earlier, failed->lines)
        if (strncmp(*earlier, job, strcspn(job, " ") + 1) != 0)
            failed->lines.items[kept++] = *earlier;
    failed->lines.count = kept;
    if (line[0] == '1')
        *MG_PUSH(arena, failed->lines) = mg_arena_text(arena, job);
}

static void take_file(struct mg_arena *arena, struct mg_store *file, struct mg_failed_jobs *failed)
{
    struct mg_bytes contents;
    if (mg_store_read(file, "", &contents) != 0)
        return;
    char *rest = contents.data;
    for (const char *line; (line = strsep(&rest, "\n"));)
        if (strlen(line) >= 2)
            take_line(arena, line, failed);
    free(contents.data);
    mg_store_remove(file, "");
}

struct mg_failed_jobs mg_outcome_collect(struct mg_arena *arena)
{
    struct mg_failed_jobs failed = { 0 };
    const char *path = getenv(MG_OUTCOME_VARIABLE);
    if (path) {
        struct mg_store chosen = mg_store_of(path);
        struct mg_store local = mg_store_at(LOCAL_DIRECTORY, chosen.name);
        take_file(arena, &chosen, &failed);
        take_file(arena, &local, &failed);
    }
    return failed;
}
