/* A round: a subfolder with one snapshot from each host. Monitor or offline. */
#pragma once

#include "archive/archive.h"
#include "archive/store.h"

/* A subfolder with an empty file for each running monitor of a job on several hosts. The file's
   name, "<host>@<token>", is the monitor's name as an author of snapshots. */
#define MG_HOST_LIST "hosts"

/* The job in its stored form, for the caller to free; `data` is null if memory ran out. */
struct mg_bytes mg_round_encode(const struct mg_job *job);

/* Writes "<round>/<author>.snapshot". Returns 0 or an errno value. */
int mg_round_write(struct mg_store *store, const char *round, const char *author,
                   const struct mg_job *job, unsigned store_flags);

/* "<host>@<mark>", safe in a file name. */
const char *mg_round_author(struct mg_arena *arena, const char *host_name, const char *mark);

bool mg_round_is_snapshot(const char *name);

/* Merges one file into the job, or tells `source`, which may be null, why not. */
bool mg_round_merge_file(struct mg_job *job, struct mg_store *store, const char *path,
                         const struct mg_archive_source *source);

/* Merges all the round's files and returns how many. The caller then finishes the job. */
size_t mg_round_merge(struct mg_job *job, struct mg_store *store, const char *round,
                      const struct mg_archive_source *source);

/* Whether `answers`, the sorted names in a round, include this author's. */
bool mg_round_has_answer(const struct mg_names *answers, const char *author);

/* Whether there are answers, and one from every author on the host list. */
bool mg_round_is_complete(const struct mg_names *host_list, const struct mg_names *answers);

/* Adds the listed hosts that have not answered to the job, marked as silent. */
void mg_round_add_silent(struct mg_job *job, const struct mg_names *host_list,
                         const struct mg_names *answers);
