/* Between errors.c, the wrappers and the two ways of hearing of a fatal error. Application thread.
 */
#ifndef MG_INTERPOSE_ERRORS_ERRORS_H
#define MG_INTERPOSE_ERRORS_ERRORS_H

#include "interpose/objects/backend.h"

#if defined(OPEN_MPI) && !defined(MG_ABI_STANDARD)
#define MG_ERRORS_OPEN_MPI 1
#endif

/* The library that runs may allow more than the one whose header we have. */
enum { MG_ERRORS_TEXT_BYTES = 4096 + MPI_MAX_ERROR_STRING };

/* Reports an error that is about to end the job. MPI is asked about the code only if `valid`,
   since it would answer a bad one with another error. */
void mg_errors_report(int code, bool valid);

/* Has the thread run `action` as its application's call returns. False if it is in no such call. */
bool mg_errors_postpone(void (*action)(void));

/* For the way out of a wrapper whose frame has MG_FRAME_RAISE_ERROR. */
void mg_errors_run_postponed(void);

/* errors_open_mpi.c or errors_stand_in.c, by the ABI. */
void mg_errors_listen_install(void);
void mg_errors_listen_after_init(void);

#endif
