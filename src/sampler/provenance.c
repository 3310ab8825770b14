/* Notes in a snapshot when it was taken, and whose job it shows. Monitor or offline. */
#include "sampler/provenance.h"

#include <pwd.h>
#include <time.h>
#include <unistd.h>

void mg_provenance_note(struct mg_job *job, const struct mg_watch *watch)
{
    struct mg_host *host = &job->hosts.items[0];
    char text[32];
    struct tm now;

    if (gmtime_r(&(time_t){ time(NULL) }, &now) && strftime(text, sizeof text, "%FT%TZ", &now))
        host->time = mg_arena_text(&job->arena, text);
    host->user = mg_arena_printf(&job->arena, "%u", geteuid());

    int32_t lowest_rank = INT32_MAX;
    MG_EACH_RANK (process, watch) {
        const char *path = process->samples->executable;

        if (process->world_rank < 0 || process->world_rank >= lowest_rank)
            continue;
        lowest_rank = process->world_rank;
        host->executable =
            *path ? mg_arena_printf(&job->arena, "%.*s", MG_PROGRAM_BYTES, path) : NULL;
    }
}

void mg_provenance_name_user(struct mg_job *job)
{
    const struct passwd *account = getpwuid(geteuid());

    if (account)
        job->hosts.items[0].user = mg_arena_text(&job->arena, account->pw_name);
}
