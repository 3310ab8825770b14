/* Decides whether a rank that exits before MPI_Init has failed. Monitor or offline.

   It has if another rank of the host calls MPI_Init, where that one would wait for ever. If all
   leave, as after --help, nothing may be left behind. So its record is kept for a moment, and only
   while another rank is busy. */
#include "sampler/leavers.h"

#include "record/siblings.h"

enum { PATIENCE_MS = 1000 };

static bool is_open(const struct mg_watched_process *process)
{
    return mg_leavers_include(process) && !process->retired && !process->confirmed;
}

/* `starting_pid` spares most searches of /proc. */
static bool is_anyone_starting(struct mg_watch *watch, int32_t launcher_pid)
{
    MG_EACH (slot, watch->processes)
        if (!(*slot)->retired && !(*slot)->gone && !mg_leavers_include(*slot))
            return true;
    watch->starting_pid = mg_siblings_find_busy(launcher_pid, watch->starting_pid);
    return watch->starting_pid != 0;
}

void mg_leavers_review(struct mg_watch *watch)
{
    int32_t launcher_pid = 0;
    bool is_awaited = false;

    MG_EACH (slot, watch->processes) {
        const struct mg_mpi_state *mpi = &(*slot)->record->mpi;

        if (is_open(*slot))
            launcher_pid = (*slot)->lineage.leaver_parent_pid;
        is_awaited |= !(*slot)->retired && mpi->phase == MG_PHASE_IN_INIT && !mpi->uses_sessions;
    }
    if (!launcher_pid)
        return;
    bool may_be_awaited = !is_awaited && !watch->passive && is_anyone_starting(watch, launcher_pid);

    MG_EACH (slot, watch->processes) {
        struct mg_watched_process *process = *slot;

        if (!is_open(process))
            continue;
        process->confirmed = is_awaited;
        process->undecided =
            may_be_awaited && watch->job_info->clock_ms - process->adopted_ms < PATIENCE_MS;
        process->retired = !process->confirmed && !process->undecided;
    }
}

/* At a failure, the launcher would kill the others before they reach MPI_Init. */
bool mg_leavers_hold(const struct mg_watched_process *process)
{
    return mg_leavers_include(process) && process->undecided && process->record->death.code != 0;
}
