/* Decides which of several processes with the same rank number is the rank. Monitor or offline.

   Every process that a rank or its wrapper script starts inherits the rank's variables, and so is a
   candidate. One is confirmed if the launcher itself started it, or once MPI has given it that
   number. A candidate that ends before then was the rank only if its script ends too, and no other
   candidate has appeared. */
#include "sampler/candidates.h"

#include "sampler/launcher.h"
#include "sampler/leavers.h"

static bool has_ended(const struct mg_watched_process *process)
{
    return process->gone || process->record->death.kind != MG_DEATH_NONE;
}

/* The phase is read first: if MPI makes the process a job of its own, the header changes first. */
static void try_to_confirm(const struct mg_watch *watch, struct mg_watched_process *process)
{
    bool runs = __atomic_load_n(&process->record->mpi.phase, __ATOMIC_ACQUIRE) >= MG_PHASE_RUNNING;
    mg_process_identify(process, watch->job_info->job_id);
    process->confirmed |= runs || (!process->lineage.elder_pid && !mg_leavers_include(process));
    process->undecided &= !process->confirmed;
}

/* Whether the holder has finalized and left, so that its script may run the next program. */
static bool has_finished(const struct mg_watched_process *holder,
                         const struct mg_watched_process *newcomer)
{
    const struct mg_record *record = holder->record;
    return record->mpi.phase == MG_PHASE_FINALIZED &&
           (holder->gone || record->header.leaving || record->death.replaced ||
            holder->pid == newcomer->pid);
}

void mg_candidates_admit(struct mg_watch *watch, struct mg_watched_process *newcomer)
{
    MG_EACH_RANK (holder, watch) {
        if (holder->world_rank != newcomer->world_rank)
            continue;
        try_to_confirm(watch, holder);
        if (!holder->confirmed || holder->retired)
            continue;
        if (!holder->gone)
            mg_process_probe(holder, &watch->cgroups, watch->job_info->clock_ms,
                             watch->job_info->age_ms);
        if (!has_finished(holder, newcomer)) {
            newcomer->retired = true;
            return;
        }
        MG_EACH_RANK (process, watch)
            process->retired = process->record->mpi.phase >= MG_PHASE_FINALIZING;
    }
}

static bool is_younger(const struct mg_watched_process *a, const struct mg_watched_process *b)
{
    return a->start_ticks != b->start_ticks ? a->start_ticks > b->start_ticks : a->pid > b->pid;
}

static void review_unconfirmed(struct mg_watch *watch, struct mg_watched_process *process)
{
    const struct mg_lineage *lineage = &process->lineage;
    bool ended = has_ended(process);
    process->undecided = false;
    MG_EACH (slot, watch->processes) {
        const struct mg_watched_process *rival = *slot;
        if (rival == process || rival->retired || rival->foreign ||
            rival->world_rank != process->world_rank)
            continue;
        if (rival->confirmed || (ended && (!has_ended(rival) || is_younger(rival, process))))
            process->retired = true;
        else if (!has_ended(rival) && is_younger(process, rival))
            process->undecided = true;
    }

    /* A process that waits for a debugger keeps its script from going on. */
    if (!ended || (process->record->death.flags & MG_DEATH_HELD))
        return;
    struct mg_launcher elder = { .pid = lineage->elder_pid,
                                 .start_ticks = lineage->elder_start_ticks };
    process->retired |= lineage->under_mpi_program;
    process->undecided = !mg_launcher_has_died(&elder);
}

/* A process pool ends its workers with a signal or _exit. That is no failure, since no rank waits
   for them in MPI. */
static bool is_ended_worker(const struct mg_watched_process *process)
{
    const struct mg_death *death = &process->record->death;
    if (!process->record->header.lineage.is_worker ||
        process->record->mpi.phase == MG_PHASE_FINALIZED)
        return false;
    if (death->kind == MG_DEATH_NONE)
        return process->gone;
    bool is_written = process->gone || (death->flags & MG_DEATH_COMPLETE);
    return death->kind == MG_DEATH_EXIT && is_written && !death->call;
}

void mg_candidates_review(struct mg_watch *watch)
{
    MG_EACH (slot, watch->processes) {
        struct mg_watched_process *process = *slot;
        if (!process->retired && !process->confirmed)
            try_to_confirm(watch, process);
        process->retired |= is_ended_worker(process);
    }
    mg_leavers_review(watch);
    MG_EACH (slot, watch->processes)
        if (!(*slot)->retired && !(*slot)->confirmed && !(*slot)->foreign &&
            !mg_leavers_include(*slot))
            review_unconfirmed(watch, *slot);
}
