/* A job's folder in one host's shared memory. Any context; async-signal-safe.

   /dev/shm/mpiguard-<uid>-<job>/ is open to its owner only, and holds:
     rank-<pid namespace>-<pid>-<start ticks>   a record; a wild store cannot damage its name
     tail-<the same>                            the rest of that record: see parts.h
     bell                                       a FIFO that wakes the monitor, which keeps it open
     gates                                      a socket, to which ranks send their gates
     gate-<pid>                                 a name for such a gate: see monitor/checkpoint.c
     monitor                                    the pid of the monitor's steward
     launcher-<pid>                             that launcher's exit waits until this is removed
     warned-<topic>                             marks a warning as given
   and the monitor's own files. Ranks lock the folder shared while they join. Whoever removes it
   locks it exclusively, so that no rank joins a monitor which has decided to leave. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/socket.h>
#include <sys/un.h>

#define MG_SEGMENT_ROOT "/dev/shm"
#define MG_SEGMENT_BELL "bell"
#define MG_SEGMENT_GATE "gate-"
#define MG_SEGMENT_MONITOR "monitor"
#define MG_SEGMENT_LAUNCHER "launcher-"
#define MG_SEGMENT_RECORD "rank-"
#define MG_SEGMENT_TAIL "tail-"

enum {
    MG_SEGMENT_PATH_BYTES = 128,
    MG_SEGMENT_NAME_BYTES = 80,
    MG_SEGMENT_BELL_FD = 3, /* where a new monitor finds the bell, already locked */
    MG_SEGMENT_GATES_FD,    /* where it may have the socket, already listening */
};

/* The byte that is written to the bell. */
enum mg_ring {
    MG_RING_JOIN = 'j',
    MG_RING_ALERT = 'a',
    MG_RING_QUESTION = 'q',
    MG_RING_LAUNCHER_EXIT = 'l',
};

/* What the monitor writes to a thread's `recalled` at a checkpoint. */
enum mg_recall {
    MG_RECALL_NOW = 1,
    MG_RECALL_SOON,     /* the dump has yet to stop this rank, which must not rejoin before that */
    MG_RECALL_RESTORED, /* the rank has been killed; if it runs again, it needs files of its own */
};

/* If somebody else has taken the usual name, it ends in "~1", "~2" and so on. An empty `job_id`
   gives the start of all the user's paths. */
void mg_segment_path(char path[MG_SEGMENT_PATH_BYTES], const char *job_id);

/* Opens a folder, following no final link, if it is the user's and closed to others. Returns -1
   with errno set otherwise. */
int mg_segment_open(const char *path);

/* `operation` is LOCK_SH or LOCK_EX. Gives up after `wait_ms`: the holder may be stopped. */
bool mg_segment_lock(int folder_fd, int operation, uint32_t wait_ms);

void mg_segment_ring(const char *path, enum mg_ring ring);

/* Returns false if the path is too long for a socket. */
bool mg_segment_gates_address(struct sockaddr_un *address, const char *path);

/* In doubt, as when descriptors have run out, the answer is yes. */
bool mg_segment_has_monitor(const char *path);

/* Removes the folder with its files; with `if_unused`, only if it holds no record. */
void mg_segment_remove(const char *path, bool if_unused);
