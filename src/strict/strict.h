/* Strict checks made inside a rank, as the wrappers see them. Application thread. */
#ifndef MG_STRICT_STRICT_H
#define MG_STRICT_STRICT_H

#include <stdint.h>

/* Strict mode only, for a call of the application whose frame is mg_context.frame. Returns the
   function that the wrapper must forward to in place of `next`. */
void *mg_usage_intercept(unsigned call, void *next);

/* Any mode. MPI is about to end the job over a truncated message. */
void mg_usage_explain_truncation(void);

/* Any mode. An untranslated Fortran sentinel was repaired. Both strings must be static. */
void mg_usage_note_repair(unsigned call, uint64_t site, const char *sentinel,
                          const char *parameter);

#endif
