/* Decides which of the processes that claim a rank's number is the rank. Monitor or offline.

   Whatever a rank or its wrapper script starts has the rank's variables too. A claim is confirmed
   if the launcher itself started the process, or once MPI has given it that number. A process that
   ends before then was the rank only if its script ends too, and no other claim has come. */
#include "monitor/claims.h"

#include "monitor/launcher.h"

static bool has_ended(const struct mg_member *member)
{
    return member->gone || member->record->death.kind != MG_DEATH_NONE;
}

/* A process that MPI makes a job of its own says so in its header before it changes its phase. */
static void try_to_confirm(const struct mg_watch *watch, struct mg_member *member)
{
    bool runs = __atomic_load_n(&member->record->mpi.phase, __ATOMIC_ACQUIRE) >= MG_PHASE_RUNNING;
    mg_member_identify(member, watch->card->job_id);
    member->confirmed |= runs || !member->lineage.elder_pid;
    member->aside &= !member->confirmed;
}

/* Its program has finalized and made way, so that a script may run the next. */
static bool has_made_way(const struct mg_member *holder, const struct mg_member *newcomer)
{
    const struct mg_record *record = holder->record;
    return record->mpi.phase == MG_PHASE_FINALIZED &&
           (holder->gone || record->header.leaving || record->death.replaced ||
            holder->pid == newcomer->pid);
}

void mg_claims_admit(struct mg_watch *watch, struct mg_member *newcomer)
{
    MG_EACH_RANK (holder, watch) {
        if (holder->world_rank != newcomer->world_rank)
            continue;
        try_to_confirm(watch, holder);
        if (!holder->confirmed || holder->retired)
            continue;
        if (!holder->gone)
            mg_member_probe(holder, &watch->cgroups, watch->card->clock_ms, watch->card->age_ms);
        if (!has_made_way(holder, newcomer)) {
            newcomer->retired = true;
            return;
        }
        MG_EACH_RANK (member, watch)
            member->retired = member->record->mpi.phase >= MG_PHASE_FINALIZING;
    }
}

static bool is_younger(const struct mg_member *a, const struct mg_member *b)
{
    return a->start_ticks != b->start_ticks ? a->start_ticks > b->start_ticks : a->pid > b->pid;
}

static void review_unconfirmed(struct mg_watch *watch, struct mg_member *member)
{
    const struct mg_lineage *lineage = &member->lineage;
    bool ended = has_ended(member);
    member->aside = false;
    MG_EACH (slot, watch->members) {
        const struct mg_member *rival = *slot;
        if (rival == member || rival->retired || rival->foreign ||
            rival->world_rank != member->world_rank)
            continue;
        if (rival->confirmed || (ended && (!has_ended(rival) || is_younger(rival, member))))
            member->retired = true;
        else if (!has_ended(rival) && is_younger(member, rival))
            member->aside = true;
    }

    /* One that waits for a debugger keeps its script from going on. */
    if (!ended || (member->record->death.flags & MG_DEATH_HELD))
        return;
    struct mg_launcher elder = { .pid = lineage->elder_pid,
                                 .start_ticks = lineage->elder_start_ticks };
    member->retired |= lineage->under_mpi_program;
    member->aside = !mg_launcher_has_died(&elder);
}

/* A pool ends its workers by a signal or has them call _exit, and nobody waits for them in MPI. */
static bool is_dismissed_worker(const struct mg_member *member)
{
    const struct mg_death *death = &member->record->death;
    if (!member->record->header.lineage.is_worker ||
        member->record->mpi.phase == MG_PHASE_FINALIZED)
        return false;
    if (death->kind == MG_DEATH_NONE)
        return member->gone;
    bool is_written = member->gone || (death->flags & MG_DEATH_COMPLETE);
    return death->kind == MG_DEATH_EXIT && is_written && !death->call;
}

void mg_claims_review(struct mg_watch *watch)
{
    MG_EACH (slot, watch->members) {
        struct mg_member *member = *slot;
        if (!member->retired && !member->confirmed)
            try_to_confirm(watch, member);
        member->retired |= is_dismissed_worker(member);
    }
    MG_EACH (slot, watch->members)
        if (!(*slot)->retired && !(*slot)->confirmed && !(*slot)->foreign)
            review_unconfirmed(watch, *slot);
}
