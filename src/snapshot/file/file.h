/* The stored form of a snapshot: one file for each host. Monitor or offline. */
#pragma once

#include "snapshot/model/snapshot.h"

#include <stdio.h>

/* A caller need not read a larger file: it would be refused. */
enum { MG_SNAPSHOT_MOST_FILE_BYTES = 1 << 30 };

/* Returns false if the stream failed. In a job of more than MG_SNAPSHOT_FULL_RANKS ranks, one that
   is in the same state as an earlier rank of the file is stored without its history. */
enum { MG_SNAPSHOT_FULL_RANKS = 32768 };
bool mg_snapshot_write(FILE *out, const struct mg_job *job);

/* Adds the hosts, ranks and locations of one file's contents to `job`. Returns null, or else why
   the file is refused ("is truncated", "belongs to job 17"), and then leaves the job as it was. */
const char *mg_snapshot_merge(struct mg_job *job, const void *contents, size_t bytes);

/* Call once after the last merge: sorts the ranks and keeps one of each, the last merged unless it
   was only recovered. A host is no longer silent if a file of its own was merged. */
void mg_snapshot_finish(struct mg_job *job);
