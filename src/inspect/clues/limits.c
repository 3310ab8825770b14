/* Finds a limit that a rank has reached. The inspector's child.

   An errno lasts until the next failure, so it may be old news. It counts if the limit is still
   reached, or if the thread has stopped or ended on its own account. */
#include "inspect/clues/survey.h"

#include "base/proc.h"
#include "snapshot/model/clues.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/sysmacros.h>

/* What a failed call has given back, such as the first end of a pipe. */
enum { SLACK = 4, SLACK_BYTES = 1 << 20 };

struct suspect {
    struct mg_processes *processes;
    struct mg_arena *arena;
    int32_t pid;
    int error;
    bool gave_up;        /* it has exited or aborted */
    bool stopped_itself; /* that, or it is stuck or has crashed outside MPI */
};

static uint64_t soft_limit(int32_t pid, int resource)
{
    struct rlimit limit;

    return prlimit(pid, resource, NULL, &limit) == 0 ? limit.rlim_cur : RLIM_INFINITY;
}

static const char *sort_of(const struct mg_descriptor *descriptor)
{
    if (!strncmp(descriptor->target, "pipe:", strlen("pipe:")))
        return "pipes";
    return strncmp(descriptor->target, "socket:", strlen("socket:")) ? descriptor->target
                                                                     : "sockets";
}

/* What more than half of them lead to: one file, the files of one folder, pipes or sockets. */
static const char *name_majority(struct mg_arena *arena, const struct mg_descriptors *descriptors,
                                 bool by_folder)
{
    const char **keys = MG_NEW(arena, const char *, descriptors->all.count), *best = NULL;
    size_t lead = 0, count = 0;

    for (size_t i = 0; i < descriptors->all.count; i++) {
        const char *key = sort_of(&descriptors->all.items[i]), *slash = strrchr(key, '/');

        keys[i] = by_folder && slash
                      ? mg_arena_printf(arena, "files in %.*s/", (int)(slash - key), key)
                      : key;
        best = lead ? best : keys[i];
        lead = strcmp(best, keys[i]) ? lead - 1 : lead + 1;
    }
    for (size_t i = 0; i < descriptors->all.count; i++)
        count += !strcmp(best, keys[i]);
    return 2 * count > descriptors->all.count
               ? mg_arena_printf(arena, ", %zu of them for %s", count, best)
               : NULL;
}

static const char *check_descriptors(const struct suspect *suspect)
{
    uint64_t limit = soft_limit(suspect->pid, RLIMIT_NOFILE);
    struct mg_descriptors open = mg_processes_descriptors(suspect->arena, suspect->pid);
    bool refused = suspect->error == EMFILE;

    if (limit == RLIM_INFINITY || open.all.count + (refused ? SLACK : 0) < limit)
        return refused && suspect->gave_up
                   ? mg_arena_printf(suspect->arena,
                                     "a call failed with \"%s\" (ulimit -n is %" PRIu64 ")",
                                     strerror(EMFILE), limit)
                   : NULL;

    const char *most = name_majority(suspect->arena, &open, false);
    most = most ? most : name_majority(suspect->arena, &open, true);
    return mg_arena_printf(suspect->arena, "%zu of %" PRIu64 " are open (ulimit -n)%s",
                           open.all.count, limit, most ? most : "");
}

static uint64_t read_count(const char *folder, const char *name)
{
    char text[32], *end;

    if (!mg_proc_read(text, sizeof text, "%s/%s", folder, name))
        return UINT64_MAX;
    uint64_t count = strtoull(text, &end, 10);
    return end == text ? UINT64_MAX : count;
}

/* Any cgroup from the rank's own up to the root may set the limit. */
static const char *check_cgroup(const struct suspect *suspect, uint64_t slack)
{
    char groups[4096], folder[PATH_MAX];

    if (!mg_proc_read(groups, sizeof groups, "/proc/%d/cgroup", suspect->pid))
        return NULL;

    const char *old = strstr(groups, ":pids:/"), *path = old ? old : strstr(groups, "0::/");
    if (!path)
        return NULL;
    path = strchr(path, '/');
    snprintf(folder, sizeof folder, "/sys/fs/cgroup%s%.*s", old ? "/pids" : "",
             (int)strcspn(path, "\n"), path);
    for (; strlen(folder) >= strlen("/sys/fs/cgroup"); *strrchr(folder, '/') = '\0') {
        uint64_t limit = read_count(folder, "pids.max"), used = read_count(folder, "pids.current");

        if (limit != UINT64_MAX && used != UINT64_MAX && used + slack >= limit)
            return mg_arena_printf(suspect->arena, "its cgroup allows %" PRIu64 " (pids.max)",
                                   limit);
    }
    return NULL;
}

