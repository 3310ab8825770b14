/* One job's ranks on this host, followed over time. Monitor, or offline for a job that has none. */
#include "monitor/watch.h"

#include "base/options.h"
#include "monitor/claims.h"
#include "monitor/keepsake.h"
#include "record/clock.h"
#include "record/snapshot_file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    /* A longer gap between samples means that the monitor was suspended, and the job with it. */
    LONGEST_STEP_MS = 1000,
    PROBES_PER_SAMPLE = 16,
    ARRIVAL_MS = 30000, /* for a host's ranks to start, if nothing else tells how many there are */
    STACKS_BUDGET_MS = 15000,
    KEEP_ABANDONED_S = 24 * 3600,
};

bool mg_card_sanitize(struct mg_card *card)
{
    card->job_id[sizeof card->job_id - 1] = '\0';
    card->program[sizeof card->program - 1] = '\0';
    card->directory[sizeof card->directory - 1] = '\0';
    return card->version == MG_CARD_VERSION && card->job_id[0] && !strchr(card->job_id, '/') &&
           card->check <= MG_CHECK_OFF;
}

static DIR *list_folder(int folder_fd)
{
    int fd = openat(folder_fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *folder = fd < 0 ? NULL : fdopendir(fd);
    if (!folder && fd >= 0)
        close(fd);
    return folder;
}

static bool open_segment(struct mg_watch *watch)
{
    if (gethostname(watch->host_name, sizeof watch->host_name - 1) != 0 || !watch->host_name[0])
        snprintf(watch->host_name, sizeof watch->host_name, "unnamed");
    watch->sampled_at_ms = mg_clock_ms();
    watch->segment_fd = mg_segment_open(watch->segment);
    return watch->segment_fd >= 0;
}

/* Under an earlier monitor they may have belonged to an earlier job with the same name. */
static void remove_dead_records(int folder_fd)
{
    DIR *folder = list_folder(folder_fd);
    for (const struct dirent *entry; folder && (entry = readdir(folder));)
        if (!strncmp(entry->d_name, MG_SEGMENT_RECORD, strlen(MG_SEGMENT_RECORD)) &&
            !mg_member_name_is_alive(entry->d_name))
            unlinkat(folder_fd, entry->d_name, 0);
    if (folder)
        closedir(folder);
}

bool mg_watch_open(struct mg_watch *watch, const char *job_id)
{
    mg_segment_path(watch->segment, job_id);
    if (!open_segment(watch))
        return false;
    if (faccessat(watch->segment_fd, MG_WATCH_CARD, F_OK, 0) == 0)
        remove_dead_records(watch->segment_fd);
    watch->card = mg_keepsake_create(watch->segment_fd, MG_WATCH_CARD, sizeof *watch->card);
    if (!watch->card)
        return false;
    snprintf(watch->card->job_id, sizeof watch->card->job_id, "%s", job_id);
    return true;
}

bool mg_watch_open_abandoned(struct mg_watch *watch, const char *segment)
{
    watch->passive = true;
    snprintf(watch->segment, sizeof watch->segment, "%s", segment);
    if (!open_segment(watch) ||
        !(watch->card = mg_keepsake_copy(watch->segment_fd, MG_WATCH_CARD, sizeof *watch->card)))
        return false;
    if (mg_card_sanitize(watch->card))
        return true;

    /* Its monitor never ran. The folder is named mpiguard-<uid>-<job>. */
    struct mg_options defaults;
    mg_options_parse(&defaults, (char *[]){ NULL }, NULL, NULL);
    *watch->card = (struct mg_card){ .version = MG_CARD_VERSION,
                                     .timeout_ms = defaults.timeout_ms,
                                     .directory = "." };
    const char *name = strstr(segment, "mpiguard-");
    errno = EINVAL;
    return name && sscanf(name, "mpiguard-%*[0-9]-%63[^/]", watch->card->job_id) == 1;
}

void mg_watch_close(struct mg_watch *watch)
{
    MG_EACH (member, watch->members)
        mg_member_close(*member);
    mg_keepsake_release(watch->card, sizeof *watch->card);
    if (watch->segment_fd >= 0)
        close(watch->segment_fd);
    mg_arena_free(&watch->cgroups.arena);
    mg_arena_free(&watch->arena);
}

static bool is_adopted(const struct mg_watch *watch, ino_t inode)
{
    MG_EACH (member, watch->members)
        if ((*member)->inode == inode)
            return true;
    return false;
}

static void adopt(struct mg_watch *watch, struct mg_member *member)
{
    struct mg_card *card = watch->card;
    mg_member_identify(member, card->job_id);
    if (mg_watch_counts(member) && member->world_rank >= 0)
        mg_claims_admit(watch, member);
    *MG_PUSH(&watch->arena, watch->members) = member;
    if (member->foreign)
        return;
    mg_member_probe(member, &watch->cgroups, card->clock_ms, card->age_ms);
    mg_member_sample(member, card->clock_ms);
    mg_cgroups_add(&watch->cgroups, member->pid);
}

size_t mg_watch_adopt(struct mg_watch *watch)
{
    size_t before = watch->members.count;
    DIR *folder = list_folder(watch->segment_fd);
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        if (entry->d_name[0] != MG_SEGMENT_RECORD[0] || is_adopted(watch, entry->d_ino))
            continue;
        struct mg_member *member =
            mg_member_open(watch->segment_fd, entry->d_name, watch->passive, watch->card->clock_ms);
        if (member)
            adopt(watch, member);
    }
    if (folder)
        closedir(folder);
    mg_claims_review(watch);
    return watch->members.count - before;
}

