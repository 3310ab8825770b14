/* One finding as text: in short for standard error, and in full for the report. Monitor or
   offline. */
#include "base/units.h"
#include "report/frames.h"
#include "report/sections.h"
#include "report/spots.h"

#include <ctype.h>
#include <inttypes.h>

/* After the verdict's two opening lines, sites, notes and frames each get at least their share of
   lines. Unused lines go to the others, in that order. */
enum { VERDICT_BODY_LINES = 9, SITES_SHARE = 4, NOTES_SHARE = 3, FRAMES_SHARE = 3 };

/* The first labels are those of the summary. The report explains all. */
enum { MOST_LABELS_IN_VERDICT = 2 };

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

static const char *full_place(struct mg_printer *printer, const struct mg_spot *spot)
{
    if (!spot->source->file || spot->source->line == 0)
        return spot->place;
    return mg_arena_printf(&printer->arena, "%s:%" PRIu32, spot->source->file, spot->source->line);
}

enum rows { ROWS_FULL, ROWS_SHORT, ROWS_BESIDE_NOTES };

static void print_sites(struct mg_printer *printer, const struct mg_finding *finding, size_t count,
                        enum rows rows)
{
    struct mg_table table = { 0 };
    struct mg_rankset located = { 0 };
    const struct mg_spot *spots = mg_spots_of_finding(&printer->arena, printer->job, finding);
    for (size_t i = 0; i < finding->sites.count && table.rows.count < count; i++) {
        const struct mg_site *site = &finding->sites.items[i];
        if (rows == ROWS_BESIDE_NOTES && site->is_in_note)
            continue;
        bool blamed = mg_rankset_overlaps(&site->ranks, &finding->culprits);
        const char *process = blamed && !mg_rankset_overlaps(&site->ranks, &located)
                                  ? mg_print_process(printer, &site->ranks)
                                  : NULL;
        if (process)
            mg_rankset_add_all(&printer->arena, &located, &site->ranks);

        const char *ranks =
            site->ranks.spans.count ? mg_rankset_phrase(&printer->arena, &site->ranks) : NULL;
        const struct mg_spot *spot = &spots[i];
        struct mg_row row = {
            .cells = { ranks, site->state, mg_print_name(printer, spot->source->function),
                       rows == ROWS_FULL ? full_place(printer, spot) : spot->place, spot->route,
                       process }
        };
        mg_print_add_row(printer, &table, row);
    }
    mg_print_table(printer, &table);
}

/* The whole path of each site whose row leaves some of it out. */
static void print_paths(struct mg_printer *printer, const struct mg_finding *finding)
{
    struct mg_arena *arena = &printer->arena;
    const struct mg_spot *spots = mg_spots_of_finding(arena, printer->job, finding);
    struct mg_table table = { 0 };

    for (size_t i = 0; i < finding->sites.count; i++) {
        const struct mg_site *site = &finding->sites.items[i];
        const struct mg_path *path = &spots[i].path;
        if (path->count < 2 || (path->count == 2 && spots[i].route) ||
            (site->role == MG_SITE_FAILED && finding->backtrace.count))
            continue;
        for (size_t depth = 0; depth < path->count; depth++) {
            const struct mg_path_level *frame = &path->frames[depth];
            struct mg_row row = {
                .style = frame->location->owner == MG_OWNER_APPLICATION ? MG_STYLE_NORMAL
                                                                        : MG_STYLE_FAINT,
                .cells = { table.rows.count ? NULL : "call paths:",
                           depth ? NULL : mg_rankset_phrase(arena, &site->ranks),
                           depth ? NULL : site->state,
                           mg_print_name(printer, frame->source->function),
                           mg_path_place(arena, frame->location, frame->source) }
            };
            mg_print_add_row(printer, &table, row);
        }
    }
    mg_print_table(printer, &table);
}

static void print_label(struct mg_printer *printer, const struct mg_label *label)
{
    mg_print_line(printer, MG_STYLE_NORMAL, "  %s is %s", label->name, label->meaning);
}

void mg_section_labels(struct mg_printer *printer)
{
    struct mg_labels labels = mg_findings_all_labels(&printer->arena, printer->findings);

    if (labels.all.count > 0)
        mg_print_heading(printer, "Communicators");
    MG_EACH (label, labels.all)
        print_label(printer, label);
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
    print_sites(printer, finding, finding->sites.count, ROWS_FULL);
    print_notes(printer, finding, finding->notes.count);

    struct mg_frames frames = mg_frames_of_finding(&printer->arena, printer->job, finding);
    print_backtrace(printer, &frames, SIZE_MAX);
    print_paths(printer, finding);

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

/* Takes up to `most` of the lines for a part that has `given` and could use `wanted`. */
static void give(size_t *given, size_t wanted, size_t most, size_t *lines)
{
    size_t more = least(least(wanted - *given, most), *lines);

    *given += more;
    *lines -= more;
}

static struct shares share_lines(struct shares wanted, size_t lines)
{
    struct shares given = { 0 };

    give(&given.sites, wanted.sites, SITES_SHARE, &lines);
    give(&given.notes, wanted.notes, NOTES_SHARE, &lines);
    give(&given.frames, wanted.frames, FRAMES_SHARE, &lines);
    give(&given.sites, wanted.sites, SIZE_MAX, &lines);
    give(&given.notes, wanted.notes, SIZE_MAX, &lines);
    give(&given.frames, wanted.frames, SIZE_MAX, &lines);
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
    if (finding->brief)
        return;

    /* A lone frame says no more than the site does. */
    struct mg_frames frames = mg_frames_of_finding(&printer->arena, printer->job, finding);
    bool frames_add = frames.all.count > 1 || finding->sites.count == 0;
    size_t unknowns = printer->findings->unknowns.count;
    size_t labels = least(finding->labels.all.count, MOST_LABELS_IN_VERDICT);
    struct shares wanted = { finding->sites.count, finding->notes.count,
                             frames_add ? frames.all.count : 0 };
    size_t lines = VERDICT_BODY_LINES - labels - (unknowns > 0);
    struct shares fewer = wanted;
    MG_EACH (site, finding->sites)
        fewer.sites -= site->is_in_note;
    bool has_all_notes = share_lines(fewer, lines).notes == wanted.notes;
    struct shares given = share_lines(has_all_notes ? fewer : wanted, lines);

    print_sites(printer, finding, given.sites, has_all_notes ? ROWS_BESIDE_NOTES : ROWS_SHORT);
    print_notes(printer, finding, given.notes);
    for (size_t i = 0; i < labels; i++)
        print_label(printer, &finding->labels.all.items[i]);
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
    print_sites(printer, finding, least(finding->sites.count, 1), ROWS_SHORT);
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
