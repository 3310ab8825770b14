/* Now and then takes the stack of a rank that is quiet or busier than the others. Monitor only. */
#include "sampler/lookout.h"

#include "base/clock.h"
#include "base/proc.h"
#include "sampler/watch.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    /* The budget allows one look in this time, and unused looks can be saved up. Some of those are
       kept back for pauses that are longer than any before. */
    LOOK_PRICE_MS = 10000,
    MOST_SAVED_LOOKS = 48,
    RESERVED_FROM_BUSY = 12,
    RESERVED_FROM_USUAL_PAUSE = 32,

    SHORTEST_GAP_MS = 200,
    LONGEST_GAP_MS = 30000,
    LOOKS_PER_DOUBLING = 4, /* of the gap between looks at busy ranks */
    REST_MS = 2000,
    PATIENCE_MS = 1000,

    QUIET_MS = 2000,
    LONGEST_QUIET_GAP_MS = 600000,
    LEAST_SEEN_MS = 1000,

    /* In tenths of a rank's time. */
    NOTABLE_LEAD = 3,
    HARDLY_WAITING = 2,

    MOST_PLACES = 4096,
};

/* What is known of one rank. In `sightings`, each spot's `age_ms` holds its time. */
struct mg_seen {
    struct mg_sightings sightings;
    struct mg_host_service counters; /* as last read; `span_ms` holds the time */
    uint32_t tid;
    uint64_t progress; /* the thread's, both before and after the latest look; else UINT64_MAX */
    uint64_t still_ms;
    enum mg_sched sched;
    char doing[MG_PACE_DOING_BYTES];
};

static const struct mg_motion *lead_of(const struct mg_watched_process *process)
{
    return &process->samples->threads[mg_tally_lead(&process->samples->tally)];
}

static uint64_t lead_progress(const struct mg_watched_process *process)
{
    return __atomic_load_n(
        &process->record->threads[mg_tally_lead(&process->samples->tally)].progress,
        __ATOMIC_ACQUIRE);
}

static bool is_sampled(const struct mg_watched_process *process)
{
    return !process->gone && !process->stopped && lead_of(process)->tid &&
           process->samples->phase >= MG_PHASE_RUNNING &&
           process->samples->phase < MG_PHASE_FINALIZED;
}

static bool is_outside(const struct mg_watched_process *process)
{
    return lead_progress(process) % 2 == 0 && !lead_of(process)->polling;
}

static bool can_afford(const struct mg_lookout *lookout, uint64_t reserved, uint64_t now_ms)
{
    return lookout->spent_until_ms < now_ms + (MOST_SAVED_LOOKS - reserved) * LOOK_PRICE_MS;
}

/* A rank that stays quiet is looked at again whenever its pause has doubled. Those that have not
   been seen in this pause come first. */
static struct mg_watched_process *find_quiet(const struct mg_watch *watch, uint64_t now_ms)
{
    struct mg_watched_process *found = NULL;
    uint64_t least_ms = UINT64_MAX;

    MG_EACH_RANK (process, watch) {
        uint64_t still_ms = now_ms - process->samples->changed_ms;
        if (still_ms < QUIET_MS || !is_sampled(process) || !is_outside(process))
            continue;
        const struct mg_seen *seen = process->seen;
        uint64_t seen_ms = seen && seen->progress == lead_progress(process) ? seen->still_ms : 0;
        bool usual = still_ms < process->samples->tally.totals.longest_pause_ms * 3 / 2;
        if (seen_ms < least_ms &&
            still_ms >= seen_ms + mg_clamp(seen_ms, 0, LONGEST_QUIET_GAP_MS) &&
            can_afford(&watch->lookout, usual ? RESERVED_FROM_USUAL_PAUSE : 0, now_ms)) {
            found = process;
            least_ms = seen_ms;
        }
    }
    return found;
}

static bool was_seen_lately(const struct mg_watched_process *process, uint64_t now_ms)
{
    return process->seen &&
           now_ms - process->seen->counters.span_ms <= 2 * (uint64_t)LONGEST_GAP_MS;
}

/* The rank that has lately waited least, if it may be a straggler. Where other hosts take part,
   even all ranks of this one may be. */
static struct mg_watched_process *find_busy(struct mg_watch *watch, uint64_t now_ms)
{
    struct mg_watched_process *found = NULL;
    uint64_t least = UINT64_MAX, most = 0;

    MG_EACH_RANK (process, watch) {
        const struct mg_tally *tally = &process->samples->tally;
        if (tally->totals.seen_ms < LEAST_SEEN_MS || !tally->recent_seen_ms || !is_sampled(process))
            continue;
        uint64_t tenths = 10 * (uint64_t)tally->recent_waited_ms / tally->recent_seen_ms;
        most = mg_clamp(tenths, most, UINT64_MAX);
        if (tenths < least) {
            found = process;
            least = tenths;
        }
    }
    bool stands_out = found && most - least >= NOTABLE_LEAD;
    bool is_suspect = stands_out || (watch->job_info->spans_hosts && least <= HARDLY_WAITING);
    if (!is_suspect || (stands_out && !was_seen_lately(found, now_ms)))
        watch->lookout.streak = 0;
    return is_suspect ? found : NULL;
}

