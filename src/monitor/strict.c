/* The monitor's two services to strict mode: the roll-call, and the release of ranks that only the
   guard's own synchronisation keeps waiting. Monitor only.

   All ranks must get one answer to the roll-call, or some would send messages that others never
   receive. So a host first binds its ranks, which can then no longer give up by themselves, and
   only then votes. The decision is a file that only one host can create. */
#include "monitor/state.h"
#include "record/clock.h"
#include "usage_report/usage_report.h"
#include "verdict/verdict.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DECISION MG_STRICT_FOLDER "/decision"
#define RELEASE MG_STRICT_FOLDER "/release"

enum { ROLL_CALL_MS = 4000, ROLL_CALL_RANKS_PER_MS = 4, LONGEST_ROLL_CALL_MS = 30000 };

static uint32_t roll_call_of(const struct mg_member *member)
{
    return __atomic_load_n(&member->record->header.roll_call, __ATOMIC_ACQUIRE);
}

static bool bind_ranks(struct mg_monitor *monitor)
{
    bool bound = true;
    MG_EACH_RANK (member, &monitor->watch) {
        uint32_t asked = MG_ROLL_ASKED;
        bound &=
            __atomic_compare_exchange_n(&member->record->header.roll_call, &asked, MG_ROLL_BOUND,
                                        false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
    }
    return bound;
}

/* Returns the decision that stands, which may be another host's, or MG_ROLL_NONE if none does yet.
 */
static enum mg_roll decide(struct mg_monitor *monitor, enum mg_roll proposal)
{
    char word = proposal == MG_ROLL_COMPLETE ? 'y' : 'n';
    if (proposal != MG_ROLL_NONE &&
        mg_store_write(&monitor->folder, DECISION, (struct mg_bytes){ &word, 1 },
                       MG_STORE_MAKE_FOLDERS | MG_STORE_EXCLUSIVE) == 0)
        return proposal;
    struct mg_bytes text;
    int error = mg_store_read(&monitor->folder, DECISION, &text);
    enum mg_roll decision = !text.count           ? MG_ROLL_NONE
                            : text.data[0] == 'y' ? MG_ROLL_COMPLETE
                                                  : MG_ROLL_INCOMPLETE;
    free(text.data);
    return error && error != ETIMEDOUT && proposal != MG_ROLL_NONE ? MG_ROLL_INCOMPLETE : decision;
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
    return ranks == monitor->watch.card->world_size;
}

static enum mg_roll count_votes(struct mg_monitor *monitor, int32_t ranks, int32_t asking)
{
    struct mg_strict *strict = &monitor->strict;
    int32_t world_size = monitor->watch.card->world_size;
    uint64_t waited_ms = mg_monitor_now_ms(monitor) - strict->asked_ms;
    bool late = waited_ms >= mg_clamp(ROLL_CALL_MS + (uint64_t)world_size / ROLL_CALL_RANKS_PER_MS,
                                      0, LONGEST_ROLL_CALL_MS);
    if (!mg_monitor_is_shared(monitor)) {
        if (asking < ranks)
            return late ? MG_ROLL_INCOMPLETE : MG_ROLL_NONE;
        return ranks == world_size && bind_ranks(monitor) ? MG_ROLL_COMPLETE : MG_ROLL_INCOMPLETE;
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
    enum mg_roll decision = decide(monitor, complete ? MG_ROLL_COMPLETE
                                            : late   ? MG_ROLL_INCOMPLETE
                                                     : MG_ROLL_NONE);
    return late && !strict->voted ? MG_ROLL_INCOMPLETE : decision;
}

bool mg_strict_call_roll(struct mg_monitor *monitor)
{
    struct mg_strict *strict = &monitor->strict;
    int32_t ranks = 0, asking = 0;
    MG_EACH_RANK (member, &monitor->watch) {
        ranks++;
        asking += roll_call_of(member) == MG_ROLL_ASKED || roll_call_of(member) == MG_ROLL_BOUND;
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
    if (strict->decision == MG_ROLL_NONE &&
        (strict->decision = count_votes(monitor, ranks, asking)) == MG_ROLL_NONE)
        return true;
    MG_EACH_RANK (member, &monitor->watch)
        if (roll_call_of(member) == MG_ROLL_ASKED || roll_call_of(member) == MG_ROLL_BOUND)
            mg_member_tell(&member->record->header.roll_call, strict->decision);

    /* Whoever asks after a complete roll-call belongs to the next program of a script. */
    if (strict->decision == MG_ROLL_COMPLETE)
        strict->decision = MG_ROLL_INCOMPLETE;
    return false;
}

static void release_here(struct mg_monitor *monitor, int32_t first, int32_t last, bool if_unmoved)
{
    MG_EACH_RANK (member, &monitor->watch)
        if (member->world_rank >= first && member->world_rank <= last &&
            (!if_unmoved || mg_member_state(member) == member->answered_state))
            __atomic_add_fetch(&member->record->header.releases, 1, __ATOMIC_SEQ_CST);
}

void mg_strict_poll(struct mg_monitor *monitor)
{
    struct mg_bytes text;
    if (monitor->options.check != MG_CHECK_STRICT ||
        mg_store_read(&monitor->folder, RELEASE, &text) != 0)
        return;
    char *cursor;
    uint64_t token = strtoull(text.data, &cursor, 16);
    while (token != monitor->strict.release_token && *cursor && strchr(" ,", *cursor)) {
        long first = strtol(cursor + 1, &cursor, 10);
        long last = *cursor == '-' ? strtol(cursor + 1, &cursor, 10) : first;
        release_here(monitor, (int32_t)first, (int32_t)last, true);
    }
    monitor->strict.release_token = token;
    free(text.data);
}

bool mg_strict_release(struct mg_monitor *monitor, struct mg_account *account, bool everywhere)
{
    bool proven = false;
    MG_EACH (finding, account->findings.all)
        proven |= finding->kind == MG_FINDING_DEADLOCK;
    if (!proven || account->job.check != MG_CHECK_STRICT)
        return false;

    struct mg_findings described = { 0 };
    mg_verdict_find(&account->job, &described);
    mg_verdict_describe(&account->job, &described);
    struct mg_rankset ranks = mg_usage_choose_releases(&account->job, &described);
    if (ranks.spans.count && everywhere) {
        char *text =
            mg_arena_printf(&described.arena, "%llx %s\n", (unsigned long long)mg_identity_token(),
                            mg_rankset_format(&described.arena, &ranks));
        mg_store_write(&monitor->folder, RELEASE, (struct mg_bytes){ text, strlen(text) },
                       MG_STORE_MAKE_FOLDERS);
        mg_strict_poll(monitor);
    } else {
        MG_EACH (span, ranks.spans)
            release_here(monitor, span->first, span->last, false);
    }
    bool released = ranks.spans.count > 0;
    mg_arena_free(&described.arena);
    return released;
}
