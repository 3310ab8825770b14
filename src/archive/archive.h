/* Loads and saves a job's report. Monitor or offline.

   A report is rebuilt from the job's report folder. If the monitor was killed with the job, it is
   rebuilt from the ranks' records in shared memory. */
#pragma once

#include "report/report.h"

/* The names of a report folder and of what it holds; docs/monitor.md describes them. */
#define MG_FOLDER_PREFIX "mpiguard-"
#define MG_FINDING_LOG_FILE "ledger.json"
#define MG_ROUND_PREFIX "round-"
#define MG_ROUND_LAST "last" /* the snapshots that hosts write without a request, as they end */
#define MG_ROUND_SUMMARY "summary" /* those of a job that has finished, for MPIGUARD_SUMMARY */
#define MG_SNAPSHOT_SUFFIX ".snapshot"

/* Where a report folder goes if it cannot be written in its place. Skip those that are null. */
#define MG_FALLBACK_DIRECTORIES getenv("TMPDIR"), "/tmp", "/var/tmp"
#define MG_FALLBACK_MARK                                                                           \
    "meant-for" /* in such a folder: the directory that could not be written                       \
                 */

struct mg_archive_source {
    /* Report folders of one job (several where hosts shared none), snapshot files, or the `path` of
       an abandoned job from mg_jobs_list. */
    const char *const *paths;
    size_t path_count;
    const char *debug_dir; /* or null */

    /* Either may be null. `why` continues a sentence that starts with the path: "is truncated". */
    void (*progress)(size_t files_done, size_t files, void *context);
    void (*refused)(const char *path, const char *why, void *context);
    void *context;
};

/* Loads the snapshots, adds symbols, and finds and describes the verdict, resolved stalls included.
   Returns false if nothing could be used; `refused` has then been told why. */
bool mg_archive_load(struct mg_report *report, const struct mg_archive_source *source);

/* Writes the snapshot and the report of a recovered job to `folder`. Returns 0 or an errno
   value. */
int mg_archive_save(struct mg_report *report, const char *folder);
