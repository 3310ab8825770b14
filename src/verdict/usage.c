/* Groups the ranks' usage entries by check and line. Monitor or offline. */
#include "verdict/usage.h"

#include "calls/calls.h"
#include "snapshot/model/path.h"
#include "verdict/peer_site.h"
#include "verdict/usage_advice.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_FINDINGS = 100 };

struct occurrence {
    int32_t world_rank;
    const struct mg_usage_entry *entry;
    const struct mg_source *source;
};

/* The occurrences of one fault, earliest first. */
struct fault {
    const struct occurrence *occurrences;
    size_t count;
};

static enum mg_severity severity_of(const struct mg_usage_entry *entry)
{
    if (entry->check == MG_USAGE_SENTINEL)
        return MG_SEVERITY_NOTICE;
    return mg_usage_is_error(entry->check, entry->flags) ? MG_SEVERITY_ERROR : MG_SEVERITY_WARNING;
}

static enum mg_finding_kind kind_of(const struct mg_usage_entry *entry)
{
    switch (entry->check) {
    case MG_USAGE_TYPE_MISMATCH:
    case MG_USAGE_BYTE_MISMATCH:
    case MG_USAGE_TRUNCATION:
    case MG_USAGE_COLLECTIVE_MISMATCH:
        return MG_FINDING_MISMATCH;
    default:
        return MG_FINDING_USAGE;
    }
}

