/* Describes a failure that a lack of memory explains. To any other failure it adds notes on the
   rank's memory. Monitor or offline. */
#include "postmortem/memory.h"

#include "base/units.h"
#include "calls/calls.h"
#include "findings/phrases.h"
#include "postmortem/memory_parts.h"
#include "snapshot/model/path.h"

#include <inttypes.h>
#include <string.h>

enum {
    /* A holder or a request matters if it has this share of the memory that ran out. */
    NOTABLE_SHARE = 10,

    /* A job is ended from outside for many reasons, so only large growth is mentioned. */
    NOTABLE_GROWTH_BYTES = 64 << 20,
};

void mg_memory_add_origin(const struct mg_memory_case *failure, int32_t world_rank, uint16_t call,
                          uint64_t location, const char *state)
{
    struct mg_site site = { mg_rankset_of(failure->arena, world_rank), MG_SITE_ORIGIN, call,
                            location, .state = state };
    if (location)
        mg_findings_add_site(failure->findings, failure->finding, &site);
}

uint64_t mg_memory_pick_frame(const struct mg_job *job, const uint64_t frames[MG_MEMORY_FRAMES])
{
    return mg_locations_pick(&job->locations, frames, MG_MEMORY_FRAMES, frames[0]);
}

bool mg_memory_is_own_frame(const struct mg_job *job, uint64_t frame)
{
    const struct mg_location *location = mg_locations_find(&job->locations, frame);

    return location && location->owner <= MG_OWNER_LIBRARY &&
           !mg_source_is_fortran_main(mg_locations_source(&job->locations, frame));
}

static uint64_t location_of(const struct mg_job *job, const struct mg_refusal *refusal)
{
    if (refusal->call && mg_memory_is_own_frame(job, refusal->call_site))
        return refusal->call_site;
    return mg_locations_pick(&job->locations, refusal->frames, MG_MEMORY_FRAMES,
                             refusal->call ? refusal->call_site : refusal->frames[0]);
}

static const char *size_phrase(struct mg_arena *arena, const struct mg_refusal *refusal)
{
    uint64_t bytes = mg_memory_refused_bytes(refusal);
    if (bytes == UINT64_MAX && refusal->items > 1)
        return mg_arena_printf(arena, "%" PRIu64 " x %" PRIu64 " bytes", refusal->items,
                               refusal->item_bytes);
    return mg_units_bytes(arena, bytes);
}

/* "8 bytes inside MPI_Send at io.c:12". */
static const char *request_phrase(const struct mg_memory_case *failure,
                                  const struct mg_refusal *refusal)
{
    struct mg_arena *arena = failure->arena;
    const struct mg_job *job = failure->job;
    const char *purpose = refusal->allocator == MG_ALLOCATOR_THREAD ? " for a thread's stack" : "";
    const char *inside =
        refusal->call ? mg_arena_printf(arena, " in %s", mg_call_name(refusal->call)) : "";
    return mg_arena_printf(arena, "%s%s%s at %s", size_phrase(arena, refusal), purpose, inside,
                           mg_locations_phrase(arena, &job->locations, location_of(job, refusal)));
}

static const char *obstacle_phrase(struct mg_arena *arena, enum mg_limit limit)
{
    if (mg_memory_limit_name(limit))
        return mg_arena_printf(arena, "under %s", mg_memory_limit_name(limit));
    return limit == MG_LIMIT_SIZE ? "as an impossible size" : "by the system";
}

