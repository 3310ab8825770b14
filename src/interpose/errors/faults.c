/* Keeps the record's list of faults, and tells the monitor of new ones. Application thread. */
#include "interpose/errors/faults.h"

#include "interpose/entry/hooks.h"
#include "rank/rank.h"

#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>

enum {
    /* MPI may end the job over the same fault, so the rank waits until it has been reported. */
    ERROR_WAIT_MS = 5000,

    /* Warnings and notices leave the rest of the entries to errors. */
    MOST_MILD_ENTRIES = MG_USAGE_ENTRIES / 2,

    /* A helper may have many callers. Further ones are counted with the last of these. */
    MOST_PATHS_PER_LINE = 3,
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static uint64_t keys[MG_USAGE_ENTRIES], sites[MG_USAGE_ENTRIES];
static uint32_t used, mild_entries;
static MG_THREAD_LOCAL bool in_batch, batch_has_news;

static bool is_mild(const struct mg_fault *fault)
{
    return !mg_usage_is_error(fault->check, fault->flags);
}

static uint64_t key_of(const struct mg_fault *fault)
{
    uint64_t line = mg_site_address(&mg_rank_record()->paths, fault->at.site);
    uint64_t key = mg_hash_extend(line, (uint64_t)fault->check << 16 | fault->at.call);

    return mg_hash_extend(key, fault->variant);
}

/* Returns null if the fault has only been counted. */
static struct mg_usage_entry *claim_entry(struct mg_usage *usage, const struct mg_fault *fault)
{
    uint64_t key = key_of(fault);

    for (uint32_t i = 0, paths = 0; i < used; i++) {
        if (keys[i] == key && (sites[i] == fault->at.site || ++paths == MOST_PATHS_PER_LINE)) {
            usage->entries[i].count++;
            return NULL;
        }
    }
    if (used == MG_USAGE_ENTRIES || (is_mild(fault) && mild_entries == MOST_MILD_ENTRIES)) {
        usage->lost++;
        return NULL;
    }
    mild_entries += is_mild(fault);
    keys[used] = key;
    sites[used] = fault->at.site;
    return &usage->entries[used++];
}

static MG_PRINTF(3, 0) bool write_entry(struct mg_usage *usage, const struct mg_fault *fault,
                                        const char *format, va_list values)
{
    pthread_mutex_lock(&mutex);
    struct mg_usage_entry *entry = claim_entry(usage, fault);

    if (entry) {
        mg_rank_note_modules();
        *entry = (struct mg_usage_entry){
            .site = fault->at.site,
            .other_site = fault->other.site,
            .count = 1,
            .at_ns = mg_death_now_ns(),
            .flags = fault->flags,
            .peer_world_rank = fault->has_peer ? fault->peer_world_rank : -1,
            .call = (uint16_t)fault->at.call,
            .other_call = (uint16_t)fault->other.call,
        };
        (void)vsnprintf(entry->text, sizeof entry->text, format, values);
        __atomic_store_n(&entry->check, fault->check, __ATOMIC_RELEASE);
        __atomic_store_n(&usage->used, used, __ATOMIC_RELEASE);
    }
    pthread_mutex_unlock(&mutex);
    return entry != NULL;
}

/* Where two ranks disagree, either call may be the one that cannot be changed. */
static bool is_silenced(const struct mg_fault *fault)
{
    return fault->silenced_by_peer >> fault->check & 1 ||
           mg_hooks.is_suppressed(fault->at.site, fault->check) ||
           (fault->has_peer && fault->other.site &&
            mg_hooks.is_suppressed(fault->other.site, fault->check));
}

void mg_fault_report(const struct mg_fault *reported, const char *format, ...)
{
    struct mg_fault copy = *reported, *fault = &copy;

    /* The hang analysis finds mismatches too, so the record must say that this one is silenced. */
    if (!(fault->flags & MG_USAGE_SILENCED) && is_silenced(fault)) {
        if (fault->check != MG_USAGE_COLLECTIVE_MISMATCH)
            return;
        fault->flags |= MG_USAGE_SILENCED;
    }
    int saved_errno = errno;
    struct mg_record *record = mg_rank_open();
    va_list values;

    va_start(values, format);
    bool is_new = record && write_entry(&record->usage, fault, format, values);
    va_end(values);

    if (is_new && in_batch)
        batch_has_news = true;
    else if (is_new)
        mg_rank_alert(is_mild(fault) ? 0 : ERROR_WAIT_MS);
    errno = saved_errno;
}

void mg_faults_begin_batch(void)
{
    in_batch = true;
}

void mg_faults_end_batch(void)
{
    if (batch_has_news)
        mg_rank_alert(ERROR_WAIT_MS);
    in_batch = batch_has_news = false;
}
