/* Everything that the generated wrappers use. */
#ifndef MG_INTERPOSE_WRAPPERS_H
#define MG_INTERPOSE_WRAPPERS_H

#include "interpose/collectives.h"
#include "interpose/completion.h"
#include "interpose/filters.h"
#include "interpose/handlers.h"
#include "interpose/repeats.h"

#endif
