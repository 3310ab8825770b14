/* What a report says about each usage check besides the fault itself. Monitor or offline. */
#ifndef MG_VERDICT_USAGE_ADVICE_H
#define MG_VERDICT_USAGE_ADVICE_H

#include "record/usage.h"

struct mg_usage_advice {
    const char *other; /* introduces the call at the second line: "freed by" */
    const char *fix;
};

extern const struct mg_usage_advice mg_usage_advice[MG_USAGE_CHECKS];

#endif
