/* Names a Python exception that nothing caught as the cause of a finding. Monitor or offline.

   Such a rank goes on to end its interpreter. It then waits in MPI_Finalize or in a handler of
   atexit, calls MPI_Abort, or exits. The analyses see only that, so here the exception takes the
   summary's place. Any other finding that concerns the rank only mentions it. */
#include "verdict/exceptions.h"

#include "calls/calls.h"
#include "snapshot/model/clues.h"

#include <string.h>

/* The ranks that raised one type of exception at one line. */
struct raised {
    const struct mg_rank *first;
    const struct mg_clue *clue;
    uint64_t location;
    struct mg_rankset ranks;
    bool has_one_message;
};

enum { MOST_EXCEPTIONS = 3 };

static size_t gather(const struct mg_job *job, struct mg_arena *arena,
                     const struct mg_rankset *among, struct raised all[MOST_EXCEPTIONS])
{
    size_t count = 0;

    MG_EACH (rank, job->ranks) {
        const struct mg_clue *clue = mg_clues_find(rank, MG_CLUE_PYTHON_EXCEPTION);
        if (!clue || !mg_rankset_has(among, rank->world_rank))
            continue;
        uint64_t location =
            mg_locations_pick(&job->locations, clue->sites, MG_CLUE_SITES, clue->sites[0]);
        size_t at = 0;
        while (at < count &&
               (all[at].location != location || strcmp(all[at].clue->what, clue->what) != 0))
            at++;
        if (at == MOST_EXCEPTIONS)
            continue;
        if (at == count)
            all[count++] = (struct raised){ rank, clue, location, .has_one_message = true };
        all[at].has_one_message &= strcmp(all[at].clue->detail, clue->detail) == 0;
        mg_rankset_add(arena, &all[at].ranks, rank->world_rank);
    }
    return count;
}

/* "rank 1 raised an uncaught KeyError in load at io.py:6: 'dt'". Of the message, it has the first
   line. */
static const char *phrase(const struct mg_job *job, struct mg_arena *arena,
                          const struct raised *raised)
{
    const char *function = mg_locations_source(&job->locations, raised->location)->function;
    const char *message = raised->clue->detail + strspn(raised->clue->detail, " \n");
    const char *text =
        mg_arena_printf(arena, "%s raised an uncaught %s", mg_rankset_phrase(arena, &raised->ranks),
                        raised->clue->what);

    if (function && strcmp(function, "<module>") != 0)
        text = mg_arena_printf(arena, "%s in %s", text, function);
    if (raised->location)
        text = mg_arena_printf(arena, "%s at %s", text,
                               mg_locations_phrase(arena, &job->locations, raised->location));
    if (*message && !raised->has_one_message)
        text = mg_arena_printf(arena, "%s; on rank %d", text, raised->first->world_rank);
    return *message ? mg_arena_printf(arena, "%s: %.*s", text, (int)strcspn(message, "\n"), message)
                    : text;
}

/* An error of MPI or a crash while the interpreter ends may have a cause of its own. */
static bool follows_from(const struct mg_finding *finding, const struct mg_rank *rank)
{
    if (finding->precedes_exception)
        return false;
    if (finding->kind == MG_FINDING_MPI_ERROR)
        return rank->death && rank->death->kind == MG_DEATH_MPI_ABORT;
    return mg_finding_is(finding, MG_KIND_HANG) || finding->kind == MG_FINDING_EARLY_EXIT;
}

/* The other culprits of a hang, such as the second of two ranks, only wait. */
static void blame_raisers(const struct mg_job *job, struct mg_arena *arena,
                          struct mg_finding *finding)
{
    struct mg_rankset parties = { 0 };

    mg_rankset_add_all(arena, &parties, &finding->culprits);
    mg_rankset_add_all(arena, &parties, &finding->victims);
    finding->culprits = finding->victims = (struct mg_rankset){ 0 };
    MG_EACH (rank, job->ranks)
        if (mg_rankset_has(&parties, rank->world_rank))
            mg_rankset_add(arena,
                           mg_clues_find(rank, MG_CLUE_PYTHON_EXCEPTION) ? &finding->culprits
                                                                         : &finding->victims,
                           rank->world_rank);
}

