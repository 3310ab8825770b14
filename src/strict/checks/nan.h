/* Finds the first reduction into which a rank puts a NaN. Application thread, without the tables'
   lock. */
#pragma once

#include "strict/tracking/call.h"

/* The input of a floating-point reduction. */
struct mg_summands {
    struct mg_region region; /* its count is 0 if there is nothing to check */
    struct mg_communicator *comm;
    uint8_t reduction;
};

/* Sets the call's `summands`, if its input holds floating-point numbers that can be read. */
void mg_nan_prepare(struct mg_checked_call *call, const struct mg_buffer *input);

/* For a call that has `summands`. Returns whether it has reported a NaN. */
bool mg_nan_check(const struct mg_checked_call *call);

/* A persistent reduction keeps its summands, and is checked at each start. */
struct mg_summands mg_nan_summands(const struct mg_checked_call *call);
void mg_nan_check_start(const struct mg_summands *summands, struct mg_fault_place made);

/* Another member has found one. It spreads from there, so later ones tell nothing new. Any lock may
   be held. */
void mg_nan_note_elsewhere(void);
