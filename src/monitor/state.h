/* A running monitor, and the parts that act on it. Monitor only.

   main.c decides when to look; events.c keeps the watch current, also while another part waits;
   inquiry.c decides whether there is news; publish.c prints and stores it; abort.c ends the job;
   exchange.c talks to the other hosts, strict.c to strict ranks, and answers.c to `mpiguard
   status`. */
#ifndef MG_MONITOR_STATE_H
#define MG_MONITOR_STATE_H

#include "archive/finding_log.h"
#include "archive/report.h"
#include "base/options.h"
#include "sampler/launcher.h"
#include "sampler/watch.h"

#define MG_NEVER UINT64_MAX

enum { MG_PROOF_ROUNDS = 2, MG_ROUND_BYTES = 32, MG_REMEMBERED_QUESTIONS = 32 };

/* How much a snapshot holds. */
enum mg_depth { MG_DEPTH_BARE, MG_DEPTH_SYMBOLS, MG_DEPTH_STACKS };

/* Why the monitor looks at the job. */
enum mg_occasion {
    MG_OCCASION_ROUTINE, /* ranks wait, one has something to say, or time has passed */
    MG_OCCASION_DEATH,   /* a rank is dying or dead, so there will be no second chance */
    MG_OCCASION_END,     /* all ranks here have finalized */
};

/* Times in this file are on the job's clock. */
struct mg_hosts {
    bool joined;       /* this host is on the roster */
    bool missed_hosts; /* some on the roster did not answer the latest round */
    bool failed;       /* a round could not be stored or read */
    uint64_t polled_ms;
    uint64_t busy_until_ms; /* another round is likely until then */
    char answered[MG_ROUND_BYTES];
    uint64_t answered_ms;
    uint64_t request_hash, request_since_ms; /* to notice a leader that has died */
};

#define MG_STRICT_FOLDER "strict"

struct mg_strict {
    uint64_t asked_ms; /* when the roll-call began here; 0 before */
    bool voted;
    enum mg_handshake decision;
    uint64_t release_token; /* of the latest release that another host asked for */
};

struct mg_monitor {
    struct mg_arena arena;
    struct mg_options options;
    struct mg_watch watch;
    const char *start_directory;
    const char *author; /* names this monitor's files */
    time_t started_at;

    struct mg_store folder;
    bool rehoused; /* the proper folder has failed, and `folder` is one of this host's own */
    struct mg_finding_log finding_log;
    struct mg_hosts hosts;
    struct mg_strict strict;
    struct mg_inspector *inspector; /* null until needed */
    struct mg_death_order *death_order;

    int epoll_fd, signal_fd;
    int outlet_fd; /* see outlet.h */
    struct mg_launcher launcher;
    uint64_t sampled_ms;
    uint64_t first_death_ms, latest_death_ms; /* not yet looked into; MG_NEVER if there is none */
    uint64_t signalled_ms;                    /* when card->ending_signal came */
    uint64_t aborted_ms;                      /* when it began to end the ranks; 0 before */
    bool left_last_word;                      /* in MG_ROUND_LAST, and perhaps a report on it */

    uint64_t look_ms;     /* when a look is due for a reason other than waiting, or MG_NEVER */
    uint64_t ask_ms;      /* since when a wait has wanted the other hosts asked, or MG_NEVER */
    uint64_t deferred_ms; /* since when news has been held back, or MG_NEVER */
    uint64_t verdict_ms;  /* of this host's snapshot in the latest round that could be reported */
    struct mg_keys signs; /* mg_finding_sign of what this host has seen and looked into */

    uint64_t questions_polled_ms;
    uint64_t questions[MG_REMEMBERED_QUESTIONS]; /* hashes of those answered */
    size_t question_count;
    struct mg_store question_folder;
};

static inline uint64_t mg_monitor_now_ms(const struct mg_monitor *monitor)
{
    return monitor->watch.job_info->clock_ms;
}

static inline bool mg_monitor_is_shared(const struct mg_monitor *monitor)
{
    return monitor->hosts.joined && !monitor->rehoused;
}

/* events.c */

bool mg_events_open(struct mg_monitor *monitor);

/* Returns how many ranks have joined. */
size_t mg_events_adopt(struct mg_monitor *monitor);

