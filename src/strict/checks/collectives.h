/* The collectives that move data: which arguments count on this rank, and what the members must
   agree on. Application thread. */
#pragma once

#include "strict/tracking/call.h"

/* Checks the data arguments, compares them with the other members', and makes the call. */
int mg_collectives_run(struct mg_checked_call *call);

/* The same for a call whose arguments have passed before. */
int mg_collectives_repeat(struct mg_checked_call *call);

/* MPI_Finalize counts as the last collective on MPI_COMM_WORLD. */
void mg_collectives_finalize(struct mg_fault_place place);
