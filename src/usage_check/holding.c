/* Shows an added wait to the monitor, and decides when it is over. Application thread. */
#include "usage_check/holding.h"

#include "interpose/recorder.h"
#include "record/clock.h"
#include "record/session.h"

enum {
    PATIENCE_MS = 10000, /* several times what the monitor needs for a proof */
    TURNS_PER_CLOCK_READING = 32,
    LINGER_NS = 400 * 1000 * 1000,
};

static uint64_t patience_ms = PATIENCE_MS;

/* Their monitor would take the wait for a stall, so it must end well within the timeout. */
void mg_holding_note_outsiders(void)
{
    __atomic_store_n(&patience_ms, mg_clamp(mg_session_options()->timeout_ms / 4, 0, PATIENCE_MS),
                     __ATOMIC_RELAXED);
}

/* A proof counts only for the very call that the monitor saw. */
static enum mg_release understand(uint32_t word)
{
    const struct mg_recorder *recorder = mg_recorder_get();

    for (enum mg_release release = MG_RELEASE_PROVEN; release > MG_RELEASE_UNPROVEN; release--)
        if (recorder && word == mg_release_word(recorder->shown->progress, release))
            return release;
    return MG_RELEASE_UNPROVEN;
}

void mg_holding_look(struct mg_holding *holding)
{
    uint32_t word = mg_record ? __atomic_load_n(&mg_record->header.releases, __ATOMIC_RELAXED) : 0;

    if (holding->turns == MG_HOLDING_QUIET_TURNS) {
        holding->word = word;
        if (mg_record)
            __atomic_add_fetch(&mg_record->usage.held, 1, __ATOMIC_SEQ_CST);
    } else if (word != holding->word) {
        holding->release = understand(word);
    } else if (holding->turns % TURNS_PER_CLOCK_READING == 0) {
        uint64_t now_ms = mg_clock_ms();

        holding->since_ms = holding->since_ms ? holding->since_ms : now_ms;
        if (now_ms - holding->since_ms >= __atomic_load_n(&patience_ms, __ATOMIC_RELAXED))
            holding->release = MG_RELEASE_UNPROVEN;
    }
}

/* The rank leaves its call and enters it anew while it is still shown as held. So the monitor never
   sees the time of an added wait as the program's own. */
void mg_holding_withdraw(const struct mg_holding *holding)
{
    struct mg_suspended call;

    /* Going on at once would free the others in the cycle before they had been told, and they would
       not report their part in it. */
    if (holding->release > MG_RELEASE_UNPROVEN)
        nanosleep(&(struct timespec){ .tv_nsec = LINGER_NS }, NULL);
    if (holding->release) {
        mg_recorder_suspend(&call);
        mg_recorder_resume(&call);
    }
    if (mg_record)
        __atomic_sub_fetch(&mg_record->usage.held, 1, __ATOMIC_SEQ_CST);
}
