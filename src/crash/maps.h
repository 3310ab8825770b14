/* Asks the kernel about an address without touching it. Signal handler. */
#ifndef MG_CRASH_MAPS_H
#define MG_CRASH_MAPS_H

#include "record/death.h"

#include <stdbool.h>
#include <stdint.h>

/* The mapping that holds the address, and the nearest on either side. `below` and `above` may be
   null. */
void mg_maps_find(uintptr_t address, struct mg_death_mapping *below,
                  struct mg_death_mapping *within, struct mg_death_mapping *above);

/* These two keep errno. */
bool mg_maps_can_read(uintptr_t address);
bool mg_maps_can_write(uintptr_t address);

#endif