void mg_watch_advance(struct mg_watch *watch)
{
    uint64_t now_ms = mg_clock_ms(), gap_ms = now_ms - watch->sampled_at_ms;
    uint64_t step_ms = mg_clamp(gap_ms, 0, LONGEST_STEP_MS);
    watch->sampled_at_ms = now_ms;
    watch->card->age_ms += gap_ms;
    watch->card->clock_ms += step_ms;
    if (watch->suspended)
        watch->suspended_ms += step_ms;
}

/* Returns whether any of them has been stopped or continued. */
static bool probe_members(struct mg_watch *watch, size_t most)
{
    bool changed = false;
    for (size_t i = 0; i < most && i < watch->members.count; i++) {
        struct mg_member *member = watch->members.items[watch->next_probe++ % watch->members.count];
        bool stopped = member->stopped;
        if (!member->gone && !member->foreign)
            mg_member_probe(member, &watch->cgroups, watch->card->clock_ms, watch->card->age_ms);
        changed |= member->stopped != stopped;
    }
    return changed;
}

/* The clock runs on while all ranks here are stopped, since other hosts may be waiting for them.
   Only when they go on is it clear that the time was no wait of theirs. */
static void follow_suspension(struct mg_watch *watch)
{
    size_t living = 0, stopped = 0;
    MG_EACH_RANK (member, watch) {
        living += !member->gone;
        stopped += member->stopped;
    }
    watch->suspended = living > 0 && stopped == living;
    if (watch->suspended || !watch->suspended_ms)
        return;
    MG_EACH_RANK (member, watch)
        for (uint32_t i = 0; i < member->seen->thread_count; i++)
            mg_motion_interrupt(&member->seen->threads[i], watch->suspended_ms,
                                member->gone ? member->gone_ms : watch->card->clock_ms);
    watch->suspended_ms = 0;
}

static void take_census(struct mg_watch *watch)
{
    struct mg_card *card = watch->card;
    int32_t ranks = 0, host_size = -1, world_size = -1;
    bool all_here = card->age_ms >= ARRIVAL_MS;
    MG_EACH_RANK (member, watch) {
        if (ranks++ == 0 && member->seen->program[0])
            memcpy(card->program, member->seen->program, sizeof card->program);
        world_size = member->world_size > world_size ? member->world_size : world_size;
        host_size = member->host_size > host_size ? member->host_size : host_size;
        all_here |= member->seen->phase >= MG_PHASE_RUNNING;
    }
    if (world_size > 0)
        card->world_size = world_size;
    card->spans_hosts = ranks < world_size && (host_size > 0 ? host_size < world_size : all_here);
}

void mg_watch_sample(struct mg_watch *watch, bool thorough)
{
    mg_watch_advance(watch);
    if (probe_members(watch, thorough ? SIZE_MAX : PROBES_PER_SAMPLE) && !thorough)
        probe_members(watch, SIZE_MAX);
    mg_claims_review(watch);
    follow_suspension(watch);
    MG_EACH_RANK (member, watch) {
        mg_member_identify(member, watch->card->job_id);
        if (!member->gone)
            mg_member_sample(member, watch->card->clock_ms);
    }
    take_census(watch);
    if (thorough && !watch->passive) {
        watch->card->oom_kills = mg_cgroups_oom_kills(&watch->cgroups);
        watch->card->cgroup_limit_bytes = watch->cgroups.limit_bytes;
    }
}

