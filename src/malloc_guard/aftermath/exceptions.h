/* What became of the std::bad_alloc that a refusal threw. Signal handler, on the dying thread. */
#pragma once

#include "record/memory.h"

/* Whether operator new threw for this refusal, and the program has left the catch block since. */
bool mg_exception_was_handled(const struct mg_refusal *refusal);
