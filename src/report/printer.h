/* Lines, tables and the phrases that all text output shares. Monitor or offline.

   Whatever is printed through here has been made plain, and only the printer adds colour. */
#pragma once

#include "report/report.h"

enum mg_style { MG_STYLE_NORMAL, MG_STYLE_STRONG, MG_STYLE_FAINT, MG_STYLE_BAD, MG_STYLE_WARY };

enum { MG_TABLE_COLUMNS = 8 };

struct mg_printer {
    FILE *out;
    const struct mg_report *report;
    const struct mg_job *job; /* these two are the report's */
    const struct mg_findings *findings;
    struct mg_arena arena;
};

struct mg_row {
    enum mg_style style;
    const char *cells[MG_TABLE_COLUMNS]; /* null where empty */
};

/* All zero is an empty table. */
struct mg_table {
    MG_LIST(struct mg_row) rows;
};

struct mg_printer mg_print_begin(FILE *out, const struct mg_report *report);

/* Returns false if the stream failed. */
bool mg_print_end(struct mg_printer *printer);

void mg_print_line(struct mg_printer *printer, enum mg_style style, const char *format, ...)
    MG_PRINTF(3, 4);

/* A blank line and a section's title. */
void mg_print_heading(struct mg_printer *printer, const char *title);

void mg_print_add_row(struct mg_printer *printer, struct mg_table *table, struct mg_row row);

/* Prints the rows indented and aligned. A column with nothing in it takes no room. */
void mg_print_table(struct mg_printer *printer, const struct mg_table *table);

/* "1 rank", "4 ranks". */
const char *mg_print_count(struct mg_printer *printer, uint64_t count, const char *noun);

/* "4 ranks on 1 host". */
const char *mg_print_job_size(struct mg_printer *printer);

/* A function's name, shortened to fit a table; empty for null. */
const char *mg_print_name(struct mg_printer *printer, const char *function);

/* The location's function, shortened to fit a table; or null. */
const char *mg_print_function(struct mg_printer *printer, uint64_t location);

/* "solver.c:24" or "app+0x12f4"; null for no location. */
const char *mg_print_place(struct mg_printer *printer, uint64_t location);

/* "node07 pid 4411" for one known rank, "node07" for several that share one of many hosts, and
   otherwise null. */
const char *mg_print_process(struct mg_printer *printer, const struct mg_rankset *ranks);
