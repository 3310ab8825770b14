/* What a rank may have told other ranks or heard from them, and when. The checks of races use it to
   show that nothing orders two operations. Application thread; no lock is needed. */
#pragma once

#include "base/compiler.h"

#include <stdbool.h>
#include <stdint.h>

struct mg_contacts {
    uint64_t count;     /* of the thread's calls that are not local */
    uint64_t one_sided; /* those among them that only access a window or complete an access */
    uint64_t fetches;   /* those among the latter that read the window */

    /* A meeting is a call that no rank of the job leaves before all have entered it. */
    uint64_t meetings;
    uint64_t deaf_until; /* up to this count, it has heard nothing since the last meeting */
};

#pragma GCC visibility push(hidden)
extern MG_THREAD_LOCAL struct mg_contacts mg_contacts;
extern _Atomic bool mg_contacts_are_unknown; /* a second thread has called MPI */
#pragma GCC visibility pop

/* Rises with each call through which the rank may tell something, other than by a one-sided write.
 */
static inline uint64_t mg_contacts_messages(void)
{
    return mg_contacts.count - mg_contacts.one_sided;
}

/* Rises with each call through which it may hear something. */
static inline uint64_t mg_contacts_heard(void)
{
    return mg_contacts_messages() + mg_contacts.fetches;
}
