/* The handshake that tells strict mode whether every rank of the job is guarded. Monitor only.

   All ranks must get the same answer, or some would send messages that others never receive. So a
   host first binds its ranks, which then cannot time out by themselves, and only then votes. The
   decision is a file that only one host can create. */
#pragma once

#include "monitor/state.h"

/* Takes the handshake a step further. Returns whether ranks are still waiting for its result. */
bool mg_handshake_step(struct mg_monitor *monitor);
