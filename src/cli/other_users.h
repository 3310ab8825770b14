/* Lets root look at other users' jobs and reports. Offline.

   Whatever such a user has left may be hostile: links, pipes, or binaries made to break a parser.
   So the command gives up root for good, and reads and writes it all as that user. For anybody but
   root, these functions change nothing. */
#pragma once

#include "archive/jobs.h"

/* mg_jobs_list, and for root also the jobs of the other users. */
void mg_other_users_list_jobs(struct mg_arena *arena, const char *directory,
                              struct mg_job_entries *entries);

/* Returns false after saying why it cannot. */
bool mg_other_users_become(uid_t user);

/* The owner of what an operand of `mpiguard report` names: a path, or a job's id. */
uid_t mg_other_users_owner_of(struct mg_arena *arena, const char *operand);
