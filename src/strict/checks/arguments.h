/* Checks a call's arguments by their roles, before MPI sees them. Application thread. */
#pragma once

#include "strict/tracking/call.h"

/* Reads the largest tag. */
void mg_arguments_learn_limits(void);

/* Checks handles, ranks and tags, and finds the call's communicator and window. In a callback, MPI
   itself may pass handles that the program has freed. */
void mg_arguments_check_addressing(struct mg_checked_call *call, bool in_callback);

/* Checks counts, datatypes and addresses, and describes each buffer. Call it once it is known which
   buffers are significant. */
void mg_arguments_check_data(struct mg_checked_call *call, bool in_callback);

/* Sets the call's `reduction`, and checks that it is defined for the call and its datatype. */
void mg_arguments_check_reduction(struct mg_checked_call *call);
