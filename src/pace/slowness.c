/* Says where a straggler spends its time, and why. Monitor or offline.

   A thread's time has three parts: on a processor, waiting for one, and asleep. Only the first is
   work. If that alone is well above the others' time outside MPI, the rank has more work. */
#include "pace/slowness.h"

#include "calls/calls.h"
#include "findings/phrases.h"

#include <inttypes.h>
#include <math.h>

enum {
    MOST_SPOTS = 256, /* of all culprits together */
    MOST_FUNCTIONS = 2,
    LEAST_SERVICE_MS = 500,
    PAGING_FAULTS_PER_S = 10,
};

#define NOTABLE_SHARE 0.25
#define MORE_WORK 1.4
#define SLOW_CLOCK 0.6

/* The sightings of all culprits together. */
struct evidence {
    const struct mg_job *job;
    uint64_t spots[MOST_SPOTS];
    size_t spot_count, looks, in_disk_wait;
    double span_ms, run_ms, queued_ms, throttled_ms, major_faults;
    const struct mg_sightings *most_seen; /* or null */
};

static void add_sightings(struct evidence *evidence, const struct mg_sightings *sightings,
                          uint64_t window_ms)
{
    if (sightings->spot_count == 0 || sightings->spots[0].age_ms > window_ms)
        return;
    for (uint32_t i = 0; i < sightings->spot_count && sightings->spots[i].age_ms <= window_ms;
         i++) {
        if (sightings->spots[i].location && evidence->spot_count < MOST_SPOTS)
            evidence->spots[evidence->spot_count++] = sightings->spots[i].location;
        evidence->looks++;
        evidence->in_disk_wait += sightings->in_disk_wait >> i & 1;
    }
    evidence->span_ms += (double)sightings->service.span_ms;
    evidence->run_ms += (double)sightings->service.run_ms;
    evidence->queued_ms += (double)sightings->service.queued_ms;
    evidence->throttled_ms += (double)sightings->service.throttled_ms;
    evidence->major_faults += (double)sightings->service.major_faults;
    if (!evidence->most_seen || sightings->spot_count > evidence->most_seen->spot_count)
        evidence->most_seen = sightings;
}

static bool is_same_function(const struct mg_locations *table, uint64_t a, uint64_t b)
{
    const char *first = mg_locations_source(table, a)->function;
    const char *second = mg_locations_source(table, b)->function;

    return a == b || (first && second && strcmp(first, second) == 0);
}

typedef bool likeness_fn(const struct mg_locations *table, uint64_t a, uint64_t b);

/* The spot that most others are like, and how many those are. Only spots in the function of
   `within` are considered, unless that is 0. */
static uint64_t commonest(const struct evidence *evidence, likeness_fn *is_like, uint64_t within,
                          size_t *most)
{
    const struct mg_locations *table = &evidence->job->locations;
    uint64_t found = 0;

    *most = 0;
    for (size_t i = 0; i < evidence->spot_count; i++) {
        size_t count = 0;
        if (within && !is_same_function(table, evidence->spots[i], within))
            continue;
        for (size_t j = i; j < evidence->spot_count; j++)
            count += evidence->spots[i] == evidence->spots[j] ||
                     is_like(table, evidence->spots[i], evidence->spots[j]);
        if (count > *most) {
            *most = count;
            found = evidence->spots[i];
        }
    }
    return found;
}

static void drop_function(struct evidence *evidence, uint64_t location)
{
    size_t kept = 0;

    for (size_t i = 0; i < evidence->spot_count; i++)
        if (!is_same_function(&evidence->job->locations, evidence->spots[i], location))
            evidence->spots[kept++] = evidence->spots[i];
    evidence->spot_count = kept;
}

static void add_backtrace(const struct evidence *evidence, uint64_t location,
                          struct mg_findings *findings, struct mg_finding *finding)
{
    const struct mg_sightings *sightings = evidence->most_seen;

    if (!is_same_function(&evidence->job->locations, sightings->spots[0].location, location))
        return;
    for (size_t i = 0; i < MG_PACE_FRAMES && sightings->frames[i]; i++)
        *MG_PUSH(&findings->arena, finding->backtrace) = sightings->frames[i];
}

/* The commonest functions, each at its commonest line. */
static void add_functions(struct evidence *evidence, struct mg_findings *findings,
                          struct mg_finding *finding)
{
    size_t total = evidence->spot_count, count, on_line;

    for (int i = 0; i < MOST_FUNCTIONS && evidence->spot_count > 0; i++) {
        uint64_t function = commonest(evidence, is_same_function, 0, &count);
        if (i > 0 && (double)count < NOTABLE_SHARE * (double)total)
            return;
        struct mg_site site = {
            .ranks = finding->culprits,
            .role = MG_SITE_ELSEWHERE,
            .location = commonest(evidence, mg_locations_same_line, function, &on_line),
            .state = mg_arena_printf(&findings->arena, "in %zu of %zu samples", count, total),
        };
        mg_findings_add_site(findings, finding, &site);
        if (i == 0)
            add_backtrace(evidence, function, findings, finding);
        drop_function(evidence, function);
    }
}

