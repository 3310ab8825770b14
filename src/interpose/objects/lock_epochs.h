/* The open lock epochs of windows. Application thread, without the tables' lock.

   An epoch takes one of a few slots that its window and target choose, and needs no lock for that.
   If those are in use, it goes to a table under the lock. */
#pragma once

#include "interpose/objects/requests.h"

/* Shows `op`, of the kind MG_OP_LOCK, among the pending requests. Its peer is the target. */
void mg_lock_epoch_open(struct mg_comm_state *window, const struct mg_op *op);
void mg_lock_epoch_close(const struct mg_comm_state *window, int32_t target);

/* Makes `op` wait for the lock that covers its peer, unless that is known to be held. `uses` says
   whether the call accesses the window: MPI may skip a lock that nothing uses. */
void mg_lock_epoch_enter(const struct mg_comm_state *window, struct mg_op *op, bool uses);

/* After a flush. If the epoch on that one target has been used, its lock is held. */
void mg_lock_epoch_confirm(const struct mg_comm_state *window, int32_t target);
