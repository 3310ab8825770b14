/* Finds pending requests whose buffers have been freed or moved. Monitor only. */
#pragma once

#include "sampler/watch.h"

/* Gives each living rank of the host's snapshot a clue for its first such request. */
void mg_lost_buffers_find(const struct mg_watch *watch, struct mg_job *job);
