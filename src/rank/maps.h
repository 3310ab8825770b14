/* Asks the kernel about an address without touching it. Any context. */
#pragma once

#include "record/death.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Set by the front library's constructor. */
extern bool mg_under_valgrind;

/* The mapping that holds the address, and the nearest on either side. `below` and `above` may be
   null. */
void mg_maps_find(uintptr_t address, struct mg_death_mapping *below,
                  struct mg_death_mapping *within, struct mg_death_mapping *above);

/* These keep errno. `bytes` is at most a page. */
bool mg_maps_can_read(uintptr_t address);
bool mg_maps_can_read_all(uintptr_t address, size_t bytes);
bool mg_maps_holds(uintptr_t address, const void *expected, size_t bytes);
bool mg_maps_can_write(uintptr_t address);

/* Whether a signal's frame fits there, with a little to spare below it. */
bool mg_maps_has_room(uintptr_t low, uintptr_t high);
