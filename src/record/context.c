/* The storage of each thread's context. Application thread. */
#include "record/context.h"

#include "record/stub_assembly.h"

#include <stddef.h>

#define CHECK_OFFSET(field, offset)                                                                \
    _Static_assert(offsetof(struct mg_context, field) == (offset), "the stubs need " #field)

CHECK_OFFSET(note.site, MG_CONTEXT_NOTE_SITE);
CHECK_OFFSET(note.stack, MG_CONTEXT_NOTE_STACK);
CHECK_OFFSET(note.call, MG_CONTEXT_NOTE_CALL);
CHECK_OFFSET(note.fresh_site, MG_CONTEXT_NOTE_FRESH);
CHECK_OFFSET(note.callee, MG_CONTEXT_NOTE_CALLEE);
CHECK_OFFSET(frame, MG_CONTEXT_FRAME);

MG_THREAD_LOCAL struct mg_context mg_context;
