/* Finds the signal mask that was in force when a signal arrived. Signal handler.

   That is not always the mask in the signal's context. sigsuspend and its relatives wait under a
   temporary mask, and the context then has the one that the call will restore. */
#pragma once

#include <stdint.h>
#include <ucontext.h>

/* Not for a signal handler. */
void mg_wait_mask_prepare(void);

uint64_t mg_wait_mask_at_delivery(const ucontext_t *context);
