/* Checks a call's arguments by their roles, before MPI sees them. Application thread. */
#pragma once

#include "strict/tracking/call.h"

/* Reads the largest tag. */
void mg_arguments_learn_limits(void);

/* Checks handles, ranks, tags, colours and outputs, and finds the call's communicator and window.
 */
void mg_arguments_check_addressing(struct mg_checked_call *call);

/* Checks that the pointers through which MPI returns values are not null. */
void mg_arguments_check_outputs(struct mg_checked_call *call);

/* Checks counts, datatypes, addresses and the reduction, and describes each buffer. Call it once it
   is known which buffers are significant. */
void mg_arguments_check_data(struct mg_checked_call *call);

/* Sets the call's `reduction`, and checks that it is defined for the call and its datatype. */
void mg_arguments_check_reduction(struct mg_checked_call *call);

/* Whether the standard defines the call's checked reduction for a type. */
bool mg_arguments_reduction_is_standard(const struct mg_checked_call *call,
                                        const struct mg_datatype *type);
