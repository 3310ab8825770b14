/* The monitor's main loop, which decides when to look at the job. Monitor only.

   A healthy job costs a few loads per rank a few times a second, and a rare look at its digests. */
#include "monitor/monitor.h"

#include "archive/compose.h"
#include "archive/round.h"
#include "base/clock.h"
#include "monitor/abort.h"
#include "monitor/answers.h"
#include "monitor/checkpoint.h"
#include "monitor/crowding.h"
#include "monitor/events.h"
#include "monitor/handshake.h"
#include "monitor/hosts.h"
#include "monitor/launcher_hang.h"
#include "monitor/look.h"
#include "monitor/publish.h"
#include "monitor/setup.h"
#include "monitor/summary.h"

#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    /* After a death, wait for ranks that fail together, and for the others to reach their waits. */
    QUIET_MS = 100,
    PATTERN_QUIET_MS = 400,
    LONGEST_QUIET_MS = 1000,
    LONGEST_SETTLING_MS = 3000,
    TIME_SLICE_MS = 20, /* about as long as the scheduler lets one process run */

    LONGEST_LOOK_GAP_MS = 1000, /* between looks at waiting ranks, whatever they cost */
    WAITING_LOOK_SHARE = 200,   /* such looks take at most 1/200 of the time */
    ROUTINE_LOOK_SHARE = 1000,
    FIRST_ROUTINE_MS = 2000,
    LONGEST_ROUTINE_MS = 30000,

    EARLIEST_ASK_MS = MG_STEADY_MS + 250,
    LATEST_ASK_MS = 15000,
    STRICT_ASK_MS = 3000, /* a proof must come before a rank gives up an added wait by itself */

    SURVIVED_SIGNAL_MS = 120000,
    TOUCH_MS = 60000,
    RESOLVE_PATIENCE_MS = 10000,
    LEAVE_LOCK_MS = 2000,
    LAST_DEADLINE_S = 45,
};

/* When the last look was, what it saw and what it cost. */
struct schedule {
    uint64_t looked_ms, cost_us, waits;
    uint64_t asked_ms, touched_ms;
    bool greeted, finished;
};

static uint64_t cpu_us(void)
{
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return (uint64_t)used.tv_sec * 1000000 + (uint64_t)used.tv_nsec / 1000;
}

/* Hashes all that could turn a wait into a finding; 0 if nobody has waited long enough. */
static uint64_t hash_waits(const struct mg_monitor *monitor)
{
    uint64_t now_ms = mg_monitor_now_ms(monitor), timeout_ms = mg_monitor_timeout_ms(monitor);
    uint64_t hash = 1;
    bool waiting = false;
    MG_EACH_RANK (process, &monitor->watch) {
        if (now_ms - process->samples->changed_ms < MG_STEADY_MS &&
            process->samples->thread_count < 2)
            continue;
        bool steady = mg_process_is_steady(process, now_ms);
        for (uint32_t i = 0; i < process->samples->thread_count; i++) {
            const struct mg_motion *motion = &process->samples->threads[i];
            bool overdue = now_ms - motion->since_ms >= timeout_ms;
            bool waits = mg_motion_is_waiting(motion) && !process->gone;
            if (overdue || (steady && (waits || process->gone)))
                hash = mg_hash_extend(mg_hash_extend(hash, (uint64_t)process->pid),
                                      motion->progress << 3 | steady << 2 | overdue << 1 | waits);
            waiting |= waits && (steady || overdue);
        }
    }
    return waiting ? hash : 0;
}

/* Other hosts are asked when a wait is long enough for a proof to be worth trying, again when it
   passes the timeout, and from then on until there is a verdict. */
