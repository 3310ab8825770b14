/* A job at one moment, in memory: the input of every analysis and report. Monitor or offline.

   A monitor fills one for its host, and the files of all hosts load into one for the job. All code
   addresses have become location ids. Enumerations, indices and strings have been checked, but the
   meaning has not: a peer may be out of range, and members may disagree on a communicator's size.
   Lists hold only the slots in use. */
#pragma once

#include "base/arena.h"
#include "record/layout.h"
#include "record/trail.h"
#include "snapshot/model/location.h"
#include "snapshot/model/pace.h"

enum mg_activity {
    MG_ACTIVITY_OUTSIDE, /* in the program's own code */
    MG_ACTIVITY_IN_CALL,
    MG_ACTIVITY_POLLING, /* its Tests or probes keep missing, and it does little else */
    MG_ACTIVITIES
};

/* What the kernel says of a thread. */
enum mg_sched { MG_SCHED_UNKNOWN, MG_SCHED_RUNNING, MG_SCHED_BLOCKED, MG_SCHED_STOPPED, MG_SCHEDS };

/* What keeps a thread from starting an MPI call: see inspect/stacks/census.h. */
enum mg_hold {
    MG_HOLD_UNKNOWN, /* no census has judged it */
    MG_HOLD_NONE,    /* it could call MPI at any time */
    MG_HOLD_IN_CALL,
    MG_HOLD_HELPER, /* it is MPI's own, and runs no code of the program */
    MG_HOLD_POOL,   /* it sleeps in an OpenMP or BLAS library until it is given work */
    MG_HOLD_LOCK,   /* it waits for a lock or a join, with no time limit */
    MG_HOLDS
};

struct mg_thread {
    uint32_t tid;
    enum mg_activity activity;
    uint64_t progress;   /* 0 for a thread that has never called MPI */
    uint64_t still_ms;   /* how long `progress` has stood, suspensions of the whole job left out */
    struct mg_op call;   /* in progress, or else the latest; kind MG_OP_NONE if there is none */
    struct mg_op second; /* kind MG_OP_NONE unless the call in progress has two halves */
    MG_LIST(struct mg_op) missed; /* what it has polled for since its last progress */
    MG_LIST(struct mg_op) recent; /* oldest first, `call` included */

    /* Filled only when the monitor inspects the process, which it does once something is wrong. */
    enum mg_sched sched;
    enum mg_hold hold;
    const char *doing; /* "computing", "blocked reading stdin (read)"; or null */
    struct mg_stack stack;
};

/* The call that the thread polls with, if it polls; otherwise its `call`. */
static inline const struct mg_op *mg_thread_waiting_call(const struct mg_thread *thread)
{
    bool polls = thread->activity == MG_ACTIVITY_POLLING && thread->missed.count > 0;

    return polls ? &thread->missed.items[0] : &thread->call;
}

struct mg_request {
    struct mg_op op;
    uint64_t posted;
    int32_t awaited_by; /* index in the rank's `threads` of its waiter or poller; -1: none */
};

enum mg_life {
    MG_LIFE_ALIVE,
    MG_LIFE_STOPPED, /* by a signal, a debugger or a frozen cgroup */
    MG_LIFE_GONE,    /* the process has ended; the rest is as it last wrote it */
    MG_LIVES
};

struct mg_memory_sample {
    uint64_t at_ms; /* since the monitor started */
    uint64_t resident_bytes, virtual_bytes;
};

/* What the monitor saw of the process from outside. Limits are UINT64_MAX where there is none, and
   0 where unknown. */
struct mg_process {
    int32_t pid;
    int32_t wait_status; /* as waitpid gives it, or -1 where it could not be had */
    uint64_t gone_at_ms; /* since the monitor started; orders the deaths on one host */
    uint64_t calls_per_s;
    uint64_t address_limit_bytes, data_limit_bytes, stack_limit_bytes;
    MG_LIST(struct mg_memory_sample)
    samples;             /* oldest first, thinned out; the last is the latest */
    const char *program; /* path, or null */

    /* Where its time went. Only in snapshots for a report, a summary or `mpiguard status`. */
    struct mg_rank_pace *pace; /* or null */
    MG_LIST(struct mg_site_share) shares;
    struct mg_sightings *sightings; /* or null */
};

