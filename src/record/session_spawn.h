/* Starts the monitor without the program noticing. Runs in the rank; async-signal-safe. */
#ifndef MG_RECORD_SESSION_SPAWN_H
#define MG_RECORD_SESSION_SPAWN_H

/* Runs `argv`, whose first word is a path, as an orphan in a session of its own. It inherits
   standard error, `bell_fd` as MG_SEGMENT_BELL_FD, and the few variables that it needs, and starts
   with all signals blocked. Its pid is written to `pid_fd`. Returns 0 or an errno value. One call
   at a time. */
int mg_session_spawn(const char *const *argv, int bell_fd, int pid_fd);

#endif
