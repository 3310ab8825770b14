/* A wait that strict mode has added. Application thread.

   The monitor sees such a wait as part of the program's call, and releases the rank from any hang
   that the wait has a part in. Failing that, the rank gives it up by itself. Either way the job
   goes on as it would have with buffering. */
#pragma once

#include "base/compiler.h"
#include "record/usage.h"

/* All zero before the first poll. */
struct mg_added_wait {
    uint64_t polls;
    uint64_t since_ms;
    uint32_t word; /* the record's `releases` when the wait began */
    enum mg_release release;
};

/* A wait is shown in the record only after this many polls. Most are over sooner. */
enum { MG_ADDED_WAIT_QUIET_POLLS = 8 };

/* The rank has met processes outside its job, which may wait for it where no monitor sees both. */
void mg_added_wait_note_outsiders(void);

/* For the two functions below. */
void mg_added_wait_look(struct mg_added_wait *added_wait);
void mg_added_wait_withdraw(const struct mg_added_wait *added_wait);

/* Call this in each round of the waiting loop. Returns false once the wait is to be given up. */
MG_INLINE bool mg_added_wait_continues(struct mg_added_wait *added_wait)
{
    if (++added_wait->polls >= MG_ADDED_WAIT_QUIET_POLLS && !added_wait->release)
        mg_added_wait_look(added_wait);
    return !added_wait->release;
}

MG_INLINE void mg_added_wait_end(const struct mg_added_wait *added_wait)
{
    if (added_wait->polls >= MG_ADDED_WAIT_QUIET_POLLS)
        mg_added_wait_withdraw(added_wait);
}