/* Without a stack, the latest call is all that is known of its place. */
static void add_latest_call(const struct mg_job *job, struct mg_findings *findings,
                            struct mg_finding *finding)
{
    const struct mg_rank *rank = mg_job_rank(job, finding->culprits.spans.items[0].first);
    if (rank->threads.count == 0 || !rank->threads.items[0].call.call)
        return;

    const struct mg_op *call = &rank->threads.items[0].call;
    struct mg_site site = {
        .ranks = mg_rankset_of(&findings->arena, rank->world_rank),
        .role = MG_SITE_ELSEWHERE,
        .call = call->call,
        .location = call->site,
        .state = mg_arena_printf(&findings->arena, "last called %s", mg_call_name(call->call)),
    };
    mg_findings_add_site(findings, finding, &site);
}

static double share_of_span(const struct evidence *evidence, double part_ms)
{
    return part_ms < evidence->span_ms ? part_ms / evidence->span_ms : 1;
}

static const char *why_queued(struct mg_arena *arena, const struct evidence *evidence)
{
    double queued = share_of_span(evidence, evidence->queued_ms);
    double throttled = share_of_span(evidence, evidence->throttled_ms);

    if (throttled >= NOTABLE_SHARE)
        return mg_arena_printf(arena,
                               "is throttled: its cgroup is over its CPU quota %.0f%% of the time",
                               100 * throttled);
    if (queued >= NOTABLE_SHARE)
        return mg_arena_printf(arena, "shares its core: it waits for it %.0f%% of the time",
                               100 * queued);
    return NULL;
}

static const char *why_asleep(struct mg_arena *arena, const struct evidence *evidence)
{
    double asleep = 1 - share_of_span(evidence, evidence->run_ms + evidence->queued_ms);
    double faults_per_s = 1000 * evidence->major_faults / evidence->span_ms;
    const char *blocked = evidence->most_seen->blocked;

    if (asleep < NOTABLE_SHARE || evidence->throttled_ms >= NOTABLE_SHARE * evidence->span_ms)
        return NULL;
    if (faults_per_s >= PAGING_FAULTS_PER_S)
        return mg_arena_printf(
            arena, "is paging: %.0f major page faults a second stop it %.0f%% of the time",
            faults_per_s, 100 * asleep);
    if (!*blocked)
        return NULL; /* it may have slept only in MPI */
    bool in_io = (double)evidence->in_disk_wait >= NOTABLE_SHARE * (double)evidence->looks;
    return mg_arena_printf(arena, "%s %.0f%% of the time: %s",
                           in_io ? "waits for I/O" : "does not compute but waits", 100 * asleep,
                           blocked);
}

static const char *why_clocked_down(struct mg_arena *arena, const struct mg_sightings *sightings)
{
    if (!sightings->clock_mhz || sightings->clock_mhz >= SLOW_CLOCK * sightings->full_clock_mhz)
        return NULL;
    return mg_arena_printf(arena, "is throttled: its core runs at %" PRIu32 " of %" PRIu32 " MHz",
                           sightings->clock_mhz, sightings->full_clock_mhz);
}

static void add_causes(const struct evidence *evidence, const struct mg_slowness *slowness,
                       struct mg_findings *findings, struct mg_finding *finding)
{
    struct mg_arena *arena = &findings->arena;
    const char *who = mg_phrase_agree(&finding->culprits, "it", "each");
    const char *asleep = why_asleep(arena, evidence);
    const char *clocked_down = asleep ? NULL : why_clocked_down(arena, evidence->most_seen);
    const char *causes[] = { asleep, why_queued(arena, evidence), clocked_down };
    double running = share_of_span(evidence, evidence->run_ms);
    bool has_cause = false;

    for (size_t i = 0; i < MG_LENGTH(causes); i++) {
        if (causes[i])
            mg_findings_add_note(findings, finding, "%s %s", who, causes[i]);
        has_cause |= causes[i] != NULL;
    }
    if (!clocked_down && slowness->busy * running >= MORE_WORK * slowness->others_busy &&
        (!asleep || running >= NOTABLE_SHARE))
        mg_findings_add_note(findings, finding,
                             "%s %s more work: it computes %.0f%% of the time, and the others at "
                             "most %.0f%%",
                             who, has_cause ? "also has" : "has a core to itself, and",
                             100 * slowness->busy * running, fmax(100 * slowness->others_busy, 1));
}

void mg_slowness_explain(const struct mg_job *job, const struct mg_slowness *slowness,
                         struct mg_findings *findings, struct mg_finding *finding)
{
    struct evidence evidence = { .job = job };

    MG_EACH (rank, job->ranks)
        if (rank->process.sightings && mg_rankset_has(&finding->culprits, rank->world_rank))
            add_sightings(&evidence, rank->process.sightings, slowness->window_ms);
    if (evidence.spot_count > 0)
        add_functions(&evidence, findings, finding);
    else
        add_latest_call(job, findings, finding);
    if (evidence.most_seen && evidence.span_ms >= LEAST_SERVICE_MS)
        add_causes(&evidence, slowness, findings, finding);
    if (finding->notes.count == 0)
        mg_findings_add_note(
            findings, finding, "%s is outside MPI %.0f%% of the time; the samples do not show why",
            mg_phrase_agree(&finding->culprits, "it", "each"), 100 * slowness->busy);
}
