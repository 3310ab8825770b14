/* A running job as text, for `mpiguard status`. Offline. */
#include "base/units.h"
#include "pace/profile.h"
#include "pace/straggler.h"
#include "report/overview.h"
#include "report/pace.h"
#include "report/sections.h"
#include "report/spots.h"

#include <inttypes.h>

/* Ranks wait for each other in a healthy job too, so only a lasting wait is mentioned. */
enum { NOTABLE_WAIT_MS = 500, MOST_GROUPS = 20 };

static uint64_t longest_wait_ms(const struct mg_findings *findings)
{
    uint64_t longest_ms = 0;
    MG_EACH (edge, findings->edges) {
        uint64_t still_ms = findings->groups.items[edge->from].still_ms;
        longest_ms = still_ms > longest_ms ? still_ms : longest_ms;
    }
    return longest_ms;
}

static void print_hold_up(struct mg_printer *printer, uint64_t waited_ms)
{
    struct mg_arena *arena = &printer->arena;
    MG_EACH (finding, printer->findings->all) {
        if (mg_finding_is(finding, MG_KIND_EXPLAINS_END))
            mg_section_finding(printer, finding);
        else
            mg_print_line(printer, MG_STYLE_BAD, "%s: %s", mg_section_finding_title(arena, finding),
                          finding->summary);
    }
    if (mg_findings_have_unresolved_error(printer->findings) ||
        mg_findings_have(printer->findings, MG_KIND_EXPLAINS_END))
        return;

    struct mg_rankset holders = { 0 };
    MG_EACH (group, printer->findings->groups) {
        if (group->culprit)
            mg_rankset_add_all(arena, &holders, &group->site.ranks);
    }
    if (waited_ms < NOTABLE_WAIT_MS || holders.spans.count == 0)
        mg_print_line(printer, MG_STYLE_NORMAL, "%s",
                      mg_straggler_can_be_judged(printer->job)
                          ? "the samples show no straggler"
                          : "it is too early to tell whether a rank is holding the others up");
    else
        mg_print_line(printer, MG_STYLE_WARY, "%s %s holding the others up, for %s so far",
                      mg_rankset_phrase(arena, &holders),
                      mg_rankset_count(&holders) == 1 ? "is" : "are",
                      mg_units_duration(arena, waited_ms));
}

/* Without a stack, all that is known of a rank outside MPI is the call that it last left. */
static bool is_past_its_place(const struct mg_job *job, const struct mg_site *site)
{
    if (site->role != MG_SITE_ELSEWHERE || site->ranks.spans.count == 0)
        return false;
    const struct mg_rank *rank = mg_job_rank(job, site->ranks.spans.items[0].first);
    return rank && rank->threads.count > 0 && rank->threads.items[0].stack.frames.count == 0;
}

static struct mg_row group_row(struct mg_printer *printer, const struct mg_group *group,
                               const struct mg_spot *spot)
{
    struct mg_arena *arena = &printer->arena;
    const struct mg_site *site = &group->site;
    struct mg_load load = mg_overview_load(printer->job, &site->ranks);
    const char *function = mg_print_name(printer, spot->source->function);
    const char *place = mg_spot_phrase(arena, spot);
    if (place && is_past_its_place(printer->job, site))
        place = mg_arena_printf(arena, "after the call at %s", place);
    else if (*function && spot->source->line)
        place = mg_arena_printf(arena, "%s at %s", function, place);
    float waiting = mg_profile_waiting(printer->job, &site->ranks);
    const char *memory =
        mg_arena_printf(arena, "%.1f MiB", (double)load.most_resident_bytes / (1 << 20));
    return (struct mg_row){
        .cells = { mg_rankset_phrase(arena, &site->ranks), site->state, place,
                   mg_units_duration(arena, group->still_ms),
                   mg_arena_printf(arena, "%" PRIu64, load.mean_calls_per_s),
                   waiting < 0 ? NULL : mg_arena_printf(arena, "%.0f%%", 100 * waiting),
                   load.most_resident_bytes ? memory : NULL,
                   mg_print_process(printer, &site->ranks) }
    };
}

static void print_groups(struct mg_printer *printer, bool held_up)
{
    size_t count = printer->findings->groups.count;
    struct mg_table table = { 0 };
    const struct mg_spot *spots = mg_spots_of_groups(&printer->arena, printer->report);
    struct mg_row titles = { MG_STYLE_FAINT,
                             { "RANKS", "STATE", "WHERE", "FOR", "CALLS/S", "IN MPI", "MEMORY" } };
    mg_print_add_row(printer, &table, titles);
    for (size_t i = 0; i < count && i < MOST_GROUPS; i++) {
        const struct mg_group *group = &printer->findings->groups.items[i];
        struct mg_row row = group_row(printer, group, &spots[i]);
        row.style = held_up && group->culprit ? MG_STYLE_STRONG : MG_STYLE_NORMAL;
        mg_print_add_row(printer, &table, row);
    }
    mg_print_line(printer, MG_STYLE_NORMAL, "%s", "");
    mg_print_table(printer, &table);
    if (count > MOST_GROUPS)
        mg_print_line(printer, MG_STYLE_FAINT, "  ... and %zu more with --json",
                      count - MOST_GROUPS);
}

bool mg_report_write_status(FILE *out, const struct mg_report *report)
{
    struct mg_printer printer = mg_print_begin(out, report);
    const char *program = mg_overview_program(&report->job);
    mg_print_line(&printer, MG_STYLE_STRONG, "job %s: %s%s%s", report->job.id,
                  mg_print_job_size(&printer), program ? ", running " : "", program ? program : "");

    uint64_t waited_ms = longest_wait_ms(&report->findings);
    bool held_up =
        waited_ms >= NOTABLE_WAIT_MS || mg_findings_have_unresolved_error(&report->findings);
    print_hold_up(&printer, waited_ms);
    print_groups(&printer, held_up);
    if (held_up)
        mg_section_waits(&printer);
    mg_section_labels(&printer);
    mg_section_pace(&printer);
    mg_section_stacks(&printer);
    mg_section_unknowns(&printer);
    return mg_print_end(&printer);
}
