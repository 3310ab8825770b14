/* Answers the questions of `mpiguard status`: see archive/question.h. Monitor only. */
#pragma once

#include "monitor/state.h"

/* Answers each question in the folder once. */
void mg_answers_poll(struct mg_monitor *monitor, struct mg_store *questions);