/* `bytes` is what did not fit, or 0 if that is unknown. */
static void advise_on_limit(const struct mg_memory_case *failure,
                            const struct mg_memory_stock *stock, enum mg_limit limit,
                            uint64_t bytes)
{
    static const char *const things[MG_LIMITS] = {
        [MG_LIMIT_ADDRESS] = "address space",
        [MG_LIMIT_DATA] = "data",
        [MG_LIMIT_BUDGET] = "heap",
    };
    struct mg_arena *arena = failure->arena;
    uint64_t limit_bytes = mg_memory_limit_bytes(stock, limit);
    uint64_t used_bytes = mg_memory_used_bytes(stock, limit);
    uint64_t needed_kib = (used_bytes + bytes) / 1024 + 1;

    /* A small request merely happened to reach the limit, and does not tell how much the program
       needs. */
    const char *target = "";
    if (bytes >= limit_bytes / NOTABLE_SHARE && needed_kib > limit_bytes / 1024)
        target = limit == MG_LIMIT_BUDGET
                     ? mg_arena_printf(arena, " above %" PRIu64 "MiB", needed_kib / 1024 + 1)
                     : mg_arena_printf(arena, " from %" PRIu64 " to more than %" PRIu64 " (KiB)",
                                       limit_bytes / 1024, needed_kib);
    MG_MEMORY_NOTE(failure, "use less memory, or raise %s%s", mg_memory_limit_name(limit), target);
    MG_MEMORY_NOTE(failure, "%s allows %s of %s, and %s were in use", mg_memory_limit_name(limit),
                   mg_units_bytes(arena, limit_bytes), things[limit],
                   mg_units_bytes(arena, used_bytes));
}

static void advise(const struct mg_memory_case *failure, const struct mg_refusal *refusal)
{
    uint64_t bytes = mg_memory_refused_bytes(refusal);

    if (mg_memory_limit_name(refusal->limit))
        advise_on_limit(failure, &refusal->stock, refusal->limit, bytes);
    else if (refusal->limit == MG_LIMIT_SYSTEM)
        MG_MEMORY_NOTE(failure,
                       "no limit of the process was in the way: the host could not promise "
                       "that much; check the size, or run fewer ranks on each host");
    else if (refusal->items > 1 && bytes == UINT64_MAX)
        MG_MEMORY_NOTE(failure, "the product overflows 64 bits: check how the count is computed");
    else
        MG_MEMORY_NOTE(failure,
                       "as a signed number the size is %" PRId64
                       ": look for an integer overflow where it is computed",
                       (int64_t)bytes);
}

static void note_sizes(const struct mg_memory_case *failure, const struct mg_memory_stock *stock)
{
    if (stock->virtual_bytes)
        MG_MEMORY_NOTE(
            failure, "rank %" PRId32 " had %s of address space, of which %s were resident",
            failure->rank->world_rank, mg_units_bytes(failure->arena, stock->virtual_bytes),
            mg_units_bytes(failure->arena, stock->resident_bytes));
}

/* Worth a line only if the program has more frames in it than the one that the site shows. */
static void note_refused_stack(const struct mg_memory_case *failure,
                               const struct mg_refusal *refusal)
{
    struct mg_arena *arena = failure->arena;
    const struct mg_locations *table = &failure->job->locations;
    const char *text = "";
    size_t shown = 0;

    for (size_t i = 0; i < MG_MEMORY_FRAMES; i++) {
        const struct mg_source *source = mg_locations_source(table, refusal->frames[i]);
        const char *function = source->function;
        if (mg_memory_is_own_frame(failure->job, refusal->frames[i]))
            text = mg_arena_printf(
                arena, "%s%s %s (%s)", text, shown++ ? ", called from" : " in",
                function ? function : "?",
                mg_path_place(arena, mg_locations_home(table, refusal->frames[i]), source));
        if (function && strcmp(function, "main") == 0)
            break;
    }
    if (shown > 1)
        MG_MEMORY_NOTE(failure, "the request was made%s", text);
}

