/* Looks into processes and binaries from outside, with elfutils. Monitor or offline.

   The work is done by a child process, started on first use. Whatever it meets there (a hung file
   system, a thread that will not stop, debug information that is corrupt or too large for
   `ulimit -v`) costs the caller a bounded wait and some detail, and nothing else. */
#pragma once

#include "snapshot/model/snapshot.h"

/* Keeps binaries and their debug information open from one call to the next. */
struct mg_inspector;

/* `debug_dir` is one more place to look for debug files by build id, or null. */
struct mg_inspector *mg_inspect_open(const char *debug_dir);
void mg_inspect_close(struct mg_inspector *inspector);

/* Later calls return by `budget_ms` from now with what they have by then; 0 lifts the deadline. */
void mg_inspect_set_deadline(struct mg_inspector *inspector, uint64_t budget_ms);

/* What a running thread is `doing` where the host forbids sampling. Its stack then holds its latest
   calls, of which the innermost may have returned. */
#define MG_DOING_ESTIMATED "computing in or after the call"

bool mg_inspect_has_estimates(const struct mg_job *job);

/* From here on, such a thread is stopped for its exact stack. That can cut one of its system calls
   short, so call this only once it is settled that the job will be killed. */
void mg_inspect_allow_halts(struct mg_inspector *inspector);

/* Adds the living rank's other threads, and gives each its `sched`, `doing` and `stack`. Leaves the
   process as it was, running or stopped, and takes bounded time. Returns null, or a remark for the
   host on why stacks are missing. */
const char *mg_inspect_rank(struct mg_inspector *inspector, struct mg_job *job,
                            struct mg_rank *rank);

/* The same for one thread, in a short time. It never stops the thread. */
void mg_inspect_thread(struct mg_inspector *inspector, struct mg_job *job, struct mg_rank *rank,
                       uint32_t tid);

/* Adds the other threads of a living rank that waits in MPI, and gives them their `hold`. The
   threads in a call get theirs only if no thread has been missed. */
void mg_inspect_census(struct mg_inspector *inspector, struct mg_job *job, struct mg_rank *rank);

/* Adds clues to the living ranks of one host, whose threads have been inspected: a limit that a
   rank has reached, and whom it waits for outside MPI. `errno_offsets` has an item for each rank,
   from the header of its record. */
void mg_inspect_clues(struct mg_inspector *inspector, struct mg_job *job,
                      const int64_t *errno_offsets);

/* Gives sources to the job's locations that lack them, and corrects owners by them. Never uses a
   binary whose build id differs from the recorded one, nor the network. */
void mg_inspect_symbols(struct mg_inspector *inspector, struct mg_job *job);
