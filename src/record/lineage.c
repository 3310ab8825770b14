/* Where a process stands among those that have one rank's variables, by what /proc shows of its
   ancestors. Runs in the rank, and is async-signal-safe. */
#include "record/lineage.h"

#include "base/proc.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_ANCESTORS = 16, MOST_NEEDLE_BYTES = 512 };

/* An orphan has lost its parent, but still has the leader of its process group. 0 at the top. */
static int32_t ancestor_of(int32_t pid)
{
    struct mg_proc_stat process, leader;
    if (!mg_proc_stat(pid, 0, &process))
        return 0;
    pid_t group = getpgid(pid);
    bool adopted = group > 0 && group != pid && group != getpgid(process.parent_pid) &&
                   mg_proc_stat(group, 0, &leader) && leader.virtual_bytes;
    return adopted ? group : process.parent_pid;
}

/* Searches a file of /proc/<pid> of any length, as if a null byte came before it. */
static bool file_holds(int32_t pid, const char *name, const char *needle, size_t needle_bytes)
{
    char text[4 * MOST_NEEDLE_BYTES];
    snprintf(text, sizeof text, "/proc/%d/%s", pid, name);
    int fd = open(text, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    bool found = false;
    memset(text, 0, needle_bytes);
    for (ssize_t count;
         !found && (count = read(fd, text + needle_bytes, sizeof text - needle_bytes)) > 0;) {
        found = memmem(text, needle_bytes + (size_t)count, needle, needle_bytes);
        memmove(text, text + count, needle_bytes);
    }
    close(fd);
    return found;
}

static bool shares_variable(int32_t pid, const char *name)
{
    const char *value = getenv(name);
    if (!value)
        return true;
    char entry[MOST_NEEDLE_BYTES];
    size_t length = (size_t)snprintf(entry, sizeof entry, "%c%s=%s", '\0', name, value);
    return length < sizeof entry && file_holds(pid, "environ", entry, length + 1);
}

static bool has_loaded(int32_t pid, const char *name)
{
    return file_holds(pid, "maps", name, strlen(name));
}

int32_t mg_lineage_find_proxy(void)
{
    int32_t pid = getpid();
    for (int depth = 0; depth < MOST_ANCESTORS && (pid = ancestor_of(pid)); depth++) {
        char program[1024];
        if (mg_proc_read(program, sizeof program, "/proc/%d/cmdline", pid) &&
            strstr(program, "pmi_proxy"))
            return pid;
    }
    return 0;
}

struct mg_lineage mg_lineage_find(const char *rank_variable, const char *job_variable,
                                  int32_t proxy_pid)
{
    struct mg_lineage lineage = { 0 };
    struct mg_proc_stat elder;
    int32_t pid = getpid();
    for (int depth = 0; depth < MOST_ANCESTORS && !lineage.under_mpi_program; depth++) {
        pid = ancestor_of(pid);
        if (!pid || pid == proxy_pid || !shares_variable(pid, rank_variable) ||
            !shares_variable(pid, job_variable) || !mg_proc_stat(pid, 0, &elder))
            break;
        lineage.elder_pid = pid;
        lineage.elder_start_ticks = elder.start_ticks;
        lineage.under_mpi_program = has_loaded(pid, "/libmpi.") || has_loaded(pid, "/libmpi_") ||
                                    has_loaded(pid, "/libmpich");
    }
    return lineage;
}

bool mg_lineage_is_worker(void)
{
    char link[32];
    struct stat own, parents;
    snprintf(link, sizeof link, "/proc/%d/exe", getppid());
    return stat("/proc/self/exe", &own) == 0 && stat(link, &parents) == 0 &&
           own.st_dev == parents.st_dev && own.st_ino == parents.st_ino &&
           has_loaded(getppid(), "/libmpiguard.");
}
