/* Lines, tables and the phrases that all text output shares. Monitor or offline. */
#include "report/printer.h"

#include "report/plain.h"

#include <inttypes.h>

/* A longer cell sticks out, so that it does not push all other rows off the screen. */
enum { WIDEST_COLUMN = 64, WIDEST_NAME = 60 };

struct mg_printer mg_print_begin(FILE *out, const struct mg_report *report)
{
    return (struct mg_printer){
        .out = out, .report = report, .job = &report->job, .findings = &report->findings
    };
}

bool mg_print_end(struct mg_printer *printer)
{
    mg_arena_free(&printer->arena);
    return fflush(printer->out) == 0 && !ferror(printer->out);
}

static void start_line(struct mg_printer *printer, enum mg_style style)
{
    static const char *const codes[] = { [MG_STYLE_STRONG] = "1",
                                         [MG_STYLE_FAINT] = "2",
                                         [MG_STYLE_BAD] = "1;31",
                                         [MG_STYLE_WARY] = "1;33" };
    if (printer->report->colour && style != MG_STYLE_NORMAL)
        fprintf(printer->out, "\033[%sm", codes[style]);
}

static void end_line(struct mg_printer *printer, enum mg_style style)
{
    fputs(printer->report->colour && style != MG_STYLE_NORMAL ? "\033[0m\n" : "\n", printer->out);
}

void mg_print_line(struct mg_printer *printer, enum mg_style style, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    const char *text = mg_arena_vprintf(&printer->arena, format, values);
    va_end(values);

    start_line(printer, style);
    fputs(mg_plain_text(&printer->arena, text), printer->out);
    end_line(printer, style);
}

void mg_print_heading(struct mg_printer *printer, const char *title)
{
    fputc('\n', printer->out);
    mg_print_line(printer, MG_STYLE_STRONG, "%s", title);
}

void mg_print_add_row(struct mg_printer *printer, struct mg_table *table, struct mg_row row)
{
    for (size_t i = 0; i < MG_TABLE_COLUMNS; i++)
        row.cells[i] = row.cells[i] ? mg_plain_text(&printer->arena, row.cells[i]) : "";
    *MG_PUSH(&printer->arena, table->rows) = row;
}

static void print_row(struct mg_printer *printer, const struct mg_row *row, const size_t *widths)
{
    size_t column_start = 2, printed = 0;
    start_line(printer, row->style);
    for (size_t i = 0; i < MG_TABLE_COLUMNS; i++) {
        if (*row->cells[i]) {
            size_t gap = column_start > printed + 2 ? column_start - printed : 2;
            fprintf(printer->out, "%*s%s", (int)gap, "", row->cells[i]);
            printed += gap + mg_plain_width(row->cells[i]);
        }
        column_start += widths[i] ? widths[i] + 2 : 0;
    }
    end_line(printer, row->style);
}

void mg_print_table(struct mg_printer *printer, const struct mg_table *table)
{
    size_t widths[MG_TABLE_COLUMNS] = { 0 };
    MG_EACH (row, table->rows) {
        for (size_t i = 0; i < MG_TABLE_COLUMNS; i++) {
            size_t width = mg_plain_width(row->cells[i]);
            if (width > widths[i] && width <= WIDEST_COLUMN)
                widths[i] = width;
        }
    }
    MG_EACH (row, table->rows)
        print_row(printer, row, widths);
}

const char *mg_print_count(struct mg_printer *printer, uint64_t count, const char *noun)
{
    return mg_arena_printf(&printer->arena, "%" PRIu64 " %s%s", count, noun, count == 1 ? "" : "s");
}

const char *mg_print_job_size(struct mg_printer *printer)
{
    const struct mg_job *job = printer->job;
    const char *ranks = mg_print_count(printer, (uint64_t)job->world_size, "rank");
    const char *hosts = mg_print_count(printer, job->hosts.count, "host");

    /* The unknown ranks may be on further hosts, so the number of hosts is left out. */
    if (job->ranks.count < (size_t)job->world_size)
        return mg_arena_printf(&printer->arena, "%s, %zu of them seen", ranks, job->ranks.count);
    return mg_arena_printf(&printer->arena, "%s on %s", ranks, hosts);
}

const char *mg_print_name(struct mg_printer *printer, const char *function)
{
    return mg_plain_shorten(&printer->arena, function ? function : "", WIDEST_NAME);
}

const char *mg_print_function(struct mg_printer *printer, uint64_t location)
{
    const char *function = mg_locations_source(&printer->job->locations, location)->function;
    return function ? mg_print_name(printer, function) : NULL;
}

const char *mg_print_place(struct mg_printer *printer, uint64_t location)
{
    if (location == 0)
        return NULL;
    return mg_locations_phrase(&printer->arena, &printer->job->locations, location);
}

const char *mg_print_process(struct mg_printer *printer, const struct mg_rankset *ranks)
{
    const struct mg_job *job = printer->job;
    if (ranks->spans.count == 0)
        return NULL;
    const struct mg_rank *first = mg_job_rank(job, ranks->spans.items[0].first);
    if (!first)
        return NULL;

    const char *host = job->hosts.items[first->host].name;
    if (mg_rankset_count(ranks) == 1 && first->process.pid > 0)
        return mg_arena_printf(&printer->arena, "%s pid %d", host, first->process.pid);
    if (job->hosts.count == 1)
        return NULL;
    MG_EACH (span, ranks->spans) {
        for (int64_t world_rank = span->first; world_rank <= span->last; world_rank++) {
            const struct mg_rank *other = mg_job_rank(job, (int32_t)world_rank);
            if (!other || other->host != first->host)
                return NULL;
        }
    }
    return host;
}
