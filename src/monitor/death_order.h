/* Finds out which ranks were killed first, when they could record nothing. Monitor only. */
#pragma once

#include "record/death.h"

/* The slot must be writable and stay mapped. Only the monitor's fields in it are written. */
void mg_death_order_watch(struct mg_death *death, int32_t pid);

/* If a rank has just been killed, waits some tens of milliseconds to see whether others follow. */
void mg_death_order_settle(void);
