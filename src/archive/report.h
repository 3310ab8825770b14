/* A job together with its findings: all that a report says. Monitor or offline.

   An account is rebuilt from what a job left behind, which is a report folder or, if the monitor
   was killed with the job, the ranks' records in shared memory. */
#ifndef MG_ARCHIVE_REPORT_H
#define MG_ARCHIVE_REPORT_H

#include "findings/findings.h"
#include "snapshot/model/snapshot.h"

/* All zero is an empty account. */
struct mg_account {
    struct mg_job job;
    struct mg_findings findings;
};

struct mg_account_source {
    /* Report folders of one job (several where hosts shared none), snapshot files, or the `path` of
       an abandoned job from mg_jobs_list. */
    const char *const *paths;
    size_t path_count;
    const char *debug_dir; /* or null */

    /* Either may be null. `why` goes on from the path: "is truncated". */
    void (*progress)(size_t files_done, size_t files, void *context);
    void (*refused)(const char *path, const char *why, void *context);
    void *context;
};

/* Loads the snapshots, adds symbols, and finds and describes the verdict, resolved stalls included.
   Returns false if nothing could be used; `refused` has then been told why. */
bool mg_account_load(struct mg_account *account, const struct mg_account_source *source);

/* Replaces report.json and report.txt in `folder`, which is made if need be. Returns 0 or an errno
   value. */
int mg_account_write_reports(const struct mg_account *account, const char *folder);

/* Keeps a recovered job for good: writes its snapshot and its reports to `folder`. Returns 0 or an
   errno value. */
int mg_account_save(const struct mg_account *account, const char *folder);

void mg_account_free(struct mg_account *account);

#endif
