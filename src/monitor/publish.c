/* Tells the user: prints verdicts and stores reports. Monitor
   only. On several hosts, the caller is the one that leads. */
#include "archive/compose.h"
#include "archive/round.h"
#include "base/message.h"
#include "monitor/outlet.h"
#include "monitor/state.h"
#include "report/report.h"
#include "verdict/verdict.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Where `mpiguard run` wants a line "<1 if there is an unresolved error, else 0> <job>". */
#define OUTCOME_VARIABLE MG_INTERNAL_PREFIX "OUTCOME"

enum {
    CLOCK_SKEW_S = 10,

    LAST_WORDS_MS = 30, /* for the other hosts' snapshots, when SIGKILL may be 100 ms away */
};

/* In one write, so that the ranks' own output does not come between the lines. */
static void print_finding(const struct mg_account *account, const struct mg_finding *finding)
{
    struct mg_bytes text = { 0 };
    FILE *out = open_memstream(&text.data, &text.count);
    if (!out)
        return;
    mg_report_write_verdict(
        out, &(struct mg_report){ .job = &account->job, .findings = &account->findings }, finding);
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

static void tell_run(const struct mg_account *account)
{
    const char *path = getenv(OUTCOME_VARIABLE);
    if (!path || !*path)
        return;
    int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
    if (fd < 0)
        return;
    dprintf(fd, "%d %s\n", mg_findings_have_unresolved_error(&account->findings), account->job.id);
    close(fd);
}

/* Relative to where the job was started, if it is below that. */
static const char *shown_path(struct mg_monitor *monitor, const char *name)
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

/* The ledger comes last: other hosts release or end their ranks when they see it. */
static int store_report(struct mg_monitor *monitor, const struct mg_account *account)
{
    int error = mg_compose_write(account, &monitor->folder);
    return error ? error : mg_finding_log_write(&monitor->finding_log, &monitor->folder);
}

static void store_elsewhere(struct mg_monitor *monitor, const struct mg_account *account, int error)
{
    mg_message("cannot write the report to %s: %s", shown_path(monitor, ""), strerror(error));
    if (mg_monitor_is_shared(monitor)) {
        mg_hosts_release(monitor);
        mg_hosts_leave(monitor);
    }
    mg_store_remove(&monitor->folder, monitor->finding_log.round);
    mg_store_prune(&monitor->folder, "");

    /* Hosts that share /tmp too must not take each other's folder for their own. */
    const char *name = monitor->folder.name;
    if (monitor->watch.job_info->spans_hosts && !monitor->rehoused)
        name = mg_arena_printf(&monitor->arena, "%s-%.*s", name, (int)strcspn(monitor->author, "@"),
                               monitor->author);
    monitor->rehoused = true;
    const char *const directories[] = { getenv("TMPDIR"), "/tmp", "/var/tmp" };
    for (size_t i = 0; i < MG_LENGTH(directories); i++) {
        if (!directories[i] || directories[i][0] != '/')
            continue;
        monitor->folder = mg_store_at(directories[i], name);
        name = monitor->folder.name;
        if (store_snapshot(monitor, &account->job, monitor->finding_log.round) == 0 &&
            store_report(monitor, account) == 0) {
            mg_message("full report in %s instead", shown_path(monitor, "report.txt"));
            return;
        }
    }
}

/* When a job that is known to hang is killed, the report of the hang has all there is to say. */
static bool only_follows_hang(const struct mg_finding_log *finding_log,
                              const struct mg_findings *findings)
{
    unsigned follows = MG_KIND_NOT_A_CAUSE | MG_KIND_MAY_CLEAR;
    if (mg_finding_log_has_open(finding_log, MG_KIND_PROVEN))
        follows |= MG_KIND_FROM_OUTSIDE | MG_KIND_PROVEN;
    MG_EACH (finding, findings->all)
        if (!mg_finding_is(finding, follows) &&
            !mg_finding_log_find(finding_log, mg_finding_key(finding)))
            return false;
    return mg_finding_log_has_open(finding_log, MG_KIND_HANG);
}

/* Returns how many there were. */
static size_t print_news(const struct mg_finding_log *finding_log, const struct mg_account *account)
{
    size_t count = 0;
    MG_EACH (finding, account->findings.all) {
        if (!mg_finding_log_find(finding_log, mg_finding_key(finding))) {
            print_finding(account, finding);
            count++;
        }
    }
    return count;
}

void mg_publish_verdict(struct mg_monitor *monitor, struct mg_account *account, const char *round,
                        enum mg_occasion occasion)
{
    struct mg_finding_log *finding_log = &monitor->finding_log;
    finding_log->closed =
        mg_findings_have(&account->findings, MG_KIND_ENDS_JOB) ||
        (occasion == MG_OCCASION_DEATH && mg_findings_have_unresolved_error(&account->findings));
    if (finding_log->closed && only_follows_hang(finding_log, &account->findings)) {
        mg_finding_log_write(finding_log, &monitor->folder);
        return;
    }
    mg_verdict_describe(&account->job, &account->findings);
    if (occasion == MG_OCCASION_DEATH &&
        mg_finding_is(account->findings.all.items, MG_KIND_FROM_OUTSIDE | MG_KIND_HANG))
        mg_outlet_swap(monitor->outlet_fd);
    size_t printed = print_news(finding_log, account);

    char new_round[MG_ROUND_BYTES];
    mg_hosts_name_round(new_round);
    mg_finding_log_enter(finding_log, &account->findings, round ? round : new_round);
    finding_log->abort = !finding_log->closed && mg_abort_is_asked_for(monitor);
    finding_log->closed |= finding_log->abort;
    mg_compose_history(account, finding_log->round, finding_log, &monitor->folder, NULL);

    int error = round ? 0 : store_snapshot(monitor, &account->job, finding_log->round);
    if (!error && !(error = mg_compose_write(account, &monitor->folder)) && printed)
        mg_message("full report in %s", shown_path(monitor, "report.txt"));
    if (finding_log->abort)
        mg_message("ending the job, as MPIGUARD_ON_HANG asks");
    if (error != ETIMEDOUT)
        tell_run(account);
    if (error || (error = mg_finding_log_write(finding_log, &monitor->folder)))
        store_elsewhere(monitor, account, error);
    monitor->left_last_word &= !finding_log->closed;
    if (!mg_monitor_is_shared(monitor))
        mg_hosts_remove_rounds(monitor);
}

/* It may have begun a new wait since, or have a thread that listens all the time. */
static bool has_gone_on(const struct mg_monitor *monitor, const struct mg_watched_process *process)
{
    uint64_t now_ms = mg_monitor_now_ms(monitor), then_ms = monitor->verdict_ms;
    if (process->gone && !mg_process_is_done(process))
        return false;
    return process->relieved_ms > then_ms || mg_process_is_done(process) ||
           (process->seen->changed_ms > then_ms &&
            mg_process_wait_ms(process, now_ms) < now_ms - then_ms);
}

static bool is_relieved(const struct mg_monitor *monitor, const struct mg_finding_log_entry *entry)
{
    if (!(mg_kinds[entry->kind].traits & MG_KIND_MAY_CLEAR) || entry->resolved ||
        monitor->finding_log.closed)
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

/* Loads the report as the ledger now has it. */
static bool recompose(struct mg_monitor *monitor, struct mg_account *account)
{
    const struct mg_finding_log *finding_log = &monitor->finding_log;
    if (!finding_log->round ||
        !mg_compose_round(account, &monitor->folder, finding_log->round, NULL))
        return false;
    mg_verdict_describe(&account->job, &account->findings);
    mg_compose_history(account, finding_log->round, finding_log, &monitor->folder, NULL);
    return true;
}

static void resolve(struct mg_monitor *monitor, struct mg_finding_log_entry *entry)
{
    entry->resolved = true;
    entry->lasted_ms = mg_monitor_now_ms(monitor) - monitor->verdict_ms;
    monitor->finding_log.hang_signs = (struct mg_keys){ 0 };
    struct mg_account account = { 0 }, then = { 0 };
    struct mg_finding *finding = mg_compose_round(&then, &monitor->folder, entry->round, NULL)
                                     ? mg_compose_find(&then.findings, entry->key)
                                     : NULL;
    if (finding) {
        mg_compose_apply(&then.findings, finding, entry);
        print_finding(&then, finding);
    } else {
        mg_message("the %s in job %s is resolved", mg_kinds[entry->kind].headline,
                   monitor->watch.job_info->job_id);
    }
    if (recompose(monitor, &account)) {
        store_report(monitor, &account);
        tell_run(&account);
    }
    mg_account_free(&then);
    mg_account_free(&account);
}

bool mg_publish_relief(struct mg_monitor *monitor)
{
    bool due = false;
    MG_EACH (entry, monitor->finding_log.entries)
        due |= is_relieved(monitor, entry);
    if (!due)
        return true;
    int error = mg_monitor_is_shared(monitor) ? mg_hosts_lead(monitor) : ENOTSUP;
    if (error == EEXIST)
        return false;
    MG_EACH (entry, monitor->finding_log.entries)
        if (is_relieved(monitor, entry))
            resolve(monitor, entry);
    if (!error)
        mg_hosts_release(monitor);
    return true;
}

/* Brings the ledger up to date, and returns whether it holds a better verdict than a last word. */
static bool is_decided(struct mg_monitor *monitor)
{
    if (mg_monitor_is_shared(monitor))
        mg_finding_log_read(&monitor->finding_log, &monitor->folder);
    else if (!monitor->finding_log.round)
        mg_publish_recall(monitor);
    return mg_finding_log_is_decided(&monitor->finding_log);
}

void mg_publish_last_word(struct mg_monitor *monitor)
{
    if (is_decided(monitor))
        return;
    struct mg_account account = { 0 };
    mg_inquiry_capture(monitor, &account.job, MG_DEPTH_BARE, MG_OCCASION_DEATH);
    mg_verdict_find(&account.job, &account.findings);
    monitor->left_last_word = account.findings.all.count &&
                              mg_round_write(&monitor->folder, MG_ROUND_LAST, monitor->author,
                                             &account.job, MG_STORE_MAKE_FOLDERS) == 0;

    /* On several hosts, the one with rank 0 writes the report from whatever has come by then. */
    bool writes = monitor->left_last_word;
    if (writes && mg_monitor_is_shared(monitor)) {
        mg_account_free(&account);
        writes = mg_watch_has_rank(&monitor->watch, 0) && poll(NULL, 0, LAST_WORDS_MS) == 0 &&
                 mg_compose_round(&account, &monitor->folder, MG_ROUND_LAST, NULL);
    }
    if (writes) {
        mg_verdict_describe(&account.job, &account.findings);
        mg_compose_history(&account, MG_ROUND_LAST, &monitor->finding_log, &monitor->folder, NULL);
        mg_compose_write(&account, &monitor->folder);
    }
    mg_account_free(&account);
}

void mg_publish_withdraw(struct mg_monitor *monitor)
{
    monitor->watch.job_info->ending_signal = 0;
    if (!monitor->left_last_word)
        return;
    monitor->left_last_word = false;
    mg_store_remove(
        &monitor->folder,
        mg_arena_printf(&monitor->arena, MG_ROUND_LAST "/%s" MG_SNAPSHOT_SUFFIX, monitor->author));
    mg_store_prune(&monitor->folder, MG_ROUND_LAST);
    if (mg_monitor_is_shared(monitor) && !mg_watch_has_rank(&monitor->watch, 0))
        return;
    struct mg_account account = { 0 };
    if (recompose(monitor, &account)) {
        mg_compose_write(&account, &monitor->folder);
    } else if (!monitor->finding_log.round) {
        mg_store_remove(&monitor->folder, "report.json");
        mg_store_remove(&monitor->folder, "report.txt");
        mg_store_prune(&monitor->folder, "");
    }
    mg_account_free(&account);
}

/* A ledger from before this monitor's time is that of another job with the same name. */
void mg_publish_recall(struct mg_monitor *monitor)
{
    mg_store_set_aside(&monitor->folder, MG_FINDING_LOG_FILE, monitor->started_at - CLOCK_SKEW_S);
    mg_finding_log_read(&monitor->finding_log, &monitor->folder);
}