static int compare_words(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

/* A compiler may turn one line into several calls, so lines are compared where they are known, and
   addresses otherwise. */
static int compare_places(const struct occurrence *a, const struct occurrence *b)
{
    uint32_t first = a->source->file ? a->source->line : 0;
    uint32_t second = b->source->file ? b->source->line : 0;

    if (first != second)
        return compare_words(first, second);
    return first ? strcmp(a->source->file, b->source->file)
                 : compare_words(a->entry->site, b->entry->site);
}

static int compare_faults(const struct occurrence *left, const struct occurrence *right)
{
    const struct mg_usage_entry *a = left->entry, *b = right->entry;
    int order = compare_words(a->check, b->check);

    order = order ? order : compare_places(left, right);
    order = order ? order : compare_words(a->call, b->call);
    order = order ? order : compare_words(severity_of(a), severity_of(b));
    return order || a->check != MG_USAGE_SENTINEL ? order : strcmp(a->text, b->text);
}

static int compare_times(const struct occurrence *a, const struct occurrence *b)
{
    int order = compare_words(a->entry->at_ns, b->entry->at_ns);

    return order ? order : compare_words((uint32_t)a->world_rank, (uint32_t)b->world_rank);
}

static int by_fault_and_time(const void *left, const void *right)
{
    const struct occurrence *a = left, *b = right;
    int order = compare_faults(a, b);

    return order ? order : compare_times(a, b);
}

static int by_severity_and_time(const void *left, const void *right)
{
    const struct occurrence *a = ((const struct fault *)left)->occurrences;
    const struct occurrence *b = ((const struct fault *)right)->occurrences;
    int order = compare_words(severity_of(a->entry), severity_of(b->entry));

    /* A wrong datatype often shows as a mismatch too, which says more since it names both ranks. */
    order = order ? order
                  : compare_words(a->entry->check == MG_USAGE_VARIABLE_TYPE,
                                  b->entry->check == MG_USAGE_VARIABLE_TYPE);
    return order ? order : compare_times(a, b);
}

static bool has_peer(const struct mg_job *job, const struct mg_usage_entry *entry)
{
    return entry->peer_world_rank >= 0 && entry->peer_world_rank < job->world_size;
}

static int32_t culprit_of(const struct mg_job *job, const struct occurrence *occurrence)
{
    const struct mg_usage_entry *entry = occurrence->entry;

    return entry->flags & MG_USAGE_AT_PEER && has_peer(job, entry) ? entry->peer_world_rank
                                                                   : occurrence->world_rank;
}

static void add_site(struct mg_findings *findings, struct mg_finding *finding, int32_t world_rank,
                     struct mg_site site)
{
    site.ranks = mg_rankset_of(&findings->arena, world_rank);
    mg_findings_add_site(findings, finding, &site);
}

/* `site` stands for all the copies of the line. */
static void add_culprit(const struct mg_job *job, const struct occurrence *occurrence,
                        uint64_t site, struct mg_findings *findings, struct mg_finding *finding)
{
    const struct mg_usage_entry *entry = occurrence->entry;
    int32_t world_rank = culprit_of(job, occurrence);
    const char *state = mg_arena_printf(&findings->arena, "called %s", mg_call_name(entry->call));

    if (entry->flags & MG_USAGE_SECOND_PEER) {
        if (has_peer(job, entry))
            mg_rankset_add(&findings->arena, &finding->culprits, entry->peer_world_rank);
        return;
    }

    /* Other callers of the line get sites of their own, while half of the room is free. */
    uint64_t own = entry->site;
    MG_EACH (known, finding->sites)
        if (mg_path_reads_as(&job->locations, known->location, entry->site))
            site = own = known->location;
    if (finding->sites.count < MG_FINDING_MOST_SITES / 2)
        site = own;

    finding->count += entry->count;
    mg_rankset_add(&findings->arena, &finding->culprits, world_rank);
    if (entry->flags & MG_USAGE_BLAMES_PEER && has_peer(job, entry))
        mg_rankset_add(&findings->arena, &finding->culprits, entry->peer_world_rank);
    add_site(findings, finding, world_rank,
             (struct mg_site){
                 .role = MG_SITE_FAILED, .call = entry->call, .location = site, .state = state });
}

static void add_other_line(const struct mg_job *job, const struct occurrence *occurrence,
                           struct mg_findings *findings, struct mg_finding *finding)
{
    const struct mg_usage_entry *entry = occurrence->entry;
    const char *state =
        entry->check == MG_USAGE_WINDOW_MEMORY ? "freed the block" : "allocated the block";

    if (entry->other_site == 0 || entry->flags & MG_USAGE_AT_PEER)
        return;
    if (entry->other_call)
        state = mg_arena_printf(&findings->arena, "%s %s", mg_usage_advice[entry->check].other,
                                mg_call_name(entry->other_call));
    add_site(
        findings, finding, has_peer(job, entry) ? entry->peer_world_rank : occurrence->world_rank,
        (struct mg_site){ .role = MG_SITE_ORIGIN,
                          .call = entry->other_call,
                          .location = has_peer(job, entry)
                                          ? mg_peer_site_find(job, entry->peer_world_rank,
                                                              entry->other_call, entry->other_site)
                                          : entry->other_site,
                          .state = state });
}

static bool texts_differ(const struct fault *fault)
{
    for (size_t i = 1; i < fault->count; i++)
        if (strcmp(fault->occurrences[i].entry->text, fault->occurrences->entry->text) != 0)
            return true;
    return false;
}

static void add_finding(const struct mg_job *job, const struct fault *fault,
                        struct mg_findings *findings)
{
    const struct mg_usage_entry *first = fault->occurrences->entry;
    const char *where = mg_locations_phrase(&findings->arena, &job->locations, first->site);
    struct mg_finding *finding = mg_findings_add(findings, kind_of(first), "%s at %s %s",
                                                 mg_call_name(first->call), where, first->text);

    finding->severity = severity_of(first);
    finding->check = mg_usage_check_name(first->check);
    for (size_t i = 0; i < fault->count; i++)
        add_culprit(job, &fault->occurrences[i], first->site, findings, finding);
    for (size_t i = 0; i < fault->count; i++)
        add_other_line(job, &fault->occurrences[i], findings, finding);
    mg_findings_add_note(findings, finding, "%s", mg_usage_advice[first->check].fix);
    if (texts_differ(fault))
        mg_findings_add_note(findings, finding, "the values are the first seen, on rank %" PRId32,
                             fault->occurrences->world_rank);
}

/* Whether no rank has called MPI from a second thread. This is known only when all have
   finalized. */
static bool was_never_threaded(const struct mg_job *job)
{
    MG_EACH (rank, job->ranks)
        if (rank->phase != MG_PHASE_FINALIZED || mg_usage_is_threaded(rank))
            return false;
    return job->ranks.count == (size_t)job->world_size;
}

static struct fault gather_occurrences(const struct mg_job *job, struct mg_findings *findings)
{
    MG_LIST(struct occurrence) all = { 0 };
    uint64_t lost = 0;
    unsigned hidden = MG_USAGE_SILENCED | (was_never_threaded(job) ? 0 : MG_USAGE_PRESUMED);

    MG_EACH (rank, job->ranks) {
        if (!rank->usage)
            continue;
        lost += rank->usage->lost;
        for (uint32_t i = 0; i < rank->usage->used; i++) {
            const struct mg_usage_entry *entry = &rank->usage->entries[i];
            const struct mg_source *source = mg_locations_source(&job->locations, entry->site);

            if (!(entry->flags & hidden))
                *MG_PUSH(&findings->arena, all) =
                    (struct occurrence){ rank->world_rank, entry, source };
        }
    }
    if (lost > 0)
        *MG_PUSH(&findings->arena, findings->unknowns) = mg_arena_printf(
            &findings->arena, "usage faults that found no room in the records: %" PRIu64, lost);
    if (all.count > 0)
        qsort(all.items, all.count, sizeof *all.items, by_fault_and_time);
    return (struct fault){ all.items, all.count };
}

/* An entry without a site stands for any line that makes its call. */
static bool points_at(const struct mg_job *job, const struct mg_finding *finding,
                      const struct mg_usage_entry *entry)
{
    MG_EACH (site, finding->sites)
        if ((!entry->site && entry->flags & MG_USAGE_SILENCED && site->call == entry->call) ||
            mg_locations_same_address(&job->locations, site->location, entry->site) ||
            (entry->other_site &&
             mg_locations_same_address(&job->locations, site->location, entry->other_site)))
            return true;
    return false;
}

/* Whether a strict check has reported or suppressed this mismatch. A suppression does not count
   once a rank has died. */
static bool is_known_to_ranks(const struct mg_job *job, const struct mg_finding *mismatch)
{
    bool is_silenced = false, has_killed = false;

    MG_EACH (rank, job->ranks) {
        has_killed = has_killed || (rank->death && rank->death->kind != MG_DEATH_NONE);
        for (uint32_t i = 0; rank->usage && i < rank->usage->used; i++) {
            const struct mg_usage_entry *entry = &rank->usage->entries[i];

            if (entry->check != MG_USAGE_COLLECTIVE_MISMATCH || !points_at(job, mismatch, entry))
                continue;
            if (!(entry->flags & MG_USAGE_SILENCED))
                return true;
            is_silenced = true;
        }
    }
    return is_silenced && !has_killed;
}

/* The hang analysis also finds mismatched collectives, but later and with less detail. */
static void drop_known_mismatches(const struct mg_job *job, struct mg_findings *findings)
{
    size_t kept = 0;

    MG_EACH (finding, findings->all)
        if (finding->kind != MG_FINDING_MISMATCH || !is_known_to_ranks(job, finding))
            findings->all.items[kept++] = *finding;
    findings->all.count = kept;
}

/* If a mismatch has led to a deadlock, only the deadlock is reported. It names the mismatch as its
   cause. */
static bool has_deadlocked(const struct mg_job *job, const struct mg_findings *findings,
                           const struct mg_usage_entry *entry)
{
    MG_EACH (finding, findings->all)
        if (entry->check == MG_USAGE_COLLECTIVE_MISMATCH &&
            mg_finding_is(finding, MG_KIND_PROVEN) && points_at(job, finding, entry))
            return true;
    return false;
}

void mg_usage_find(const struct mg_job *job, struct mg_findings *findings)
{
    struct fault all = gather_occurrences(job, findings);
    struct fault *faults = MG_NEW(&findings->arena, struct fault, all.count + 1);
    size_t count = 0;

    for (size_t i = 0; i < all.count; i++) {
        if (i == 0 || compare_faults(&all.occurrences[i - 1], &all.occurrences[i]) != 0)
            faults[count++].occurrences = &all.occurrences[i];
        faults[count - 1].count++;
    }
    drop_known_mismatches(job, findings);
    qsort(faults, count, sizeof *faults, by_severity_and_time);
    for (size_t i = 0; i < count && i < MOST_FINDINGS; i++)
        if (!has_deadlocked(job, findings, faults[i].occurrences->entry))
            add_finding(job, &faults[i], findings);
    if (count > MOST_FINDINGS)
        *MG_PUSH(&findings->arena, findings->unknowns) = mg_arena_printf(
            &findings->arena, "further usage findings, left out: %zu", count - MOST_FINDINGS);
}

/* MPI notices a message that does not fit in whichever call completes the receive. */
static bool surfaces_elsewhere(const struct mg_rank *rank, const struct mg_usage_entry *entry)
{
    return (entry->check == MG_USAGE_TRUNCATION || entry->check == MG_USAGE_COLLECTIVE_MISMATCH) &&
           rank->death && rank->death->flags & MG_DEATH_TRUNCATED;
}

bool mg_usage_explains(const struct mg_job *job, const struct mg_rank *rank, unsigned call,
                       uint64_t location)
{
    for (uint32_t i = 0; rank->usage && i < rank->usage->used; i++) {
        const struct mg_usage_entry *entry = &rank->usage->entries[i];

        if (!mg_usage_is_error(entry->check, entry->flags) || entry->flags & MG_USAGE_PRESUMED)
            continue;
        if (surfaces_elsewhere(rank, entry) ||
            (entry->call == call &&
             mg_locations_same_address(&job->locations, entry->site, location)))
            return true;
    }
    return false;
}
