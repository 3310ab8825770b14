/* Lets a dying rank say why: fatal signals, exits without MPI_Finalize, and MPI's own aborts.
   Part of the front library; runs in the rank. */
#pragma once

#include "base/compiler.h"
#include "record/death.h"

#include <stdint.h>

/* For the front library's constructor. Installs handlers only in a process that is linked with an
   MPI library, or under MPIGUARD_CRASH=all. */
void mg_crash_start(void);

/* For the back end, around the library's initialisation and once the record is open. */
MG_EXPORT void mg_crash_before_mpi_init(void);
MG_EXPORT void mg_crash_after_mpi_init(void);

/* For a process that starts MPI with no back end, so that its exit is not taken as early. */
void mg_crash_note_unguarded_init(void);

/* For a thread's first MPI call. Gives it a stack for signals if it has none, so that an overflow
   is reported, and leaves a clue if the thread level forbids the call. */
MG_EXPORT void mg_crash_adopt_thread(void);

/* Reports that MPI is about to end the job, and returns once the report is out. `kind` is
   MG_DEATH_MPI_ERROR or MG_DEATH_MPI_ABORT; `flags` are of enum mg_death_flag. */
MG_EXPORT void mg_crash_report_mpi(enum mg_death_kind kind, int code, uint32_t flags,
                                   const char *text);

/* Returns the name of an argument that is one of MPI's constants, or null. It must only compare.
   `role` is of enum mg_role. */
typedef const char *mg_crash_constant_fn(unsigned role, uint64_t value);
MG_EXPORT void mg_crash_name_constants_by(mg_crash_constant_fn *name_of);