/* Returns the summary that the finding had. */
static const char *become_out_of_memory(const struct mg_memory_case *failure,
                                        const struct mg_rankset *subjects, const char *predicate)
{
    struct mg_finding *finding = failure->finding;
    struct mg_arena *arena = failure->arena;
    const char *earlier = finding->summary, *others = "";

    if (mg_rankset_count(&finding->culprits) > mg_rankset_count(subjects))
        others = mg_arena_printf(arena, "; %s failed in the same place",
                                 mg_rankset_phrase(arena, &finding->culprits));
    finding->kind = MG_FINDING_OUT_OF_MEMORY;
    finding->summary =
        mg_arena_printf(arena, "%s %s%s", mg_rankset_phrase(arena, subjects), predicate, others);
    return earlier;
}

/* For a rank that recorded no death. */
static void note_last_state(const struct mg_memory_case *failure)
{
    mg_memory_note_growth(failure);
    mg_memory_note_mpi_resources(failure);
    mg_memory_note_holders(failure, mg_rank_peak_resident_bytes(failure->rank) / NOTABLE_SHARE);
    mg_memory_note_curve(failure);
}

static void add_refusal_site(const struct mg_memory_case *failure, const struct mg_refusal *refusal,
                             struct mg_rankset ranks)
{
    const char *state =
        mg_arena_printf(failure->arena, "%s refused", mg_memory_allocator_name(refusal->allocator));
    struct mg_site site = { ranks, MG_SITE_ORIGIN, refusal->call,
                            location_of(failure->job, refusal), .state = state };
    mg_findings_add_site(failure->findings, failure->finding, &site);
}

/* The culprits that died of the same request, including `failure->rank`. */
static struct mg_rankset refused_alike(const struct mg_memory_case *failure,
                                       const struct mg_refusal *refusal)
{
    const struct mg_job *job = failure->job;
    struct mg_rankset ranks = { 0 };

    MG_EACH (rank, job->ranks) {
        const struct mg_refusal *other = mg_memory_fatal_refusal(job, rank);
        if (other == refusal ||
            (other && other->limit == refusal->limit &&
             mg_memory_refused_bytes(other) == mg_memory_refused_bytes(refusal) &&
             location_of(job, other) == location_of(job, refusal) &&
             mg_rankset_has(&failure->finding->culprits, rank->world_rank)))
            mg_rankset_add(failure->arena, &ranks, rank->world_rank);
    }
    return ranks;
}

static void explain_refusal(const struct mg_memory_case *failure, const struct mg_refusal *refusal)
{
    struct mg_arena *arena = failure->arena;
    struct mg_rankset ranks = refused_alike(failure, refusal);
    const char *predicate =
        mg_arena_printf(arena, "%s refused %s %s", mg_phrase_agree(&ranks, "was", "were each"),
                        request_phrase(failure, refusal), obstacle_phrase(arena, refusal->limit));
    const char *consequence = become_out_of_memory(failure, &ranks, predicate);
    add_refusal_site(failure, refusal, ranks);

    if (refusal->flags & MG_REFUSAL_FATAL)
        consequence = "MPIGUARD_MALLOC=abort ended the job";
    MG_MEMORY_NOTE(failure, "%s %s",
                   refusal->flags & MG_REFUSAL_UNCHECKED ? "the result was not checked, and"
                                                         : "after that,",
                   consequence);

    /* Leaks come first, since a higher limit would only delay the failure. */
    if (refusal->limit != MG_LIMIT_SIZE)
        mg_memory_note_mpi_resources(failure);
    advise(failure, refusal);
    if (refusal->limit != MG_LIMIT_SIZE)
        mg_memory_note_holders(failure, mg_memory_used_bytes(&refusal->stock, refusal->limit) /
                                            NOTABLE_SHARE);
    note_sizes(failure, &refusal->stock);
    note_refused_stack(failure, refusal);
}

