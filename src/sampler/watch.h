/* Follows one job's ranks on this host over time. Monitor, or offline for a job without one. */
#pragma once

#include "inspect/inspect.h"
#include "record/identity.h"
#include "sampler/group_kill.h"
#include "sampler/lookout.h"
#include "sampler/pacer.h"
#include "sampler/process.h"

#include <limits.h>

#define MG_WATCH_JOB_INFO "card"

enum { MG_JOB_INFO_VERSION = 1, MG_HOST_NAME_BYTES = 72 };

/* What the command needs to know of a job without asking its monitor. Plain data. */
struct mg_job_info {
    uint32_t version;    /* MG_JOB_INFO_VERSION */
    uint32_t check;      /* enum mg_check_mode */
    uint64_t timeout_ms; /* under `auto`, as learned so far */
    uint64_t age_ms;     /* since the monitor started */
    uint64_t clock_ms; /* the job's clock: the same, less the times when the monitor was held up */
    uint64_t oom_kills, cgroup_limit_bytes;
    struct mg_group_kill group_kill;
    int32_t world_size;
    int32_t ending_signal;
    uint32_t spans_hosts;
    char job_id[MG_JOB_ID_BYTES];
    char program[MG_PROGRAM_BYTES];
    char directory[PATH_MAX]; /* that holds the report folder */
    struct mg_pacer pacer;
};

/* Makes job info from a file safe to use. Returns false if it is invalid. */
bool mg_job_info_sanitize(struct mg_job_info *job_info);

struct mg_watch {
    struct mg_arena arena;
    struct mg_job_info *job_info;
    char segment[PATH_MAX];
    int segment_fd;
    bool passive; /* it changes nothing in the segment */
    char host_name[MG_HOST_NAME_BYTES];

    MG_LIST(struct mg_watched_process *)
    processes;         /* in order of arrival, retired ones too */
    int32_t host_size; /* how many ranks the launcher put here; -1: unknown */
    size_t next_probe;
    uint64_t sampled_at_ms; /* by mg_clock_ms */
    bool suspended;         /* every living rank is stopped */
    uint64_t suspended_ms;
    const char *launcher_remark; /* if the launcher had gone by the time of the first failure */
    bool has_sought_restored;    /* see restored.h */
    int32_t starting_pid;        /* see leavers.c */
    struct mg_cgroups cgroups;
    struct mg_lookout lookout;
};

/* Starts watching a job. The caller then fills in `job_info`. Returns false with errno set. */
bool mg_watch_open(struct mg_watch *watch, const char *job_id);

/* Starts watching the records in `segment` passively, from the state that their monitor left. */
bool mg_watch_open_abandoned(struct mg_watch *watch, const char *segment);

void mg_watch_close(struct mg_watch *watch);

/* Appends the processes that have joined since the last call, and returns how many. */
size_t mg_watch_adopt(struct mg_watch *watch);

/* Brings the clocks up to date. */
void mg_watch_advance(struct mg_watch *watch);

void mg_watch_probe(struct mg_watch *watch, struct mg_watched_process *process);

/* Samples every record, and some of the processes in turn or with `thorough` all of them. */
void mg_watch_sample(struct mg_watch *watch, bool thorough);

/* Whether the process is a rank that can be observed. */
static inline bool mg_watch_counts(const struct mg_watched_process *process)
{
    return !process->retired && !process->undecided && !process->foreign;
}

#define MG_EACH_RANK(process, watch)                                                               \
    for (struct mg_watched_process **process##_slot = (watch)->processes.items, *process;          \
         process##_slot && process##_slot < (watch)->processes.items + (watch)->processes.count && \
         (process = *process##_slot, true);                                                        \
         process##_slot++)                                                                         \
        if (mg_watch_counts(process))

bool mg_watch_has_rank(const struct mg_watch *watch, int32_t world_rank);
bool mg_watch_all_gone(const struct mg_watch *watch);
bool mg_watch_ended_well(const struct mg_watch *watch);

/* What a snapshot has of the samples. */
enum mg_detail {
    MG_DETAIL_NONE,
    MG_DETAIL_PACE,      /* where the time went */
    MG_DETAIL_LAST_SEEN, /* and the stacks that were taken of ranks that have not moved since */
};

/* Fills an empty job with this host's part. With an `inspector` it takes stacks. */
void mg_watch_capture(struct mg_watch *watch, struct mg_job *job, enum mg_detail detail,
                      struct mg_inspector *inspector);

struct mg_segments {
    MG_LIST(const char *) paths;
};

/* The folders in shared memory that are named as this user's. */
struct mg_segments mg_watch_list_segments(struct mg_arena *arena);

/* Removes the segments of this user's jobs that died a day or more ago. */
void mg_watch_sweep(void);
