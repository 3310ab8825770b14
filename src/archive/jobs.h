/* Finds the user's guarded jobs, and asks their monitors where the ranks are now. Offline.

   Jobs on this host answer through shared memory, at once. Jobs elsewhere answer through the
   directory that holds their report folder, at which each monitor looks every few seconds. */
#pragma once

#include "archive/archive.h"

struct mg_job_entry {
    const char *id;
    const char *program; /* path, or "" */
    const char *folder;  /* its report folder, which need not exist */
    const char *path;    /* its records on this host, or null */
    uid_t user;
    int32_t world_size;
    uint32_t hosts; /* that answered */
    uint64_t age_ms;
    bool spans_hosts;
    bool abandoned; /* its monitor is dead; mg_archive_load recovers it from `path` */
};

struct mg_job_entries {
    MG_LIST(struct mg_job_entry) all; /* the youngest first */
};

/* Lists the jobs on this host, running or abandoned. If `directory` is not null it adds those
   elsewhere that report to it, which takes about three seconds. */
void mg_jobs_list(struct mg_arena *arena, const char *directory, struct mg_job_entries *entries);

/* Fills an empty report from a fresh snapshot, with symbols, of a job that mg_jobs_list gave.
   Hosts that do not answer in time are marked silent. Without `stacks` no rank is touched. Returns
   null, or why there is no snapshot: "has ended". */
const char *mg_jobs_collect(struct mg_report *report, const struct mg_job_entry *entry,
                            bool stacks);
