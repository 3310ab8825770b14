/* Where the job's time went, as text. Monitor or offline. */
#include "report/pace.h"

#include "base/units.h"
#include "calls/calls.h"
#include "pace/profile.h"
#include "report/sections.h"
#include "snapshot/model/path.h"

#include <inttypes.h>
#include <math.h>

enum { SUMMARY_SITES = 3, SECTION_SITES = 5, LEAST_SAMPLES = 20 };

#define LEAST_SITE_SHARE 0.005

static const char *percent(struct mg_printer *printer, double share)
{
    return mg_arena_printf(&printer->arena, "%.0f%%", 100 * share);
}

static const char *duration_of(struct mg_printer *printer, const struct mg_profile *profile,
                               double share)
{
    return mg_units_duration(&printer->arena,
                             (uint64_t)fmin(share * profile->timeline.duration_ms, 1e15));
}

static void print_fact(struct mg_printer *printer, const char *label, const char *text)
{
    mg_print_line(printer, MG_STYLE_NORMAL, "  %-12s %s", label, text);
}

static void print_waiting(struct mg_printer *printer, const struct mg_profile *profile)
{
    struct mg_arena *arena = &printer->arena;
    const struct mg_rank *least = profile->least_waiting, *most = profile->most_waiting;
    const char *range =
        least == most
            ? ""
            : mg_arena_printf(arena, "; least rank %" PRId32 " (%s), most rank %" PRId32 " (%s)",
                              least->world_rank, percent(printer, mg_profile_rank_waiting(least)),
                              most->world_rank, percent(printer, mg_profile_rank_waiting(most)));

    print_fact(printer, "in MPI",
               mg_arena_printf(arena, "%s of %s (sampling error +/-%.1f points)%s",
                               percent(printer, profile->waiting), duration_of(printer, profile, 1),
                               100 * profile->error, range));
}

static void print_sites(struct mg_printer *printer, const struct mg_profile *profile, size_t most)
{
    struct mg_table table = { 0 };

    MG_EACH (site, profile->sites) {
        if (table.rows.count == most || site->share < LEAST_SITE_SHARE)
            break;
        const struct mg_locations *locations = &printer->job->locations;
        bool has_line = mg_locations_source(locations, site->location)->line > 0;
        struct mg_row row = {
            .cells = { table.rows.count ? NULL : "waits most ",
                       mg_arena_printf(&printer->arena, "%3s", percent(printer, site->share)),
                       mg_call_name(site->call),
                       has_line ? mg_print_function(printer, site->location) : NULL,
                       mg_path_phrase(&printer->arena, &printer->job->locations, site->location,
                                      0) }
        };
        mg_print_add_row(printer, &table, row);
    }
    mg_print_table(printer, &table);
}

static void print_balance(struct mg_printer *printer, const struct mg_profile *profile)
{
    struct mg_arena *arena = &printer->arena;
    const char *roots = "";

    if (profile->ranks < 2)
        return;
    for (size_t i = 0; i < profile->roots.count; i++)
        roots = mg_arena_printf(arena, "%s%s%s (%s of the job's time)", roots, i ? "; " : "",
                                mg_rankset_phrase(arena, &profile->roots.all[i].holders),
                                percent(printer, profile->roots.all[i].lost));
    print_fact(printer, "waited for",
               *roots ? roots : "no rank stands out from the sampling error");
    print_fact(printer, "balance",
               profile->saving > 0
                   ? mg_arena_printf(arena, "equal work on all ranks would save about %s (%s)",
                                     percent(printer, profile->saving),
                                     duration_of(printer, profile, profile->saving))
                   : "equal work on all ranks would save nothing that the samples can show");
}

static void print_time(struct mg_printer *printer, const struct mg_profile *profile, size_t sites)
{
    if (profile->ranks < (size_t)printer->job->world_size)
        print_fact(printer, "measured",
                   mg_arena_printf(&printer->arena, "only %zu of the ranks", profile->ranks));
    print_waiting(printer, profile);
    print_sites(printer, profile, sites);
    print_balance(printer, profile);
}

void mg_section_pace(struct mg_printer *printer)
{
    /* The shares of a job that hangs or has failed say little. */
    MG_EACH (finding, printer->findings->all)
        if (mg_finding_is_open_error(finding) && !mg_finding_is(finding, MG_KIND_NOT_A_CAUSE))
            return;

    const struct mg_profile *profile = &printer->report->profile;
    if (profile->samples < LEAST_SAMPLES)
        return;
    mg_print_heading(printer, "Where the time went");
    print_time(printer, profile, SECTION_SITES);
}

static void print_memory(struct mg_printer *printer, const struct mg_profile *profile)
{
    if (profile->total_peak_bytes == 0)
        return;
    print_fact(printer, "peak memory",
               mg_arena_printf(
                   &printer->arena, "%.1f MiB in rank %" PRId32 ", %.1f MiB in all ranks",
                   (double)profile->largest->process.pace->peak_resident_bytes / (1 << 20),
                   profile->largest->world_rank, (double)profile->total_peak_bytes / (1 << 20)));
}

/* Its first site and its first note share a line. */
static void print_straggler(struct mg_printer *printer, const struct mg_finding *finding)
{
    const struct mg_site *site = finding->sites.count ? finding->sites.items : NULL;
    const char *where = "";

    if (site && !site->call) {
        const struct mg_source *source =
            mg_locations_source(&printer->job->locations, site->location);
        const char *place = mg_print_place(printer, site->location);
        where = source->function && source->line
                    ? mg_arena_printf(&printer->arena, "mostly in %s at %s; ",
                                      mg_print_function(printer, site->location), place)
                    : mg_arena_printf(&printer->arena, "mostly in %s; ", place);
    }
    mg_print_line(printer, MG_STYLE_WARY, "  %-12s %s", mg_kinds[finding->kind].headline,
                  finding->summary);
    if (finding->notes.count)
        print_fact(printer, "",
                   mg_arena_printf(&printer->arena, "%s%s", where, finding->notes.items[0]));
}

bool mg_report_write_summary(FILE *out, const struct mg_report *report)
{
    struct mg_printer printer = mg_print_begin(out, report);
    const struct mg_profile *profile = &report->profile;
    const struct mg_finding *first = report->findings.all.count ? report->findings.all.items : NULL;
    bool has_straggler = first && mg_finding_is(first, MG_KIND_EXPLAINS_END);

    mg_print_line(&printer, MG_STYLE_STRONG, "mpiguard: summary of job %s: %s", report->job.id,
                  mg_print_job_size(&printer));
    if (profile->samples < LEAST_SAMPLES)
        print_fact(&printer, "in MPI", "the job was too short to measure");
    else
        print_time(&printer, profile, SUMMARY_SITES - has_straggler);
    print_memory(&printer, profile);
    if (has_straggler)
        print_straggler(&printer, first);
    return mg_print_end(&printer);
}
