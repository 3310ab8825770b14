/* Puts our handler in front of the program's, without the program seeing it. Any context, signal
   handlers included. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

enum mg_handler_kind {
    MG_HANDLER_UNKNOWN,
    MG_HANDLER_NONE,      /* the default action */
    MG_HANDLER_PROGRAM,   /* may recover */
    MG_HANDLER_RUNTIME,   /* of MPI or a compiler: prints something and ends the process */
    MG_HANDLER_SANITIZER, /* the same, but it may take long and does not hang */
};

/* What the program believes to be installed. The kernel keeps its other flags. */
struct mg_disposition {
    sighandler_t handler; /* or SIG_DFL */
    unsigned flags;       /* its SA_SIGINFO, SA_ONSTACK, SA_RESETHAND, SA_NODEFER and SA_RESTORER */
    uint64_t mask;
    bool is_of_go;
    _Atomic enum mg_handler_kind kind;
};

/* Gets in front of every crash signal that is not ignored, and of every handler that would run on
   a lent stack. May be repeated. */
void mg_dispositions_take_over(void);

void mg_dispositions_give_back(void);

/* Call this after the program's own call has set an action. That call goes through unchanged, so
   that any other interposer sees it. Keeps errno. */
void mg_dispositions_note_change(int signal_number);

/* Turns an action that the kernel gave into what the program believes it to be. Returns false if it
   was not ours. */
bool mg_dispositions_reveal(struct sigaction *action);

/* Does what SA_RESETHAND would have done, but stays in front. */
void mg_dispositions_reset(int signal_number);

/* sigaction as the kernel sees it. */
int mg_dispositions_raw(int signal_number, const struct sigaction *action, struct sigaction *old);

bool mg_dispositions_is_crash(int signal_number);

/* Keeps errno. */
enum mg_handler_kind mg_disposition_kind(struct mg_disposition *disposition);

/* Whether the signal may arrive on an alternate stack, and have to be moved off it. The kernel
   then blocks all other signals, so that their handlers do not run there, and the receiver must
   restore the program's mask. */
bool mg_disposition_may_move(int signal_number, const struct mg_disposition *disposition);
