/* Checks of the memory that calls name: against itself, against pending operations, and against the
   heap block or variable that holds it. Application thread, without the tables' lock unless one
   says otherwise. */
#pragma once

#include "strict/tracking/call.h"

/* Finds memory that is surely not heap, and whether buffers may be on a GPU. */
void mg_buffers_survey_memory(void);

/* Checks a call whose buffers have been described. The second is for a repeated call. */
void mg_buffers_check(struct mg_checked_call *call);
void mg_buffers_check_again(struct mg_checked_call *call);

/* For the memory of a window, as bytes. */
void mg_buffers_check_exposed(struct mg_checked_call *call, const struct mg_region *region,
                              int parameter);

/* The rest work with or without the lock. */

/* Whether the processor can surely read it, if it is there. */
bool mg_buffers_can_read(const struct mg_region *region);

/* Whether it surely lies in one heap block, the program's static data or its main stack. */
bool mg_buffers_is_plain_memory(struct mg_bounds bounds);

bool mg_buffers_is_main_stack(uint64_t address);
struct mg_bounds mg_buffers_static_data(void);

/* That of the heap block at this address, or 0. */
uint64_t mg_buffers_block_serial(uint64_t address);
