/* The monitor's two services to strict mode: the roll-call, and the release of ranks that only the
   guard's own synchronisation keeps waiting. Monitor only.

   All ranks must get one answer to the roll-call, or some would send messages that others never
   receive. So a host first binds its ranks, which can then no longer give up by themselves, and
   only then votes. The decision is a file that only one host can create. */
#include "base/clock.h"
#include "monitor/state.h"
#include "verdict/usage.h"
#include "verdict/verdict.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DECISION MG_STRICT_FOLDER "/decision"
#define RELEASE MG_STRICT_FOLDER "/release"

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

/* Returns the decision that stands, which may be another host's, or MG_HANDSHAKE_NONE if none does
 * yet.
 */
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
    struct mg_strict *strict = &monitor->strict;
    int32_t world_size = monitor->watch.job_info->world_size;
    uint64_t waited_ms = mg_monitor_now_ms(monitor) - strict->asked_ms;
    bool late = waited_ms >= mg_clamp(HANDSHAKE_MS + (uint64_t)world_size / HANDSHAKE_RANKS_PER_MS,
                                      0, LONGEST_HANDSHAKE_MS);
    if (!mg_monitor_is_shared(monitor)) {
        if (asking < ranks)
            return late ? MG_HANDSHAKE_INCOMPLETE : MG_HANDSHAKE_NONE;
        return ranks == world_size && bind_ranks(monitor) ? MG_HANDSHAKE_COMPLETE
                                                          : MG_HANDSHAKE_INCOMPLETE;
    }
    if (!strict->voted && asking == ranks) {
        const char *vote =
            mg_arena_printf(&monitor->arena, MG_STRICT_FOLDER "/%d.%s", ranks, monitor->author);
        strict->voted =
            bind_ranks(monitor) && mg_store_write(&monitor->folder, vote, (struct mg_bytes){ 0 },
                                                  MG_STORE_MAKE_FOLDERS) == 0;
        late |= !strict->voted;
    }
    bool complete =
        strict->voted && mg_watch_has_rank(&monitor->watch, 0) && all_have_voted(monitor);
    enum mg_handshake decision = decide(monitor, complete ? MG_HANDSHAKE_COMPLETE
                                                 : late   ? MG_HANDSHAKE_INCOMPLETE
                                                          : MG_HANDSHAKE_NONE);
    return late && !strict->voted ? MG_HANDSHAKE_INCOMPLETE : decision;
}

bool mg_strict_handshake(struct mg_monitor *monitor)
{
    struct mg_strict *strict = &monitor->strict;
    int32_t ranks = 0, asking = 0;
    MG_EACH_RANK (process, &monitor->watch) {
        ranks++;
        asking += handshake_of(process) == MG_HANDSHAKE_ASKED ||
                  handshake_of(process) == MG_HANDSHAKE_BOUND;
    }
    if (!asking)
        return false;
    if (!strict->asked_ms) {
        /* MPI_Init has returned, so every guarded rank of this host has its record by now. */
        mg_events_adopt(monitor);
        mg_watch_sample(&monitor->watch, false);
        strict->asked_ms = mg_monitor_now_ms(monitor) + !mg_monitor_now_ms(monitor);
        return true;
    }
    if (strict->decision == MG_HANDSHAKE_NONE &&
        (strict->decision = count_votes(monitor, ranks, asking)) == MG_HANDSHAKE_NONE)
        return true;
    MG_EACH_RANK (process, &monitor->watch)
        if (handshake_of(process) == MG_HANDSHAKE_ASKED ||
            handshake_of(process) == MG_HANDSHAKE_BOUND)
            mg_process_tell(&process->record->header.handshake, strict->decision);

    /* Whoever asks after a complete roll-call belongs to the next program of a script. */
    if (strict->decision == MG_HANDSHAKE_COMPLETE)
        strict->decision = MG_HANDSHAKE_INCOMPLETE;
    return false;
}

static void release_here(struct mg_monitor *monitor, struct mg_span span, enum mg_release release,
                         bool if_unmoved)
{
    MG_EACH_RANK (process, &monitor->watch) {
        if (process->world_rank < span.first || process->world_rank > span.last ||
            (if_unmoved && mg_process_state(process) != process->answered_state))
            continue;
        uint64_t progress = 0;
        for (uint32_t i = 0; i < process->seen->thread_count; i++)
            if (mg_motion_in_call(&process->seen->threads[i]))
                progress += process->seen->threads[i].progress;
        __atomic_store_n(&process->record->header.releases, mg_release_word(progress, release),
                         __ATOMIC_SEQ_CST);
    }
}

