/* Everything that the generated wrappers use. */
#pragma once

#include "interpose/cache/fast_calls.h"
#include "interpose/entry/filters.h"
#include "interpose/handlers/handlers.h"
