/* Keeps the monitor's leave to take stacks under Yama. Application thread.

   A process can name only one tracer. Intel MPI names the rank's parent, so that ranks can read
   each other's memory. To name the monitor again would break that. The only grant that serves both
   is the one that Open MPI makes by itself: to all processes of the same user. */
#include "rank/ptrace_grant.h"

#include "base/proc.h"
#include "rank/rank.h"

#include <errno.h>
#include <string.h>
#include <sys/prctl.h>

void mg_ptrace_grant_renew(void)
{
    static const char intel[] = "Intel(R) MPI";
    const struct mg_record *record = mg_rank_record();
    int saved_errno = errno;
    char scope[2];

    if (record && memmem(record->mpi.library, sizeof record->mpi.library, intel, strlen(intel)) &&
        mg_proc_read(scope, sizeof scope, "/proc/sys/kernel/yama/ptrace_scope") && scope[0] == '1')
        prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0);
    errno = saved_errno;
}
