/* When, and from which thread, MPI may be called; and strict mode's own start and end. Application
   thread. */
#pragma once

#include "strict/tracking/call.h"

/* Returns false outside MPI's lifetime, where nothing else can be checked. Otherwise follow the
   call with mg_lifetime_leave. */
bool mg_lifetime_enter(const struct mg_checked_call *call);
void mg_lifetime_leave(void);

/* Makes any call that mg_lifetime_enter has turned down, and those that start and end MPI. */
int mg_lifetime_run(struct mg_checked_call *call);

/* Call these around a collective on a communicator, while the tables need their lock. The first
   reports if another thread is in one, and returns whether to call the second. */
bool mg_lifetime_enter_collective(const struct mg_checked_call *call);
void mg_lifetime_leave_collective(struct mg_communicator *comm);
