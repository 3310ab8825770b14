/* Finds the launcher among a rank's ancestors, by its program, and looks at it. Monitor only. */
#include "monitor/launcher.h"

#include "base/text.h"
#include "record/proc.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { MOST_ANCESTORS = 4 };

static bool runs_one_of(int32_t pid, const char *names)
{
    char link[32], program[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/%d/exe", pid);
    const char *name =
        readlink(link, program, sizeof program - 1) > 0 ? strrchr(program, '/') : NULL;
    return name && mg_text_is_one_of(mg_text_of(name + 1), names);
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
            return (struct mg_launcher){ pid, process.start_ticks, is_head };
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

bool mg_launcher_awaits_lock(const struct mg_launcher *launcher)
{
    char function[64];
    return mg_proc_read(function, sizeof function, "/proc/%d/wchan", launcher->pid) &&
           strstr(function, "futex");
}
