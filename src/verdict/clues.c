/* Shows in each finding the clues that may explain it. Monitor or offline.

   A clue is a fact, and it may have nothing to do with the finding: programs handle errors, and
   many break their thread level without harm. So each kind has a test of when it is worth a line.
 */
#include "verdict/clues.h"

#include "calls/calls.h"
#include "record/thread_level.h"

enum { MOST_CLUES = 3 };

struct evidence {
    const struct mg_finding *finding;
    const struct mg_rank *rank;
    const struct mg_clue *clue;
};

/* The ranks that have one clue. */
struct shown {
    struct mg_clue clue;
    uint64_t location;
    struct mg_rankset ranks;
};

struct selection {
    const struct mg_job *job;
    struct mg_arena *arena;
    struct shown all[MOST_CLUES];
    size_t count;
};

static bool is_of_dying_thread(const struct evidence *evidence)
{
    const struct mg_death *death = evidence->rank->death;

    return death && death->kind != MG_DEATH_NONE && death->tid == evidence->clue->tid;
}

static bool is_of_thread_that_matters(const struct evidence *evidence)
{
    const struct mg_thread *thread = mg_clues_thread(evidence->rank, evidence->clue);

    return is_of_dying_thread(evidence) || (thread && thread->progress);
}

/* To open a file in another way after a failure is to handle that failure. */
static bool was_retried(const struct mg_rank *rank, const struct mg_clue *clue)
{
    MG_EACH (comm, rank->comms)
        MG_EACH (thread, rank->threads)
            MG_EACH (op, thread->recent)
                if (clue->call == MG_CALL_File_open && comm->kind == MG_COMM_FILE &&
                    op->order > clue->progress && op->call == clue->call &&
                    op->comm_id == comm->parent_id && op->seq == comm->parent_seq)
                    return true;
    return false;
}

static bool is_recent_error(const struct evidence *evidence)
{
    const struct mg_clue *clue = evidence->clue;
    const struct mg_thread *thread = mg_clues_thread(evidence->rank, clue);

    if (!thread || !thread->progress)
        return is_of_dying_thread(evidence);
    return thread->progress - clue->progress <= MG_CLUE_RECENT_PROGRESS &&
           !was_retried(evidence->rank, clue);
}

static bool is_trouble_in_mpi(const struct evidence *evidence)
{
    const struct mg_finding *finding = evidence->finding;
    const struct mg_death *death = evidence->rank->death;

    if (death && death->kind != MG_DEATH_NONE)
        return death->call && death->kind != MG_DEATH_MPI_ABORT;
    MG_EACH (thread, evidence->rank->threads)
        if (thread->activity != MG_ACTIVITY_OUTSIDE)
            return true;
    return !mg_finding_is(finding, MG_KIND_HANG);
}

static bool is_only_misuse_of_threads(const struct evidence *evidence)
{
    struct mg_clue stronger;

    return is_trouble_in_mpi(evidence) && !mg_clues_threads_at_once(evidence->rank, &stronger);
}

static bool is_about_amounts(const struct evidence *evidence)
{
    const struct mg_thread *thread = mg_clues_thread(evidence->rank, evidence->clue);

    return mg_finding_is(evidence->finding, MG_KIND_SYMMETRIC) ||
           (thread && thread->progress - evidence->clue->progress <= 2 * MG_RECORD_ROUND);
}

static bool is_hang(const struct evidence *evidence)
{
    return mg_finding_is(evidence->finding, MG_KIND_HANG);
}

/* The strongest first. A Python exception is told by the summary. */
static const struct rule {
    enum mg_clue_kind kind;
    bool (*applies)(const struct evidence *); /* null for always */
    const char *state;                        /* of its site */
    bool of_any_party;                        /* of a mismatch, and not only of its culprits */
} rules[] = {
    { MG_CLUE_EXCEPTION, is_of_thread_that_matters, .state = "threw an exception" },
    { MG_CLUE_LOST_BUFFER, NULL, .state = "posted the request" },
    { MG_CLUE_THREADS_AT_ONCE, NULL, .state = "entered MPI as well" },
    { MG_CLUE_WIDE_INTEGERS, is_about_amounts, .state = "passed 8-byte integers",
      .of_any_party = true },
    { MG_CLUE_LIMIT, NULL, .state = "reached a limit" },
    { MG_CLUE_BLOCKED, NULL, .state = "is blocked" },
    { MG_CLUE_RETURNED_ERROR, is_recent_error, .state = "got an error from MPI",
      .of_any_party = true },
    { MG_CLUE_LATEST_ERROR, is_recent_error, .state = "got an error from MPI",
      .of_any_party = true },
    { MG_CLUE_WRONG_THREAD, is_only_misuse_of_threads, .state = "called MPI from a thread" },
    { MG_CLUE_OWN_CALLS, is_hang, .state = "calls only itself" },
};

bool mg_clues_threads_at_once(const struct mg_rank *rank, struct mg_clue *clue)
{
    const struct mg_clue *seen = mg_clues_find(rank, MG_CLUE_THREADS_AT_ONCE);
    size_t inside = 0;

    if (seen) {
        *clue = *seen;
        return true;
    }

    /* The threads of a rank that moves were not copied at one moment. */
    MG_EACH (thread, rank->threads)
        inside += thread->activity == MG_ACTIVITY_IN_CALL && thread->still_ms > 0;
    if (inside < 2 || rank->thread_level == MG_THREAD_MULTIPLE)
        return false;
    mg_thread_level_clue(clue, MG_CLUE_THREADS_AT_ONCE, rank->thread_level);
    return true;
}

