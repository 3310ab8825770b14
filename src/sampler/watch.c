/* Follows one job's ranks on this host over time. Monitor, or offline for a job without one. */
#include "sampler/watch.h"

#include "base/clock.h"
#include "base/folder.h"
#include "base/options.h"
#include "sampler/candidates.h"
#include "sampler/in_tool.h"
#include "sampler/lost_buffers.h"
#include "sampler/persistent_map.h"
#include "sampler/provenance.h"
#include "sampler/restored.h"
#include "sampler/unstarted.h"
#include "snapshot/file/file.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    /* A longer gap between samples means that the monitor was suspended, and the job with it. */
    LONGEST_STEP_MS = 1000,
    PROBES_PER_SAMPLE = 8,
    ARRIVAL_MS = 30000, /* for a host's ranks to start, if nothing else tells how many there are */
    STACKS_BUDGET_MS = 15000,
    KEEP_ABANDONED_S = 24 * 3600,
};

bool mg_job_info_sanitize(struct mg_job_info *job_info)
{
    job_info->job_id[sizeof job_info->job_id - 1] = '\0';
    job_info->program[sizeof job_info->program - 1] = '\0';
    job_info->directory[sizeof job_info->directory - 1] = '\0';
    return job_info->version == MG_JOB_INFO_VERSION && job_info->job_id[0] &&
           !strchr(job_info->job_id, '/') && job_info->check <= MG_CHECK_OFF;
}

static bool open_segment(struct mg_watch *watch)
{
    if (gethostname(watch->host_name, sizeof watch->host_name - 1) != 0 || !watch->host_name[0])
        snprintf(watch->host_name, sizeof watch->host_name, "unnamed");
    watch->sampled_at_ms = mg_clock_ms();
    watch->segment_fd = mg_segment_open(watch->segment);
    return watch->segment_fd >= 0;
}

/* If an earlier monitor used this folder, they may belong to an earlier job with the same name. */
static void remove_dead_records(int folder_fd)
{
    MG_FOLDER folder = mg_folder_at(folder_fd, ".");
    MG_EACH_ENTRY (entry, folder)
        if (!strncmp(entry->d_name, MG_SEGMENT_RECORD, strlen(MG_SEGMENT_RECORD)) &&
            !mg_process_name_is_alive(entry->d_name))
            unlinkat(folder_fd, entry->d_name, 0);
}

bool mg_watch_open(struct mg_watch *watch, const char *job_id)
{
    mg_segment_path(watch->segment, job_id);
    if (!open_segment(watch))
        return false;
    if (faccessat(watch->segment_fd, MG_WATCH_JOB_INFO, F_OK, 0) == 0)
        remove_dead_records(watch->segment_fd);
    watch->job_info =
        mg_persistent_map_create(watch->segment_fd, MG_WATCH_JOB_INFO, sizeof *watch->job_info);
    if (!watch->job_info)
        return false;
    snprintf(watch->job_info->job_id, sizeof watch->job_info->job_id, "%s", job_id);
    return true;
}

bool mg_watch_open_abandoned(struct mg_watch *watch, const char *segment)
{
    watch->passive = true;
    snprintf(watch->segment, sizeof watch->segment, "%s", segment);
    if (!open_segment(watch) ||
        !(watch->job_info = mg_persistent_map_copy(watch->segment_fd, MG_WATCH_JOB_INFO,
                                                   sizeof *watch->job_info)))
        return false;
    if (mg_job_info_sanitize(watch->job_info))
        return true;

    /* Its monitor never ran. The folder is named mpiguard-<uid>-<job>. */
    *watch->job_info = (struct mg_job_info){ .version = MG_JOB_INFO_VERSION,
                                             .timeout_ms = MG_TIMEOUT_DEFAULT_MS,
                                             .directory = "." };
    const char *name = strstr(segment, "mpiguard-");
    errno = EINVAL;
    return name && sscanf(name, "mpiguard-%*[0-9]-%63[^/~]", watch->job_info->job_id) == 1;
}

