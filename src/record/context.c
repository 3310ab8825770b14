/* The storage of each thread's context. Application thread. */
#include "record/context.h"

MG_THREAD_LOCAL struct mg_context mg_context;