/* Ranks that made one mistake at one line often differ in the details, such as an address. */
static bool is_alike(const struct selection *selection, const struct shown *shown,
                     const struct mg_clue *clue, uint64_t location)
{
    if (strcmp(shown->clue.what, clue->what) != 0)
        return false;
    return location ? mg_locations_same_line(&selection->job->locations, shown->location, location)
                    : strcmp(shown->clue.detail, clue->detail) == 0;
}

static void select_clue(struct selection *selection, const struct mg_rank *rank,
                        const struct mg_clue *clue)
{
    uint64_t location =
        mg_locations_pick(&selection->job->locations, clue->sites, MG_CLUE_SITES, clue->sites[0]);
    size_t at = 0;

    while (at < selection->count && !is_alike(selection, &selection->all[at], clue, location))
        at++;
    if (at == MOST_CLUES)
        return;
    struct shown *shown = &selection->all[at];
    if (at == selection->count)
        selection->all[selection->count++] = (struct shown){ *clue, .location = location };
    if (strcmp(shown->clue.detail, clue->detail) == 0)
        mg_rankset_add(selection->arena, &shown->ranks, rank->world_rank);
}

static void select_by_rule(struct selection *selection, const struct mg_finding *finding,
                           const struct mg_rankset *ranks, const struct rule *rule)
{
    MG_EACH (span, ranks->spans) {
        for (int64_t world_rank = span->first; world_rank <= span->last; world_rank++) {
            const struct mg_rank *rank = mg_job_rank(selection->job, (int32_t)world_rank);
            struct mg_clue derived;
            if (!rank)
                continue;
            if (rule->kind == MG_CLUE_THREADS_AT_ONCE) {
                if (mg_clues_threads_at_once(rank, &derived) &&
                    is_trouble_in_mpi(&(struct evidence){ finding, rank, &derived }))
                    select_clue(selection, rank, &derived);
                continue;
            }
            MG_EACH (clue, rank->clues)
                if (clue->kind == rule->kind &&
                    (!rule->applies || rule->applies(&(struct evidence){ finding, rank, clue })))
                    select_clue(selection, rank, clue);
        }
    }
}

static void move_last_item(void *items, size_t count, size_t item_bytes, size_t to)
{
    char *base = items, last[sizeof(struct mg_site)];

    memcpy(last, base + (count - 1) * item_bytes, item_bytes);
    memmove(base + (to + 1) * item_bytes, base + to * item_bytes, (count - 1 - to) * item_bytes);
    memcpy(base + to * item_bytes, last, item_bytes);
}

static bool has_line(const struct mg_job *job, const struct mg_finding *finding, uint64_t location)
{
    MG_EACH (site, finding->sites)
        if (mg_locations_same_line(&job->locations, site->location, location))
            return true;
    return false;
}

/* The site goes second. A finding is known by its first site, and a mismatch by all of them. */
static void add_site(const struct mg_job *job, struct mg_findings *findings,
                     struct mg_finding *finding, const struct shown *shown)
{
    struct mg_site site = { shown->ranks, MG_SITE_ORIGIN, shown->clue.call,
                            .location = shown->location };

    if (!shown->location || !finding->sites.count || mg_finding_is(finding, MG_KIND_SYMMETRIC) ||
        has_line(job, finding, shown->location))
        return;
    for (size_t i = 0; i < MG_LENGTH(rules); i++)
        if (rules[i].kind == shown->clue.kind)
            site.state = rules[i].state;
    if (finding->sites.count == MG_FINDING_MOST_SITES)
        finding->sites.count--;
    *MG_PUSH(&findings->arena, finding->sites) = site;
    move_last_item(finding->sites.items, finding->sites.count, sizeof site, 1);
}

static void add_note(const struct mg_job *job, struct mg_findings *findings,
                     struct mg_finding *finding, const struct shown *shown)
{
    struct mg_arena *arena = &findings->arena;
    const struct mg_clue *clue = &shown->clue;
    const char *place =
        shown->location ? mg_locations_phrase(arena, &job->locations, shown->location) : NULL;

    mg_findings_add_note(findings, finding, "on %s, %s%s%s%s%s",
                         mg_rankset_phrase(arena, &shown->ranks), clue->what, place ? " at " : "",
                         place ? place : "", *clue->detail ? ": " : "", clue->detail);
    move_last_item(finding->notes.items, finding->notes.count, sizeof *finding->notes.items, 0);
}

void mg_clues_attach(const struct mg_job *job, struct mg_findings *findings,
                     struct mg_finding *finding)
{
    struct selection selection = { .job = job, .arena = &findings->arena };
    bool is_mismatch = mg_finding_is(finding, MG_KIND_SYMMETRIC);
    bool blames_nobody =
        !finding->culprits.spans.count && (is_mismatch || mg_finding_is(finding, MG_KIND_HANG));

    /* These know their cause already. */
    if (finding->check || finding->severity != MG_SEVERITY_ERROR ||
        finding->kind == MG_FINDING_OUT_OF_MEMORY)
        return;
    for (const struct rule *rule = rules; rule < rules + MG_LENGTH(rules); rule++) {
        select_by_rule(&selection, finding, &finding->culprits, rule);
        if (blames_nobody || (is_mismatch && rule->of_any_party))
            select_by_rule(&selection, finding, &finding->victims, rule);
    }
    for (size_t i = selection.count; i-- > 0;) {
        add_site(job, findings, finding, &selection.all[i]);
        add_note(job, findings, finding, &selection.all[i]);
        finding->brief = false;
    }
}