/* `python -m mpi4py` calls MPI_Abort when no line of Python is running. */
static bool is_abort_of_mpi4py(const struct mg_job *job, const struct mg_site *site)
{
    const struct mg_location *location = mg_locations_find(&job->locations, site->location);

    return site->call == MG_CALL_Abort && location && location->owner == MG_OWNER_MPI;
}

/* Without the frames of mpi4py and runpy that have started the script. */
static size_t count_frames(const struct mg_job *job, const struct mg_clue *clue)
{
    size_t count = 0, own_count = 0;

    while (count < MG_CLUE_SITES && clue->sites[count]) {
        const struct mg_location *frame = mg_locations_find(&job->locations, clue->sites[count++]);
        if (frame && frame->owner <= MG_OWNER_LIBRARY)
            own_count = count;
    }
    return own_count ? own_count : count;
}

static void take_summary(const struct mg_job *job, struct mg_findings *findings,
                         struct mg_finding *finding, const struct raised *raised)
{
    struct mg_finding earlier = *finding;
    struct mg_site site = { raised->ranks, MG_SITE_ORIGIN, .location = raised->location,
                            .state = mg_arena_printf(&findings->arena, "raised %s",
                                                     raised->clue->what) };

    finding->summary = phrase(job, &findings->arena, raised);
    finding->brief = false;
    memset(&finding->sites, 0, sizeof finding->sites);
    memset(&finding->notes, 0, sizeof finding->notes);
    memset(&finding->backtrace, 0, sizeof finding->backtrace);

    if (site.location)
        mg_findings_add_site(findings, finding, &site);
    MG_EACH (other, earlier.sites) {
        if (is_abort_of_mpi4py(job, other) && raised->first->death) {
            other->location = 0;
            earlier.summary =
                mg_arena_printf(&findings->arena, "mpi4py called MPI_Abort with error code %d",
                                raised->first->death->code);
        }
        mg_findings_add_site(findings, finding, other);
    }

    /* The earlier notes guess at a cause that is known here. */
    mg_findings_add_note(findings, finding, "as a result, %s", earlier.summary);
    if (mg_finding_is(finding, MG_KIND_HANG))
        mg_findings_add_note(findings, finding,
                             "with 'python -m mpi4py', an uncaught exception ends the whole job");
    for (size_t i = 0, count = count_frames(job, raised->clue); i < count; i++)
        *MG_PUSH(&findings->arena, finding->backtrace) = raised->clue->sites[i];
}

void mg_exceptions_explain(const struct mg_job *job, struct mg_findings *findings,
                           struct mg_finding *finding)
{
    struct raised all[MOST_EXCEPTIONS];
    if (finding->check || finding->severity != MG_SEVERITY_ERROR)
        return;

    size_t count = gather(job, &findings->arena, &finding->culprits, all);
    bool is_blamed = count > 0, is_hang = mg_finding_is(finding, MG_KIND_HANG);
    if (!is_blamed)
        count = gather(job, &findings->arena, &finding->victims, all);
    if (!count)
        return;

    /* A rank in MPI_Finalize that anybody needs is a culprit already. One that waits in a handler
       of atexit may have been outvoted. */
    is_blamed |= is_hang && all[0].first->phase < MG_PHASE_FINALIZE_CALLBACKS;
    bool is_cause = is_blamed && follows_from(finding, all[0].first);
    if (is_cause)
        take_summary(job, findings, finding, &all[0]);
    if (is_cause && is_hang)
        blame_raisers(job, &findings->arena, finding);
    for (size_t i = is_cause; i < count; i++)
        mg_findings_add_note(findings, finding, "%s%s", finding->precedes_exception ? "then " : "",
                             phrase(job, &findings->arena, &all[i]));
}
