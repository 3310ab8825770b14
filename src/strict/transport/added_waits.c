/* Shows an added wait to the monitor, and decides when it is over. Application thread. */
#include "strict/transport/added_waits.h"

#include "base/clock.h"
#include "interpose/objects/recorder.h"
#include "rank/rank.h"

enum {
    PATIENCE_MS = 10000, /* several times what the monitor needs for a proof */
    POLLS_PER_CLOCK_READING = 32,
    LINGER_NS = 400 * 1000 * 1000,
};

static uint64_t patience_ms = PATIENCE_MS;

/* The monitor of the other job would take the wait for a stall, so it must end well within the
   timeout. */
void mg_added_wait_note_outsiders(void)
{
    __atomic_store_n(&patience_ms, mg_clamp(mg_rank_options()->timeout_ms / 4, 0, PATIENCE_MS),
                     __ATOMIC_RELAXED);
}

/* Reads the monitor's release. A proof counts only for the same call that the monitor saw. */
static enum mg_release understand(uint32_t word)
{
    const struct mg_recorder *recorder = mg_recorder_get();

    for (enum mg_release release = MG_RELEASE_PROVEN; release > MG_RELEASE_UNPROVEN; release--)
        if (recorder && word == mg_release_word(recorder->published->progress, release))
            return release;
    return MG_RELEASE_UNPROVEN;
}

void mg_added_wait_look(struct mg_added_wait *added_wait)
{
    uint32_t word = mg_record ? __atomic_load_n(&mg_record->header.releases, __ATOMIC_RELAXED) : 0;

    if (added_wait->polls == MG_ADDED_WAIT_QUIET_POLLS) {
        added_wait->word = word;
        if (mg_record)
            __atomic_add_fetch(&mg_record->usage.held, 1, __ATOMIC_SEQ_CST);
    } else if (word != added_wait->word) {
        added_wait->release = understand(word);
    } else if (added_wait->polls % POLLS_PER_CLOCK_READING == 0) {
        uint64_t now_ms = mg_clock_ms();

        added_wait->since_ms = added_wait->since_ms ? added_wait->since_ms : now_ms;
        if (now_ms - added_wait->since_ms >= __atomic_load_n(&patience_ms, __ATOMIC_RELAXED))
            added_wait->release = MG_RELEASE_UNPROVEN;
    }
}

/* The rank leaves its call and enters it again while the added wait is still shown. So the monitor
   never counts the time of an added wait as the program's own. */
void mg_added_wait_withdraw(const struct mg_added_wait *added_wait)
{
    struct mg_suspended call;

    /* Going on at once would free the others in the cycle before they had been told, and they would
       not report their part in it. */
    if (added_wait->release > MG_RELEASE_UNPROVEN)
        nanosleep(&(struct timespec){ .tv_nsec = LINGER_NS }, NULL);
    if (added_wait->release) {
        mg_recorder_suspend(&call);
        mg_recorder_resume(&call);
    }
    if (mg_record)
        __atomic_sub_fetch(&mg_record->usage.held, 1, __ATOMIC_SEQ_CST);
}
