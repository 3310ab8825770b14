/* A rank's requests to its monitor: it writes one into its record, rings the bell, and waits for
   the answer. Runs in the rank; async-signal-safe. */
#include "base/clock.h"
#include "rank/membership.h"
#include "rank/rank.h"
#include "record/segment.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { SLICE_MS = 100, HANDSHAKE_WAIT_MS = 10000, BOUND_WAIT_MS = 120000 };

/* Returns false if the word still holds `seen` at the deadline, or there is no monitor to change
 * it. */
static bool await_change(uint32_t *word, uint32_t seen, uint64_t deadline_ms)
{
    while (__atomic_load_n(word, __ATOMIC_ACQUIRE) == seen) {
        uint64_t now_ms = mg_clock_ms();
        if (now_ms >= deadline_ms || !mg_segment_has_monitor(mg_rank_segment()))
            return false;
        struct timespec slice = { 0, (long)mg_clamp(deadline_ms - now_ms, 0, SLICE_MS) * 1000000 };
        syscall(SYS_futex, word, FUTEX_WAIT, seen, &slice, NULL, 0);
    }
    return true;
}

static bool await_service(uint32_t *served, uint32_t ticket, uint32_t wait_ms)
{
    for (uint64_t deadline_ms = mg_clock_ms() + wait_ms;;) {
        uint32_t seen = __atomic_load_n(served, __ATOMIC_ACQUIRE);
        if ((int32_t)(seen - ticket) >= 0)
            return true;
        if (!await_change(served, seen, deadline_ms))
            return false;
    }
}

static bool ask_monitor(uint32_t *asked, uint32_t *served, uint32_t wait_ms)
{
    if (!mg_rank_is_this_process())
        return false;
    int saved_errno = errno;
    uint32_t ticket = __atomic_add_fetch(asked, 1, __ATOMIC_SEQ_CST);
    mg_segment_ring(mg_rank_segment(), MG_RING_ALERT);
    bool is_served = await_service(served, ticket, wait_ms);
    errno = saved_errno;
    return is_served;
}

bool mg_rank_alert(uint32_t wait_ms)
{
    struct mg_record *record = mg_rank_record();
    return record && ask_monitor(&record->header.alerts, &record->header.alerts_served, wait_ms);
}

bool mg_rank_inquire(uint32_t wait_ms)
{
    struct mg_record *record = mg_rank_record();
    return record && ask_monitor(&record->inquiry.asked, &record->inquiry.answered, wait_ms);
}

bool mg_rank_handshake(void)
{
    struct mg_record *record = mg_rank_record();
    if (!record)
        return false;
    int saved_errno = errno;
    uint32_t *word = &record->header.handshake, state = MG_HANDSHAKE_ASKED;
    __atomic_store_n(word, state, __ATOMIC_SEQ_CST);
    mg_segment_ring(mg_rank_segment(), MG_RING_ALERT);
    await_change(word, MG_HANDSHAKE_ASKED, mg_clock_ms() + HANDSHAKE_WAIT_MS);
    if (!__atomic_compare_exchange_n(word, &state, MG_HANDSHAKE_INCOMPLETE, false, __ATOMIC_SEQ_CST,
                                     __ATOMIC_SEQ_CST))
        await_change(word, MG_HANDSHAKE_BOUND, mg_clock_ms() + BOUND_WAIT_MS);
    errno = saved_errno;
    return __atomic_load_n(word, __ATOMIC_ACQUIRE) == MG_HANDSHAKE_COMPLETE;
}
