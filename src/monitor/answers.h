/* Answers the questions of `mpiguard status`: see archive/question.h. Monitor only. */
#ifndef MG_MONITOR_ANSWERS_H
#define MG_MONITOR_ANSWERS_H

#include "monitor/state.h"

/* Answers each question in the folder once. */
void mg_answers_poll(struct mg_monitor *monitor, struct mg_store *questions);

#endif
