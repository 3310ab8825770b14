/* The settings of this process. Runs in the rank, also inside malloc and in signal handlers. */
#include "rank/once.h"
#include "rank/rank.h"

#include <errno.h>
#include <unistd.h>

const struct mg_options *mg_rank_options(void)
{
    static struct mg_options options;
    static _Atomic enum mg_once parsed;
    if (MG_UNLIKELY(parsed != MG_ONCE_DONE) && mg_once_begin(&parsed)) {
        int saved_errno = errno;
        static char *const none[] = { NULL };
        mg_options_parse(&options, environ ? environ : none, NULL, NULL);

        /* The loader can allocate before libc has set `environ`. */
        parsed = environ ? MG_ONCE_DONE : MG_ONCE_NOT_BEGUN;
        errno = saved_errno;
    }
    return &options;
}
