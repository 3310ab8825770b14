/* Each thread's stack for signals, and the bounds of its ordinary one. */
#pragma once

#include "record/death.h"

#include <signal.h>

/* Not for a signal handler. */
void mg_threads_prepare(void);

/* Whether this is the alternate stack that the calling thread has from us. */
bool mg_threads_is_lent(const stack_t *stack);

/* Stops using a lent stack, as a forked child must. Returns false if it is still in use. */
bool mg_threads_give_back(void);

/* Call this after the program's sigaltstack has succeeded. It hides a lent stack from `old`, and
   lends it again if the program has removed its own. */
void mg_threads_note_sigaltstack(const stack_t *stack, stack_t *old);

/* If a fault at `address` shows that the calling thread has run out of stack, says so in the slot.
 */
void mg_threads_note_overflow(struct mg_death *death, uintptr_t address, uintptr_t sp);
