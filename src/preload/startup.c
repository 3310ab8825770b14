/* The front library's constructor. It runs in every process that has the preload, launchers and
   shells included, so it does next to nothing: MPI's part begins when one is loaded. */
#include "crash/crash.h"
#include "preload/launcher_env.h"
#include "preload/loads.h"
#include "rank/rank.h"

#include <errno.h>

/* glibc gives constructors the arguments of main. */
__attribute__((constructor)) static void start_up(int argc, char **argv)
{
    int saved_errno = errno;

    if (!mg_rank_options()->disable) {
        mg_launcher_env_arrange(argc, argv);
        mg_crash_start();
        mg_loads_start();
    }
    errno = saved_errno;
}
