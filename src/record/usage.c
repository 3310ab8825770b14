/* The reader's side of a rank's usage findings. Monitor or offline. */
#include "record/usage.h"

bool mg_usage_is_used(const struct mg_usage *usage)
{
    return usage->used != 0;
}

void mg_usage_sanitize(struct mg_usage *usage)
{
    usage->used = usage->used != 0;
}

void mg_usage_locate(struct mg_usage *usage, mg_locate_fn *locate, void *context)
{
    (void)usage;
    (void)locate;
    (void)context;
}
