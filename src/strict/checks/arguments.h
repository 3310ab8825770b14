/* Checks of a call's arguments, one for each role, made before MPI sees them. Application thread.
 */
#ifndef MG_STRICT_CHECKS_ARGUMENTS_H
#define MG_STRICT_CHECKS_ARGUMENTS_H

#include "strict/tracking/call.h"

/* Reads the largest tag. */
void mg_arguments_learn_limits(void);

/* Handles, ranks and tags; it also finds the call's team and window. In a callback MPI itself may
   pass handles that the program has freed. */
void mg_arguments_check_addressing(struct mg_checked_call *call, bool in_callback);

/* Counts, types and buffers, once it is known which parts are significant. It describes them. */
void mg_arguments_check_data(struct mg_checked_call *call, bool in_callback);

/* For a call with a reduction: names it, and checks that it is defined for the call and its type.
 */
void mg_arguments_check_reduction(struct mg_checked_call *call);

#endif
