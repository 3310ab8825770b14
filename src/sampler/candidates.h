/* Decides which of several processes with the same rank number is the rank. Monitor or offline. */
#pragma once

#include "sampler/watch.h"

/* Call it before a process is added to the watch. */
void mg_candidates_admit(struct mg_watch *watch, struct mg_watched_process *newcomer);

/* Brings each process's `confirmed`, `undecided` and `retired` up to date. */
void mg_candidates_review(struct mg_watch *watch);
