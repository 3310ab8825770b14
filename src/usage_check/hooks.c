/* Adapts the wrappers' hooks to mg_usage_intercept. Application thread. */
#include "interpose/entry.h"
#include "usage_check/usage_check.h"

void mg_usage_install(void)
{
}

void mg_usage_before(const struct mg_frame *frame)
{
    struct mg_active *active = (struct mg_active *)frame;

    active->next = mg_usage_intercept(frame->call, active->next);
}

void mg_usage_after(const struct mg_frame *frame, int result)
{
    (void)frame, (void)result;
}
