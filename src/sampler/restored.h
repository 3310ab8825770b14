/* Follows ranks whose records a checkpoint has unlinked. Monitor only. */
#pragma once

#include "sampler/watch.h"

/* If the record `name` is the new home of one that is under watch, follows it there and returns
   true. */
bool mg_restored_follow(struct mg_watch *watch, const char *name);

/* A restored rank joins the job at its next MPI call, but may be blocked in an earlier one. Once
   any rank has joined, this finds the others and passes each to `adopt`, with a copy of its record.
 */
void mg_restored_find(struct mg_watch *watch,
                      void (*adopt)(struct mg_watch *, struct mg_watched_process *));

/* Brings such a copy up to date, from the rank's memory. */
void mg_restored_refresh(struct mg_watched_process *process);
