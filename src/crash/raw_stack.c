/* The stack of a healthy thread, from the compiler's unwinder. Application thread, also in malloc.

   libunwind will not do here: it checks addresses by writing to a pipe, whose descriptor the
   program may since have closed and used for a file of its own. */
#include "crash/crash.h"

#include <errno.h>
#include <unwind.h>

struct collector {
    uint64_t *frames;
    size_t count, most;
    bool begun;
};

static _Unwind_Reason_Code collect(struct _Unwind_Context *frame, void *argument)
{
    struct collector *collector = argument;
    int interrupted = 0;
    uint64_t address = _Unwind_GetIPInfo(frame, &interrupted);
    if (!address || collector->count == collector->most)
        return _URC_END_OF_STACK;
    if (collector->begun)
        collector->frames[collector->count++] = address + (interrupted != 0);
    collector->begun = true;
    return _URC_NO_REASON;
}

MG_NOINLINE size_t mg_crash_unwind(uint64_t *frames, size_t most)
{
    int saved_errno = errno;
    struct collector collector = { .frames = frames, .most = most };
    _Unwind_Backtrace(collect, &collector);
    errno = saved_errno;
    return collector.count;
}
