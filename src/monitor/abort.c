/* Ends a job that is lost. Monitor only.

   That is done when MPIGUARD_ON_HANG asks for it, and after two failures that ought to have ended
   the job already. Hydra overlooks a rank that exits with status 0 as the last on its host, and
   Open MPI may retry a refused allocation for ever. If all ranks that are left then only wait for
   each other, the monitors end them. */
#include "base/message.h"
#include "monitor/compose.h"
#include "monitor/state.h"
#include "record/clock.h"
#include "record/predefined.h"

#include <signal.h>

enum { LAUNCHER_TURN_MS = 2500, STRANDED_MS = 5000, SMALL_BYTES = 1 << 20 };

bool mg_abort_is_asked_for(const struct mg_monitor *monitor)
{
    enum mg_on_hang on_hang = monitor->options.on_hang;
    return (on_hang == MG_ON_HANG_ABORT && mg_ledger_has_open_hang(&monitor->ledger)) ||
           (on_hang == MG_ON_HANG_ABORT_DEADLOCK &&
            mg_ledger_has_open(&monitor->ledger, MG_FINDING_DEADLOCK));
}

/* SIGKILL, since a program that catches SIGTERM might hang again, or exit with status 0. Ranks in
   MPI_Finalize are left to the launcher at first: Open MPI 4's may itself hang if they die before
   the others. */
static void end_ranks(struct mg_monitor *monitor)
{
    uint64_t now_ms = mg_monitor_now_ms(monitor);
    if (!monitor->aborted_ms)
        monitor->aborted_ms = now_ms;
    MG_EACH_RANK (member, &monitor->watch)
        if (member->seen->phase < MG_PHASE_FINALIZING ||
            now_ms - monitor->aborted_ms >= LAUNCHER_TURN_MS)
            mg_member_signal(member, SIGKILL);
}

/* File I/O, a large transfer or a user's reduction may be slow work rather than a wait. */
static bool only_waits(const struct mg_op *op)
{
    return op->kind != MG_OP_OTHER && op->kind != MG_OP_COLL_LOOSE && op->bytes <= SMALL_BYTES &&
           op->reduction != MG_REDUCTION_USER && !(op->flags & MG_OP_UNKNOWN_REQUEST);
}

static bool is_stranded(const struct mg_rank *rank)
{
    bool in_call = false, waits = true;
    MG_EACH (thread, rank->threads) {
        in_call |= thread->activity == MG_ACTIVITY_IN_CALL;
        waits &= thread->activity != MG_ACTIVITY_IN_CALL || only_waits(&thread->call);
    }
    MG_EACH (request, rank->requests)
        waits &= request->awaited_by < 0 || only_waits(&request->op);
    bool dying = rank->death && rank->death->kind != MG_DEATH_NONE; /* perhaps dumping core */
    return in_call && waits && !dying && rank->steady && rank->still_ms >= STRANDED_MS &&
           rank->thread_level != MG_THREAD_MULTIPLE;
}

/* Ranks that are absent now have left with their host, provided that the report knew them all. */
static bool all_are_stranded(struct mg_monitor *monitor)
{
    struct mg_account reported = { 0 };
    struct mg_job job = { 0 };
    char round[MG_ROUND_BYTES] = "";
    bool stranded = mg_compose_round(&reported, &monitor->folder, monitor->ledger.round, NULL) &&
                    reported.job.ranks.count == (size_t)reported.job.world_size;
    for (int rounds = 0; rounds < MG_PROOF_ROUNDS && stranded; rounds++)
        stranded = mg_exchange_gather(monitor, &job, round, MG_DEPTH_BARE, MG_OCCASION_ROUTINE) &&
                   !monitor->exchange.missed_hosts;
    MG_EACH (rank, job.ranks)
        stranded &= rank->life == MG_LIFE_GONE || is_stranded(rank);
    mg_arena_free(&job.arena);
    mg_account_free(&reported);
    return stranded;
}

static void look_for_stranded_ranks(struct mg_monitor *monitor)
{
    uint64_t now_ms = mg_monitor_now_ms(monitor), wait_ms = mg_events_longest_wait_ms(monitor);
    bool lacks_memory = mg_ledger_has_open(&monitor->ledger, MG_FINDING_OUT_OF_MEMORY);
    bool exit_overlooked = mg_monitor_is_shared(monitor) &&
                           mg_ledger_has_open(&monitor->ledger, MG_FINDING_EARLY_EXIT);
    if (!(lacks_memory || exit_overlooked) || wait_ms < STRANDED_MS + MG_STEADY_MS ||
        now_ms - monitor->exchange.answered_ms < mg_clamp(wait_ms / 2, STRANDED_MS, MG_NEVER))
        return;
    monitor->exchange.answered_ms = now_ms;
    if (mg_exchange_lead(monitor) != 0)
        return;
    if (!monitor->ledger.abort && all_are_stranded(monitor)) {
        mg_message("ending the job: %s, and all other ranks are left waiting",
                   lacks_memory ? "a rank has run out of memory"
                                : "the launcher has overlooked the exit");
        monitor->ledger.abort = true;
        mg_ledger_write(&monitor->ledger, &monitor->folder);
    }
    mg_exchange_release(monitor);
}

void mg_abort_if_due(struct mg_monitor *monitor)
{
    /* A host that took no part in the verdict ends nothing: the ledger might be another job's. */
    const struct mg_options *options = &monitor->options;
    if (!monitor->ledger.closed || !monitor->verdict_ms)
        return;
    bool may_end = options->on_crash != MG_ON_CRASH_WAIT && !monitor->watch.suspended;
    if (may_end && !monitor->ledger.abort)
        look_for_stranded_ranks(monitor);

    /* After a death there is no verdict of a stall, but the survivors may be in one. */
    bool stalled = may_end && options->on_hang == MG_ON_HANG_ABORT &&
                   mg_monitor_now_ms(monitor) - monitor->verdict_ms >= options->timeout_ms &&
                   mg_events_longest_wait_ms(monitor) >= options->timeout_ms;
    if (monitor->ledger.abort || stalled)
        end_ranks(monitor);
}
