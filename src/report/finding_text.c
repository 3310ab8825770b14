/* One finding as text: in short for standard error, and in full for the report. Monitor or
   offline. */
#include "base/units.h"
#include "report/frames.h"
#include "report/sections.h"

#include <ctype.h>
#include <inttypes.h>

/* After the verdict's two opening lines, sites, notes and frames each get at least their share of
   lines. Unused lines go to the others, in that order. */
enum { VERDICT_BODY_LINES = 9, SITES_SHARE = 4, NOTES_SHARE = 3, FRAMES_SHARE = 3 };

struct shares {
    size_t sites, notes, frames;
};

static size_t least(size_t a, size_t b)
{
    return a < b ? a : b;
}

const char *mg_section_finding_qualifier(const struct mg_finding *finding)
{
    if (finding->resolved)
        return "resolved";
    if (finding->severity != MG_SEVERITY_ERROR)
        return finding->severity == MG_SEVERITY_WARNING ? "warning" : "notice";
    if (mg_finding_is(finding, MG_KIND_PROVEN))
        return "proven";
    return mg_finding_is(finding, MG_KIND_MAY_CLEAR) ? "may yet clear" : NULL;
}

const char *mg_section_finding_title(struct mg_arena *arena, const struct mg_finding *finding)
{
    const char *qualifier = mg_section_finding_qualifier(finding);
    char *headline = mg_arena_printf(arena, "%s", mg_kinds[finding->kind].headline);
    for (char *letter = headline; *letter; letter++)
        *letter = (char)toupper((unsigned char)*letter);
    return qualifier ? mg_arena_printf(arena, "%s (%s)", headline, qualifier) : headline;
}

static enum mg_style style_of(const struct mg_finding *finding)
{
    return mg_finding_is_open_error(finding) ? MG_STYLE_BAD : MG_STYLE_WARY;
}

/* ", no progress for 2 s", ", seen 40 times" or nothing. */
static const char *extent_of(struct mg_printer *printer, const struct mg_finding *finding)
{
    struct mg_arena *arena = &printer->arena;
    if (finding->waited_ms > 0)
        return mg_arena_printf(arena, ", no progress for %s",
                               mg_units_duration(arena, finding->waited_ms));
    if (finding->count > 1)
        return mg_arena_printf(arena, ", seen %" PRIu64 " times", finding->count);
    return "";
}

static const char *full_place(struct mg_printer *printer, uint64_t location)
{
    const struct mg_source *source = mg_locations_source(&printer->job->locations, location);
    if (!source->file || source->line == 0)
        return mg_print_place(printer, location);
    return mg_arena_printf(&printer->arena, "%s:%" PRIu32, source->file, source->line);
}

static void print_sites(struct mg_printer *printer, const struct mg_finding *finding, size_t count,
                        bool full_paths)
{
    struct mg_table table = { 0 };
    struct mg_rankset located = { 0 };
    for (size_t i = 0; i < count; i++) {
        const struct mg_site *site = &finding->sites.items[i];
        bool blamed = mg_rankset_overlaps(&site->ranks, &finding->culprits);
        const char *process = blamed && !mg_rankset_overlaps(&site->ranks, &located)
                                  ? mg_print_process(printer, &site->ranks)
                                  : NULL;
        if (process)
            mg_rankset_add_all(&printer->arena, &located, &site->ranks);

        const char *ranks =
            site->ranks.spans.count ? mg_rankset_phrase(&printer->arena, &site->ranks) : NULL;
        const char *place = full_paths ? full_place(printer, site->location)
                                       : mg_print_place(printer, site->location);
        struct mg_row row = { .cells = { ranks, site->state,
                                         mg_print_function(printer, site->location), place,
                                         process } };
        mg_print_add_row(printer, &table, row);
    }
    mg_print_table(printer, &table);
}

static void print_notes(struct mg_printer *printer, const struct mg_finding *finding, size_t count)
{
    for (size_t i = 0; i < count; i++)
        mg_print_line(printer, MG_STYLE_NORMAL, "  %s", finding->notes.items[i]);
}

/* When lines are short, the program's own frames matter most. So the innermost frame is kept, and
   the library frames after it are skipped. */
static size_t frames_to_skip(const struct mg_frames *frames, size_t lines)
{
    size_t count = frames->all.count, foreign = 0;
    while (foreign < count && frames->all.items[count - 1 - foreign].owner != MG_OWNER_APPLICATION)
        foreign++;
    return count > lines && foreign < count && foreign > 2 ? foreign - 2 : 0;
}

static void print_backtrace(struct mg_printer *printer, const struct mg_frames *frames,
                            size_t lines)
{
    struct mg_arena *arena = &printer->arena;
    struct mg_table table = { 0 };
    size_t count = frames->all.count, skipped = frames_to_skip(frames, lines);
    for (size_t depth = 0; depth < count && table.rows.count < lines; depth++) {
        if (depth > 0 && depth <= skipped)
            continue;
        const struct mg_shown_frame *frame = &frames->all.items[count - 1 - depth];
        struct mg_row row = {
            .style = frame->owner == MG_OWNER_APPLICATION ? MG_STYLE_NORMAL : MG_STYLE_FAINT,
            .cells = { depth == 0 ? "backtrace:" : NULL, mg_arena_printf(arena, "#%zu", depth),
                       mg_print_name(printer, frame->source.function),
                       mg_frame_place(arena, frame) }
        };
        mg_print_add_row(printer, &table, row);
    }
    mg_print_table(printer, &table);
}

