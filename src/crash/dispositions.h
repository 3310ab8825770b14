/* Stands between the kernel and whatever the program has set for a crash signal, unseen.
   Any context, signal handlers included. */
#ifndef MG_CRASH_DISPOSITIONS_H
#define MG_CRASH_DISPOSITIONS_H

#include <signal.h>
#include <stdbool.h>

enum mg_handler_kind {
    MG_HANDLER_UNKNOWN,
    MG_HANDLER_PROGRAM,   /* may recover */
    MG_HANDLER_RUNTIME,   /* of MPI or a compiler: prints something and ends the process */
    MG_HANDLER_SANITIZER, /* the same, but it may take long and does not hang */
};

/* What the program believes to be installed. The kernel keeps its mask and its other flags. */
struct mg_disposition {
    sighandler_t handler; /* or SIG_DFL */
    unsigned flags;       /* its SA_SIGINFO, SA_ONSTACK, SA_RESETHAND and SA_RESTORER */
    _Atomic enum mg_handler_kind kind;
};

/* Gets in front of every crash signal that is not ignored. May be repeated. */
void mg_dispositions_take_over(void);

void mg_dispositions_give_back(void);

/* Does what SA_RESETHAND would have done, but stays in front. */
void mg_dispositions_reset(int signal_number);

/* sigaction as the kernel sees it. */
int mg_dispositions_raw(int signal_number, const struct sigaction *action, struct sigaction *old);

enum mg_handler_kind mg_disposition_kind(struct mg_disposition *disposition);

#endif
