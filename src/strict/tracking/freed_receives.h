/* Receives that the program has freed while they were active. One that has a shadow is followed to
   its end, since the program may learn by other means that its data has come. Application thread;
   these take the tables' lock unless one says otherwise. */
#pragma once

#include "strict/tracking/loans.h"

/* Under the lock. Takes over the request and the loans. Returns false without memory. */
bool mg_freed_receives_adopt(MPI_Request request, struct mg_loans *loans);

/* Call the first after each of the program's calls. The second ends them all, before a call in
   which MPI would wait for them. */
void mg_freed_receives_tend(const struct mg_checked_call *call);
void mg_freed_receives_finish_all(void);

/* How many bytes a receive has surely written. The status may be null. */
uint64_t mg_received_bytes(const MPI_Status *status, int result);
