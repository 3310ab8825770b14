/* Ends a job that cannot finish. Monitor only. */
#include "monitor/abort.h"

#include "archive/compose.h"
#include "base/clock.h"
#include "base/message.h"
#include "calls/calls.h"
#include "calls/predefined.h"
#include "monitor/events.h"
#include "monitor/hosts.h"

#include <signal.h>
#include <string.h>

enum {
    LAUNCHER_GRACE_MS = 2500,
    SETTLING_MS = 2500, /* after a verdict, for the launcher to end the job by itself */
    STRANDED_MS = 5000,
    SLOWEST_BYTES_PER_MS = 1000,
};

bool mg_abort_is_asked_for(const struct mg_monitor *monitor)
{
    enum mg_on_hang on_hang = monitor->options.on_hang;
    return (on_hang == MG_ON_HANG_ABORT && mg_finding_log_has_open(&monitor->log, MG_KIND_HANG)) ||
           (on_hang == MG_ON_HANG_ABORT_DEADLOCK &&
            mg_finding_log_has_open(&monitor->log, MG_KIND_PROVEN));
}

/* SIGKILL, since a program that catches SIGTERM might hang again, or exit with status 0. Ranks in
   MPI_Finalize are left to the launcher at first: Open MPI 4's may itself hang if they die before
   the others. */
static void end_ranks(struct mg_monitor *monitor)
{
    uint64_t now_ms = mg_monitor_now_ms(monitor);
    if (!monitor->aborted_ms)
        monitor->aborted_ms = now_ms;
    MG_EACH_RANK (process, &monitor->watch)
        if (process->samples->phase < MG_PHASE_FINALIZING ||
            now_ms - monitor->aborted_ms >= LAUNCHER_GRACE_MS)
            mg_process_signal(process, SIGKILL);
}

/* File I/O or a user's reduction may be slow work rather than a wait. So may a large transfer, for
   as long as the slowest network would need. */
static bool only_waits(const struct mg_op *op, uint64_t still_ms)
{
    return op->kind != MG_OP_OTHER && !strstr(mg_call_name(op->call), "MPI_File_") &&
           op->bytes / SLOWEST_BYTES_PER_MS <= still_ms && op->reduction != MG_REDUCTION_USER &&
           !(op->flags & MG_OP_UNKNOWN_REQUEST);
}

/* After a failure, a rank is steady only if none of its threads works outside MPI: see hosts.c. */
static bool is_stranded(const struct mg_rank *rank)
{
    bool in_call = false, waits = true;
    MG_EACH (thread, rank->threads) {
        in_call |= thread->activity == MG_ACTIVITY_IN_CALL;
        waits &=
            thread->activity != MG_ACTIVITY_IN_CALL || only_waits(&thread->call, rank->still_ms);
    }
    MG_EACH (request, rank->requests)
        waits &= request->awaited_by < 0 || only_waits(&request->op, rank->still_ms);
    bool dying = rank->death && rank->death->kind != MG_DEATH_NONE; /* perhaps dumping core */
    return in_call && waits && !dying && rank->steady;
}

static bool gather(struct mg_monitor *monitor, struct mg_job *job, char round[MG_ROUND_BYTES])
{
    return mg_hosts_gather(monitor, job, round, MG_DEPTH_BARE, MG_OCCASION_ROUTINE) &&
           !monitor->hosts.missed_hosts;
}

/* Compares two rounds that are STRANDED_MS apart. If the report knew all ranks, then a rank that is
   missing from these rounds has ended, together with the rest of its host. */
static bool all_are_stranded(struct mg_monitor *monitor)
{
    struct mg_job job = { 0 };
    char round[MG_ROUND_BYTES] = "";
    bool stranded =
        mg_compose_knows_all_ranks(&monitor->log, &monitor->folder) && gather(monitor, &job, round);
    for (uint64_t until_ms = mg_monitor_now_ms(monitor) + STRANDED_MS;
         stranded && mg_monitor_now_ms(monitor) < until_ms;) {
        mg_events_wait(monitor, until_ms - mg_monitor_now_ms(monitor));
        stranded = monitor->first_death_ms == MG_NEVER && !mg_events_all_ended(monitor);
    }
    stranded = stranded && gather(monitor, &job, round);
    MG_EACH (rank, job.ranks)
        stranded &= rank->life == MG_LIFE_GONE || is_stranded(rank);
    mg_arena_free(&job.arena);
    return stranded;
}

static void look_for_stranded_ranks(struct mg_monitor *monitor)
{
    uint64_t now_ms = mg_monitor_now_ms(monitor), wait_ms = mg_events_longest_wait_ms(monitor);
    if (wait_ms < MG_STEADY_MS ||
        now_ms - monitor->hosts.answered_ms < mg_clamp(wait_ms / 4, SETTLING_MS, MG_NEVER) ||
        now_ms - monitor->verdict_ms < SETTLING_MS)
        return;
    monitor->hosts.answered_ms = now_ms;
    if (mg_hosts_lead(monitor) != 0)
        return;
    if (!monitor->log.abort && all_are_stranded(monitor)) {
        mg_message("ending the job, as MPIGUARD_ON_HANG asks: the failure has left all other "
                   "ranks waiting");
        monitor->log.abort = true;
        mg_finding_log_write(&monitor->log, &monitor->folder);
    }
    mg_hosts_end_lead(monitor);
}

void mg_abort_if_due(struct mg_monitor *monitor)
{
    /* A host that took no part in the verdict ends nothing: the log might be another job's. */
    const struct mg_options *options = &monitor->options;
    if (!monitor->log.closed || !monitor->verdict_ms)
        return;
    bool may_end = options->on_hang != MG_ON_HANG_REPORT && options->on_crash != MG_ON_CRASH_WAIT &&
                   !monitor->watch.suspended;
    if (may_end && !monitor->log.abort)
        look_for_stranded_ranks(monitor);

    /* After a death there is no verdict of a stall, but the survivors may be in one. */
    bool stalled =
        may_end && options->on_hang == MG_ON_HANG_ABORT &&
        mg_monitor_now_ms(monitor) - monitor->verdict_ms >= mg_monitor_timeout_ms(monitor) &&
        mg_events_longest_wait_ms(monitor) >= mg_monitor_timeout_ms(monitor);
    if (monitor->log.abort || stalled)
        end_ranks(monitor);
}
