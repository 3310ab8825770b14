/* The monitor's event loop. Monitor only. */
#include "monitor/events.h"

#include "archive/question.h"
#include "base/clock.h"
#include "monitor/answers.h"
#include "monitor/death_order.h"
#include "monitor/inquiries.h"
#include "monitor/publish.h"
#include "pace/rhythm.h"
#include "sampler/candidates.h"
#include "sampler/leavers.h"

#include <signal.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    SAMPLE_MS = 250,
    YOUNG_SAMPLE_MS = 100, /* so that even a short run has a memory curve */
    YOUTH_MS = 3000,
    EXIT_POLL_MS = 2,     /* without pidfds, for a rank that has said it is leaving */
    SCRIPT_POLL_MS = 20,  /* for a wrapper script's end: see sampler/candidates.c */
    GATHER_NEWS_MS = 200, /* ranks tend to make the same mistake together */
    MOST_EVENTS = 64,
};

static bool listen_to(const struct mg_monitor *monitor, int fd, void *tag)
{
    struct epoll_event event = { .events = EPOLLIN, .data.ptr = tag };
    return epoll_ctl(monitor->epoll_fd, EPOLL_CTL_ADD, fd, &event) == 0;
}

bool mg_events_open(struct mg_monitor *monitor)
{
    sigset_t endings;
    sigemptyset(&endings);
    sigaddset(&endings, SIGTERM);
    sigaddset(&endings, SIGINT);
    sigaddset(&endings, SIGHUP);
    monitor->signal_fd = signalfd(-1, &endings, SFD_NONBLOCK | SFD_CLOEXEC);
    monitor->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    return monitor->signal_fd >= 0 && monitor->epoll_fd >= 0 &&
           listen_to(monitor, MG_SEGMENT_BELL_FD, NULL) &&
           listen_to(monitor, monitor->signal_fd, &monitor->signal_fd);
}

size_t mg_events_adopt(struct mg_monitor *monitor)
{
    struct mg_watch *watch = &monitor->watch;
    size_t count = mg_watch_adopt(watch);
    for (size_t i = watch->processes.count - count; i < watch->processes.count; i++) {
        struct mg_watched_process *process = watch->processes.items[i];
        struct epoll_event event = { .events = EPOLLIN | EPOLLONESHOT, .data.ptr = process };
        if (process->pidfd >= 0 &&
            epoll_ctl(monitor->epoll_fd, EPOLL_CTL_ADD, process->pidfd, &event) != 0) {
            close(process->pidfd);
            process->pidfd = -1;
        }
    }
    return count;
}

static bool is_undecided(const struct mg_watched_process *process)
{
    return process->undecided && !process->retired;
}

bool mg_events_all_ended(const struct mg_monitor *monitor)
{
    MG_EACH (process, monitor->watch.processes)
        if (is_undecided(*process) ||
            (mg_watch_counts(*process) && !(*process)->gone && !mg_process_is_done(*process)))
            return false;
    return true;
}

uint64_t mg_events_longest_wait_ms(const struct mg_monitor *monitor)
{
    uint64_t longest_ms = 0;
    MG_EACH_RANK (process, &monitor->watch) {
        uint64_t wait_ms =
            process->gone ? 0 : mg_process_wait_ms(process, mg_monitor_now_ms(monitor));
        longest_ms = wait_ms > longest_ms ? wait_ms : longest_ms;
    }
    return longest_ms;
}

static void serve(struct mg_watched_process *process)
{
    mg_process_tell(&process->record->header.alerts_served, process->alerts_seen);
}

void mg_events_serve_all(struct mg_monitor *monitor)
{
    MG_EACH (process, monitor->watch.processes)
        serve(*process);
}

static void note_death(struct mg_monitor *monitor)
{
    monitor->latest_death_ms = mg_monitor_now_ms(monitor);
    if (monitor->first_death_ms == MG_NEVER)
        monitor->first_death_ms = monitor->latest_death_ms;
}

/* A dying rank is kept waiting until its report is written, and the last rank to leave until the
   final comparison. Any other rank may go on at once, because its record keeps what it reported. */
