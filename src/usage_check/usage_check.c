/* Hands each call to the checks that concern it. Application thread. */
#include "usage_check/usage_check.h"

#include "usage_check/faults.h"

void mg_usage_install(void)
{
}

void mg_usage_before(const struct mg_frame *frame)
{
    (void)frame;
}

void mg_usage_after(const struct mg_frame *frame, int result)
{
    (void)frame;
    (void)result;
}
