/* Which MPI call a thread is in, in the thread's own memory. The stubs, the back end, the allocator
   and the crash handler all read it. Application thread or signal handler. */
#pragma once

#include "base/compiler.h"

#include <stdint.h>

/* What a wrapper must do on its way out, besides clearing the frame. */
enum mg_frame_duty {
    MG_FRAME_LEAVE_SLOWLY = 1 << 0, /* it came in by the slow path */
    MG_FRAME_RAISE_ERROR = 1 << 1,  /* see mg_errors_postpone */
    MG_FRAME_INTERRUPTED = 1 << 2,  /* a callback has run, which may have made calls of its own */
};

/* The application's call in progress, on the wrapper's stack or in the call cache. */
struct mg_frame {
    uint64_t site;        /* return address in the application, also for a Fortran call */
    uint64_t path;        /* the site to record: see record/paths.h; `site` if no path was sought */
    const uint64_t *args; /* as mg_call_params lists them; integers are sign-extended */
    const uint64_t
        *record;   /* in the call cache: the wrapper's frame record on the stack; else null */
    uint16_t call; /* enum mg_call */
    uint8_t from_fortran;
    uint8_t from_shim; /* `site` is the one that a shim saved */
    uint8_t duties;    /* enum mg_frame_duty */
};

/* An address in the stack frame of the call's wrapper. */
static inline uintptr_t mg_frame_stack(const struct mg_frame *frame)
{
    return frame->record ? (uintptr_t)frame->record : (uintptr_t)frame;
}

/* Left by a shim on its way to a Fortran binding or another tool. It is never cleared, so it speaks
   of a call in progress only while the stack still reaches down to `stack` and, on x86-64, holds
   `site` there. The shim copies the last three fields from its stub. */
struct mg_shim_site {
    uint64_t stack;
    uint64_t site;
    uint64_t fresh_site; /* the same, until a wrapper takes the site; then 0 */
    const void *callee;  /* the binding's or the tool's function */
    uint16_t call;       /* enum mg_call */
    uint8_t from_fortran;
};

struct mg_context {
    struct mg_shim_site shim; /* it and the next come first, for the shims' assembly */
    struct mg_frame *frame;   /* null outside MPI and in user callbacks: this is the depth guard */
    struct mg_recorder *recorder;  /* the back end's; null while its calls need the slow entry */
    struct mg_cache_entry *latest; /* of the latest call that a fast wrapper can repeat, or null */
};

extern MG_EXPORT MG_THREAD_LOCAL struct mg_context mg_context;
