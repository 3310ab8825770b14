/* The command as an action script of CRIU. Before a dump, it has the job's monitors leave, so that
   CRIU never meets one: see docs/checkpoints.md. Offline.

   It mostly runs as root, so it opens no file of the job's, and reads only /proc. */
#include "base/arena.h"
#include "base/clock.h"
#include "base/folder.h"
#include "base/message.h"
#include "base/proc.h"
#include "cli/cli.h"
#include "monitor/checkpoint.h"
#include "monitor/monitor.h"
#include "record/identity.h"
#include "record/segment.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>

enum { PATIENCE_MS = 10000, PAUSE_MS = 5, MOST_ANCESTORS = 256 };

struct dumped_job {
    uint64_t uid;
    const char *mapped; /* the path of a rank's record, from the job's id on */
};

struct hook {
    struct mg_arena arena;
    MG_LIST(int32_t) pids;
    MG_LIST(struct dumped_job) jobs;
    MG_LIST(int32_t) leaving;
};

static uint64_t uid_of(int32_t pid)
{
    return mg_proc_status_number(pid, "\nUid:", 10);
}

static bool is_in_tree(int32_t pid, int32_t root_pid)
{
    struct mg_proc_stat stat = { .parent_pid = pid };

    for (int depth = 0; depth < MOST_ANCESTORS && stat.parent_pid != root_pid; depth++)
        if (!mg_proc_stat(stat.parent_pid, 0, &stat))
            return false;
    return stat.parent_pid == root_pid;
}

static void add_job_of(struct hook *hook, int32_t pid)
{
    static const char start[] = " " MG_SEGMENT_ROOT "/mpiguard-";
    FILE *maps = fopen(mg_arena_printf(&hook->arena, "/proc/%d/maps", pid), "re");
    const char *found = NULL;
    char *line = NULL;

    for (size_t room = 0; maps && !found && getline(&line, &room, maps) > 0;)
        found = strstr(line, start);
    if (found && (found = strchr(found + strlen(start), '-')))
        *MG_PUSH(&hook->arena, hook->jobs) =
            (struct dumped_job){ uid_of(pid), mg_arena_printf(&hook->arena, "%s", found + 1) };
    free(line);
    if (maps)
        fclose(maps);
}

/* After the id comes the rest of the folder's name, or that of a record which has been unlinked. */
static bool is_dumped(const struct hook *hook, int32_t pid, const char *job_id)
{
    size_t length = strlen(job_id);

    MG_EACH (job, hook->jobs)
        if (strncmp(job->mapped, job_id, length) == 0 && strspn(job->mapped + length, "/.~") &&
            job->uid == uid_of(pid))
            return true;
    return false;
}

static void dismiss_monitors(struct hook *hook)
{
    struct mg_monitor_process process;

    MG_EACH (pid, hook->pids) {
        if (!mg_monitor_identify(*pid, &process) || !is_dumped(hook, *pid, process.job_id))
            continue;
        *MG_PUSH(&hook->arena, hook->leaving) = *pid;
        if (!process.is_steward)
            kill(*pid, MG_CHECKPOINT_SIGNAL);
    }
}

static void await_leaving(const struct hook *hook)
{
    uint64_t deadline_ms = mg_clock_ms() + PATIENCE_MS;
    struct mg_proc_stat stat;

    MG_EACH (pid, hook->leaving) {
        while (mg_proc_stat(*pid, 0, &stat) && (stat.state != 'Z' || stat.threads > 1)) {
            if (mg_clock_ms() >= deadline_ms) {
                mg_message("process %d of the job's monitor does not leave; the dump may fail",
                           *pid);
                return;
            }
            poll(NULL, 0, PAUSE_MS);
        }
    }
}

int mg_cli_criu_hook(const char *action)
{
    const char *root = getenv("CRTOOLS_INIT_PID");
    int32_t root_pid = root ? (int32_t)strtol(root, NULL, 10) : 0;
    struct hook hook = { 0 };

    if (strcmp(action, "pre-dump") != 0 || root_pid <= 0)
        return MG_EXIT_OK;
    MG_FOLDER folder = opendir("/proc");
    MG_EACH_ENTRY (entry, folder)
        if (entry->d_name[0] >= '1' && entry->d_name[0] <= '9')
            *MG_PUSH(&hook.arena, hook.pids) = (int32_t)strtol(entry->d_name, NULL, 10);
    MG_EACH (pid, hook.pids)
        if (is_in_tree(*pid, root_pid))
            add_job_of(&hook, *pid);
    dismiss_monitors(&hook);
    await_leaving(&hook);
    mg_arena_free(&hook.arena);
    return MG_EXIT_OK;
}
