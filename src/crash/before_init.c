/* Decides whether an exit before MPI_Init is worth a record. Application thread or signal handler.

   It is if other ranks of the host call MPI_Init, where they would wait for ever. If all leave, as
   after --help, nothing may be left behind. So the rank looks for the monitor that they would
   start, for a moment, and only while another rank is busy. */
#include "crash/dying.h"

#include "base/clock.h"
#include "record/identity.h"
#include "record/segment.h"
#include "record/siblings.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { PATIENCE_MS = 1000, PAUSE_MS = 5 };

static bool has_folder(const char *segment)
{
    struct stat status;

    return stat(segment, &status) == 0;
}

static bool is_busy(int32_t pid)
{
    struct mg_proc_stat stat;

    return mg_proc_stat(pid, 0, &stat) && (stat.state == 'R' || stat.state == 'D');
}

static bool await_others(const char *segment)
{
    uint64_t deadline_ms = mg_clock_ms() + PATIENCE_MS;
    struct mg_siblings walk = { .parent_pid = getppid() };

    while (mg_siblings_next(&walk))
        while (walk.pid != getpid() && !has_folder(segment) && is_busy(walk.pid) &&
               mg_clock_ms() < deadline_ms)
            poll(NULL, 0, PAUSE_MS);
    return has_folder(segment);
}

bool mg_before_init_is_awaited(void)
{
    /* Without these the launcher starts no MPI job, and each process that calls MPI is alone. */
    if (!getenv("PMIX_RANK") && !getenv("PMI_FD") && !getenv("PMI_PORT"))
        return false;
    int saved_errno = errno;
    struct mg_identity identity;
    char segment[MG_SEGMENT_PATH_BYTES];

    mg_identity_find(&identity);
    mg_segment_path(segment, identity.job_id);

    /* Under a script, the process may be a helper that runs before the real rank. */
    bool awaited = !identity.alone && !identity.lineage.elder_pid && identity.world_size != 1 &&
                   !getenv("PMI_SPAWNED") && await_others(segment);
    errno = saved_errno;
    return awaited;
}