static void explain_limit(const struct mg_memory_case *failure, enum mg_limit limit)
{
    const struct mg_memory_stock *stock = &failure->rank->memory->at_death;
    const struct mg_death *death = failure->rank->death;
    struct mg_arena *arena = failure->arena;
    const char *where = "";

    if (death->flags & MG_DEATH_STACK_OVERFLOW)
        where = " for its stack";
    else if (death->call)
        where =
            mg_arena_printf(arena, " in %s at %s", mg_call_name(death->call),
                            mg_locations_phrase(arena, &failure->job->locations, death->call_site));
    struct mg_rankset itself = mg_rankset_of(arena, failure->rank->world_rank);
    const char *consequence = become_out_of_memory(
        failure, &itself,
        mg_arena_printf(arena, "ran out of memory%s %s", where, obstacle_phrase(arena, limit)));

    MG_MEMORY_NOTE(failure, "as a result, %s", consequence);
    mg_memory_note_mpi_resources(failure);
    advise_on_limit(failure, stock, limit, 0);
    mg_memory_note_holders(failure, mg_memory_used_bytes(stock, limit) / NOTABLE_SHARE);
    note_sizes(failure, stock);
}

/* A SIGKILL names no sender. Only the cgroup's count shows that the out-of-memory killer sent
   it. */
static void explain_kill(const struct mg_memory_case *failure)
{
    const struct mg_rank *rank = failure->rank;
    const struct mg_host *host = &failure->job->hosts.items[rank->host];
    struct mg_arena *arena = failure->arena;

    if (host->oom_kills) {
        struct mg_rankset itself = mg_rankset_of(arena, rank->world_rank);
        become_out_of_memory(failure, &itself, "was killed by the kernel for lack of memory");
        failure->finding->notes.count = 0;
        if (host->cgroup_limit_bytes)
            MG_MEMORY_NOTE(failure,
                           "raise the job's memory limit (--mem under Slurm), or run fewer "
                           "ranks on each host: its cgroup on %s allows %s",
                           host->name, mg_units_bytes(arena, host->cgroup_limit_bytes));
        else
            MG_MEMORY_NOTE(failure, "%s ran out of memory: run fewer ranks on each host",
                           host->name);
        MG_MEMORY_NOTE(failure, "the cgroup's oom_kill count rose by %" PRIu64 " during the job",
                       host->oom_kills);
    }
    note_last_state(failure);
}

static void mention_refusal(const struct mg_memory_case *failure)
{
    const struct mg_memory *memory = failure->rank->memory;
    const struct mg_refusal *latest = NULL;

    for (size_t i = 0; memory && i < MG_MEMORY_REFUSALS; i++)
        if (memory->refusals[i].number > (latest ? latest->number : 0))
            latest = &memory->refusals[i];
    if (latest)
        MG_MEMORY_NOTE(failure,
                       "earlier, rank %" PRId32 " was refused %s %s, and went on; nothing "
                       "ties that to this failure",
                       failure->rank->world_rank, request_phrase(failure, latest),
                       obstacle_phrase(failure->arena, latest->limit));
}

/* The verdict shows only the first note, so those from `first` on move to the front. */
static void lead_with_notes(const struct mg_memory_case *failure, size_t first)
{
    const char **notes = failure->finding->notes.items;
    size_t count = failure->finding->notes.count;
    if (!first || first >= count)
        return;

    const char **earlier = mg_arena_copy(failure->arena, notes, first * sizeof *notes);
    memmove(notes, notes + first, (count - first) * sizeof *notes);
    memcpy(notes + count - first, earlier, first * sizeof *notes);
}

void mg_postmortem_explain_memory(const struct mg_job *job, const struct mg_rank *rank,
                                  struct mg_findings *findings, struct mg_finding *finding)
{
    const struct mg_memory_case failure = { job, rank, findings, finding, &findings->arena };
    const struct mg_refusal *refusal = mg_memory_fatal_refusal(job, rank);
    enum mg_limit limit = mg_memory_fatal_limit(job, rank);
    size_t earlier_notes = finding->notes.count;

