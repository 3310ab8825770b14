/* Strict checks made inside a rank, as the wrappers see them. Application thread. */
#ifndef MG_USAGE_CHECK_USAGE_CHECK_H
#define MG_USAGE_CHECK_USAGE_CHECK_H

#include "record/context.h"

/* Strict mode only. Sets up the layers while the back end loads. */
void mg_usage_install(void);

/* Strict mode only. Around each call of the application: before it is recorded and before MPI sees
   it, and after it has returned and been recorded. */
void mg_usage_before(const struct mg_frame *frame);
void mg_usage_after(const struct mg_frame *frame, int result);

/* Any mode. An untranslated Fortran sentinel was repaired. Both strings must be static. */
void mg_usage_note_repair(unsigned call, uint64_t site, const char *sentinel,
                          const char *parameter);

#endif
