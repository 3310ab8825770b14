/* Handlers of the program's own that do not recover. */
#define _GNU_SOURCE
#include "scenarios.h"

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

static volatile int *volatile nowhere;

static void fault(void)
{
    *nowhere = 1; /* FAULT */
}

static void speak(int number)
{
    static volatile sig_atomic_t spoken;
    if (!spoken++ && write(STDOUT_FILENO, "own handler\n", 12) < 0)
        _exit(98);
}

static void speak_and_exit(int number)
{
    speak(number);
    _exit(42);
}

static void speak_and_raise(int number)
{
    speak(number);
    signal(number, SIG_DFL);
    raise(number);
}

static void speak_and_abort(int number)
{
    speak(number);
    abort();
}

static void speak_and_abort_job(int number)
{
    speak(number);
    MPI_Abort(MPI_COMM_WORLD, 59);
}

#define FAULT_UNDER(name, handler)                                                                 \
    static void name(void)                                                                         \
    {                                                                                              \
        signal(SIGSEGV, handler);                                                                  \
        fault();                                                                                   \
    }

FAULT_UNDER(exits, speak_and_exit)
FAULT_UNDER(raises, speak_and_raise)
FAULT_UNDER(aborts, speak_and_abort)
FAULT_UNDER(aborts_job, speak_and_abort_job)
FAULT_UNDER(returns, speak)

static void one_shot(void)
{
    sigaction(SIGSEGV, &(struct sigaction){ .sa_handler = speak, .sa_flags = SA_RESETHAND }, NULL);
    fault();
}

static void returns_to_abort(void)
{
    signal(SIGABRT, speak);
    abort(); /* ABORT */
}

static int descend(int depth)
{
    return nowhere ? 0 : descend(depth + 1) + 1; /* RECURSION */
}

static void overflows(void)
{
    signal(SIGSEGV, speak_and_exit);
    descend(0);
}

static void exits_on_broken_pipe(void)
{
    int ends[2];
    signal(SIGPIPE, speak_and_exit);
    if (pipe(ends) == 0 && close(ends[0]) == 0)
        nowhere += write(ends[1], "x", 1);
}

static void exits_on_term(void)
{
    signal(SIGTERM, speak_and_exit);
    raise(SIGTERM);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        SCENARIO(exits),
        SCENARIO(raises),
        SCENARIO(aborts),
        SCENARIO(aborts_job),
        SCENARIO(returns),
        SCENARIO(one_shot),
        SCENARIO(returns_to_abort),
        SCENARIO(overflows),
        SCENARIO(exits_on_broken_pipe),
        SCENARIO(exits_on_term),
        { 0 },
    };
    return play(scenarios, argc, argv);
}
