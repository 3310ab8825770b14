/* Finds the launcher among a rank's ancestors, and reads its state. Monitor or offline. */
#include "sampler/launcher.h"

#include "base/proc.h"
#include "base/text.h"
#include "snapshot/model/snapshot.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_ANCESTORS = 16 };

static bool runs_one_of(int32_t pid, const char *names)
{
    char link[32], program[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/%d/exe", pid);
    const char *name =
        readlink(link, program, sizeof program - 1) > 0 ? strrchr(program, '/') : NULL;
    return name && mg_text_is_one_of(mg_text_of(name + 1), names);
}

static bool has_library(int32_t pid)
{
    char path[32], *line = NULL;
    snprintf(path, sizeof path, "/proc/%d/maps", pid);
    FILE *maps = fopen(path, "re");
    bool found = false;

    for (size_t capacity = 0; maps && !found && getline(&line, &capacity, maps) > 0;)
        found = strstr(line, "/libmpiguard.so") != NULL;
    free(line);
    if (maps)
        fclose(maps);
    return found;
}

struct mg_launcher mg_launcher_find(int32_t rank_pid)
{
    struct mg_proc_stat process;
    bool known = mg_proc_stat(rank_pid, 0, &process);

    for (int depth = 0; known && depth < MOST_ANCESTORS; depth++) {
        int32_t pid = process.parent_pid;
        bool is_head = runs_one_of(pid, "orterun prte");
        known = mg_proc_stat(pid, 0, &process);
        if (known && (is_head || runs_one_of(pid, "orted prted hydra_pmi_proxy")))
            return (struct mg_launcher){ pid,
                                         process.start_ticks,
                                         is_head,
                                         is_head && has_library(pid),
                                         runs_one_of(pid, "orted prted"),
                                         mg_proc_open_pidfd(pid) };
    }
    return (struct mg_launcher){ 0 };
}

bool mg_launcher_has_died(const struct mg_launcher *launcher)
{
    struct mg_proc_stat process;

    if (!launcher->pid)
        return false;
    if (!mg_proc_stat(launcher->pid, 0, &process))
        return kill(launcher->pid, 0) != 0 && errno == ESRCH;

    /* A process gives up its memory before it closes the pipes by which the ranks notice. */
    return process.start_ticks != launcher->start_ticks || !process.virtual_bytes;
}

/* Open MPI's mpirun exits at a second signal without waiting for its ranks. Before Linux 6.15 the
   kernel keeps no status, so only mpirun's announcement can tell that from its death. */
const char *mg_launcher_describe_end(const struct mg_launcher *launcher)
{
    if (!mg_launcher_has_died(launcher))
        return NULL;
    int status = mg_proc_wait_status(launcher->pid, launcher->start_ticks, launcher->pidfd);
    if (status == -1)
        return launcher->is_open_mpi_head && !launcher->announces_exit ? MG_REMARK_VANISHED
                                                                       : MG_REMARK_ORPHANED;
    int signal_number = WIFSIGNALED(status) ? WTERMSIG(status) : SIGTERM;
    bool left = signal_number == SIGTERM || signal_number == SIGINT || signal_number == SIGHUP;
    return left ? MG_REMARK_DESERTED : MG_REMARK_ORPHANED;
}

bool mg_launcher_awaits_lock(const struct mg_launcher *launcher)
{
    char function[64];
    return mg_proc_read(function, sizeof function, "/proc/%d/wchan", launcher->pid) &&
           strstr(function, "futex");
}