static void note_alert(struct mg_monitor *monitor, struct mg_watched_process *process)
{
    uint64_t now_ms = mg_monitor_now_ms(monitor);
    if (mg_watch_counts(process)) {
        mg_process_sample(process, now_ms);
        if (process->record->death.kind != MG_DEATH_NONE) {
            /* This rank is still waiting, so a launcher that has gone did not end because of it. */
            if (monitor->first_death_ms == MG_NEVER && !process->gone &&
                !monitor->watch.launcher_remark)
                monitor->watch.launcher_remark = mg_launcher_describe_end(&monitor->launcher);
            note_death(monitor);
            return;
        }
        if (!mg_process_is_done(process) && monitor->look_ms > now_ms + GATHER_NEWS_MS)
            monitor->look_ms = now_ms + GATHER_NEWS_MS;
    }
    if ((mg_watch_counts(process) || mg_leavers_include(process)) && mg_events_all_ended(monitor))
        return;
    serve(process);
}

static void note_changes(struct mg_monitor *monitor)
{
    mg_candidates_review(&monitor->watch);
    MG_EACH (slot, monitor->watch.processes) {
        struct mg_watched_process *process = *slot;
        if (process->confirmed && mg_watch_counts(process) && !process->gone &&
            !process->in_death_order) {
            process->in_death_order = true;
            mg_death_order_watch(&process->record->death, process->pid);
        }
        uint32_t alerts = __atomic_load_n(&process->record->header.alerts, __ATOMIC_ACQUIRE);
        if (alerts != process->alerts_seen && !mg_leavers_hold(process)) {
            process->alerts_seen = alerts;
            mg_candidates_review(&monitor->watch); /* the alert may be newer than that review */
            note_alert(monitor, process);
        }
        if (process->gone && !process->end_handled && !is_undecided(process)) {
            process->end_handled = true;
            mg_process_identify(process, monitor->watch.job_info->job_id);
            if (mg_watch_counts(process) && !mg_process_is_done(process))
                note_death(monitor);
        }
    }
}

/* If ranks have died already, the launcher is leaving because of them. */
static void note_launcher_exit(struct mg_monitor *monitor)
{
    mg_watch_sample(&monitor->watch, true);
    note_changes(monitor);
    if (monitor->log.closed || monitor->first_death_ms != MG_NEVER || mg_events_all_ended(monitor))
        return;
    monitor->watch.launcher_remark = MG_REMARK_DESERTED;
    note_death(monitor);
}

void mg_events_hold_launcher(struct mg_monitor *monitor, bool hold)
{
    char mark[MG_SEGMENT_NAME_BYTES];
    snprintf(mark, sizeof mark, MG_SEGMENT_LAUNCHER "%d", monitor->launcher.pid);
    if (!hold)
        unlinkat(monitor->watch.segment_fd, mark, 0);
    else if (monitor->launcher.announces_exit)
        mknodat(monitor->watch.segment_fd, mark, S_IFREG | 0600, 0);
}

/* An alert only needs to wake the monitor: note_changes finds it in the rank's record. */
static void read_bell(struct mg_monitor *monitor)
{
    char rings[4096];
    ssize_t count = read(MG_SEGMENT_BELL_FD, rings, sizeof rings);
    if (count > 0 && memchr(rings, MG_RING_JOIN, (size_t)count))
        mg_events_adopt(monitor);
    if (count > 0 && memchr(rings, MG_RING_LAUNCHER_EXIT, (size_t)count))
        note_launcher_exit(monitor);
    if (count > 0 && memchr(rings, MG_RING_QUESTION, (size_t)count)) {
        struct mg_store questions = mg_question_folder(MG_SEGMENT_ROOT);
        mg_answers_poll(monitor, &questions);
    }
}

