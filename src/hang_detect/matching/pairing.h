/* Finds a collective whose members' arguments must fit together without being equal: the amounts of
   a v or w form, and the roots on an intercommunicator. Monitor or offline. */
#pragma once

#include "base/rankset.h"
#include "hang_detect/matching/comms.h"

struct mg_misfit {
    uint64_t seq;
    struct mg_rankset culprits; /* empty if the call is known, but not who is wrong */
    const char *summary, *note; /* the second may be null */
};

/* Looks at the recent calls that all members have entered, whether or not they have returned.
   Returns false if they all fit, or if the records cannot tell. */
bool mg_pairing_find(struct mg_analysis *analysis, struct mg_job_comm *comm,
                     struct mg_misfit *misfit);
