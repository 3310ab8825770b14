/* The summary of a job that has finished. Monitor only. */
#include "monitor/summary.h"

#include "archive/compose.h"
#include "archive/round.h"
#include "base/message.h"
#include "monitor/look.h"
#include "monitor/publish.h"
#include "pace/straggler.h"
#include "snapshot/file/file.h"
#include "verdict/verdict.h"

static bool is_wanted(const struct mg_monitor *monitor)
{
    return monitor->options.summary && !monitor->log.closed &&
           monitor->watch.job_info->world_size > 0;
}

static void capture(struct mg_monitor *monitor, struct mg_job *job)
{
    mg_watch_capture(&monitor->watch, job, MG_DETAIL_PACE, NULL);
}

static int store(struct mg_monitor *monitor, const struct mg_job *job)
{
    return mg_round_write(&monitor->folder, MG_ROUND_SUMMARY, monitor->author, job,
                          MG_STORE_MAKE_FOLDERS);
}

void mg_summary_contribute(struct mg_monitor *monitor)
{
    struct mg_job job = { 0 };

    if (!is_wanted(monitor) || !mg_monitor_is_shared(monitor))
        return;
    capture(monitor, &job);
    store(monitor, &job);
    mg_arena_free(&job.arena);
}

/* The hosts' snapshots give way to one of the whole job, which has the symbols. */
static int write_files(struct mg_monitor *monitor, const struct mg_report *report)
{
    struct mg_store *folder = &monitor->folder;

    mg_store_remove(folder, MG_ROUND_SUMMARY);
    int error = store(monitor, &report->job);
    error = error ? error : mg_compose_render(report, folder, "summary.txt", mg_report_write_text);
    error = error ? error : mg_compose_render(report, folder, "summary.json", mg_report_write_json);
    return error ? error : mg_compose_render(report, folder, "summary.html", mg_report_write_html);
}

void mg_summary_publish(struct mg_monitor *monitor)
{
    struct mg_report report = { 0 };

    if (!is_wanted(monitor))
        return;
    if (!monitor->watch.job_info->spans_hosts ||
        !mg_round_merge(&report.job, &monitor->folder, MG_ROUND_SUMMARY, NULL))
        capture(monitor, &report.job);
    mg_snapshot_finish(&report.job);
    if (report.job.ranks.count > 0) {
        mg_inspect_symbols(mg_look_inspector(monitor), &report.job);
        mg_straggler_find(&report.job, &report.findings);
        mg_verdict_describe(&report.job, &report.findings);
        mg_report_add_profile(&report);
        mg_publish_print(&report, NULL);

        int error = write_files(monitor, &report);
        if (error)
            mg_message("cannot write the summary to %s: %s", mg_publish_path(monitor, ""),
                       strerror(error));
        else
            mg_message("more in %s, .txt and .json", mg_publish_path(monitor, "summary.html"));
    }
    mg_report_free(&report);
}
