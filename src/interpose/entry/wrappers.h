/* Everything that the generated wrappers use. */
#ifndef MG_INTERPOSE_ENTRY_WRAPPERS_H
#define MG_INTERPOSE_ENTRY_WRAPPERS_H

#include "interpose/cache/fast_calls.h"
#include "interpose/entry/filters.h"
#include "interpose/handlers/collectives.h"
#include "interpose/handlers/completion.h"
#include "interpose/handlers/handlers.h"

#endif
