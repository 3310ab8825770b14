/* The report as one page that needs no other file and no network. Offline.

   The page holds report.json, and the scripts in page/ draw it. They only ever make text nodes of
   its strings, and the page's policy forbids every kind of load. Without scripts it shows the text
   report. */
#include "report/document.h"
#include "report/plain.h"
#include "report/sections.h"

#include <stdlib.h>

static const unsigned char style[] = {
#include "report/page_style.inc"
};

static const unsigned char script[] = {
#include "report/page_script.inc"
};

static const char head[] =
    "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
    "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
    "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
    "style-src 'unsafe-inline'; script-src 'unsafe-inline'\">\n";

static void write_escaped(FILE *out, const char *text)
{
    for (; *text; text++) {
        if (*text == '<' || *text == '>' || *text == '&')
            fputs(*text == '<' ? "&lt;" : *text == '>' ? "&gt;" : "&amp;", out);
        else
            fputc(*text, out);
    }
}

/* In JSON these characters occur only inside strings, where an escape means the same. */
static int write_json_piece(const char *piece, size_t bytes, void *context)
{
    FILE *out = context;
    for (size_t i = 0; i < bytes; i++) {
        if (piece[i] == '<' || piece[i] == '>' || piece[i] == '&')
            fprintf(out, "\\u%04x", (unsigned)piece[i]);
        else
            fputc(piece[i], out);
    }
    return ferror(out) ? -1 : 0;
}

/* Takes over `value`. */
static bool write_data(FILE *out, const char *name, json_t *value)
{
    fprintf(out, "<script type=\"application/json\" id=\"%s\">", name);
    bool written = value && json_dump_callback(value, write_json_piece, out, JSON_COMPACT) == 0;
    fputs("</script>\n", out);
    json_decref(value);
    return written;
}

/* The headline and qualifier of each finding, so that the scripts need not know the kinds. */
static json_t *titles_of(const struct mg_findings *findings)
{
    json_t *titles = json_array();
    MG_EACH (finding, findings->all)
        json_array_append_new(titles, json_pack("[ss*]", mg_kinds[finding->kind].headline,
                                                mg_section_finding_qualifier(finding)));
    return titles;
}

static bool write_text_fallback(FILE *out, const struct mg_report *report)
{
    struct mg_report plain = *report;
    plain.colour = false;
    char *text = NULL;
    size_t bytes = 0;
    FILE *buffer = open_memstream(&text, &bytes);
    if (!buffer)
        return false;
    bool written = mg_report_write_text(buffer, &plain);
    written &= fclose(buffer) == 0;

    fputs("<noscript><pre>", out);
    write_escaped(out, written ? text : "");
    fputs("</pre></noscript>\n", out);
    free(text);
    return written;
}

bool mg_report_write_html(FILE *out, const struct mg_report *report)
{
    struct mg_arena arena = { 0 };
    fprintf(out, "%s<title>mpiguard: job ", head);
    write_escaped(out, mg_plain_text(&arena, report->job.id ? report->job.id : ""));
    mg_arena_free(&arena);
    fputs("</title>\n<style>\n", out);
    fwrite(style, 1, sizeof style, out);
    fputs("</style>\n</head>\n<body>\n", out);

    bool written = write_text_fallback(out, report) &&
                   write_data(out, "report-data", mg_document_build(report)) &&
                   write_data(out, "title-data", titles_of(&report->findings)) &&
                   write_data(out, "excerpt-data", mg_excerpts_collect(report));
    fputs("<script>\n", out);
    fwrite(script, 1, sizeof script, out);
    fputs("</script>\n</body>\n</html>\n", out);
    return written && fflush(out) == 0 && !ferror(out);
}
