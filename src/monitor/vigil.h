/* Sees which ranks die first, when they die without a word. Monitor. */
#ifndef MG_MONITOR_VIGIL_H
#define MG_MONITOR_VIGIL_H

#include "record/death.h"

struct mg_vigil;

/* It lasts as long as the process. May return null, which the other functions accept. */
struct mg_vigil *mg_vigil_open(void);

/* The slot must be writable and stay mapped. Only its last part, the monitor's, is written. */
void mg_vigil_watch(struct mg_vigil *vigil, struct mg_death *death, int32_t pid);

/* If a rank has just been killed, waits some tens of milliseconds to see whether others follow. */
void mg_vigil_settle(struct mg_vigil *vigil);

#endif