struct mg_rank {
    int32_t world_rank;
    uint32_t host; /* index in the job's `hosts` */
    enum mg_life life;

    /* Nothing in this state changed during an interval that all steady ranks of the job share, and
       the rank was free to run in it. Only steady ranks can take part in a proof. */
    bool steady;
    bool uses_sessions;
    uint64_t still_ms; /* the least of its MPI threads'; frozen when it dies */

    enum mg_phase phase;
    enum mg_thread_level thread_level;
    uint32_t gaps;     /* enum mg_gap */
    int32_t peer_base; /* of `channels`: see mg_rank_channel_peer */

    MG_LIST(struct mg_thread) threads; /* those that call MPI first, in slot order */
    MG_LIST(struct mg_comm) comms;
    MG_LIST(struct mg_run) runs;
    MG_LIST(struct mg_site_total) site_totals;
    MG_LIST(struct mg_channel) channels;
    MG_LIST(struct mg_request) requests;
    MG_LIST(struct mg_origin) origins;
    MG_LIST(struct mg_clue) clues;
    MG_LIST(struct mg_step) trail; /* oldest first; empty unless it agrees with the counts above */

    struct mg_process process;
    struct mg_death *death; /* each null if unused */
    struct mg_memory *memory;
    struct mg_usage *usage;
};

/* The rank's own copy of a communicator, or null. */
static inline const struct mg_comm *mg_rank_comm(const struct mg_rank *rank, uint64_t comm_id)
{
    MG_EACH (comm, rank->comms)
        if (comm->id == comm_id)
            return comm;
    return NULL;
}

uint64_t mg_rank_peak_resident_bytes(const struct mg_rank *rank);

/* The only way to read a channel's `peer`. A loaded job keeps it as a distance from the rank, which
   lets the ranks of a regular grid share their channels' memory. */
static inline int32_t mg_rank_channel_peer(const struct mg_rank *rank,
                                           const struct mg_channel *channel)
{
    return (int32_t)((uint32_t)channel->peer + (uint32_t)rank->peer_base);
}

/* The postmortem looks for these remarks. Stored files have them word for word, so never change
   them. */
#define MG_REMARK_ORPHANED "the launcher had died, so the ranks' last output is lost"
#define MG_REMARK_DESERTED "the launcher had left, so the ranks' last output is lost"
#define MG_REMARK_VANISHED "the launcher had ended, so the ranks' last output is lost"

struct mg_host {
    const char *name;
    bool silent;                   /* known to be in the job, but it did not answer */
    bool recovered;                /* read from leftover records after its monitor had died */
    int32_t ending_signal;         /* that the monitor itself was sent, or 0 */
    uint64_t taken_at_ms;          /* since the monitor started; never compare it between hosts */
    uint64_t oom_kills;            /* how far the ranks' cgroup count has risen during the job */
    uint64_t cgroup_limit_bytes;   /* 0: none or unknown */
    const char *time;              /* of the snapshot, in UTC by ISO 8601; null as the next two */
    const char *user;              /* the name, or else the number */
    const char *executable;        /* of its lowest rank */
    MG_LIST(const char *) remarks; /* what it could not do: "ptrace is denied, so no stacks" */
    MG_LIST(struct mg_interval) intervals; /* oldest first */
};

/* All zero is an empty job. Everything it points to is in its arena. */
struct mg_job {
    struct mg_arena arena;
    const char *id;
    const char *mpi_library; /* or null */
    int32_t world_size;
    uint64_t timeout_ms; /* the settings that it ran with */
    uint32_t check;      /* enum mg_check_mode */
    MG_LIST(struct mg_host) hosts;

    /* Ascending by world rank, each below `world_size` and at most once. A rank that is absent is
       unknown: unguarded, or on a silent host. */
    MG_LIST(struct mg_rank) ranks;
    struct mg_locations locations;

    /* Used by the loader alone. */
    struct mg_channel_cache *channel_cache;
    struct mg_arena *section_arenas; /* by tag: see MG_SECTION_OWN_ARENA */
};

/* Null if the rank is unknown. Constant time when none is. */
const struct mg_rank *mg_job_rank(const struct mg_job *job, int32_t world_rank);

/* Where a person should look for this thread: the application's frame of its stack, and without a
   stack the site of its call. */
uint64_t mg_job_thread_location(const struct mg_job *job, const struct mg_thread *thread);
