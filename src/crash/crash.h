/* Lets a dying rank say why: fatal signals, exits without MPI_Finalize, and MPI's own aborts.
   Part of the front library; runs in the rank. */
#ifndef MG_CRASH_CRASH_H
#define MG_CRASH_CRASH_H

#include "base/compiler.h"

#include <stddef.h>
#include <stdint.h>

/* For the front library's constructor. Installs handlers only in a process that is linked with an
   MPI library, or under MPIGUARD_CRASH=all. */
void mg_crash_start(void);

/* For the back end, around the library's initialisation and once the session is open. */
MG_EXPORT void mg_crash_before_mpi_init(void);
MG_EXPORT void mg_crash_after_mpi_init(void);

/* Gives the calling thread a stack for signals if it has none, so that an overflow is reported. */
MG_EXPORT void mg_crash_adopt_thread(void);

/* Writes the calling thread's return addresses, innermost first, and returns their number. For a
   healthy stack, also inside malloc: it allocates nothing, opens nothing and keeps errno. */
MG_EXPORT size_t mg_crash_unwind(uint64_t *frames, size_t most);

#endif
