/* Reporting of fatal MPI errors, and the two ways to learn of one. Application thread. */
#pragma once

#include "interpose/objects/backend.h"
#include "rank/context.h"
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

/* What an error in a collective on the program's data says of MPI's own count of collectives. */
enum mg_failure { MG_FAILURE_UNKNOWN, MG_FAILURE_REFUSED, MG_FAILURE_COUNTED };
enum mg_failure mg_errors_judge_collective(int code);

/* For the way out of a call that returns an error to the program. Keeps errno. */
MG_COLD void mg_errors_note_returned(const struct mg_frame *frame, int code);

/* For the significant counts of a Fortran call: leaves a clue if they look like 8-byte integers. */
void mg_errors_check_width(const struct mg_frame *frame, const int *counts, int32_t length);

/* For a call that may never return to its wrapper, as when an error handler throws or uses longjmp.
   MPI may not have counted it, so nothing is proved by its communicator's counts from here on. */
void mg_errors_doubt_call(const struct mg_op *op);

/* The same, for the program's handler of this error, unless MPI has surely counted the call. */
void mg_errors_before_handler(const struct mg_op *op, int code);

/* Runs `action` when the application's call in this thread returns. False if there is no such
   call. */
bool mg_errors_postpone(void (*action)(void));

/* For the way out of a wrapper whose frame has MG_FRAME_RAISE_ERROR. */
void mg_errors_run_postponed(void);

/* These and mg_errors_after_init are in open_mpi.c or in stand_in.c, depending on the ABI. */
void mg_errors_intercept(void);

/* Whether MPI can be asked about a code, which may be the program's own `invention`. */
bool mg_errors_is_known(int code, bool invention);