static void raise_alarms(struct mg_monitor *monitor, struct schedule *schedule)
{
    uint64_t now_ms = mg_monitor_now_ms(monitor), timeout_ms = mg_monitor_timeout_ms(monitor);
    uint64_t latest_ms = monitor->options.check == MG_CHECK_STRICT ? STRICT_ASK_MS : LATEST_ASK_MS;
    uint64_t ask_ms = mg_clamp(timeout_ms / 2, EARLIEST_ASK_MS, latest_ms);
    bool raised = false, overdue = false;
    MG_EACH_RANK (process, &monitor->watch) {
        for (uint32_t i = 0; i < process->samples->thread_count && !process->gone; i++) {
            struct mg_motion *motion = &process->samples->threads[i];
            uint64_t wait_ms = mg_motion_is_waiting(motion) ? now_ms - motion->since_ms : 0;
            uint8_t alarm = wait_ms < ask_ms ? 0 : wait_ms < timeout_ms ? 1 : 2;
            raised |= alarm > motion->alarm;
            overdue |= alarm == 2;
            motion->alarm = alarm > motion->alarm ? alarm : motion->alarm;
        }
    }
    uint64_t retry_ms =
        mg_clamp(mg_events_longest_wait_ms(monitor) / 4, MG_STEADY_MS, timeout_ms + MG_STEADY_MS);
    bool retry = overdue && !mg_finding_log_has_open(&monitor->log, MG_KIND_HANG) &&
                 now_ms - monitor->hosts.answered_ms >= retry_ms &&
                 now_ms - schedule->asked_ms >= retry_ms;
    if (!raised && !retry)
        return;
    monitor->ask_ms = schedule->asked_ms = now_ms;
    monitor->look_ms = mg_clamp(monitor->look_ms, 0, now_ms);
}

static void look_if_due(struct mg_monitor *monitor, struct schedule *schedule)
{
    if (mg_monitor_is_shared(monitor))
        raise_alarms(monitor, schedule);
    uint64_t now_ms = mg_monitor_now_ms(monitor), gap_ms = now_ms - schedule->looked_ms;
    uint64_t waits = hash_waits(monitor);
    bool waits_changed =
        waits && waits != schedule->waits &&
        gap_ms >= mg_clamp(schedule->cost_us * WAITING_LOOK_SHARE / 1000, 0, LONGEST_LOOK_GAP_MS);
    bool routine =
        gap_ms >= mg_clamp(now_ms / 2, FIRST_ROUTINE_MS, LONGEST_ROUTINE_MS) &&
        gap_ms >= mg_clamp(schedule->cost_us * ROUTINE_LOOK_SHARE / 1000, 0, LONGEST_ROUTINE_MS);
    if (!waits_changed && !routine && now_ms < monitor->look_ms)
        return;
    uint64_t before_us = cpu_us();
    mg_look_at_job(monitor, MG_OCCASION_ROUTINE);
    schedule->cost_us = cpu_us() - before_us;
    schedule->looked_ms = now_ms;
    schedule->waits = waits;
}

/* Until when to wait for more deaths. The wait is longer if several ranks are dying, and on a host
   with so many ranks that some may not have run since the first death. */
static uint64_t settled_at_ms(const struct mg_monitor *monitor)
{
    uint64_t dying = 0, writing = 0, living = 0;
    MG_EACH_RANK (process, &monitor->watch) {
        const struct mg_death *death = &process->record->death;
        if (death->kind == MG_DEATH_NONE)
            living += !process->gone;
        else if (process->gone || (death->flags & MG_DEATH_COMPLETE))
            dying++;
        else
            writing++;
    }
    if (writing)
        return monitor->first_death_ms + LONGEST_SETTLING_MS;
    if (!living)
        return 0;
    uint64_t crowd_ms = TIME_SLICE_MS * (dying + living) /
                        mg_clamp((uint64_t)sysconf(_SC_NPROCESSORS_ONLN), 1, UINT32_MAX);
    uint64_t quiet_ms = (dying > 1 ? PATTERN_QUIET_MS : QUIET_MS) + (dying ? crowd_ms : 0);
    return mg_clamp(monitor->latest_death_ms + mg_clamp(quiet_ms, 0, LONGEST_QUIET_MS), 0,
                    monitor->first_death_ms + (dying > 1 ? LONGEST_SETTLING_MS : LONGEST_QUIET_MS));
}

static bool has_recorded_death(const struct mg_watch *watch)
{
    MG_EACH_RANK (process, watch)
        if (process->record->death.kind != MG_DEATH_NONE)
            return true;
    return false;
}

