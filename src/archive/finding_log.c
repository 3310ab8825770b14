/* The finding log: what has been reported of a job so far. Monitor or offline. */
#include "archive/finding_log.h"

#include "base/hash.h"

#include <errno.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

enum { FORMAT = 1, MOST_RESOLVED = 8, MOST_ENTRIES = 4096 };

#define KEY_MASK (UINT64_MAX >> 1) /* JSON's integers are signed */

bool mg_keys_have(const struct mg_keys *keys, uint64_t key)
{
    MG_EACH (known, keys->all)
        if (*known == key)
            return true;
    return false;
}

void mg_keys_add(struct mg_arena *arena, struct mg_keys *keys, uint64_t key)
{
    if (!mg_keys_have(keys, key))
        *MG_PUSH(arena, keys->all) = key;
}

static uint64_t hash_ranks(uint64_t hash, const struct mg_rankset *ranks)
{
    return mg_hash_bytes(hash, ranks->spans.items, ranks->spans.count * sizeof *ranks->spans.items);
}

uint64_t mg_finding_key(const struct mg_finding *finding)
{
    uint64_t key = mg_hash_extend(finding->kind, finding->severity);
    if (mg_finding_is(finding, MG_KIND_HANG))
        return hash_ranks(key, &finding->culprits) & KEY_MASK;

    /* The minority's site comes first, and that can change as more ranks arrive. So a symmetric
       finding is identified by its highest location. Where the paths parted may be unknown at
       first. */
    uint64_t location = finding->sites.count ? finding->sites.items[0].location : 0;
    MG_EACH (site, finding->sites)
        if (mg_finding_is(finding, MG_KIND_SYMMETRIC) && !finding->check &&
            site->role < MG_SITE_PARTING && site->location > location)
            location = site->location;
    if (finding->check)
        key = mg_hash_bytes(key, finding->check, strlen(finding->check));
    return mg_hash_extend(key, location) & KEY_MASK;
}

uint64_t mg_finding_fingerprint(const struct mg_finding *finding)
{
    uint64_t key = mg_finding_key(finding);
    return mg_finding_is(finding, MG_KIND_HANG) ? hash_ranks(key, &finding->victims) & KEY_MASK
                                                : key;
}

struct mg_finding_log_entry *mg_finding_log_find(const struct mg_finding_log *log, uint64_t key)
{
    MG_EACH (entry, log->entries)
        if (entry->key == key && !entry->resolved)
            return entry;
    return NULL;
}

bool mg_finding_log_has_open(const struct mg_finding_log *log, unsigned traits)
{
    MG_EACH (entry, log->entries)
        if ((mg_kinds[entry->kind].traits & traits) && !entry->resolved)
            return true;
    return false;
}

bool mg_finding_log_is_decided(const struct mg_finding_log *log)
{
    return log->closed || mg_finding_log_has_open(log, MG_KIND_HANG);
}

bool mg_finding_log_uses_round(const struct mg_finding_log *log, const char *round)
{
    MG_EACH (entry, log->entries)
        if (!strcmp(entry->round, round))
            return true;
    return log->round && !strcmp(log->round, round);
}

/* For an unresolved entry that the latest round did not find again. */
static bool is_superseded(const struct mg_finding_log_entry *entry,
                          const struct mg_findings *findings)
{
    unsigned traits = mg_kinds[entry->kind].traits;
    if (traits & MG_KIND_MAY_CLEAR)
        return mg_findings_have(findings, MG_KIND_HANG | MG_KIND_ENDS_JOB);
    return mg_findings_have(findings, traits & MG_KIND_PROVEN);
}

static void drop_stale_entries(struct mg_finding_log *log, const struct mg_findings *findings)
{
    size_t resolved = 0, kept = 0;
    MG_EACH (entry, log->entries)
        resolved += entry->resolved;
    MG_EACH (entry, log->entries) {
        bool stale = entry->resolved ? resolved-- > MOST_RESOLVED
                                     : entry->round != log->round && is_superseded(entry, findings);
        if (!stale)
            log->entries.items[kept++] = *entry;
    }
    log->entries.count = kept;
}

void mg_finding_log_enter(struct mg_finding_log *log, const struct mg_findings *findings,
                          const char *round)
{
    log->round = mg_arena_printf(&log->arena, "%s", round);
    MG_EACH (finding, findings->all) {
        uint64_t key = mg_finding_key(finding);
        struct mg_finding_log_entry *entry = mg_finding_log_find(log, key);
        if (!entry) {
            entry = MG_PUSH(&log->arena, log->entries);
            entry->key = key;
            entry->kind = finding->kind;
            entry->summary = mg_arena_printf(&log->arena, "%s", finding->summary);
        }
        entry->round = log->round;
        entry->waiters = (struct mg_rankset){ 0 };
        if (mg_finding_is(finding, MG_KIND_MAY_CLEAR))
            mg_rankset_add_all(&log->arena, &entry->waiters,
                               finding->victims.spans.count ? &finding->victims
                                                            : &finding->culprits);
    }
    drop_stale_entries(log, findings);
}

/* A summary may hold any bytes, but JSON takes only UTF-8. So the bytes are read as Latin-1. */
static json_t *encode_bytes(struct mg_arena *arena, const char *text)
{
    char *wide = MG_NEW(arena, char, 2 * strlen(text) + 1), *out = wide;
    for (const unsigned char *byte = (const unsigned char *)text; *byte; byte++) {
        if (*byte >= 0x80)
            *out++ = (char)(0xc0 | *byte >> 6);
        *out++ = (char)(*byte >= 0x80 ? *byte & 0xbf : *byte);
    }
    return json_string(wide);
}

