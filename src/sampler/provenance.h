/* Notes in a snapshot when it was taken, and whose job it shows. Monitor or offline. */
#pragma once

#include "sampler/watch.h"

/* For the job's first host. The user is given by number. */
void mg_provenance_note(struct mg_job *job, const struct mg_watch *watch);

/* Replaces the number by the user's name. This may ask a directory server, so it is not for the
   routine snapshots of a healthy job. */
void mg_provenance_name_user(struct mg_job *job);