static void handle_deaths(struct mg_monitor *monitor)
{
    while (!monitor->log.closed && mg_monitor_now_ms(monitor) < settled_at_ms(monitor))
        mg_events_wait(monitor, TIME_SLICE_MS);
    if (!monitor->has_emergency_report && mg_watch_all_gone(&monitor->watch) &&
        !has_recorded_death(&monitor->watch))
        mg_publish_emergency(monitor); /* whoever killed the ranks may kill the monitor next */
    uint64_t latest_ms = monitor->latest_death_ms;
    mg_look_at_job(monitor, MG_OCCASION_DEATH);
    if (monitor->log.closed || monitor->latest_death_ms == latest_ms) {
        monitor->first_death_ms = MG_NEVER;
        mg_events_serve_all(monitor);
    }
}

static void poll_folders(struct mg_monitor *monitor, struct schedule *schedule)
{
    uint64_t now_ms = mg_monitor_now_ms(monitor);
    if (monitor->watch.job_info->spans_hosts && !monitor->hosts.joined &&
        !monitor->in_fallback_folder)
        mg_hosts_join(monitor);
    if (mg_monitor_is_shared(monitor) && mg_hosts_due_in_ms(monitor) == 0)
        mg_hosts_poll(monitor);
    if (now_ms - monitor->questions_polled_ms >= mg_hosts_idle_ms(monitor)) {
        monitor->questions_polled_ms = now_ms;
        mg_answers_poll(monitor, &monitor->question_folder);
    }
    if (now_ms - schedule->touched_ms >= TOUCH_MS) {
        schedule->touched_ms = now_ms;
        futimens(monitor->watch.segment_fd, NULL);
    }
    if (monitor->watch.job_info->ending_signal &&
        now_ms - monitor->signalled_ms >= SURVIVED_SIGNAL_MS)
        mg_publish_withdraw(monitor);
}

/* Hosts end at different times, and none waits for another. Those with data to compare or count
   write a snapshot. The last host to leave analyses these, and removes the temporary files. */
static void leave_other_hosts(struct mg_monitor *monitor)
{
    struct mg_finding_log *log = &monitor->log;
    struct mg_report report = { 0 };
    if (!log->closed && (monitor->options.check == MG_CHECK_STRICT ||
                         mg_finding_log_has_open(log, MG_KIND_COUNTED))) {
        mg_look_capture(monitor, &report.job, MG_DEPTH_BARE, MG_OCCASION_END);
        mg_round_write(&monitor->folder, MG_ROUND_LAST, monitor->author, &report.job,
                       MG_STORE_MAKE_FOLDERS);
        mg_report_free(&report);
    }
    if (!mg_hosts_leave(monitor))
        return;
    mg_finding_log_read(log, &monitor->folder);
    if (!log->closed && mg_compose_round(&report, &monitor->folder, MG_ROUND_LAST, NULL) &&
        report.findings.all.count) {
        mg_report_free(&report);
        mg_compose_round(&report, &monitor->folder, MG_ROUND_LAST, mg_look_inspector(monitor));

        /* Stored again as one file, which has the symbols. */
        mg_publish_verdict(monitor, &report, NULL, MG_OCCASION_END);
    }
    mg_report_free(&report);
    mg_store_remove(&monitor->folder, MG_ROUND_LAST);
    mg_store_remove(&monitor->folder, MG_STRICT_FOLDER);
    mg_store_remove(&monitor->folder, MG_CROWDING_MARK);
    mg_hosts_end_lead(monitor);
    mg_summary_publish(monitor);
    mg_store_prune(&monitor->folder, "");
}

static void finish(struct mg_monitor *monitor)
{
    uint64_t deadline_ms = mg_monitor_now_ms(monitor) + RESOLVE_PATIENCE_MS;
    for (;;) {
        if (mg_monitor_is_shared(monitor))
            mg_hosts_poll(monitor);
        if (mg_publish_resolved(monitor) || mg_monitor_now_ms(monitor) >= deadline_ms)
            break;
        mg_events_wait(monitor, 20);
    }
    if (mg_watch_ended_well(&monitor->watch) || monitor->log.closed) {
        mg_publish_withdraw(monitor);
        mg_look_at_job(monitor, MG_OCCASION_END);
    }
    monitor->options.summary &= mg_watch_ended_well(&monitor->watch);
    mg_summary_contribute(monitor);
    if (mg_monitor_is_shared(monitor))
        leave_other_hosts(monitor);
    else
        mg_summary_publish(monitor);
}

