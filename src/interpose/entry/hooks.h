/* How the wrappers reach strict mode, which is a layer above them. Application thread. */
#pragma once

#include "record/usage.h"

struct mg_hooks {
    /* In strict mode only, for a call of the application whose frame is mg_context.frame. Returns
       the function that the wrapper must forward to in place of `next`. */
    void *(*intercept)(void *next);

    /* In strict mode only, once that call has returned and the recorder has dealt with it. */
    void (*after_call)(void);

    /* Strict mode attaches its state to the recorder's communicators, datatypes and requests, in
       their field `strict`. The recorder calls this under the tables' lock when it forgets the
       handle of such an object. It clears the field. */
    void (*take_back)(void *strict);

    /* In any mode. MPI is about to end the job over a truncated message. */
    void (*explain_truncation)(void);

    /* In any mode. Whether MPIGUARD_SUPPRESS silences a check at this return address. */
    bool (*is_suppressed)(uint64_t site, enum mg_usage_check check);
};

/* Strict mode fills these in while the back end is loaded, before any wrapper can run. */
extern __attribute__((visibility("hidden"))) struct mg_hooks mg_hooks;