bool mg_watch_has_rank(const struct mg_watch *watch, int32_t world_rank)
{
    MG_EACH_RANK (member, watch)
        if (member->world_rank == world_rank)
            return true;
    return false;
}

static void remark(struct mg_job *job, const char *text)
{
    struct mg_host *host = &job->hosts.items[0];
    MG_EACH (earlier, host->remarks)
        if (!strcmp(*earlier, text))
            return;
    *MG_PUSH(&job->arena, host->remarks) = mg_arena_printf(&job->arena, "%s", text);
}

static void capture_member(struct mg_watch *watch, struct mg_member *member, struct mg_job *job)
{
    if (!mg_member_identify(member, watch->card->job_id) &&
        member->record->header.magic != MG_RECORD_MAGIC) {
        remark(job, mg_arena_printf(&job->arena, "rank %d has overwritten its own record",
                                    member->world_rank));
        return;
    }
    if (member->retired || member->world_rank < 0)
        return;
    struct mg_rank *rank = MG_PUSH(&job->arena, job->ranks);
    mg_member_capture(member, job, rank, watch->card->clock_ms);
    rank->host = 0;
    if (watch->passive && member->gone)
        rank->steady = true; /* nothing can be in flight any more */
    if (job->world_size <= member->world_rank)
        job->world_size = member->world_rank + 1;
    const char *library = member->record->mpi.library;
    if (!job->mpi_library && library[0])
        job->mpi_library =
            mg_arena_printf(&job->arena, "%.*s", (int)sizeof member->record->mpi.library, library);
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

void mg_watch_capture(struct mg_watch *watch, struct mg_job *job, struct mg_inspector *inspector)
{
    mg_watch_sample(watch, true);
    const struct mg_card *card = watch->card;
    job->id = mg_arena_printf(&job->arena, "%s", card->job_id);
    job->world_size = card->world_size > 0 ? card->world_size : 1;
    job->timeout_ms = card->timeout_ms;
    job->check = card->check;
    *MG_PUSH(&job->arena, job->hosts) = (struct mg_host){
        .name = mg_arena_printf(&job->arena, "%s", watch->host_name),
        .recovered = watch->passive,
        .ending_signal = watch->passive ? card->ending_signal : 0,
        .taken_at_ms = card->age_ms,
        .oom_kills = card->oom_kills,
        .cgroup_limit_bytes = card->cgroup_limit_bytes,
    };
    MG_EACH (member, watch->members) {
        if ((*member)->foreign)
            remark(job, "some ranks are in a pid namespace of their own, and cannot be observed");
        else if (mg_watch_counts(*member))
            capture_member(watch, *member, job);
    }
    if (watch->launcher_remark)
        remark(job, watch->launcher_remark);
    mg_snapshot_finish(job);
    if (inspector)
        add_stacks(job, inspector);
}

static bool holds_living_rank(int folder_fd)
{
    DIR *folder = list_folder(folder_fd);
    bool alive = !folder;
    for (const struct dirent *entry; !alive && (entry = readdir(folder));)
        alive = mg_member_name_is_alive(entry->d_name);
    if (folder)
        closedir(folder);
    return alive;
}

/* A monitor keeps its folder's time of change fresh. */
static void sweep_segment(const char *path)
{
    int fd = mg_segment_open(path);
    if (fd < 0)
        return;
    struct stat status;
    if (fstat(fd, &status) == 0 && time(NULL) - status.st_mtime >= KEEP_ABANDONED_S &&
        mg_segment_lock(fd, LOCK_EX, 0) && !mg_segment_has_monitor(path) && !holds_living_rank(fd))
        mg_segment_remove(path, false);
    close(fd);
}

void mg_watch_sweep(void)
{
    struct mg_arena arena = { 0 };
    struct mg_segments segments = mg_watch_list_segments(&arena);
    MG_EACH (path, segments.paths)
        sweep_segment(*path);
    mg_arena_free(&arena);
}

struct mg_segments mg_watch_list_segments(struct mg_arena *arena)
{
    struct mg_segments segments = { 0 };
    char prefix[MG_SEGMENT_PATH_BYTES];
    mg_segment_path(prefix, "");
    DIR *root = opendir(MG_SEGMENT_ROOT);
    for (const struct dirent *entry; root && (entry = readdir(root));) {
        const char *path = mg_arena_printf(arena, MG_SEGMENT_ROOT "/%s", entry->d_name);
        if (!strncmp(path, prefix, strlen(prefix)))
            *MG_PUSH(arena, segments.paths) = path;
    }
    if (root)
        closedir(root);
    return segments;
}