void mg_section_finding(struct mg_printer *printer, const struct mg_finding *finding)
{
    struct mg_arena *arena = &printer->arena;
    mg_print_line(printer, MG_STYLE_NORMAL, "%s", "");
    mg_print_line(printer, style_of(finding), "%s%s", mg_section_finding_title(arena, finding),
                  extent_of(printer, finding));
    mg_print_line(printer, MG_STYLE_STRONG, "%s", finding->summary);
    print_sites(printer, finding, finding->sites.count, true);
    print_notes(printer, finding, finding->notes.count);

    struct mg_frames frames = mg_frames_of_finding(&printer->arena, printer->job, finding);
    print_backtrace(printer, &frames, SIZE_MAX);

    struct mg_table table = { 0 };
    if (finding->culprits.spans.count > 0) {
        const char *label = finding->resolved ? "was late:" : "culprits:";
        struct mg_row row = { .cells = { label, mg_rankset_phrase(arena, &finding->culprits) } };
        mg_print_add_row(printer, &table, row);
    }
    if (finding->victims.spans.count > 0) {
        const char *victims = mg_rankset_phrase(arena, &finding->victims);
        mg_print_add_row(printer, &table, (struct mg_row){ .cells = { "victims:", victims } });
    }
    if (finding->check)
        mg_print_add_row(printer, &table, (struct mg_row){ .cells = { "check:", finding->check } });
    mg_print_table(printer, &table);
}

static struct shares share_lines(struct shares wanted, size_t lines)
{
    struct shares given = { least(wanted.sites, SITES_SHARE), least(wanted.notes, NOTES_SHARE),
                            least(wanted.frames, FRAMES_SHARE) };
    size_t used = given.sites + given.notes + given.frames;
    size_t spare = lines > used ? lines - used : 0;

    size_t more = least(spare, wanted.sites - given.sites);
    given.sites += more;
    spare -= more;
    more = least(spare, wanted.notes - given.notes);
    given.notes += more;
    given.frames += least(spare - more, wanted.frames - given.frames);
    return given;
}

static void print_verdict(struct mg_printer *printer, const struct mg_finding *finding)
{
    const char *check =
        finding->check ? mg_arena_printf(&printer->arena, ", check %s", finding->check) : "";
    mg_print_line(printer, style_of(finding), "mpiguard: %s in job %s: %s%s%s",
                  mg_section_finding_title(&printer->arena, finding), printer->job->id,
                  mg_print_job_size(printer), check, extent_of(printer, finding));
    mg_print_line(printer, MG_STYLE_STRONG, "mpiguard: %s", finding->summary);

    /* A lone frame says no more than the site does. */
    struct mg_frames frames = mg_frames_of_finding(&printer->arena, printer->job, finding);
    bool frames_add = frames.all.count > 1 || finding->sites.count == 0;
    size_t unknowns = printer->findings->unknowns.count;
    struct shares wanted = { finding->sites.count, finding->notes.count,
                             frames_add ? frames.all.count : 0 };
    struct shares given = share_lines(wanted, VERDICT_BODY_LINES - (unknowns > 0));

    print_sites(printer, finding, given.sites, false);
    print_notes(printer, finding, given.notes);
    print_backtrace(printer, &frames, given.frames);
    if (unknowns > 0)
        mg_print_line(printer, MG_STYLE_NORMAL, "  unknown: %s%s",
                      printer->findings->unknowns.items[0],
                      unknowns > 1 ? " (more in the report)" : "");
}

/* The summary was printed when the stall began, and is not repeated: a search of the job's output
   for it finds each finding once. */
static void print_resolved(struct mg_printer *printer, const struct mg_finding *finding)
{
    struct mg_arena *arena = &printer->arena;
    const char *who = finding->culprits.spans.count > 0
                          ? mg_rankset_phrase(arena, &finding->culprits)
                          : "the waiting ranks";
    const char *when =
        finding->waited_ms > 0
            ? mg_arena_printf(arena, " after %s", mg_units_duration(arena, finding->waited_ms))
            : "";
    mg_print_line(printer, MG_STYLE_STRONG, "mpiguard: the %s in job %s is resolved: %s went on%s",
                  mg_kinds[finding->kind].headline, printer->job->id, who, when);
}

static void print_notice(struct mg_printer *printer, const struct mg_finding *finding)
{
    mg_print_line(printer, MG_STYLE_WARY, "mpiguard: notice: %s", finding->summary);
    print_sites(printer, finding, least(finding->sites.count, 1), false);
}

bool mg_report_write_verdict(FILE *out, const struct mg_report *report,
                             const struct mg_finding *finding)
{
    struct mg_printer printer = mg_print_begin(out, report);
    if (finding->resolved)
        print_resolved(&printer, finding);
    else if (finding->severity == MG_SEVERITY_NOTICE)
        print_notice(&printer, finding);
    else
        print_verdict(&printer, finding);
    return mg_print_end(&printer);
}