void mg_watch_close(struct mg_watch *watch)
{
    MG_EACH (process, watch->processes)
        mg_process_close(*process);
    mg_persistent_map_release(watch->job_info, sizeof *watch->job_info);
    if (watch->segment_fd >= 0)
        close(watch->segment_fd);
    mg_arena_free(&watch->cgroups.arena);
    mg_arena_free(&watch->arena);
}

static bool is_adopted(const struct mg_watch *watch, ino_t inode)
{
    MG_EACH (process, watch->processes)
        if ((*process)->inode == inode)
            return true;
    return false;
}

static void adopt(struct mg_watch *watch, struct mg_watched_process *process)
{
    struct mg_job_info *job_info = watch->job_info;
    process->adopted_ms = job_info->clock_ms;
    mg_process_identify(process, job_info->job_id);
    if (mg_watch_counts(process) && process->world_rank >= 0)
        mg_candidates_admit(watch, process);
    *MG_PUSH(&watch->arena, watch->processes) = process;
    if (process->foreign)
        return;
    mg_watch_probe(watch, process);
    mg_process_sample(process, job_info->clock_ms);
    mg_cgroups_add(&watch->cgroups, process->pid);
    if (watch->passive)
        return;
    mg_group_kill_prepare(&job_info->group_kill, &watch->cgroups);
    job_info->cgroup_limit_bytes = watch->cgroups.limit_bytes;
}

size_t mg_watch_adopt(struct mg_watch *watch)
{
    size_t before = watch->processes.count;
    MG_FOLDER folder = mg_folder_at(watch->segment_fd, ".");
    MG_EACH_ENTRY (entry, folder) {
        if (entry->d_name[0] != MG_SEGMENT_RECORD[0] || is_adopted(watch, entry->d_ino) ||
            mg_restored_follow(watch, entry->d_name))
            continue;
        struct mg_watched_process *process = mg_process_open(
            watch->segment_fd, entry->d_name, watch->passive, watch->job_info->clock_ms);
        if (process)
            adopt(watch, process);
    }
    mg_restored_find(watch, adopt);
    mg_candidates_review(watch);
    return watch->processes.count - before;
}

void mg_watch_advance(struct mg_watch *watch)
{
    uint64_t now_ms = mg_clock_ms(), gap_ms = now_ms - watch->sampled_at_ms;
    uint64_t step_ms = mg_clamp(gap_ms, 0, LONGEST_STEP_MS);
    watch->sampled_at_ms = now_ms;
    watch->job_info->age_ms += gap_ms;
    watch->job_info->clock_ms += step_ms;
    if (watch->suspended)
        watch->suspended_ms += step_ms;
}

void mg_watch_probe(struct mg_watch *watch, struct mg_watched_process *process)
{
    if (!process->gone && !process->foreign)
        mg_process_probe(process, &watch->cgroups, watch->job_info->clock_ms,
                         watch->job_info->age_ms);
}

/* Returns whether any of them has been stopped or continued. */
static bool probe_processes(struct mg_watch *watch, size_t most)
{
    bool changed = false;
    for (size_t i = 0; i < most && i < watch->processes.count; i++) {
        struct mg_watched_process *process =
            watch->processes.items[watch->next_probe++ % watch->processes.count];
        bool stopped = process->stopped;
        mg_watch_probe(watch, process);
        changed |= process->stopped != stopped;
    }
    return changed;
}

/* The clock runs on while all ranks here are stopped, since other hosts may be waiting for them.
   When they resume, the stopped time is subtracted from their own waits. */
static void follow_suspension(struct mg_watch *watch)
{
    size_t living = 0, stopped = 0;
    MG_EACH_RANK (process, watch) {
        living += !process->gone;
        stopped += process->stopped;
    }
    watch->suspended = living > 0 && stopped == living;
    if (watch->suspended || !watch->suspended_ms)
        return;
    MG_EACH_RANK (process, watch)
        for (uint32_t i = 0; i < process->samples->thread_count; i++)
            mg_motion_interrupt(&process->samples->threads[i], watch->suspended_ms,
                                process->gone ? process->gone_ms : watch->job_info->clock_ms);
    watch->suspended_ms = 0;
}

