/* Reporting of fatal MPI errors, and the two ways to learn of one. Application thread. */
#pragma once

#include "interpose/objects/backend.h"
#include "record/op.h"

#if defined(OPEN_MPI) && !defined(MG_ABI_STANDARD)
#define MG_ERRORS_OPEN_MPI 1
#endif

/* The library at run time may allow longer texts than the mpi.h of the build. */
enum { MG_ERRORS_TEXT_BYTES = 4096 + MPI_MAX_ERROR_STRING };

/* Reports an error that is about to end the job. MPI is asked about the code only if `valid`,
   since it would answer a bad one with another error. */
void mg_errors_report(int code, bool valid);

/* Whether errors of this class blame the caller's own arguments. */
bool mg_errors_is_refusal(int error_class);

/* For a call that may never return to its wrapper, as when an error handler throws or uses longjmp.
   MPI may not have counted it, so nothing is proved by its communicator's counts from here on. */
void mg_errors_doubt_call(const struct mg_op *op);

/* Runs `action` when the application's call in this thread returns. False if there is no such
   call. */
bool mg_errors_postpone(void (*action)(void));

/* For the way out of a wrapper whose frame has MG_FRAME_RAISE_ERROR. */
void mg_errors_run_postponed(void);

/* This and mg_errors_after_init are in open_mpi.c or in stand_in.c, depending on the ABI. */
void mg_errors_intercept(void);
