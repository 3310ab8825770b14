/* Reporting of fatal MPI errors, and the two ways to learn of one. Application thread. */
#pragma once

#include "interpose/objects/backend.h"

#if defined(OPEN_MPI) && !defined(MG_ABI_STANDARD)
#define MG_ERRORS_OPEN_MPI 1
#endif

/* The library at run time may allow longer texts than the mpi.h of the build. */
enum { MG_ERRORS_TEXT_BYTES = 4096 + MPI_MAX_ERROR_STRING };

/* Reports an error that is about to end the job. MPI is asked about the code only if `valid`,
   since it would answer a bad one with another error. */
void mg_errors_report(int code, bool valid);

/* Runs `action` when the application's call in this thread returns. False if there is no such
   call. */
bool mg_errors_postpone(void (*action)(void));

/* For the way out of a wrapper whose frame has MG_FRAME_RAISE_ERROR. */
void mg_errors_run_postponed(void);

/* A back end has one of these two pairs, depending on its ABI. */
void mg_open_mpi_errors_install(void);
void mg_open_mpi_errors_after_init(void);
void mg_stand_in_errors_install(void);
void mg_stand_in_errors_after_init(void);
