/* Finds the first reduction into which a rank puts a NaN. Application thread, without the tables'
   lock. */
#pragma once

#include "strict/tracking/call.h"

/* Sets the call's `summands`, if its input holds floating-point numbers that can be read. */
void mg_nan_prepare(struct mg_checked_call *call, const struct mg_buffer *input);

/* For a call that has `summands`. Returns whether it has reported a NaN. */
bool mg_nan_check(const struct mg_checked_call *call);

/* Another member has found one. It spreads from there, so later ones tell nothing new. Any lock may
   be held. */
void mg_nan_note_elsewhere(void);
