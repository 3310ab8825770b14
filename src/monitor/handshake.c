/* The monitor's side of strict mode's handshake. Monitor only. */
#include "monitor/handshake.h"

#include "base/clock.h"
#include "monitor/events.h"

#include <errno.h>
#include <stdlib.h>

#define DECISION MG_STRICT_FOLDER "/decision"

enum { HANDSHAKE_MS = 4000, HANDSHAKE_RANKS_PER_MS = 4, LONGEST_HANDSHAKE_MS = 30000 };

static uint32_t handshake_of(const struct mg_watched_process *process)
{
    return __atomic_load_n(&process->record->header.handshake, __ATOMIC_ACQUIRE);
}

static bool bind_ranks(struct mg_monitor *monitor)
{
    bool bound = true;
    MG_EACH_RANK (process, &monitor->watch) {
        uint32_t asked = MG_HANDSHAKE_ASKED;
        bound &= __atomic_compare_exchange_n(&process->record->header.handshake, &asked,
                                             MG_HANDSHAKE_BOUND, false, __ATOMIC_SEQ_CST,
                                             __ATOMIC_SEQ_CST);
    }
    return bound;
}

/* Returns the stored decision, which may be another host's, or MG_HANDSHAKE_NONE so far. */
static enum mg_handshake decide(struct mg_monitor *monitor, enum mg_handshake proposal)
{
    char word = proposal == MG_HANDSHAKE_COMPLETE ? 'y' : 'n';
    if (proposal != MG_HANDSHAKE_NONE &&
        mg_store_write(&monitor->folder, DECISION, (struct mg_bytes){ &word, 1 },
                       MG_STORE_MAKE_FOLDERS | MG_STORE_EXCLUSIVE) == 0)
        return proposal;
    struct mg_bytes text;
    int error = mg_store_read(&monitor->folder, DECISION, &text);
    enum mg_handshake decision = !text.count           ? MG_HANDSHAKE_NONE
                                 : text.data[0] == 'y' ? MG_HANDSHAKE_COMPLETE
                                                       : MG_HANDSHAKE_INCOMPLETE;
    free(text.data);
    return error && error != ETIMEDOUT && proposal != MG_HANDSHAKE_NONE ? MG_HANDSHAKE_INCOMPLETE
                                                                        : decision;
}

/* A vote is a file named "<ranks>.<author>". */
static bool all_have_voted(struct mg_monitor *monitor)
{
    struct mg_arena scratch = { 0 };
    struct mg_names votes;
    int64_t ranks = 0;
    mg_store_list(&monitor->folder, MG_STRICT_FOLDER, &scratch, &votes);
    MG_EACH (vote, votes.all)
        ranks += strtol(*vote, NULL, 10);
    mg_arena_free(&scratch);
    return ranks == monitor->watch.job_info->world_size;
}

static enum mg_handshake count_votes(struct mg_monitor *monitor, int32_t ranks, int32_t asking)
{
    struct mg_handshake_state *handshake = &monitor->handshake;
    int32_t world_size = monitor->watch.job_info->world_size;
    uint64_t waited_ms = mg_monitor_now_ms(monitor) - handshake->asked_ms;
    bool late = waited_ms >= mg_clamp(HANDSHAKE_MS + (uint64_t)world_size / HANDSHAKE_RANKS_PER_MS,
                                      0, LONGEST_HANDSHAKE_MS);
    if (!mg_monitor_is_shared(monitor)) {
        if (asking < ranks)
            return late ? MG_HANDSHAKE_INCOMPLETE : MG_HANDSHAKE_NONE;
        return ranks == world_size && bind_ranks(monitor) ? MG_HANDSHAKE_COMPLETE
                                                          : MG_HANDSHAKE_INCOMPLETE;
    }
    if (!handshake->voted && asking == ranks) {
        const char *vote =
            mg_arena_printf(&monitor->arena, MG_STRICT_FOLDER "/%d.%s", ranks, monitor->author);
        handshake->voted =
            bind_ranks(monitor) && mg_store_write(&monitor->folder, vote, (struct mg_bytes){ 0 },
                                                  MG_STORE_MAKE_FOLDERS) == 0;
        late |= !handshake->voted;
    }
    bool complete =
        handshake->voted && mg_watch_has_rank(&monitor->watch, 0) && all_have_voted(monitor);
    enum mg_handshake decision = decide(monitor, complete ? MG_HANDSHAKE_COMPLETE
                                                 : late   ? MG_HANDSHAKE_INCOMPLETE
                                                          : MG_HANDSHAKE_NONE);
    return late && !handshake->voted ? MG_HANDSHAKE_INCOMPLETE : decision;
}

bool mg_handshake_step(struct mg_monitor *monitor)
{
    struct mg_handshake_state *handshake = &monitor->handshake;
    int32_t ranks = 0, asking = 0;
    MG_EACH_RANK (process, &monitor->watch) {
        ranks++;
        asking += handshake_of(process) == MG_HANDSHAKE_ASKED ||
                  handshake_of(process) == MG_HANDSHAKE_BOUND;
    }
    if (!asking)
        return false;
    if (!handshake->asked_ms) {
        /* MPI_Init has returned, so every guarded rank of this host has its record by now. */
        mg_events_adopt(monitor);
        mg_watch_sample(&monitor->watch, false);
        handshake->asked_ms = mg_monitor_now_ms(monitor) + !mg_monitor_now_ms(monitor);
        return true;
    }
    if (handshake->decision == MG_HANDSHAKE_NONE &&
        (handshake->decision = count_votes(monitor, ranks, asking)) == MG_HANDSHAKE_NONE)
        return true;
    MG_EACH_RANK (process, &monitor->watch)
        if (handshake_of(process) == MG_HANDSHAKE_ASKED ||
            handshake_of(process) == MG_HANDSHAKE_BOUND)
            mg_process_tell(&process->record->header.handshake, handshake->decision);

    /* A rank that asks after a complete handshake belongs to the next program of a script. */
    if (handshake->decision == MG_HANDSHAKE_COMPLETE)
        handshake->decision = MG_HANDSHAKE_INCOMPLETE;
    return false;
}
