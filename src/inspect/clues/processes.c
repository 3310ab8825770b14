/* Reads the list of processes, and their descriptors, once for all ranks. The inspector's child. */
#include "inspect/clues/processes.h"

#include "base/folder.h"
#include "base/proc.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static uint32_t number_after(const char *status, const char *label)
{
    const char *found = strstr(status, label);

    return found ? (uint32_t)strtoul(found + strlen(label), NULL, 10) : 0;
}

void mg_processes_list(struct mg_processes *processes)
{
    struct mg_arena *arena = &processes->job->arena;
    char status[4096];

    if (processes->descriptors)
        return;

    MG_FOLDER folder = mg_folder_at(AT_FDCWD, "/proc");
    MG_EACH_ENTRY (entry, folder) {
        int32_t pid = (int32_t)strtol(entry->d_name, NULL, 10);

        if (pid > 0 && mg_proc_read(status, sizeof status, "/proc/%d/status", pid))
            *MG_PUSH(arena, processes->all) =
                (struct mg_host_process){ pid, (int32_t)number_after(status, "\nPPid:"),
                                          number_after(status, "\nUid:"),
                                          number_after(status, "\nThreads:") };
    }
    processes->descriptors = MG_NEW(arena, struct mg_descriptors *, processes->all.count + 1);
}

/* A link's own permissions tell how its descriptor was opened. The file itself is not touched. */
struct mg_descriptors mg_processes_descriptors(struct mg_arena *arena, int32_t pid)
{
    struct mg_descriptors descriptors = { 0 };
    char path[PATH_MAX];
    struct stat link;

    snprintf(path, sizeof path, "/proc/%" PRId32 "/fd", pid);
    MG_FOLDER folder = mg_folder_at(AT_FDCWD, path);
    MG_EACH_ENTRY (entry, folder) {
        ssize_t length = readlinkat(dirfd(folder), entry->d_name, path, sizeof path);

        if (length > 0 && fstatat(dirfd(folder), entry->d_name, &link, AT_SYMLINK_NOFOLLOW) == 0)
            *MG_PUSH(arena, descriptors.all) =
                (struct mg_descriptor){ (int)strtol(entry->d_name, NULL, 10),
                                        mg_arena_printf(arena, "%.*s", (int)length, path),
                                        link.st_mode & S_IRUSR, link.st_mode & S_IWUSR };
    }
    return descriptors;
}

int32_t mg_processes_pipe_end(struct mg_processes *processes, const char *pipe, bool reader,
                              int32_t pid)
{
    struct mg_arena *arena = &processes->job->arena;
    int32_t found = 0;

    mg_processes_list(processes);
    for (size_t i = 0; i < processes->all.count && (!found || found == pid); i++) {
        if (!processes->descriptors[i]) {
            processes->descriptors[i] = MG_NEW(arena, struct mg_descriptors, 1);
            *processes->descriptors[i] =
                mg_processes_descriptors(arena, processes->all.items[i].pid);
        }
        MG_EACH (descriptor, processes->descriptors[i]->all)
            if ((reader ? descriptor->reads : descriptor->writes) &&
                !strcmp(descriptor->target, pipe))
                found = processes->all.items[i].pid;
    }
    return found;
}

const char *mg_processes_name(const struct mg_processes *processes, const char *noun, int32_t pid)
{
    struct mg_arena *arena = &processes->job->arena;
    char name[32];

    MG_EACH (rank, processes->job->ranks)
        if (rank->process.pid == pid)
            return mg_arena_printf(arena, "rank %" PRId32, rank->world_rank);
    if (!mg_proc_read(name, sizeof name, "/proc/%d/comm", pid))
        return mg_arena_printf(arena, "%s %" PRId32, noun, pid);
    return mg_arena_printf(arena, "%s %" PRId32 " (%.*s)", noun, pid, (int)strcspn(name, "\n"),
                           name);
}
