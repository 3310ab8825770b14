/* Decides which of the processes that claim a rank's number is the rank. Monitor or offline. */
#ifndef MG_SAMPLER_CLAIMS_H
#define MG_SAMPLER_CLAIMS_H

#include "sampler/watch.h"

/* For a member that is about to be added to the watch. */
void mg_claims_admit(struct mg_watch *watch, struct mg_watched_process *newcomer);

/* Brings each member's `confirmed`, `aside` and `retired` up to date. */
void mg_claims_review(struct mg_watch *watch);

#endif
