/* Starts the monitor without the program noticing. Runs in the rank; async-signal-safe. */
#pragma once

/* Takes descriptor 2 for the standard error that this process started with. A restart from a
   checkpoint gives a stream another inode. */
void mg_spawn_note_standard_error(void);

/* Runs `argv`, which starts with a path, a verb and the job's id, in a session of its own and as no
   child of the program's. It inherits `bell_fd` as MG_SEGMENT_BELL_FD and the few variables that it
   needs, and starts with all signals blocked. Its standard error is the one that this process
   started with; if that has been closed, its standard output may be another way to the user. Its
   pid is written to `pid_fd`. Returns 0 or an errno value. One call at a time. */
int mg_spawn_monitor(const char *const *argv, int bell_fd, int pid_fd);

/* Yama lets only ancestors take stacks, unless a process names a tracer. Only the latest such
   call counts, and MPI_Init may open the process to everybody for its own transfers. So this
   must come before MPI_Init. */
void mg_spawn_admit_monitor(const char *segment);
