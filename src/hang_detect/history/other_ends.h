/* The ranks that may have owed a culprit the message that it waits for. Monitor or offline.

   A receive names only one end of a message if it has a wildcard, or if the message went astray. */
#pragma once

#include "hang_detect/history/streams.h"

struct mg_other_ends {
    struct mg_rankset ranks; /* none of them is a culprit yet */
    const char *reason;      /* for the first of them; null if there is none */
};

struct mg_other_ends mg_other_ends_find(const struct mg_scene *scene,
                                        const struct mg_streams *streams,
                                        const struct mg_rankset *culprits);