static const char *decode_bytes(struct mg_arena *arena, const char *wide)
{
    char *text = MG_NEW(arena, char, strlen(wide) + 1), *out = text;
    for (const unsigned char *byte = (const unsigned char *)wide; *byte; byte++) {
        bool pair = *byte >= 0x80 && byte[1];
        *out++ = (char)(pair ? *byte << 6 | (byte[1] & 0x3f) : *byte);
        byte += pair;
    }
    return text;
}

static json_t *encode_keys(const struct mg_keys *keys)
{
    json_t *array = json_array();
    MG_EACH (key, keys->all)
        json_array_append_new(array, json_integer((json_int_t)*key));
    return array;
}

static json_t *encode_entry(struct mg_arena *arena, const struct mg_finding_log_entry *entry)
{
    json_t *waiters = json_array();
    MG_EACH (span, entry->waiters.spans)
        json_array_append_new(waiters, json_pack("[ii]", span->first, span->last));
    return json_pack("{sI sI ss sb ss so so}", "lasted_ms", (json_int_t)entry->lasted_ms, "key",
                     (json_int_t)entry->key, "kind", mg_kinds[entry->kind].name, "resolved",
                     entry->resolved, "round", entry->round, "summary",
                     encode_bytes(arena, entry->summary), "waiters", waiters);
}

int mg_finding_log_write(const struct mg_finding_log *log, struct mg_store *store)
{
    struct mg_arena scratch = { 0 };
    json_t *entries = json_array();
    MG_EACH (entry, log->entries)
        json_array_append_new(entries, encode_entry(&scratch, entry));
    json_t *root = json_pack("{si ss sb sb so so so}", "format", FORMAT, "round", log->round,
                             "closed", log->closed, "abort", log->abort, "entries", entries,
                             "hang_signs", encode_keys(&log->hang_fingerprints), "other_signs",
                             encode_keys(&log->other_fingerprints));
    char *text = root ? json_dumps(root, JSON_COMPACT) : NULL;
    int error = text
                    ? mg_store_write(store, MG_FINDING_LOG_FILE,
                                     (struct mg_bytes){ text, strlen(text) }, MG_STORE_MAKE_FOLDERS)
                    : ENOMEM;
    free(text);
    json_decref(root);
    mg_arena_free(&scratch);
    return error;
}

static bool is_round_name(const char *name)
{
    return *name && strlen(name) < 32 &&
           !name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-")];
}

static bool decode_entry(struct mg_finding_log *log, json_t *object)
{
    json_int_t key, lasted_ms;
    int resolved;
    const char *kind, *round, *summary;
    json_t *waiters;
    if (json_unpack(object, "{sI sI ss sb ss ss so}", "lasted_ms", &lasted_ms, "key", &key, "kind",
                    &kind, "resolved", &resolved, "round", &round, "summary", &summary, "waiters",
                    &waiters) != 0 ||
        !is_round_name(round))
        return false;
    struct mg_finding_log_entry *entry = MG_PUSH(&log->arena, log->entries);
    entry->key = (uint64_t)key;
    entry->resolved = resolved;
    entry->lasted_ms = (uint64_t)lasted_ms;
    entry->round = mg_arena_printf(&log->arena, "%s", round);
    entry->summary = decode_bytes(&log->arena, summary);
    while (entry->kind < MG_FINDING_KINDS && strcmp(kind, mg_kinds[entry->kind].name) != 0)
        entry->kind++;

    int first, last, previous = -1;
    for (size_t i = 0; i < json_array_size(waiters); i++, previous = last) {
        if (json_unpack(json_array_get(waiters, i), "[ii]", &first, &last) != 0 ||
            first <= previous || last < first || last == INT32_MAX)
            return false;
        mg_rankset_add_span(&log->arena, &entry->waiters, first, last);
    }
    return entry->kind < MG_FINDING_KINDS;
}

static void decode_keys(struct mg_arena *arena, struct mg_keys *keys, const json_t *array)
{
    for (size_t i = 0; i < json_array_size(array); i++)
        *MG_PUSH(arena, keys->all) = (uint64_t)json_integer_value(json_array_get(array, i));
}

static bool decode(struct mg_finding_log *log, json_t *root)
{
    int format, closed, abort;
    const char *round;
    json_t *entries;
    if (json_unpack(root, "{si ss sb sb so}", "format", &format, "round", &round, "closed", &closed,
                    "abort", &abort, "entries", &entries) != 0 ||
        format != FORMAT || !is_round_name(round) || json_array_size(entries) > MOST_ENTRIES)
        return false;
    log->round = mg_arena_printf(&log->arena, "%s", round);
    log->closed = closed;
    log->abort = abort;
    decode_keys(&log->arena, &log->hang_fingerprints, json_object_get(root, "hang_signs"));
    decode_keys(&log->arena, &log->other_fingerprints, json_object_get(root, "other_signs"));
    for (size_t i = 0; i < json_array_size(entries); i++)
        if (!decode_entry(log, json_array_get(entries, i)))
            return false;
    return true;
}

int mg_finding_log_read(struct mg_finding_log *log, struct mg_store *store)
{
    struct mg_bytes contents;
    int error = mg_store_read(store, MG_FINDING_LOG_FILE, &contents);
    if (error)
        return error;
    json_t *root = json_loadb(contents.data, contents.count, 0, NULL);
    free(contents.data);
    struct mg_finding_log stored = { 0 };
    bool valid = root && decode(&stored, root);
    json_decref(root);
    mg_arena_free(valid ? &log->arena : &stored.arena);
    if (valid)
        *log = stored;
    return valid ? 0 : EBADMSG;
}
