/* What a report says about each usage check besides the fault itself. Monitor or offline. */
#pragma once

#include "record/usage.h"

struct mg_usage_advice {
    const char *other; /* introduces the call at the second line: "freed by" */
    const char *fix;
};

extern const struct mg_usage_advice mg_usage_advice[MG_USAGE_CHECKS];