static void count_ranks(struct mg_watch *watch)
{
    struct mg_job_info *job_info = watch->job_info;
    int32_t ranks = 0, host_size = -1, world_size = -1;
    bool all_here = job_info->age_ms >= ARRIVAL_MS;
    MG_EACH_RANK (process, watch) {
        if (ranks++ == 0 && process->samples->program[0])
            memcpy(job_info->program, process->samples->program, sizeof job_info->program);
        world_size = process->world_size > world_size ? process->world_size : world_size;
        host_size = process->host_size > host_size ? process->host_size : host_size;
        all_here |= process->samples->phase >= MG_PHASE_RUNNING;
    }
    watch->host_size = host_size;
    if (world_size > 0)
        job_info->world_size = world_size;
    job_info->spans_hosts =
        ranks < world_size && (host_size > 0 ? host_size < world_size : all_here);
}

void mg_watch_sample(struct mg_watch *watch, bool thorough)
{
    mg_watch_advance(watch);
    if (probe_processes(watch, thorough ? SIZE_MAX : PROBES_PER_SAMPLE) && !thorough)
        probe_processes(watch, SIZE_MAX);
    mg_candidates_review(watch);
    follow_suspension(watch);
    MG_EACH_RANK (process, watch) {
        mg_process_identify(process, watch->job_info->job_id);
        if (!process->gone)
            mg_process_sample(process, watch->job_info->clock_ms);
    }
    count_ranks(watch);
    if (thorough && !watch->passive)
        watch->job_info->oom_kills = mg_cgroups_oom_kills(&watch->cgroups);
}

bool mg_watch_has_rank(const struct mg_watch *watch, int32_t world_rank)
{
    MG_EACH_RANK (process, watch)
        if (process->world_rank == world_rank)
            return true;
    return false;
}

bool mg_watch_all_gone(const struct mg_watch *watch)
{
    MG_EACH_RANK (process, watch)
        if (!process->gone)
            return false;
    return true;
}

bool mg_watch_ended_well(const struct mg_watch *watch)
{
    MG_EACH_RANK (process, watch)
        if (!mg_process_is_done(process))
            return false;
    return true;
}

static void remark(struct mg_job *job, const char *text)
{
    struct mg_host *host = &job->hosts.items[0];
    MG_EACH (earlier, host->remarks)
        if (!strcmp(*earlier, text))
            return;
    *MG_PUSH(&job->arena, host->remarks) = mg_arena_printf(&job->arena, "%s", text);
}

static void capture_process(struct mg_watch *watch, struct mg_watched_process *process,
                            struct mg_job *job, enum mg_detail detail)
{
    if (!mg_process_identify(process, watch->job_info->job_id) &&
        process->record->header.magic != MG_RECORD_MAGIC) {
        remark(job, mg_arena_printf(&job->arena, "rank %d has overwritten its own record",
                                    process->world_rank));
        return;
    }
    if (process->retired || process->world_rank < 0)
        return;
    struct mg_rank *rank = MG_PUSH(&job->arena, job->ranks);
    mg_process_capture(process, job, rank, detail != MG_DETAIL_NONE, watch->job_info->clock_ms);
    if (detail != MG_DETAIL_NONE)
        mg_lookout_capture(watch, process, job, rank, detail == MG_DETAIL_LAST_SEEN);
    rank->host = 0;
    mg_own_calls_review(&process->own_calls, job, rank, watch->job_info->clock_ms);
    if (watch->passive && process->gone)
        rank->steady = true; /* nothing can be in flight any more */
    if (job->world_size <= process->world_rank)
        job->world_size = process->world_rank + 1;
}

static void add_stacks(struct mg_job *job, struct mg_inspector *inspector)
{
    uint64_t deadline_ms = mg_clock_ms() + STACKS_BUDGET_MS;
    MG_EACH (rank, job->ranks) {
        if (rank->life == MG_LIFE_GONE)
            continue;
        const char *trouble = mg_clock_ms() < deadline_ms
                                  ? mg_inspect_rank(inspector, job, rank)
                                  : "time ran out before the stacks of all ranks were taken";
        if (trouble)
            remark(job, trouble);
    }
}

