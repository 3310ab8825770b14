/* Prints verdicts and stores reports. Monitor only. */
#include "monitor/publish.h"

#include "archive/compose.h"
#include "archive/outcome.h"
#include "archive/round.h"
#include "base/message.h"
#include "monitor/abort.h"
#include "monitor/hosts.h"
#include "monitor/look.h"
#include "monitor/on_report.h"
#include "monitor/output.h"
#include "monitor/relay.h"
#include "report/pace.h"
#include "verdict/verdict.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    CLOCK_SKEW_S = 10,

    EMERGENCY_WAIT_MS = 30, /* for the other hosts' snapshots, when SIGKILL may be 100 ms away */
};

/* In one write, so that the ranks' own output does not come between the lines. */
void mg_publish_print(const struct mg_report *report, const struct mg_finding *finding)
{
    struct mg_bytes text = { 0 };
    FILE *out = open_memstream(&text.data, &text.count);
    if (!out)
        return;
    if (finding)
        mg_report_write_verdict(out, report, finding);
    else
        mg_report_write_summary(out, report);
    fclose(out);
    for (size_t done = 0; done < text.count;) {
        ssize_t count = write(STDERR_FILENO, text.data + done, text.count - done);
        struct pollfd room = { .fd = STDERR_FILENO, .events = POLLOUT };
        if (count < 0 && (errno != EAGAIN || poll(&room, 1, 1000) <= 0))
            break;
        done += count > 0 ? (size_t)count : 0;
    }
    free(text.data);
}

static void tell_run(struct mg_monitor *monitor, const struct mg_report *report)
{
    mg_outcome_tell(mg_findings_have_unresolved_error(&report->findings), report->job.id,
                    mg_store_path(&monitor->arena, &monitor->folder, "report.txt"));
}

const char *mg_publish_path(struct mg_monitor *monitor, const char *name)
{
    const char *path = mg_store_path(&monitor->arena, &monitor->folder, name);
    size_t length = strlen(monitor->start_directory);
    bool below = length && !strncmp(path, monitor->start_directory, length) && path[length] == '/';
    return below ? path + length + 1 : path;
}

static int store_snapshot(struct mg_monitor *monitor, const struct mg_job *job, const char *round)
{
    return mg_round_write(&monitor->folder, round, monitor->author, job,
                          MG_STORE_MAKE_FOLDERS | MG_STORE_DURABLE);
}

/* The finding log is written last: other hosts wake or end their ranks when they see it. */
static int store_report(struct mg_monitor *monitor, struct mg_report *report)
{
    int error = mg_compose_write(report, &monitor->folder);
    return error ? error : mg_finding_log_write(&monitor->log, &monitor->folder);
}

static void store_elsewhere(struct mg_monitor *monitor, struct mg_report *report, int error)
{
    mg_message("cannot write the report to %s: %s", mg_publish_path(monitor, ""), strerror(error));
    if (mg_monitor_is_shared(monitor)) {
        mg_hosts_end_lead(monitor);
        mg_hosts_leave(monitor);
    }
    mg_store_remove(&monitor->folder, monitor->log.round);
    mg_store_prune(&monitor->folder, "");

    /* Hosts may share /tmp too, so each adds its name to the folder's. */
    const char *name = monitor->folder.name;
    if (monitor->watch.job_info->spans_hosts && !monitor->in_fallback_folder)
        name = mg_arena_printf(&monitor->arena, "%s-%.*s", name, (int)strcspn(monitor->author, "@"),
                               monitor->author);
    monitor->in_fallback_folder = true;
    const char *const directories[] = { MG_FALLBACK_DIRECTORIES };
    for (size_t i = 0; i < MG_LENGTH(directories); i++) {
        if (!directories[i] || directories[i][0] != '/')
            continue;
        monitor->folder = mg_store_at(directories[i], name);
        name = monitor->folder.name;
        if (store_snapshot(monitor, &report->job, monitor->log.round) == 0 &&
            store_report(monitor, report) == 0) {
            char *meant = monitor->watch.job_info->directory;
            mg_store_write(&monitor->folder, MG_FALLBACK_MARK,
                           (struct mg_bytes){ meant, strlen(meant) }, 0);
            mg_message("full report in %s instead", mg_publish_path(monitor, "report.txt"));
            return;
        }
    }
}

/* Whether the new findings only say that a job which was known to hang has been killed. */
static bool only_follows_hang(const struct mg_finding_log *log, const struct mg_findings *findings)
{
    unsigned follows = MG_KIND_NOT_A_CAUSE | MG_KIND_MAY_CLEAR | MG_KIND_EXPLAINS_END;
    if (mg_finding_log_has_open(log, MG_KIND_PROVEN))
        follows |= MG_KIND_FROM_OUTSIDE | MG_KIND_PROVEN;
    MG_EACH (finding, findings->all)
        if (!mg_finding_is(finding, follows) && !mg_finding_log_find(log, mg_finding_key(finding)))
            return false;
    return mg_finding_log_has_open(log, MG_KIND_HANG);
}

