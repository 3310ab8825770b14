/* The launcher's process on this host, which starts the ranks and forwards their output. Monitor or
   offline. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* All zero is none. */
struct mg_launcher {
    int32_t pid;
    uint64_t start_ticks;
    bool is_open_mpi_head; /* the user's own mpirun, and not one of its daemons */
    bool announces_exit;   /* it is that, and has the library loaded: see preload/launcher_exit.h */
    bool is_open_mpi_daemon;
    int pidfd; /* or -1; kept for as long as the monitor runs */
};

/* The nearest of the rank's ancestors that is a known launcher. */
struct mg_launcher mg_launcher_find(int32_t rank_pid);

/* False if there is none, or if that cannot be told. */
bool mg_launcher_has_died(const struct mg_launcher *launcher);

/* Null while it lives; then MG_REMARK_ORPHANED if it crashed or was killed, MG_REMARK_DESERTED if
   it left when it was asked to, and MG_REMARK_VANISHED if that cannot be told. */
const char *mg_launcher_describe_end(const struct mg_launcher *launcher);

/* Whether its main thread waits for another of its threads, rather than for ranks, hosts or a
   reader of its output. False if that cannot be told. */
bool mg_launcher_awaits_lock(const struct mg_launcher *launcher);