static void fade(struct mg_host_service *service)
{
    service->span_ms /= 2;
    service->run_ms /= 2;
    service->queued_ms /= 2;
    service->throttled_ms /= 2;
    service->major_faults /= 2;
}

static uint32_t read_clock_mhz(uint32_t processor, const char *name)
{
    char text[32];

    mg_proc_read(text, sizeof text, "/sys/devices/system/cpu/cpu%u/cpufreq/%s", processor, name);
    return (uint32_t)(strtoul(text, NULL, 10) / 1000);
}

/* Returns whether the thread is in uninterruptible sleep. */
static bool note_service(struct mg_watch *watch, struct mg_watched_process *process, bool follows)
{
    struct mg_seen *seen = process->seen;
    struct mg_sightings *sightings = &seen->sightings;
    struct mg_host_service *service = &sightings->service, before = seen->counters;
    struct mg_schedstat schedstat;
    struct mg_proc_stat stat;

    if (!mg_process_read_schedstat(process->pid, (int32_t)seen->tid, &schedstat) ||
        !mg_proc_stat(process->pid, (int32_t)seen->tid, &stat))
        return false;
    seen->counters = (struct mg_host_service){
        .span_ms = watch->job_info->clock_ms,
        .run_ms = schedstat.run_ns / 1000000,
        .queued_ms = schedstat.queued_ns / 1000000,
        .throttled_ms = mg_cgroups_throttled_ms(&watch->cgroups, process->pid),
        .major_faults = stat.major_faults,
    };
    if (sightings->spot_count % LOOKS_PER_DOUBLING == 0)
        fade(service);
    if (follows) {
        service->span_ms += seen->counters.span_ms - before.span_ms;
        service->run_ms += seen->counters.run_ms - before.run_ms;
        service->queued_ms += seen->counters.queued_ms - before.queued_ms;
        service->major_faults += seen->counters.major_faults - before.major_faults;
        service->throttled_ms +=
            mg_clamp(seen->counters.throttled_ms, before.throttled_ms, UINT64_MAX) -
            before.throttled_ms;
    } else {
        *service = (struct mg_host_service){ 0 };
    }
    if (stat.state == 'R') {
        sightings->clock_mhz = read_clock_mhz(stat.processor, "scaling_cur_freq");
        sightings->full_clock_mhz = read_clock_mhz(stat.processor, "base_frequency");
    }
    return stat.state == 'D';
}

static void copy_place(struct mg_job *to, const struct mg_job *from, uint64_t id)
{
    const struct mg_location *location = mg_locations_find(&from->locations, id);

    if (location)
        mg_locations_merge(&to->arena, &to->locations, location);
}

static void copy_places(struct mg_job *to, const struct mg_job *from,
                        const struct mg_sightings *sightings)
{
    for (uint32_t i = 0; i < sightings->spot_count; i++)
        copy_place(to, from, sightings->spots[i].location);
    for (size_t i = 0; i < MG_PACE_FRAMES && sightings->frames[i]; i++)
        copy_place(to, from, sightings->frames[i]);
}

static void drop_unused_places(struct mg_watch *watch)
{
    struct mg_job kept = { 0 };

    MG_EACH (process, watch->processes)
        if ((*process)->seen)
            copy_places(&kept, &watch->lookout.places, &(*process)->seen->sightings);
    mg_arena_free(&watch->lookout.places.arena);
    watch->lookout.places = kept;
}

/* The innermost frame of the program or of a library. Returns false if the thread was in MPI. */
static bool find_spot(const struct mg_job *job, const struct mg_stack *stack, uint64_t *spot)
{
    MG_EACH (frame, stack->frames) {
        const struct mg_location *location = mg_locations_find(&job->locations, *frame);
        if (location && location->owner == MG_OWNER_MPI)
            return false;
        if (location && location->owner <= MG_OWNER_LIBRARY) {
            *spot = *frame;
            break;
        }
    }
    return true;
}

static void note_thread(struct mg_seen *seen, const struct mg_thread *thread,
                        struct mg_sighting spot, bool in_disk_wait)
{
    struct mg_sightings *sightings = &seen->sightings;

    memmove(sightings->spots + 1, sightings->spots, sizeof sightings->spots - sizeof spot);
    sightings->spots[0] = spot;
    sightings->spot_count += sightings->spot_count < MG_PACE_SPOTS;
    sightings->in_disk_wait = sightings->in_disk_wait << 1 | in_disk_wait;
    for (size_t i = 0; i < MG_PACE_FRAMES; i++)
        sightings->frames[i] = i < thread->stack.frames.count ? thread->stack.frames.items[i] : 0;
    seen->sched = thread->sched;
    snprintf(seen->doing, sizeof seen->doing, "%s", thread->doing ? thread->doing : "");
    if (thread->sched == MG_SCHED_BLOCKED)
        memcpy(sightings->blocked, seen->doing, sizeof seen->doing);
}