/* Prints the findings that are not in the log yet, and returns how many. */
static size_t print_news(const struct mg_finding_log *log, const struct mg_report *report)
{
    size_t count = 0;
    MG_EACH (finding, report->findings.all) {
        if (!mg_finding_log_find(log, mg_finding_key(finding))) {
            mg_publish_print(report, finding);
            count++;
        }
    }
    return count;
}

void mg_publish_verdict(struct mg_monitor *monitor, struct mg_report *report, const char *round,
                        enum mg_occasion occasion)
{
    struct mg_finding_log *log = &monitor->log;
    log->closed =
        mg_findings_have(&report->findings, MG_KIND_ENDS_JOB) ||
        (occasion == MG_OCCASION_DEATH && mg_findings_have_unresolved_error(&report->findings));
    if (log->closed && only_follows_hang(log, &report->findings)) {
        mg_finding_log_write(log, &monitor->folder);
        return;
    }
    mg_verdict_describe(&report->job, &report->findings);
    bool was_ended = occasion == MG_OCCASION_DEATH &&
                     mg_findings_have(&report->findings, MG_KIND_FROM_OUTSIDE | MG_KIND_HANG);
    if (was_ended)
        mg_output_swap(monitor->launcher_stderr_fd);
    size_t printed = print_news(log, report);

    char new_round[MG_ROUND_BYTES];
    mg_hosts_name_round(new_round);
    mg_finding_log_enter(log, &report->findings, round ? round : new_round);
    log->abort = !log->closed && mg_abort_is_asked_for(monitor);
    log->closed |= log->abort;
    mg_compose_history(report, log->round, log, &monitor->folder, NULL);

    int error = round ? 0 : store_snapshot(monitor, &report->job, log->round);
    if (!error && !(error = mg_compose_write(report, &monitor->folder)) && printed)
        mg_message("full report in %s", mg_publish_path(monitor, "report.txt"));
    if (!error && printed && was_ended)
        mg_relay_verdict(monitor, report);
    if (log->abort)
        mg_message("ending the job, as MPIGUARD_ON_HANG asks");
    else if (printed && !log->closed && mg_findings_have(&report->findings, MG_KIND_PROVEN))
        mg_message("the job is left running; MPIGUARD_ON_HANG=abort-deadlock ends such jobs");
    tell_run(monitor, report);
    if (error || (error = mg_finding_log_write(log, &monitor->folder)))
        store_elsewhere(monitor, report, error);
    if (error)
        tell_run(monitor, report); /* of its new place */
    mg_on_report_run(monitor, printed);
    monitor->has_emergency_report &= !log->closed;
    if (!mg_monitor_is_shared(monitor))
        mg_hosts_remove_rounds(monitor);
}

/* Whether the rank has moved since the verdict. It may be in a new wait by now, or have a thread
   that always waits for messages. */
static bool has_gone_on(const struct mg_monitor *monitor, const struct mg_watched_process *process)
{
    uint64_t now_ms = mg_monitor_now_ms(monitor), then_ms = monitor->verdict_ms;
    if (process->gone && !mg_process_is_done(process))
        return false;
    return process->resumed_ms > then_ms || mg_process_is_done(process) ||
           (process->samples->changed_ms > then_ms &&
            mg_process_wait_ms(process, now_ms) < now_ms - then_ms);
}

static bool has_cleared(const struct mg_monitor *monitor, const struct mg_finding_log_entry *entry)
{
    if (!(mg_kinds[entry->kind].traits & MG_KIND_MAY_CLEAR) || entry->resolved ||
        monitor->log.closed)
        return false;
    bool witnessed = false;
    MG_EACH_RANK (process, &monitor->watch) {
        if (!mg_rankset_has(&entry->waiters, process->world_rank))
            continue;
        if (!has_gone_on(monitor, process))
            return false;
        witnessed = true;
    }
    return witnessed;
}

/* Rebuilds the report that the finding log describes. */
static bool recompose(struct mg_monitor *monitor, struct mg_report *report)
{
    const struct mg_finding_log *log = &monitor->log;
    if (!log->round || !mg_compose_round(report, &monitor->folder, log->round, NULL))
        return false;
    mg_verdict_describe(&report->job, &report->findings);
    mg_compose_history(report, log->round, log, &monitor->folder, NULL);
    return true;
}

