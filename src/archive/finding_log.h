/* The finding log: what has been reported of a job so far. Monitor or offline.

   Findings are not stored, only the snapshots of each round that had one. The log, ledger.json in
   the report folder, names those rounds and says which findings are resolved. From it, any host and
   later the command can build the same report. */
#pragma once

#include "archive/archive.h"
#include "archive/store.h"

struct mg_finding_log_entry {
    uint64_t key; /* mg_finding_key */
    enum mg_finding_kind kind;
    bool resolved;
    uint64_t lasted_ms;        /* how long a resolved stall went on after `round` */
    const char *round;         /* the latest in which it was found */
    const char *summary;       /* as it was printed */
    struct mg_rankset waiters; /* a stall is resolved when these go on */
};

struct mg_keys {
    MG_LIST(uint64_t) all;
};

/* All zero is an empty log. */
struct mg_finding_log {
    struct mg_arena arena;
    const char *round; /* that the report shows; null before the first */
    bool closed;       /* the job has failed, and nothing further is reported */
    bool abort;        /* every host is to end its ranks */
    MG_LIST(struct mg_finding_log_entry) entries;

    /* The findings that have been looked into, fingerprinted before symbols were added. */
    struct mg_keys hang_fingerprints, other_fingerprints;
};

/* Replaces the log with the stored one. On failure it returns an errno value and changes
   nothing. */
int mg_finding_log_read(struct mg_finding_log *log, struct mg_store *store);
int mg_finding_log_write(const struct mg_finding_log *log, struct mg_store *store);

/* The unresolved entry with this key, or null. */
struct mg_finding_log_entry *mg_finding_log_find(const struct mg_finding_log *log, uint64_t key);

/* Whether the kind of an unresolved entry has one of the traits. */
bool mg_finding_log_has_open(const struct mg_finding_log *log, unsigned traits);

/* Whether the log holds a failure or a hang, which says more than a snapshot of the job's end. */
bool mg_finding_log_is_decided(const struct mg_finding_log *log);

bool mg_finding_log_uses_round(const struct mg_finding_log *log, const char *round);

/* Enters the findings of a round, and drops what they supersede. */
void mg_finding_log_enter(struct mg_finding_log *log, const struct mg_findings *findings,
                          const char *round);

/* The same for one fault however long it has lasted and however many ranks it has reached. */
uint64_t mg_finding_key(const struct mg_finding *finding);

/* Like the key, but it also changes when more ranks join a hang, so that the report is updated. */
uint64_t mg_finding_fingerprint(const struct mg_finding *finding);

bool mg_keys_have(const struct mg_keys *keys, uint64_t key);
void mg_keys_add(struct mg_arena *arena, struct mg_keys *keys, uint64_t key);
