/* Releases ranks from the waits that strict mode has added. Monitor only. */
#include "monitor/release.h"

#include "base/clock.h"
#include "monitor/look.h"
#include "verdict/usage.h"
#include "verdict/verdict.h"

#include <stdlib.h>
#include <string.h>

#define RELEASE MG_STRICT_FOLDER "/release"

static void release_here(struct mg_monitor *monitor, struct mg_span span, enum mg_release release,
                         bool if_unmoved)
{
    MG_EACH_RANK (process, &monitor->watch) {
        if (process->world_rank < span.first || process->world_rank > span.last ||
            (if_unmoved && mg_process_state(process) != process->answered_state))
            continue;
        uint64_t progress = 0;
        for (uint32_t i = 0; i < process->samples->thread_count; i++)
            if (mg_motion_in_call(&process->samples->threads[i]))
                progress += process->samples->threads[i].progress;
        __atomic_store_n(&process->record->header.releases, mg_release_word(progress, release),
                         __ATOMIC_SEQ_CST);
    }
}

/* The file holds a token, the reason and the ranks. */
void mg_release_poll(struct mg_monitor *monitor)
{
    struct mg_bytes text;
    if (monitor->options.check != MG_CHECK_STRICT ||
        mg_store_read(&monitor->folder, RELEASE, &text) != 0)
        return;
    char *cursor;
    uint64_t token = strtoull(text.data, &cursor, 16);
    enum mg_release release = mg_clamp(strtoul(cursor, &cursor, 10), 0, MG_RELEASE_PROVEN);
    while (token != monitor->release_token && *cursor && strchr(" ,", *cursor)) {
        long first = strtol(cursor + 1, &cursor, 10);
        long last = *cursor == '-' ? strtol(cursor + 1, &cursor, 10) : first;
        release_here(monitor, (struct mg_span){ (int32_t)first, (int32_t)last }, release, true);
    }
    monitor->release_token = token;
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
    mg_release_poll(monitor);
}

/* Returns whether an added wait is part of a hang. `release` says whether to look for a deadlock or
   a stall. MG_RELEASE_NONE looks for a stall and releases nobody. */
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

bool mg_release_if_hung(struct mg_monitor *monitor, const struct mg_job *job, bool everywhere)
{
    bool held = false, settled = !mg_look_has_unsettled_rank(job);
    MG_EACH (rank, job->ranks)
        held |= rank->usage && rank->usage->held && rank->life == MG_LIFE_ALIVE;

    /* While a rank is short of a processor, a stall may yet turn out to be a deadlock. */
    return held && (release_from_hang(monitor, job, MG_RELEASE_PROVEN, everywhere) ||
                    release_if_unthreaded(monitor, job, everywhere) ||
                    release_from_hang(monitor, job, settled ? MG_RELEASE_UNPROVEN : MG_RELEASE_NONE,
                                      everywhere));
}