static void read_signal(struct mg_monitor *monitor)
{
    struct signalfd_siginfo signal;
    if (read(monitor->signal_fd, &signal, sizeof signal) != sizeof signal)
        return;
    monitor->watch.job_info->ending_signal = (int32_t)signal.ssi_signo;
    monitor->signalled_ms = mg_monitor_now_ms(monitor);
    if (!monitor->has_emergency_report)
        mg_publish_emergency(monitor);
}

static bool is_leaving_without_pidfd(const struct mg_watched_process *process)
{
    return process->pidfd < 0 && !process->gone &&
           (process->record->header.leaving || process->record->death.kind != MG_DEATH_NONE) &&
           !(process->record->death.flags & MG_DEATH_HELD);
}

static uint64_t next_sample_ms(const struct mg_monitor *monitor)
{
    return monitor->sampled_ms + (monitor->sampled_ms < YOUTH_MS ? YOUNG_SAMPLE_MS : SAMPLE_MS);
}

static uint64_t patience_ms(const struct mg_monitor *monitor, uint64_t most_ms)
{
    uint64_t now_ms = mg_monitor_now_ms(monitor), sample_ms = next_sample_ms(monitor);
    MG_EACH (process, monitor->watch.processes) {
        if (mg_watch_counts(*process) && is_leaving_without_pidfd(*process))
            most_ms = mg_clamp(most_ms, 0, EXIT_POLL_MS);
        if (is_undecided(*process))
            most_ms = mg_clamp(most_ms, 0, SCRIPT_POLL_MS);
    }
    return mg_clamp(sample_ms > now_ms ? sample_ms - now_ms : 0, 0, most_ms);
}

/* Samples of the pace are frequent, and cheap because they wake nothing else. */
static int await_events(struct mg_monitor *monitor, struct epoll_event *events, uint64_t wait_ms)
{
    const struct mg_pacer *pacer = &monitor->watch.job_info->pacer;
    uint64_t until_ms = mg_monitor_now_ms(monitor) + wait_ms;
    for (;;) {
        uint64_t now_ms = mg_monitor_now_ms(monitor);
        int count = epoll_wait(monitor->epoll_fd, events, MOST_EVENTS,
                               (int)(mg_clamp(pacer->due_ms, now_ms, until_ms) - now_ms));
        mg_watch_advance(&monitor->watch);
        mg_pacer_step(&monitor->watch);
        if (count != 0 || mg_monitor_now_ms(monitor) >= until_ms)
            return count;
    }
}

static void learn_timeout(struct mg_watch *watch)
{
    struct mg_rhythm rhythm = { 0 };
    MG_EACH_RANK (process, watch) {
        const struct mg_rank_pace *totals = &process->samples->tally.totals;
        mg_rhythm_add(&rhythm, totals->calls, totals->longest_pause_ms);
    }
    watch->job_info->timeout_ms = mg_rhythm_auto_timeout_ms(rhythm);
}

void mg_events_wait(struct mg_monitor *monitor, uint64_t most_ms)
{
    struct mg_watch *watch = &monitor->watch;
    struct epoll_event events[MOST_EVENTS];
    mg_watch_advance(watch);
    int count = await_events(monitor, events, patience_ms(monitor, most_ms));

    bool rung = false, signalled = false;
    for (int i = 0; i < count; i++) {
        struct mg_watched_process *process = events[i].data.ptr;
        if (!process)
            rung = true;
        else if (events[i].data.ptr == &monitor->signal_fd)
            signalled = true;
        else if (!process->gone)
            mg_process_mark_gone(process, watch->job_info->clock_ms, watch->job_info->age_ms);
    }
    MG_EACH_RANK (process, watch)
        if (is_leaving_without_pidfd(process))
            mg_watch_probe(watch, process);
    if (rung)
        read_bell(monitor);
    if (signalled)
        read_signal(monitor);
    if (watch->job_info->clock_ms >= next_sample_ms(monitor)) {
        mg_watch_sample(watch, false);
        monitor->sampled_ms = watch->job_info->clock_ms;
        if (monitor->options.timeout_ms == MG_TIMEOUT_AUTO)
            learn_timeout(watch);
    }
    note_changes(monitor);
    mg_inquiries_serve(monitor);
}