/* Returns false if another rank has come at the last moment. */
static bool clear_segment(struct mg_monitor *monitor)
{
    struct mg_watch *watch = &monitor->watch;
    mg_segment_lock(watch->segment_fd, LOCK_EX, LEAVE_LOCK_MS);
    bool empty = mg_events_adopt(monitor) == 0;
    if (empty)
        mg_segment_remove(watch->segment, false);
    flock(watch->segment_fd, LOCK_UN);
    return empty;
}

/* How long the monitor has nothing to do unless something happens. */
static uint64_t idle_ms(struct mg_monitor *monitor)
{
    if (mg_events_all_ended(monitor) || monitor->first_death_ms != MG_NEVER)
        return 0;
    uint64_t now_ms = mg_monitor_now_ms(monitor);
    uint64_t wait_ms = monitor->look_ms > now_ms ? monitor->look_ms - now_ms : 0;
    if (mg_handshake_step(monitor))
        wait_ms = mg_clamp((now_ms - mg_clamp(monitor->handshake.asked_ms, 0, now_ms)) / 4 + 1, 0,
                           wait_ms);
    return mg_monitor_is_shared(monitor) ? mg_clamp(wait_ms, 0, mg_hosts_due_in_ms(monitor))
                                         : wait_ms;
}

/* A verdict on a failure or a hang has stacks of its own. */
static void gather_stacks(struct mg_monitor *monitor)
{
    if (mg_finding_log_is_decided(&monitor->log))
        mg_lookout_rest(&monitor->watch.lookout);
    else
        mg_lookout_step(&monitor->watch);
}

static void watch_job(struct mg_monitor *monitor)
{
    struct schedule schedule = { 0 };
    for (uint64_t wait_ms = 0; !schedule.finished || !mg_watch_all_gone(&monitor->watch);) {
        mg_events_wait(monitor, wait_ms);
        if (mg_checkpoint_attend(monitor) && clear_segment(monitor))
            return;
        bool ended = mg_events_all_ended(monitor);
        schedule.greeted = schedule.greeted || mg_setup_greet(monitor, ended);
        if (!schedule.finished && (!ended || monitor->first_death_ms != MG_NEVER))
            poll_folders(monitor, &schedule);
        if (monitor->first_death_ms != MG_NEVER) {
            handle_deaths(monitor);
        } else if (ended && !schedule.finished) {
            mg_setup_deadline(LAST_DEADLINE_S);
            finish(monitor);
            mg_setup_deadline(0);
            schedule.finished = clear_segment(monitor);
            mg_events_serve_all(monitor);
        } else if (!schedule.finished) {
            mg_publish_resolved(monitor);
            mg_crowding_check(monitor);
            look_if_due(monitor, &schedule);
            gather_stacks(monitor);
        }
        if (monitor->log.closed ||
            (monitor->watch.launcher_remark && monitor->first_death_ms == MG_NEVER))
            mg_events_hold_launcher(monitor, false);
        mg_abort_if_due(monitor);
        wait_ms = schedule.finished ? MG_NEVER : idle_ms(monitor);
    }
}

int mg_monitor_main(const char *job_id, const char *start_directory)
{
    static struct mg_monitor monitor;
    if (!mg_setup_monitor(&monitor, job_id, start_directory))
        return 2;
    mg_watch_sample(&monitor.watch, false);
    mg_events_hold_launcher(&monitor, true);
    mg_watch_sweep();
    watch_job(&monitor);
    mg_lookout_rest(&monitor.watch.lookout);
    mg_inspect_close(monitor.inspector);

    /* The launcher waits for these, and a thread in a stalled file system would keep them open. */
    close(STDERR_FILENO);
    if (monitor.launcher_stderr_fd >= 0)
        close(monitor.launcher_stderr_fd);
    if (monitor.log.closed)
        mg_launcher_hang_watch(&monitor);
    return 0;
}