/* The file holds a token, the reason and the ranks. */
void mg_strict_poll(struct mg_monitor *monitor)
{
    struct mg_bytes text;
    if (monitor->options.check != MG_CHECK_STRICT ||
        mg_store_read(&monitor->folder, RELEASE, &text) != 0)
        return;
    char *cursor;
    uint64_t token = strtoull(text.data, &cursor, 16);
    enum mg_release release = mg_clamp(strtoul(cursor, &cursor, 10), 0, MG_RELEASE_PROVEN);
    while (token != monitor->strict.release_token && *cursor && strchr(" ,", *cursor)) {
        long first = strtol(cursor + 1, &cursor, 10);
        long last = *cursor == '-' ? strtol(cursor + 1, &cursor, 10) : first;
        release_here(monitor, (struct mg_span){ (int32_t)first, (int32_t)last }, release, true);
    }
    monitor->strict.release_token = token;
    free(text.data);
}

static void release_ranks(struct mg_monitor *monitor, struct mg_arena *arena,
                          const struct mg_rankset *ranks, enum mg_release release, bool everywhere)
{
    if (!everywhere) {
        MG_EACH (span, ranks->spans)
            release_here(monitor, *span, release, false);
        return;
    }
    char *text = mg_arena_printf(arena, "%llx %d %s\n", (unsigned long long)mg_identity_token(),
                                 release, mg_rankset_format(arena, ranks));
    mg_store_write(&monitor->folder, RELEASE, (struct mg_bytes){ text, strlen(text) },
                   MG_STORE_MAKE_FOLDERS);
    mg_strict_poll(monitor);
}

/* Returns whether the job has a hang that an added wait has a part in. `release` says which kind to
   look for. With MG_RELEASE_NONE that is a stall, and its ranks stay held. */
static bool release_from_hang(struct mg_monitor *monitor, const struct mg_job *job,
                              enum mg_release release, bool everywhere)
{
    enum mg_kind_trait trait = release > MG_RELEASE_UNPROVEN ? MG_KIND_PROVEN : MG_KIND_MAY_CLEAR;
    struct mg_findings findings = { 0 };
    mg_verdict_find(job, &findings);
    if (mg_findings_have(&findings, trait))
        mg_verdict_describe(job, &findings);
    struct mg_rankset ranks = mg_usage_choose_releases(job, &findings, trait);
    if (ranks.spans.count && release)
        release_ranks(monitor, &findings.arena, &ranks, release, everywhere);
    mg_arena_free(&findings.arena);
    return ranks.spans.count > 0;
}

/* Many programs ask for MPI_THREAD_MULTIPLE and call MPI from one thread all the same. */
static bool release_if_unthreaded(struct mg_monitor *monitor, const struct mg_job *job,
                                  bool everywhere)
{
    struct mg_arena arena = { 0 };
    struct mg_job presumed = *job;
    bool differs = false, is_threaded = false;
    presumed.ranks.items =
        mg_arena_copy(&arena, job->ranks.items, job->ranks.count * sizeof *job->ranks.items);
    MG_EACH (rank, presumed.ranks) {
        is_threaded |= mg_usage_is_threaded(rank);
        differs |= rank->thread_level == MG_THREAD_MULTIPLE;
        rank->thread_level = MG_THREAD_FUNNELED;
    }
    bool released = differs && !is_threaded &&
                    release_from_hang(monitor, &presumed, MG_RELEASE_PRESUMED, everywhere);
    mg_arena_free(&arena);
    return released;
}

bool mg_strict_release(struct mg_monitor *monitor, const struct mg_job *job, bool everywhere)
{
    bool held = false, settled = !mg_inquiry_has_unsettled_rank(job);
    MG_EACH (rank, job->ranks)
        held |= rank->usage && rank->usage->held && rank->life == MG_LIFE_ALIVE;

    /* While a rank is short of a processor, a stall may yet turn out to be a deadlock. */
    return held && (release_from_hang(monitor, job, MG_RELEASE_PROVEN, everywhere) ||
                    release_if_unthreaded(monitor, job, everywhere) ||
                    release_from_hang(monitor, job, settled ? MG_RELEASE_UNPROVEN : MG_RELEASE_NONE,
                                      everywhere));
}