/* Waits for up to `most_ms`, or less if something happens or a sample is due, and takes it in. */
void mg_events_wait(struct mg_monitor *monitor, uint64_t most_ms);

/* Lets go of every rank that waits for its alert to be served. */
void mg_events_serve_all(struct mg_monitor *monitor);

/* Whether every rank is gone or has finalized and is leaving. */
bool mg_events_all_ended(const struct mg_monitor *monitor);

/* The longest wait of a living rank here. */
uint64_t mg_events_longest_wait_ms(const struct mg_monitor *monitor);

/* inquiry.c */

struct mg_inspector *mg_inquiry_inspector(struct mg_monitor *monitor);

/* Fills an empty job with this host's ranks. */
void mg_inquiry_capture(struct mg_monitor *monitor, struct mg_job *job, enum mg_depth depth,
                        enum mg_occasion occasion);

/* Whether a rank waits in a call but is not steady yet, so that a proof may still come. */
bool mg_inquiry_has_unsettled_rank(const struct mg_job *job);

/* Looks at this host, and if there is cause at the whole job, and reports what is new. */
void mg_inquiry_look(struct mg_monitor *monitor, enum mg_occasion occasion);

/* publish.c */

/* Prints the findings that are new and stores the report. `round` is null if the account's
   snapshot has yet to be stored. */
void mg_publish_verdict(struct mg_monitor *monitor, struct mg_account *account, const char *round,
                        enum mg_occasion occasion);

/* Marks the stalls whose waiters have gone on as resolved. Returns false if it must be tried again
   because another host is at work on the report. */
bool mg_publish_relief(struct mg_monitor *monitor);

/* Stores a snapshot, and a report without stacks or lines, before anything can go wrong. */
void mg_publish_last_word(struct mg_monitor *monitor);

/* Takes that back, since the job has lived on or another host has made a full report. */
void mg_publish_withdraw(struct mg_monitor *monitor);

/* Reads the ledger that an earlier monitor of this job may have left. */
void mg_publish_recall(struct mg_monitor *monitor);

/* abort.c */

/* Whether MPIGUARD_ON_HANG calls for an end to the job, by the ledger. */
bool mg_abort_is_asked_for(const struct mg_monitor *monitor);

void mg_abort_if_due(struct mg_monitor *monitor);

/* exchange.c */

void mg_hosts_join(struct mg_monitor *monitor);

/* Returns whether this host was the last to leave. */
bool mg_hosts_leave(struct mg_monitor *monitor);

/* How often a host with nothing to report looks for a request. */
uint64_t mg_hosts_idle_ms(const struct mg_monitor *monitor);

/* How long until the next look at the folder. */
uint64_t mg_hosts_due_in_ms(const struct mg_monitor *monitor);

/* Answers a request if there is one, and reads the ledger. */
void mg_hosts_poll(struct mg_monitor *monitor);

/* Takes the right to ask and to write the report, and reads the ledger. Returns 0, EEXIST while
   another host has it, or why the folder cannot be used. */
int mg_hosts_lead(struct mg_monitor *monitor);

/* Gives it up, and removes the rounds that the ledger does not need. */
void mg_hosts_release(struct mg_monitor *monitor);

void mg_hosts_name_round(char round[MG_ROUND_BYTES]);
void mg_hosts_remove_rounds(struct mg_monitor *monitor);

/* Has every host store a snapshot in a new round, and loads them into an empty job. `round` names
   the one before, or is empty, and then names this one. Returns false if it came to nothing. */
bool mg_hosts_gather(struct mg_monitor *monitor, struct mg_job *job, char round[MG_ROUND_BYTES],
                     enum mg_depth depth, enum mg_occasion occasion);

/* strict.c */

/* Takes the roll-call a step further. Returns whether ranks are still waiting for its result. */
bool mg_strict_handshake(struct mg_monitor *monitor);

/* If the job has a hang that a wait of strict mode's has a part in, releases ranks from it, on this
   host or `everywhere`, and returns true. Such a hang must not be reported. */
bool mg_strict_release(struct mg_monitor *monitor, const struct mg_job *job, bool everywhere);

/* Carries out a release that another host has asked for. */
void mg_strict_poll(struct mg_monitor *monitor);

/* answers.c */

/* Answers the new questions in a folder of `mpiguard status`. */
void mg_answers_poll(struct mg_monitor *monitor, struct mg_store *questions);

#endif
