/* A report, and its writers for text, JSON and HTML. Monitor or offline. Each writer returns false
   if the stream failed. */
#pragma once

#include "findings/findings.h"
#include "pace/profile.h"
#include "snapshot/model/snapshot.h"

#include <stdio.h>
#include <time.h>

/* A job together with its findings. All zero is an empty report. */
struct mg_report {
    struct mg_job job;
    struct mg_findings findings;
    struct mg_profile profile; /* empty until mg_report_add_profile */
    bool colour;
    struct timespec left_at; /* when the snapshots were written, or 0; see excerpts.c */
};

/* Leaves it empty. */
static inline void mg_report_free(struct mg_report *report)
{
    mg_arena_free(&report->job.arena);
    mg_arena_free(&report->findings.arena);
    *report = (struct mg_report){ 0 };
}

/* Works out where the time went, once for all writers. The job must have its symbols by then. */
void mg_report_add_profile(struct mg_report *report);

/* About ten lines on one finding, for standard error; one or two for a notice or a resolved stall.
   The caller says where the full report is. */
bool mg_report_write_verdict(FILE *out, const struct mg_report *report,
                             const struct mg_finding *finding);

bool mg_report_write_text(FILE *out, const struct mg_report *report);
bool mg_report_write_json(FILE *out, const struct mg_report *report);
bool mg_report_write_html(FILE *out, const struct mg_report *report);

/* Where the ranks of a running job are now, for `mpiguard status`. */
bool mg_report_write_status(FILE *out, const struct mg_report *report);
