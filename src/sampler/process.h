/* One process under watch: its record, and what sampling has shown of it. Monitor or offline. */
#pragma once

#include "record/segment.h"
#include "sampler/cgroup.h"
#include "sampler/motion.h"
#include "sampler/own_calls.h"
#include "sampler/tally.h"

#include <sys/types.h>

enum { MG_MEMORY_SAMPLES_KEPT = 60, MG_PROGRAM_BYTES = 512 };

/* Kept in a file beside the record, so that it outlasts a monitor that is killed. Plain data. */
struct mg_samples {
    uint32_t thread_count, memory_count;
    uint32_t phase;
    uint64_t changed_ms; /* the latest change of phase or progress, on the job's clock */
    uint64_t calls, counted_ms, calls_per_s;
    uint64_t address_limit_bytes, data_limit_bytes, stack_limit_bytes;
    char program[MG_PROGRAM_BYTES];
    char executable[MG_PROGRAM_BYTES]; /* differs from `program` if that is a script */
    struct mg_memory_sample memory[MG_MEMORY_SAMPLES_KEPT];
    struct mg_tally tally;
    struct mg_motion threads[MG_RECORD_THREADS];
};

struct mg_watched_process {
    ino_t inode; /* of the record */
    int32_t pid;
    uint64_t start_ticks;
    int pidfd; /* or -1 */
    struct mg_record *record;
    struct mg_samples *samples;
    bool recalled;        /* a checkpoint has unlinked its record: see restored.h */
    uint64_t copied_from; /* if `record` is only a copy, the original's address in the rank */

    /* From the last header that was intact. */
    int32_t world_rank, world_size, host_size;
    struct mg_lineage lineage;

    bool foreign;   /* in another pid namespace, where it cannot be observed */
    bool retired;   /* no rank of this job after all, or no longer */
    bool confirmed; /* it is known to be the rank: see candidates.c */
    bool undecided; /* it may yet turn out to be the rank, and does not count until then */
    bool stopped, gone;
    int32_t wait_status;
    uint64_t cpu_ticks;
    uint64_t gone_at_ms;  /* since the monitor started */
    uint64_t gone_ms;     /* on the job's clock, as is the next */
    uint64_t adopted_ms;  /* likewise */
    uint64_t resumed_ms;  /* when one of its threads last came out of a long wait */
    uint64_t given_up_ms; /* when it counts as gone, if it is still exiting then; or 0 */
    struct mg_own_calls own_calls;

    /* The monitor's own notes on it. */
    struct mg_seen *seen; /* null until lookout.c has looked at it */
    uint32_t alerts_seen;
    bool in_death_order;
    bool end_handled;        /* its end has been acted on */
    uint64_t answered_state; /* mg_process_state in the last answer to another host */
};

/* Maps the record `name` and finds its process. Returns null if it is not ready or not a record. If
   `passive`, nothing is written to the record or the folder. */
struct mg_watched_process *mg_process_open(int folder_fd, const char *name, bool passive,
                                           uint64_t now_ms);

/* The same for a record that is already mapped, and which this takes over. */
struct mg_watched_process *mg_process_of_record(struct mg_record *record, int folder_fd,
                                                const char *name, bool passive, uint64_t now_ms);
void mg_process_close(struct mg_watched_process *process);

/* Whether the process that a file in the job's folder is named after may still exist. */
bool mg_process_name_is_alive(const char *name);

/* A process's descriptors stay open until its last thread has released them. */
bool mg_process_has_descriptors(int32_t pid);

/* Reads the rank's identity from the header. Returns false if the header is damaged. */
bool mg_process_identify(struct mg_watched_process *process, const char *job_id);

/* Samples the record. Costs no system call while the rank moves. */
void mg_process_sample(struct mg_watched_process *process, uint64_t now_ms);

/* Samples the process: whether it is there or stopped, its memory and its limits. `at_ms` counts
   from the monitor's start. */
void mg_process_probe(struct mg_watched_process *process, struct mg_cgroups *cgroups,
                      uint64_t now_ms, uint64_t at_ms);

void mg_process_mark_gone(struct mg_watched_process *process, uint64_t now_ms, uint64_t at_ms);

bool mg_process_read_schedstat(int32_t pid, int32_t tid, struct mg_schedstat *schedstat);

/* Changes whenever the rank moves. */
uint64_t mg_process_state(const struct mg_watched_process *process);

bool mg_process_is_steady(const struct mg_watched_process *process, uint64_t now_ms);

/* The longest that one of its threads has been waiting; 0 if none is. */
uint64_t mg_process_wait_ms(const struct mg_watched_process *process, uint64_t now_ms);

/* Whether it has finalized and has exited or is exiting, with no failure recorded. */
bool mg_process_is_done(const struct mg_watched_process *process);

/* Fills a rank of a snapshot, except for its host. With `pace` it adds where its time went. */
void mg_process_capture(const struct mg_watched_process *process, struct mg_job *job,
                        struct mg_rank *rank, bool pace, uint64_t now_ms);

/* Sets a word of a record's header, and wakes the rank if it waits for that. */
void mg_process_tell(uint32_t *word, uint32_t value);

/* Never reaches another process that has since got the pid. */
void mg_process_signal(const struct mg_watched_process *process, int signal_number);
