/* Ends a launcher that has deadlocked after its job failed. Monitor only. */
#include "monitor/launcher_hang.h"

#include "archive/compose.h"
#include "archive/round.h"
#include "base/clock.h"
#include "base/folder.h"
#include "base/message.h"
#include "base/proc.h"
#include "monitor/monitor.h"
#include "monitor/output.h"

#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

enum { POLL_MS = 20, DEADLOCKED_MS = 5000, PATIENCE_MS = 30000, ENVIRONMENT_BYTES = 1 << 20 };

/* Goes by the PMI variables. A remote shell that the launcher uses to reach a host has none. */
static bool may_be_rank(int32_t pid)
{
    static char text[ENVIRONMENT_BYTES];
    size_t bytes = mg_proc_read(text, sizeof text, "/proc/%d/environ", pid);

    for (const char *entry = text; entry < text + bytes; entry += strlen(entry) + 1)
        if (!strncmp(entry, "PMI_", strlen("PMI_")) ||
            !strncmp(entry, "PMIX_RANK=", strlen("PMIX_RANK=")))
            return true;
    return bytes == 0;
}

/* The launcher may run ranks that this monitor never saw: unguarded or spawned ones. In a job on
   one host, a remote shell shows that it runs some elsewhere. */
static bool has_rank_here(const struct mg_monitor *monitor)
{
    MG_FOLDER processes = opendir("/proc");
    MG_EACH_ENTRY (entry, processes) {
        int32_t pid = (int32_t)strtol(entry->d_name, NULL, 10);
        struct mg_proc_stat process;
        if (pid > 0 && mg_proc_stat(pid, 0, &process) &&
            process.parent_pid == monitor->launcher.pid && !mg_monitor_is_process(pid) &&
            (process.state != 'Z' || process.threads > 1) &&
            (!monitor->watch.job_info->spans_hosts || may_be_rank(pid)))
            return true;
    }
    return !processes;
}

/* A host leaves the host list when its ranks have ended. */
static bool has_rank_elsewhere(struct mg_monitor *monitor)
{
    if (!monitor->watch.job_info->spans_hosts)
        return false;
    struct mg_arena scratch = { 0 };
    struct mg_names host_list = { 0 };
    mg_store_list(&monitor->folder, MG_HOST_LIST, &scratch, &host_list);
    mg_arena_free(&scratch);
    return host_list.all.count || !mg_compose_knows_all_ranks(&monitor->log, &monitor->folder);
}

static void end_launcher(const struct mg_launcher *launcher)
{
    int launcher_stderr_fd = mg_output_of_launcher(launcher);

    if (launcher_stderr_fd >= 0 && dup2(launcher_stderr_fd, STDERR_FILENO) >= 0)
        mg_message("killing the launcher: it has hung on its way out, and its ranks are gone");
    if (!mg_launcher_has_died(launcher))
        kill(launcher->pid, SIGKILL);
}

void mg_launcher_hang_watch(struct mg_monitor *monitor)
{
    const struct mg_launcher *launcher = &monitor->launcher;
    uint64_t deadline_ms = mg_clock_ms() + PATIENCE_MS;
    unsigned locked_ms = 0; /* counted in polls, so that suspended time adds nothing */

    while (launcher->pid && !mg_launcher_has_died(launcher) && mg_clock_ms() < deadline_ms) {
        locked_ms = mg_launcher_awaits_lock(launcher) ? locked_ms + POLL_MS : 0;
        if (locked_ms >= DEADLOCKED_MS) {
            if (!has_rank_here(monitor) && !has_rank_elsewhere(monitor)) {
                end_launcher(launcher);
                return;
            }
            locked_ms = 0;
        }
        poll(NULL, 0, POLL_MS);
    }
}