static void add_group_kills(struct mg_job *job, const struct mg_job_info *job_info)
{
    uint64_t resident_bytes = 0, limit_bytes = job_info->cgroup_limit_bytes;
    MG_EACH (rank, job->ranks)
        if (rank->process.samples.count)
            resident_bytes +=
                rank->process.samples.items[rank->process.samples.count - 1].resident_bytes;
    uint64_t kills = mg_group_kill_count(&job_info->group_kill,
                                         limit_bytes && resident_bytes >= limit_bytes / 2);
    if (kills)
        job->hosts.items[0].oom_kills = kills;
}

void mg_watch_capture(struct mg_watch *watch, struct mg_job *job, enum mg_detail detail,
                      struct mg_inspector *inspector)
{
    mg_watch_sample(watch, true);
    const struct mg_job_info *job_info = watch->job_info;
    job->id = mg_arena_printf(&job->arena, "%s", job_info->job_id);
    job->world_size = job_info->world_size > 0 ? job_info->world_size : 1;
    job->timeout_ms = job_info->timeout_ms;
    job->check = job_info->check;
    *MG_PUSH(&job->arena, job->hosts) = (struct mg_host){
        .name = mg_arena_printf(&job->arena, "%s", watch->host_name),
        .recovered = watch->passive,
        .ending_signal = watch->passive ? job_info->ending_signal : 0,
        .taken_at_ms = job_info->age_ms,
        .oom_kills = job_info->oom_kills,
        .cgroup_limit_bytes = job_info->cgroup_limit_bytes,
    };
    MG_EACH (process, watch->processes) {
        if ((*process)->foreign)
            remark(job, "some ranks are in a pid namespace of their own, and cannot be observed");
        else if (mg_watch_counts(*process))
            capture_process(watch, *process, job, detail);
    }
    if (detail != MG_DETAIL_NONE)
        mg_pacer_capture(&job_info->pacer, job);
    if (watch->passive && mg_watch_all_gone(watch))
        add_group_kills(job, job_info);
    mg_provenance_note(job, watch);
    if (watch->passive)
        mg_provenance_name_user(job);
    if (watch->launcher_remark)
        remark(job, watch->launcher_remark);
    if (!watch->passive)
        mg_unstarted_add(job, watch->host_size);
    mg_snapshot_finish(job);
    mg_in_tool_review(watch, job);
    if (inspector) {
        mg_lost_buffers_find(watch, job);
        add_stacks(job, inspector);
    }
}

/* A running monitor updates its folder's modification time every minute. */
static bool is_long_abandoned(const char *path, int fd)
{
    struct stat status;
    if (fstat(fd, &status) != 0 || time(NULL) - status.st_mtime < KEEP_ABANDONED_S ||
        !mg_segment_lock(fd, LOCK_EX, 0) || mg_segment_has_monitor(path))
        return false;
    MG_FOLDER folder = mg_folder_at(fd, ".");
    MG_EACH_ENTRY (entry, folder)
        if (mg_process_name_is_alive(entry->d_name))
            return false;
    return folder != NULL;
}

void mg_watch_sweep(void)
{
    struct mg_arena arena = { 0 };
    struct mg_segments segments = mg_watch_list_segments(&arena);
    MG_EACH (path, segments.paths) {
        MG_FOLDER folder = mg_folder_of(mg_segment_open(*path));
        if (folder && is_long_abandoned(*path, dirfd(folder)))
            mg_segment_remove(*path, false);
    }
    mg_arena_free(&arena);
}

struct mg_segments mg_watch_list_segments(struct mg_arena *arena)
{
    struct mg_segments segments = { 0 };
    char prefix[MG_SEGMENT_PATH_BYTES];
    mg_segment_path(prefix, "");
    MG_FOLDER root = opendir(MG_SEGMENT_ROOT);
    MG_EACH_ENTRY (entry, root) {
        const char *path = mg_arena_printf(arena, MG_SEGMENT_ROOT "/%s", entry->d_name);
        if (!strncmp(path, prefix, strlen(prefix)))
            *MG_PUSH(arena, segments.paths) = path;
    }
    return segments;
}
