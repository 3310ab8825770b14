/* The storage of each thread's context. Application thread. */
#include "rank/context.h"

#include "rank/stub_assembly.h"

#include <stddef.h>

#define CHECK_OFFSET(field, offset)                                                                \
    _Static_assert(offsetof(struct mg_context, field) == (offset), "the stubs need " #field)

CHECK_OFFSET(shim.site, MG_CONTEXT_SHIM_SITE);
CHECK_OFFSET(shim.stack, MG_CONTEXT_SHIM_STACK);
CHECK_OFFSET(shim.call, MG_CONTEXT_SHIM_CALL);
CHECK_OFFSET(shim.fresh_site, MG_CONTEXT_SHIM_FRESH);
CHECK_OFFSET(shim.callee, MG_CONTEXT_SHIM_CALLEE);
CHECK_OFFSET(frame, MG_CONTEXT_FRAME);

MG_THREAD_LOCAL struct mg_context mg_context;