static void look_at(struct mg_watch *watch, struct mg_watched_process *process)
{
    struct mg_lookout *lookout = &watch->lookout;
    uint64_t now_ms = watch->job_info->clock_ms, progress = lead_progress(process);
    bool follows = was_seen_lately(process, now_ms) && process->seen->tid == lead_of(process)->tid;

    lookout->looked_ms = now_ms;
    lookout->spent_until_ms = mg_clamp(lookout->spent_until_ms, now_ms, UINT64_MAX) + LOOK_PRICE_MS;
    struct mg_seen *seen = process->seen ? process->seen : MG_NEW(&watch->arena, struct mg_seen, 1);
    process->seen = seen;
    seen->tid = lead_of(process)->tid;
    seen->still_ms = now_ms - process->samples->changed_ms;
    bool in_disk_wait = note_service(watch, process, follows);

    struct mg_job job = { 0 };
    struct mg_rank rank = { .process.pid = process->pid };
    if (!lookout->inspector)
        lookout->inspector = mg_inspect_open(NULL);
    mg_inspect_set_deadline(lookout->inspector, PATIENCE_MS);
    mg_inspect_thread(lookout->inspector, &job, &rank, seen->tid);

    struct mg_sighting spot = { .age_ms = now_ms };
    bool noted =
        rank.threads.count > 0 && find_spot(&job, &rank.threads.items[0].stack, &spot.location);
    bool has_stack = noted && rank.threads.items[0].stack.frames.count > 0;
    if (!has_stack) /* it may only have got no processor, so it is tried again sooner */
        seen->still_ms = seen->still_ms * 2 / 3;
    if (has_stack || (noted && seen->progress != progress)) {
        note_thread(seen, &rank.threads.items[0], spot, in_disk_wait);
        copy_places(&lookout->places, &job, &seen->sightings);
    } else if (seen->progress != progress) {
        seen->sched = MG_SCHED_UNKNOWN;
    }
    seen->progress = lead_progress(process) == progress ? progress : UINT64_MAX;
    mg_arena_free(&job.arena);
    if (lookout->places.locations.all.count >
        MOST_PLACES + watch->processes.count * (MG_PACE_FRAMES + MG_PACE_SPOTS))
        drop_unused_places(watch);
}

void mg_lookout_step(struct mg_watch *watch)
{
    struct mg_lookout *lookout = &watch->lookout;
    uint64_t now_ms = watch->job_info->clock_ms, gap_ms = now_ms - lookout->looked_ms;

    if (gap_ms < SHORTEST_GAP_MS || watch->suspended)
        return;
    struct mg_watched_process *quiet = find_quiet(watch, now_ms), *busy = find_busy(watch, now_ms);
    uint64_t doublings = mg_clamp(lookout->streak / LOOKS_PER_DOUBLING, 0, 10);
    if (quiet) {
        look_at(watch, quiet);
    } else if (busy && is_outside(busy) && can_afford(lookout, RESERVED_FROM_BUSY, now_ms) &&
               gap_ms >= mg_clamp((uint64_t)SHORTEST_GAP_MS << doublings, 0, LONGEST_GAP_MS)) {
        lookout->streak++;
        look_at(watch, busy);
    } else if (gap_ms >= REST_MS) {
        mg_lookout_rest(lookout);
    }
}

static void give_stack(const struct mg_seen *seen, struct mg_job *job, struct mg_thread *thread)
{
    thread->sched = seen->sched;
    thread->doing = *seen->doing ? mg_arena_printf(&job->arena, "%s", seen->doing) : NULL;
    for (size_t i = 0; i < MG_PACE_FRAMES && seen->sightings.frames[i]; i++)
        *MG_PUSH(&job->arena, thread->stack.frames) = seen->sightings.frames[i];
}

void mg_lookout_capture(const struct mg_watch *watch, const struct mg_watched_process *process,
                        struct mg_job *job, struct mg_rank *rank, bool stacks)
{
    const struct mg_seen *seen = process->seen;
    if (!seen)
        return;

    struct mg_sightings *sightings =
        mg_arena_copy(&job->arena, &seen->sightings, sizeof *sightings);
    for (uint32_t i = 0; i < sightings->spot_count; i++)
        sightings->spots[i].age_ms = watch->job_info->clock_ms - sightings->spots[i].age_ms;
    copy_places(job, &watch->lookout.places, sightings);
    rank->process.sightings = sightings;
    MG_EACH (thread, rank->threads)
        if (stacks && seen->sched != MG_SCHED_UNKNOWN && thread->tid == seen->tid &&
            thread->progress == seen->progress && thread->activity == MG_ACTIVITY_OUTSIDE)
            give_stack(seen, job, thread);
}

void mg_lookout_rest(struct mg_lookout *lookout)
{
    mg_inspect_close(lookout->inspector);
    lookout->inspector = NULL;
}
