/* Takes the sole thread's privilege away, as a biased lock is revoked. Application thread.

   The sole thread pays for no fence. The second one makes up for that with membarrier(2), which
   runs a fence on every processor that is running a thread of the process. */
#include "interpose/cache/sole_thread.h"

#include "base/clock.h"
#include "calls/calls.h"
#include "interpose/objects/recorder.h"

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The commands of membarrier(2), which older kernel headers lack. */
enum { QUERY = 0, FENCE = 1 << 3, REGISTER = 1 << 4 };

/* The sole thread needs a few instructions, unless a debugger or a signal handler holds it. */
enum { PATIENCE_MS = 1000, PAUSE_NS = 50000 };

MG_HOT_DATA bool mg_sole_thread_has_ended;

static bool may_overlap;

static long membarrier(int command)
{
    return syscall(SYS_membarrier, command, 0, 0);
}

void mg_sole_thread_allow_overlap(void)
{
    int saved_errno = errno;

    /* ThreadSanitizer does not know this way of ordering. */
    long commands = MG_UNDER_TSAN ? 0 : membarrier(QUERY);

    if (commands < 0 || !(commands & FENCE))
        __atomic_store_n(&mg_sole_thread_has_ended, true, __ATOMIC_RELAXED);
    __atomic_store_n(&may_overlap, true, __ATOMIC_RELAXED);
    errno = saved_errno;
}

/* `progress` is the thread's from after the fence. */
static bool may_store_plainly(const struct mg_recorder *sole, uint64_t progress)
{
    const struct mg_frame *frame = __atomic_load_n(&sole->context->frame, __ATOMIC_RELAXED);

    return progress % 2 == 0 &&
           progress == __atomic_load_n(&sole->published->progress, __ATOMIC_RELAXED) &&
           mg_cache_owns(&sole->cache, frame) &&
           __atomic_load_n(&frame->call, __ATOMIC_RELAXED) != MG_CALL_Iprobe;
}

static bool await_plain_stores(const struct mg_recorder *sole)
{
    if (membarrier(REGISTER) != 0 || membarrier(FENCE) != 0)
        return false;
    uint64_t progress = __atomic_load_n(&sole->published->progress, __ATOMIC_RELAXED);
    uint64_t deadline_ms = mg_clock_ms() + PATIENCE_MS;

    while (may_store_plainly(sole, progress)) {
        if (mg_clock_ms() > deadline_ms)
            return false;

        /* libc's nanosleep would let the thread be cancelled. */
        syscall(SYS_nanosleep, &(struct timespec){ .tv_nsec = PAUSE_NS }, NULL);
    }
    return membarrier(FENCE) == 0;
}

void mg_sole_thread_end(const struct mg_recorder *sole)
{
    int saved_errno = errno;

    if (!__atomic_exchange_n(&mg_sole_thread_has_ended, true, __ATOMIC_SEQ_CST) &&
        __atomic_load_n(&may_overlap, __ATOMIC_RELAXED) && !await_plain_stores(sole))
        mg_record_add_gap(MG_GAP_CALLS);
    errno = saved_errno;
}
