/* A wait that strict mode has added. Application thread.

   The monitor sees such a wait as part of the program's call, and releases the rank from any hang
   that the wait has a part in. Failing that, the rank gives it up by itself. Either way the job
   goes on as it would have with buffering. */
#ifndef MG_USAGE_CHECK_HOLDING_H
#define MG_USAGE_CHECK_HOLDING_H

#include "base/compiler.h"
#include "record/usage.h"

/* All zero before the first turn. */
struct mg_holding {
    uint64_t turns;
    uint64_t since_ms;
    uint32_t word; /* the record's `releases` when the wait began */
    enum mg_release release;
};

/* Most waits are over before the record need hear of them. */
enum { MG_HOLDING_QUIET_TURNS = 8 };

/* The rank has met processes outside its job, which may wait for it where no monitor sees both. */
void mg_holding_note_outsiders(void);

/* For the two functions below. */
void mg_holding_look(struct mg_holding *holding);
void mg_holding_withdraw(const struct mg_holding *holding);

/* Call at each turn of the wait. Returns false once it is to be given up. */
MG_INLINE bool mg_holding_continues(struct mg_holding *holding)
{
    if (++holding->turns >= MG_HOLDING_QUIET_TURNS && !holding->release)
        mg_holding_look(holding);
    return !holding->release;
}

MG_INLINE void mg_holding_end(const struct mg_holding *holding)
{
    if (holding->turns >= MG_HOLDING_QUIET_TURNS)
        mg_holding_withdraw(holding);
}

#endif