    if (refusal) {
        explain_refusal(&failure, refusal);
    } else if (limit != MG_LIMIT_SYSTEM) {
        explain_limit(&failure, limit);
    } else if (finding->kind == MG_FINDING_KILLED) {
        explain_kill(&failure);
        earlier_notes = 0;
    } else if (mg_memory_mpi_failed(rank)) {
        mg_memory_note_mpi_resources(&failure);
    }
    lead_with_notes(&failure, earlier_notes);
    if (!refusal)
        mention_refusal(&failure);
}

/* Some libraries retry a refused allocation for ever, so the waits look like the program's fault.
 */
static void blame_stuck_call(const struct mg_memory_case *hang, const struct mg_refusal *refusal)
{
    struct mg_finding *finding = hang->finding;
    struct mg_rankset waiting = finding->victims;

    mg_rankset_add_all(hang->arena, &waiting, &finding->culprits);
    finding->culprits = mg_rankset_of(hang->arena, hang->rank->world_rank);
    finding->victims = (struct mg_rankset){ 0 };
    MG_EACH (rank, hang->job->ranks)
        if (rank != hang->rank && mg_rankset_has(&waiting, rank->world_rank))
            mg_rankset_add(hang->arena, &finding->victims, rank->world_rank);

    const char *predicate = mg_arena_printf(hang->arena, "was refused %s %s, and is stuck there",
                                            request_phrase(hang, refusal),
                                            obstacle_phrase(hang->arena, refusal->limit));
    const char *deadlock = become_out_of_memory(hang, &finding->culprits, predicate);
    finding->notes.count = 0;
    MG_MEMORY_NOTE(hang, "no rank can go on: %s", deadlock);
    add_refusal_site(hang, refusal, finding->culprits);
    mg_memory_note_mpi_resources(hang);
    advise(hang, refusal);
}

static void mention_standing_refusal(struct mg_memory_case *hang)
{
    MG_EACH (rank, hang->job->ranks) {
        bool culprit = rank->memory && rank->memory->refused &&
                       mg_rankset_has(&hang->finding->culprits, rank->world_rank);
        const struct mg_refusal *refusal = mg_memory_standing_refusal(rank, culprit);
        if (!refusal)
            continue;

        hang->rank = rank;
        if (hang->finding->kind == MG_FINDING_DEADLOCK && mg_memory_standing_refusal(rank, false)) {
            blame_stuck_call(hang, mg_memory_standing_refusal(rank, false));
            return;
        }
        size_t earlier_notes = hang->finding->notes.count;
        MG_MEMORY_NOTE(hang,
                       "rank %" PRId32 " has completed no MPI call since it was refused %s %s",
                       rank->world_rank, request_phrase(hang, refusal),
                       obstacle_phrase(hang->arena, refusal->limit));
        add_refusal_site(hang, refusal, mg_rankset_of(hang->arena, rank->world_rank));
        if (refusal->call) {
            mg_memory_note_mpi_resources(hang);
            advise(hang, refusal);
            lead_with_notes(hang, earlier_notes);
        }
        return;
    }
}

static void mention_fastest_growth(struct mg_memory_case *subject)
{
    uint64_t most_bytes = NOTABLE_GROWTH_BYTES;
    MG_EACH (rank, subject->job->ranks) {
        uint64_t bytes = mg_memory_late_growth_bytes(rank);
        if (bytes > most_bytes) {
            most_bytes = bytes;
            subject->rank = rank;
        }
    }
    if (subject->rank)
        note_last_state(subject);
}

void mg_postmortem_mention_memory(const struct mg_job *job, struct mg_findings *findings,
                                  struct mg_finding *finding)
{
    struct mg_memory_case subject = { job, NULL, findings, finding, &findings->arena };
    if (finding->kind == MG_FINDING_TERMINATED)
        mention_fastest_growth(&subject);
    else if (finding->kind == MG_FINDING_DEADLOCK || finding->kind == MG_FINDING_STALL)
        mention_standing_refusal(&subject);
}
