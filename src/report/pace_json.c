/* Where the job's time went, as JSON. Monitor or offline. */
#include "report/pace.h"

#include "calls/calls.h"
#include "pace/profile.h"

#include <math.h>

enum { MOST_ROWS = 32 };

struct builder {
    struct mg_arena arena;
    const struct mg_profile *profile;
    bool failed;
};

static json_int_t count_of(double amount)
{
    return (json_int_t)fmin(fmax(amount + 0.5, 0), 9e18);
}

/* A share of the run, as the time of an average rank. */
static json_int_t time_ms(const struct builder *builder, double share)
{
    return count_of(share * builder->profile->timeline.duration_ms);
}

static void append(struct builder *builder, json_t *array, json_t *value)
{
    builder->failed |= json_array_append_new(array, value) != 0;
}

static json_t *sites_of(struct builder *builder, mg_put_location_fn *put_location, void *context)
{
    json_t *sites = json_array();

    MG_EACH (site, builder->profile->sites) {
        json_t *object =
            json_pack("{ss sI sI}", "call", mg_call_name(site->call), "mpi_ms",
                      time_ms(builder, site->share), "rank_count", (json_int_t)site->ranks);
        put_location(context, object, site->location);
        append(builder, sites, object);
    }
    return sites;
}

static json_t *roots_of(struct builder *builder)
{
    json_t *roots = json_array();

    for (size_t i = 0; i < builder->profile->roots.count; i++) {
        const struct mg_root *root = &builder->profile->roots.all[i];
        append(builder, roots,
               json_pack("{ss ss sI}", "ranks", mg_rankset_format(&builder->arena, &root->holders),
                         "waiters", mg_rankset_format(&builder->arena, &root->waiters), "lost_ms",
                         time_ms(builder, root->lost)));
    }
    return roots;
}

static json_t *intervals_of(struct builder *builder)
{
    const struct mg_timeline *timeline = &builder->profile->timeline;
    json_t *intervals = json_array();

    for (size_t i = 0; i < timeline->count; i++)
        append(builder, intervals,
               json_pack("{sI sI}", "duration_ms", count_of(timeline->durations_ms[i]), "calls",
                         count_of(timeline->calls[i])));
    return intervals;
}

static void add_row(struct builder *builder, json_t *rows, const struct mg_rankset *ranks,
                    bool waited_for)
{
    const struct mg_timeline *timeline = &builder->profile->timeline;
    float waiting = mg_profile_waiting(timeline->job, ranks);
    if (waiting < 0)
        return;

    struct mg_series series = mg_timeline_series(timeline, ranks);
    json_t *percents = json_array();
    for (size_t i = 0; i < timeline->count; i++)
        append(builder, percents,
               json_integer(series.shares[i] < 0 ? -1 : count_of(100 * series.shares[i])));
    append(builder, rows,
           json_pack("{ss sb sI so}", "ranks", mg_rankset_format(&builder->arena, ranks),
                     "waited_for", waited_for, "mpi_ms", time_ms(builder, waiting), "mpi_percents",
                     percents));
}

/* One slow rank would vanish in a block of thousands, so it gets a row of its own. */
static json_t *rows_of(struct builder *builder, const struct mg_findings *findings)
{
    const struct mg_roots *roots = &builder->profile->roots;
    int64_t world_size = builder->profile->timeline.job->world_size;
    int64_t block = (world_size + MOST_ROWS - 1) / MOST_ROWS;
    struct mg_rankset notable = { 0 };
    json_t *rows = json_array();

    MG_EACH (finding, findings->all)
        if (mg_finding_is(finding, MG_KIND_EXPLAINS_END))
            notable = finding->culprits;
    if (notable.spans.count == 0 && roots->count > 0)
        notable = roots->all[0].holders;
    if (block > 1)
        add_row(builder, rows, &notable, true);
    for (int64_t first = 0; first < world_size; first += block) {
        struct mg_rankset ranks = { 0 };
        int64_t end = first + block < world_size ? first + block : world_size;
        mg_rankset_add_span(&builder->arena, &ranks, (int32_t)first, (int32_t)(end - 1));
        add_row(builder, rows, &ranks, block == 1 && mg_rankset_covers(&notable, &ranks));
    }
    return rows;
}

bool mg_document_add_pace(json_t *root, const struct mg_report *report,
                          mg_put_location_fn *put_location, void *context)
{
    const struct mg_profile *profile = &report->profile;
    struct builder builder = { .profile = profile };

    if (profile->ranks > 0) {
        /* clang-format off */
        json_t *pace = json_pack(
            "{sI sI sI sI sI sI sI sI so so so so}",
            "duration_ms", time_ms(&builder, 1),
            "samples", count_of(profile->samples),
            "ranks_measured", (json_int_t)profile->ranks,
            "mpi_ms", time_ms(&builder, profile->waiting),
            "mpi_error_ms", time_ms(&builder, profile->error),
            "balance_saving_ms", time_ms(&builder, profile->saving),
            "max_peak_resident_bytes", count_of((double)profile->largest->process.pace->peak_resident_bytes),
            "total_peak_resident_bytes", count_of((double)profile->total_peak_bytes),
            "sites", sites_of(&builder, put_location, context),
            "waited_for", roots_of(&builder),
            "intervals", intervals_of(&builder),
            "rows", rows_of(&builder, &report->findings));
        /* clang-format on */
        builder.failed |= json_object_set_new(root, "pace", pace) != 0;
    }
    mg_arena_free(&builder.arena);
    return !builder.failed;
}
