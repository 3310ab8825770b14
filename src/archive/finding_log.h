/* What has been reported of a job so far: ledger.json in its report folder. Monitor or offline.

   Findings are never stored, only the snapshots of each round in which one was made. The ledger
   says which rounds those are and what became of their findings, so that any host, and later the
   command, can put the same report together. */
#ifndef MG_ARCHIVE_FINDING_LOG_H
#define MG_ARCHIVE_FINDING_LOG_H

#include "archive/store.h"
#include "findings/findings.h"

#define MG_FINDING_LOG_FILE "ledger.json"
#define MG_ROUND_PREFIX "round-"
#define MG_ROUND_LAST "last" /* what hosts leave unasked as they go */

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

/* All zero is an empty ledger. */
struct mg_finding_log {
    struct mg_arena arena;
    const char *round; /* that the report shows; null before the first */
    bool closed;       /* the job is lost, and what follows is no news */
    bool abort;        /* every host is to end its ranks */
    MG_LIST(struct mg_finding_log_entry) entries;

    /* mg_finding_sign of what has been looked into, as it appears before stacks and symbols. */
    struct mg_keys hang_signs, other_signs;
};

/* Replaces the ledger with the stored one. Returns an errno value, and keeps it, if that fails. */
int mg_finding_log_read(struct mg_finding_log *finding_log, struct mg_store *store);
int mg_finding_log_write(const struct mg_finding_log *finding_log, struct mg_store *store);

/* The unresolved entry with this key, or null. */
struct mg_finding_log_entry *mg_finding_log_find(const struct mg_finding_log *finding_log,
                                                 uint64_t key);

/* Whether the kind of an unresolved entry has one of the traits. */
bool mg_finding_log_has_open(const struct mg_finding_log *finding_log, unsigned traits);

/* Whether its verdict says more than a snapshot of the job's end could. */
bool mg_finding_log_is_decided(const struct mg_finding_log *finding_log);

bool mg_finding_log_uses_round(const struct mg_finding_log *finding_log, const char *round);

/* Enters the findings of a round, and drops what they supersede. */
void mg_finding_log_enter(struct mg_finding_log *finding_log, const struct mg_findings *findings,
                          const char *round);

/* The same for one fault however long it has lasted and however many ranks it has reached. */
uint64_t mg_finding_key(const struct mg_finding *finding);

/* Like the key, but it changes when the report would be worth refreshing. */
uint64_t mg_finding_sign(const struct mg_finding *finding);

bool mg_keys_have(const struct mg_keys *keys, uint64_t key);
void mg_keys_add(struct mg_arena *arena, struct mg_keys *keys, uint64_t key);

#endif
