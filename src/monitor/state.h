/* The state that all parts of a running monitor share. Monitor only. */
#pragma once

#include "archive/finding_log.h"
#include "base/options.h"
#include "sampler/launcher.h"
#include "sampler/watch.h"

#define MG_NEVER UINT64_MAX

enum { MG_ROUND_BYTES = 32, MG_REMEMBERED_QUESTIONS = 32 };

/* How much a snapshot holds. */
enum mg_depth {
    MG_DEPTH_BARE,
    MG_DEPTH_CENSUS, /* what holds each thread of the ranks that wait under MPI_THREAD_MULTIPLE */
    MG_DEPTH_SYMBOLS,
    MG_DEPTH_STACKS,
    MG_DEPTH_HALTS, /* threads may be stopped for their stacks: the job is about to be killed */
};

/* Why the monitor looks at the job. */
enum mg_occasion {
    MG_OCCASION_ROUTINE, /* ranks wait, a rank has sent an alert, or time has passed */
    MG_OCCASION_DEATH,   /* a rank is dying or dead, so there will be no second chance */
    MG_OCCASION_END,     /* all ranks here have finalized */
};

/* Times in this file are on the job's clock. */
struct mg_hosts {
    bool joined;       /* this host is on the host list */
    bool missed_hosts; /* some listed hosts did not answer the latest round */
    bool failed;       /* a round could not be stored or read */
    uint64_t polled_ms;
    uint64_t busy_until_ms; /* another round is likely until then */
    char answered[MG_ROUND_BYTES];
    uint64_t answered_ms;
    uint64_t request_hash, request_since_ms; /* to notice a leader that has died */
};

#define MG_STRICT_FOLDER "strict"

struct mg_handshake_state {
    uint64_t asked_ms; /* when the handshake began here; 0 before */
    bool voted;
    enum mg_handshake decision;
};

struct mg_monitor {
    struct mg_arena arena;
    struct mg_options options;
    struct mg_watch watch;
    const char *start_directory;
    const char *author; /* names this monitor's files */
    time_t started_at;

    struct mg_store folder;
    bool in_fallback_folder; /* the report folder failed, and `folder` is a local one */
    struct mg_finding_log log;
    struct mg_hosts hosts;
    struct mg_handshake_state handshake;
    uint64_t release_token;               /* of the latest release that another host asked for */
    struct mg_inspector *inspector;       /* null until needed */
    struct mg_declarations *declarations; /* likewise; see inquiries.h */
    uint64_t inquired_ms;
    struct mg_gates *gates; /* see checkpoint.c */

    int epoll_fd, signal_fd;
    int launcher_stderr_fd; /* see output.h */
    struct mg_launcher launcher;
    uint64_t sampled_ms;
    uint64_t first_death_ms, latest_death_ms; /* not yet looked into; MG_NEVER if there is none */
    uint64_t signalled_ms;                    /* when job_info->ending_signal came */
    uint64_t aborted_ms;                      /* when it began to end the ranks; 0 before */
    bool has_emergency_report;                /* see mg_publish_emergency */

    uint64_t look_ms;     /* when a look is due for a reason other than waiting, or MG_NEVER */
    uint64_t census_ms;   /* when to ask the other hosts for a census again, or 0 */
    uint64_t ask_ms;      /* since when a wait has wanted the other hosts asked, or MG_NEVER */
    uint64_t deferred_ms; /* since when news has been held back, or MG_NEVER */
    uint64_t verdict_ms;  /* of this host's snapshot in the latest round that could be reported */
    struct mg_keys asked_about; /* fingerprints for which the other hosts have been asked */

    uint64_t questions_polled_ms;
    uint64_t questions[MG_REMEMBERED_QUESTIONS]; /* hashes of those answered */
    size_t question_count;
    struct mg_store question_folder;
};

static inline uint64_t mg_monitor_now_ms(const struct mg_monitor *monitor)
{
    return monitor->watch.job_info->clock_ms;
}

static inline uint64_t mg_monitor_timeout_ms(const struct mg_monitor *monitor)
{
    return monitor->watch.job_info->timeout_ms;
}

static inline bool mg_monitor_is_shared(const struct mg_monitor *monitor)
{
    return monitor->hosts.joined && !monitor->in_fallback_folder;
}
