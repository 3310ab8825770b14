/* Which MPI call a thread is in, in the thread's own memory. The stubs, the back end, the allocator
   and the crash handler all read it. Application thread or signal handler. */
#ifndef MG_RECORD_CONTEXT_H
#define MG_RECORD_CONTEXT_H

#include "base/compiler.h"

#include <stdint.h>

/* The application's call in progress, on the wrapper's stack. */
struct mg_frame {
    uint64_t site;        /* return address in the application, also for a Fortran call */
    const uint64_t *args; /* as mg_call_params lists them; integers are sign-extended */
    uint16_t call;        /* enum mg_call */
    uint8_t from_fortran;
    uint8_t slow; /* the wrapper must leave by its slow path */
};

/* Left by a Fortran shim on its way to the binding. It is never cleared, so it speaks of a call in
   progress only while the stack still reaches down to `stack` and, on x86-64, holds `site` there.
 */
struct mg_note {
    uint64_t site;
    uint64_t stack;
    uint32_t stub;  /* see mg_stub_call and mg_stub_name */
    uint32_t fresh; /* no wrapper has taken it yet */
};

struct mg_context {
    struct mg_note note;    /* it and the next come first, for the stubs' assembly */
    uint32_t via_tool;      /* the call came by an MPI_ name that a later PMPI tool also defines */
    struct mg_frame *frame; /* null outside MPI and in user callbacks: this is the depth guard */
    struct mg_recorder *recorder; /* the back end's; null while its calls need the slow entry */
};

extern MG_EXPORT MG_THREAD_LOCAL struct mg_context mg_context;

#endif
