/* Connects a rank to its job: creates its record, and talks to its host's monitor. Runs in the
   rank. */
#pragma once

#include "base/compiler.h"
#include "base/options.h"
#include "record/layout.h"

#include <stddef.h>

/* The process's settings, parsed on first use. Safe in malloc and in a signal handler. */
MG_EXPORT const struct mg_options *mg_rank_options(void);

/* Creates the record and sees to it that a monitor runs; later calls return the same record.
   With no record it warns once for the host and returns null. Keeps errno. Async-signal-safe, for
   the sake of a crash before MPI_Init. */
MG_EXPORT struct mg_record *mg_rank_open(void);

/* Like mg_rank_open, but as a job of one rank whatever the launcher's variables say, and also in
   a forked child. For processes that are no ranks. */
MG_EXPORT struct mg_record *mg_rank_open_alone(void);

/* Like mg_rank_open, for a rank that is exiting and has not called MPI_Init. */
void mg_rank_open_to_leave(void);

/* Such a rank's last step. Without a monitor, nobody else would remove the job's records. */
void mg_rank_remove_job_if_unwatched(void);

/* Null before mg_rank_open has succeeded, and in a forked child, where the mapping has become
   private memory so that stale pointers into it stay harmless. Async-signal-safe. */
MG_EXPORT struct mg_record *mg_rank_record(void);

/* Call this when the record says that it has been recalled. A checkpoint has then unlinked it, and
   the process may have been restored anywhere. This puts the record back into the job's folder, and
   sees to it that a monitor runs. Keeps errno. Async-signal-safe. */
MG_EXPORT void mg_rank_rejoin(void);

/* Gives the rank's identity as MPI has it. */
MG_EXPORT void mg_rank_identify(int32_t world_rank, int32_t world_size);

/* Brings the record's list of loaded modules up to date; cheap if nothing was loaded since. */
MG_EXPORT void mg_rank_note_modules(void);

/* Has the monitor look at the record now, and waits up to `wait_ms` until it has reported. Returns
   false if it has not, and at once if there is no monitor. Async-signal-safe. */
MG_EXPORT bool mg_rank_alert(uint32_t wait_ms);

/* Has the monitor reply to the request in the record's inquiry. Returns false if it has not done so
   within `wait_ms`. For one thread at a time. */
MG_EXPORT bool mg_rank_inquire(uint32_t wait_ms);

/* Whether every rank of the job is guarded and has called this; all callers get the same answer.
   Call it once, after MPI_Init and mg_rank_identify. Takes a few seconds if the answer is no. */
MG_EXPORT bool mg_rank_handshake(void);

/* Prints a warning unless another rank of this job and host has printed one under the same `topic`,
   a short word. Works without a record. */
MG_EXPORT void mg_rank_warn_once(const char *topic, const char *format, ...) MG_PRINTF(2, 3);

/* Writes the absolute path of a file of this installation, given relative to the folder of
   libmpiguard.so. Returns false if it does not fit. Async-signal-safe. */
MG_EXPORT bool mg_rank_locate(const char *relative_path, char *path, size_t path_bytes);