static void resolve(struct mg_monitor *monitor, struct mg_finding_log_entry *entry)
{
    entry->resolved = true;
    entry->lasted_ms = mg_monitor_now_ms(monitor) - monitor->verdict_ms;
    monitor->log.hang_fingerprints = (struct mg_keys){ 0 };
    struct mg_report report = { 0 }, then = { 0 };
    struct mg_finding *finding = mg_compose_round(&then, &monitor->folder, entry->round, NULL)
                                     ? mg_compose_find(&then.findings, entry->key)
                                     : NULL;
    if (finding) {
        mg_compose_apply(&then.findings, finding, entry);
        mg_publish_print(&then, finding);
    } else {
        mg_message("the %s in job %s is resolved", mg_kinds[entry->kind].headline,
                   monitor->watch.job_info->job_id);
    }
    if (recompose(monitor, &report)) {
        store_report(monitor, &report);
        tell_run(monitor, &report);
    }
    mg_report_free(&then);
    mg_report_free(&report);
}

bool mg_publish_resolved(struct mg_monitor *monitor)
{
    bool due = false;
    MG_EACH (entry, monitor->log.entries)
        due |= has_cleared(monitor, entry);
    if (!due)
        return true;
    int error = mg_monitor_is_shared(monitor) ? mg_hosts_lead(monitor) : ENOTSUP;
    if (error == EEXIST)
        return false;
    MG_EACH (entry, monitor->log.entries)
        if (has_cleared(monitor, entry))
            resolve(monitor, entry);
    if (!error)
        mg_hosts_end_lead(monitor);
    return true;
}

/* Brings the finding log up to date, and returns whether it makes an emergency report needless. */
static bool is_decided(struct mg_monitor *monitor)
{
    if (mg_monitor_is_shared(monitor))
        mg_finding_log_read(&monitor->log, &monitor->folder);
    else if (!monitor->log.round)
        mg_publish_read_earlier_log(monitor);
    return mg_finding_log_is_decided(&monitor->log);
}

void mg_publish_emergency(struct mg_monitor *monitor)
{
    if (is_decided(monitor))
        return;
    struct mg_report report = { 0 };
    mg_look_capture(monitor, &report.job, MG_DEPTH_BARE, MG_OCCASION_DEATH);
    mg_verdict_find(&report.job, &report.findings);
    monitor->has_emergency_report = report.findings.all.count &&
                                    mg_round_write(&monitor->folder, MG_ROUND_LAST, monitor->author,
                                                   &report.job, MG_STORE_MAKE_FOLDERS) == 0;

    /* On several hosts, the one with rank 0 writes the report from whatever has come by then. */
    bool writes = monitor->has_emergency_report;
    if (writes && mg_monitor_is_shared(monitor)) {
        mg_report_free(&report);
        writes = mg_watch_has_rank(&monitor->watch, 0) && poll(NULL, 0, EMERGENCY_WAIT_MS) == 0 &&
                 mg_compose_round(&report, &monitor->folder, MG_ROUND_LAST, NULL);
    }
    if (writes) {
        mg_verdict_describe(&report.job, &report.findings);
        mg_compose_history(&report, MG_ROUND_LAST, &monitor->log, &monitor->folder, NULL);
        mg_compose_write(&report, &monitor->folder);
    }
    mg_report_free(&report);
}

void mg_publish_withdraw(struct mg_monitor *monitor)
{
    monitor->watch.job_info->ending_signal = 0;
    if (!monitor->has_emergency_report)
        return;
    monitor->has_emergency_report = false;
    mg_store_remove(
        &monitor->folder,
        mg_arena_printf(&monitor->arena, MG_ROUND_LAST "/%s" MG_SNAPSHOT_SUFFIX, monitor->author));
    mg_store_prune(&monitor->folder, MG_ROUND_LAST);
    if (mg_monitor_is_shared(monitor) && !mg_watch_has_rank(&monitor->watch, 0))
        return;
    struct mg_report report = { 0 };
    if (recompose(monitor, &report)) {
        mg_compose_write(&report, &monitor->folder);
    } else if (!monitor->log.round) {
        mg_store_remove(&monitor->folder, "report.json");
        mg_store_remove(&monitor->folder, "report.txt");
        mg_store_prune(&monitor->folder, "");
    }
    mg_report_free(&report);
}

/* A log that is older than this monitor belongs to another job with the same name. */
void mg_publish_read_earlier_log(struct mg_monitor *monitor)
{
    mg_store_set_aside(&monitor->folder, MG_FINDING_LOG_FILE, monitor->started_at - CLOCK_SKEW_S);
    mg_finding_log_read(&monitor->log, &monitor->folder);
}
