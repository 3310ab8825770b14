/* A wait that strict mode has added, and can give up. Application thread.

   The monitor sees such a wait as part of the program's call. When it has proved a deadlock that
   runs through one, it releases the rank, and the job goes on as it would have with buffering. */
#ifndef MG_USAGE_CHECK_HOLDING_H
#define MG_USAGE_CHECK_HOLDING_H

#include "interpose/recorder.h"

#include <time.h>

/* All zero before the first turn. */
struct mg_holding {
    uint32_t turns, releases;
};

/* Most waits are over before the record need hear of them. */
enum { MG_HOLDING_QUIET_TURNS = 8 };

enum { MG_HOLDING_LINGER_NS = 400 * 1000 * 1000 };

/* Call at each turn of the wait. Returns false once it is to be given up. */
MG_INLINE bool mg_holding_continues(struct mg_holding *holding)
{
    if (holding->turns < MG_HOLDING_QUIET_TURNS) {
        if (++holding->turns == MG_HOLDING_QUIET_TURNS && mg_record) {
            holding->releases = __atomic_load_n(&mg_record->header.releases, __ATOMIC_RELAXED);
            __atomic_add_fetch(&mg_record->usage.held, 1, __ATOMIC_RELAXED);
        }
        return true;
    }
    return !mg_record ||
           holding->releases == __atomic_load_n(&mg_record->header.releases, __ATOMIC_RELAXED);
}

/* After giving up a send. Going on at once would free the others in the cycle before they had been
   told, and they would not report their part in it. */
static inline void mg_holding_linger(void)
{
    nanosleep(&(struct timespec){ .tv_nsec = MG_HOLDING_LINGER_NS }, NULL);
}

MG_INLINE void mg_holding_end(const struct mg_holding *holding)
{
    if (holding->turns == MG_HOLDING_QUIET_TURNS && mg_record)
        __atomic_sub_fetch(&mg_record->usage.held, 1, __ATOMIC_RELAXED);
}

#endif
