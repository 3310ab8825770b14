/* Notes which MPI call a dying thread is in, and with what arguments. Signal handler. */
#pragma once

#include "record/layout.h"

/* The slot's `tid` and `frames` must be filled. `sp` is the thread's stack pointer. */
void mg_mpi_call_note(struct mg_record *record, uintptr_t sp);
