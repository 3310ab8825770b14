/* Follows ranks whose records a checkpoint has unlinked. Monitor only. */
#include "sampler/restored.h"

#include "base/folder.h"
#include "base/proc.h"
#include "record/parts.h"

#include <linux/futex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>

/* A program that the process has since started with exec is a newcomer. */
static struct mg_watched_process *find_recalled(const struct mg_watch *watch, const char *name)
{
    MG_EACH (process, watch->processes) {
        char own_name[MG_SEGMENT_NAME_BYTES];
        if (!(*process)->recalled || (*process)->record->death.replaced)
            continue;
        mg_parts_name(own_name, (*process)->pid, (*process)->start_ticks);
        if (!strcmp(own_name, name))
            return *process;
    }
    return NULL;
}

static bool is_ready(const struct mg_watch *watch, const char *name)
{
    uint64_t magic = 0;
    int fd = openat(watch->segment_fd, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return false;
    bool is_read = read(fd, &magic, sizeof magic) == sizeof magic;
    close(fd);
    return is_read && magic == MG_RECORD_MAGIC;
}

bool mg_restored_follow(struct mg_watch *watch, const char *name)
{
    struct mg_watched_process *process = find_recalled(watch, name);
    if (!process || !is_ready(watch, name))
        return process;
    struct mg_record *old = mg_parts_map_again(process->record);
    if (mg_parts_map(watch->segment_fd, name, O_RDWR, process->record, &process->inode)) {
        process->recalled = false;
        process->copied_from = 0;
        mg_process_sample(process, watch->job_info->clock_ms);
    }
    if (old) {
        /* A thread of the monitor sleeps on the mutex in the old files. */
        syscall(SYS_futex, old->death.lifeline, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
        munmap(old, sizeof *old);
    }
    return true;
}

static bool copy_range(int32_t pid, uint64_t address, struct mg_record *copy, size_t from,
                       size_t to)
{
    struct iovec here = { (char *)copy + from, to - from };
    struct iovec there = { (void *)(uintptr_t)(address + from), to - from };
    return process_vm_readv(pid, &here, 1, &there, 1, 0) == (ssize_t)(to - from);
}

/* The threads' progress is read again at the end, so that a call which ends during the copy is not
   seen as waiting for what it has already counted. */
void mg_restored_refresh(struct mg_watched_process *process)
{
    struct mg_record *copy = process->record;
    if (process->gone) /* it may have come out of MPI_Finalize since the last copy */
        process->retired |= copy->mpi.phase > MG_PHASE_RUNNING;
    else if (copy_range(process->pid, process->copied_from, copy, offsetof(struct mg_record, mpi),
                        sizeof *copy))
        copy_range(process->pid, process->copied_from, copy, offsetof(struct mg_record, threads),
                   offsetof(struct mg_record, comms));
}

/* Where the process has a record of this job under the name that a checkpoint gives it; or 0. */
static uint64_t find_address(const struct mg_watch *watch, int32_t pid)
{
    char text[PATH_MAX + MG_SEGMENT_NAME_BYTES], *line = NULL;
    snprintf(text, sizeof text, "/proc/%d/maps", pid);
    FILE *maps = fopen(text, "re");
    if (!maps)
        return 0;
    snprintf(text, sizeof text, " %s." MG_SEGMENT_RECORD, watch->segment);
    uint64_t address = 0;
    for (size_t room = 0; !address && getline(&line, &room, maps) > 0;)
        if (strstr(line, text))
            address = strtoull(line, NULL, 16);
    free(line);
    fclose(maps);
    return address;
}

static struct mg_watched_process *open_copy(struct mg_watch *watch, int32_t pid)
{
    uint64_t address = find_address(watch, pid);
    struct mg_proc_stat stat;
    if (!address || !mg_proc_stat(pid, 0, &stat))
        return NULL;
    struct mg_record *copy =
        mmap(NULL, sizeof *copy, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (copy == MAP_FAILED)
        return NULL;
    if (!copy_range(pid, address, copy, 0, sizeof *copy) || copy->header.pid != pid)
        copy->header.magic = 0;

    char name[MG_SEGMENT_NAME_BYTES];
    mg_parts_name(name, pid, stat.start_ticks);
    struct mg_watched_process *process =
        mg_process_of_record(copy, watch->segment_fd, name, false, watch->job_info->clock_ms);
    if (process) {
        process->recalled = true;
        process->copied_from = address;
    }
    return process;
}

static bool is_watched(const struct mg_watch *watch, int32_t pid)
{
    MG_EACH (process, watch->processes)
        if ((*process)->pid == pid && !(*process)->gone && !(*process)->retired)
            return true;
    return false;
}

void mg_restored_find(struct mg_watch *watch,
                      void (*adopt)(struct mg_watch *, struct mg_watched_process *))
{
    bool is_due = false;
    MG_EACH_RANK (process, watch)
        is_due |= process->record->header.has_rejoined && process->world_size > 1;
    if (!is_due || watch->passive || watch->has_sought_restored)
        return;
    watch->has_sought_restored = true;

    MG_FOLDER all = opendir("/proc");
    MG_EACH_ENTRY (entry, all) {
        int32_t pid = (int32_t)strtol(entry->d_name, NULL, 10);
        struct mg_watched_process *process =
            pid > 0 && !is_watched(watch, pid) ? open_copy(watch, pid) : NULL;
        if (process)
            adopt(watch, process);
    }
}
