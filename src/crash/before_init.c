/* Decides whether an exit before MPI_Init is worth a record. Application thread or signal handler.

   It is if other ranks of the host may still call MPI_Init, where they would wait for ever. The
   monitor finds out whether they do: see sampler/leavers.c. */
#include "crash/dying.h"

#include "record/identity.h"
#include "record/segment.h"
#include "record/siblings.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static bool has_folder(const char *segment)
{
    struct stat status;

    return stat(segment, &status) == 0;
}

bool mg_before_init_may_be_awaited(void)
{
    /* Without these the launcher starts no MPI job, and each process that calls MPI is alone. */
    if (!getenv("PMIX_RANK") && !getenv("PMI_FD") && !getenv("PMI_PORT"))
        return false;
    int saved_errno = errno;
    struct mg_identity identity;
    char segment[MG_SEGMENT_PATH_BYTES];

    mg_identity_find(&identity);
    mg_segment_path(segment, identity.job_id);

    /* Under a script, the process may be a helper that runs before the real rank. The folder is
       looked for again, since a rank may enter MPI_Init and fall asleep during the search. */
    bool awaited =
        !identity.alone && !identity.lineage.elder_pid && identity.world_size != 1 &&
        !getenv("PMI_SPAWNED") &&
        (has_folder(segment) || mg_siblings_find_busy(getppid(), 0) || has_folder(segment));
    errno = saved_errno;
    return awaited;
}