/* The kernel counts the threads of all the user's processes, and lets root pass. */
static const char *check_processes(const struct suspect *suspect)
{
    uint64_t limit = soft_limit(suspect->pid, RLIMIT_NPROC), used = 0;
    uint64_t slack = suspect->error == EAGAIN ? SLACK : 0;
    uint32_t uid = getuid();

    if (uid != 0 && limit != RLIM_INFINITY) {
        mg_processes_list(suspect->processes);
        MG_EACH (process, suspect->processes->all)
            used += process->uid == uid ? process->threads : 0;
        if (used + slack >= limit)
            return mg_arena_printf(suspect->arena, "the user may have %" PRIu64 " (ulimit -u)",
                                   limit);
    }
    return check_cgroup(suspect, slack);
}

static bool is_full(const char *path)
{
    enum { MEMORY_DEVICES = 1, ALWAYS_FULL = 7 };
    struct statvfs space;
    struct stat file;

    if (stat(path, &file) != 0)
        return false;
    if (!S_ISREG(file.st_mode) && !S_ISDIR(file.st_mode))
        return S_ISCHR(file.st_mode) && file.st_rdev == makedev(MEMORY_DEVICES, ALWAYS_FULL);
    return statvfs(path, &space) == 0 && space.f_blocks > 0 &&
           (space.f_bavail * space.f_frsize < SLACK_BYTES ||
            (space.f_files > 0 && space.f_favail == 0));
}

/* The latest file that it has open for writing on a full file system, else its working directory if
   that is on one. */
static const char *find_full_file(const struct suspect *suspect)
{
    struct mg_descriptors open = mg_processes_descriptors(suspect->arena, suspect->pid);
    char link[64], target[PATH_MAX];

    for (size_t i = open.all.count; i-- > 0;) {
        snprintf(link, sizeof link, "/proc/%" PRId32 "/fd/%d", suspect->pid, open.all.items[i].fd);
        if (open.all.items[i].writes && is_full(link))
            return open.all.items[i].target;
    }
    snprintf(link, sizeof link, "/proc/%" PRId32 "/cwd", suspect->pid);
    ssize_t length = is_full(link) ? readlink(link, target, sizeof target) : 0;
    return length > 0 ? mg_arena_printf(suspect->arena, "%.*s", (int)length, target) : NULL;
}

static const char *check_space(const struct suspect *suspect)
{
    const char *file = suspect->error == ENOSPC ? find_full_file(suspect) : NULL;

    if (file)
        return mg_arena_printf(suspect->arena, "\"%s\" for %s", strerror(ENOSPC), file);
    if ((suspect->error != ENOSPC && suspect->error != EDQUOT) || !suspect->stopped_itself)
        return NULL;
    return mg_arena_printf(suspect->arena, "the last call that failed gave \"%s\"",
                           strerror(suspect->error));
}

static const char *check_file_size(const struct suspect *suspect)
{
    uint64_t limit = soft_limit(suspect->pid, RLIMIT_FSIZE);

    if (suspect->error != EFBIG || limit == RLIM_INFINITY || !suspect->stopped_itself)
        return NULL;
    return mg_arena_printf(suspect->arena, "it may have %" PRIu64 " bytes (ulimit -f)", limit);
}

static const char *check_host_files(const struct suspect *suspect)
{
    return suspect->error == ENFILE && suspect->stopped_itself
               ? "the limit is the sysctl fs.file-max"
               : NULL;
}

static const struct {
    const char *what;
    const char *(*check)(const struct suspect *); /* returns the detail, or null */
} limits[] = {
    { "disk space ran out", check_space },
    { "a file grew too large", check_file_size },
    { "the host ran out of open files", check_host_files },
    { "descriptors ran out", check_descriptors },
    { "processes and threads ran out", check_processes },
};

bool mg_survey_limits(struct mg_processes *processes, struct mg_rank *rank,
                      const struct mg_thread *thread, int error)
{
    bool gave_up = rank->death && rank->death->kind != MG_DEATH_SIGNAL;
    struct suspect suspect = {
        processes,         &processes->job->arena,
        rank->process.pid, error,
        gave_up,           gave_up || thread->activity == MG_ACTIVITY_OUTSIDE
    };

    for (size_t i = 0; i < MG_LENGTH(limits); i++) {
        const char *detail = limits[i].check(&suspect);

        if (detail) {
            mg_clues_add(processes->job, rank, MG_CLUE_LIMIT, 0, limits[i].what, detail)->tid =
                thread->tid;
            return true;
        }
    }
    return false;
}
