/* Runs a command as a child that behaves as if it had taken this process's place. Offline.

   The child stays in our process group, so it keeps the terminal and gets the keyboard's signals
   first-hand. */
#include "cli/supervise.h"

#include "archive/outcome.h"
#include "base/clock.h"
#include "base/folder.h"
#include "base/message.h"
#include "base/proc.h"
#include "monitor/monitor.h"

#include <errno.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    CANNOT_EXECUTE = 126,
    NOT_FOUND = 127,
    MONITOR_PATIENCE_MS = 20000,
    POLL_NS = 2000000,
    ENVIRONMENT_BYTES = 1 << 18,
};

static const int passed_signals[] = { SIGHUP,  SIGINT,  SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2,
                                      SIGALRM, SIGXCPU, SIGURG,  SIGTSTP, SIGCONT };

static _Noreturn void become(char *const *command, pid_t parent)
{
    /* SIGKILL cannot be passed on; this way the launcher still takes the job down. */
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    if (getppid() != parent)
        _exit(CANNOT_EXECUTE);
    execvp(command[0], command);

    bool is_absent = errno == ENOENT;
    if (is_absent && !strchr(command[0], '/'))
        mg_message("cannot run %s: it is not on PATH", command[0]);
    else
        mg_message("cannot run %s: %s", command[0], strerror(errno));
    _exit(is_absent ? NOT_FOUND : CANNOT_EXECUTE);
}

/* Reaps all children that have ended: as pid 1 it has others. Returns true if `child` was among
 * them. */
static bool reap(pid_t child, int *wait_status)
{
    bool found = false;
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        if (pid == child) {
            *wait_status = status;
            found = true;
        }
    }
    return found;
}

static int follow(pid_t child, const sigset_t *awaited)
{
    int wait_status = 0;
    while (!reap(child, &wait_status)) {
        siginfo_t info;
        int number = sigwaitinfo(awaited, &info);
        if (number < 0 || number == SIGCHLD)
            continue;

        /* The terminal sends its signals to the child too, and mpirun skips its clean-up at a
           second Ctrl-C. Only SIGHUP goes to the session leader alone. */
        if (info.si_code != SI_KERNEL || number == SIGHUP)
            kill(child, number);
        if (number == SIGTSTP)
            raise(SIGSTOP);
    }
    return wait_status;
}

/* The variable's value is this run's own, and the job's monitors inherit it. */
static bool is_own_monitor(int32_t pid)
{
    static char text[ENVIRONMENT_BYTES];
    const char *outcome = getenv(MG_OUTCOME_VARIABLE);
    if (!outcome || !mg_monitor_is_process(pid))
        return false;
    size_t bytes = mg_proc_read(text, sizeof text, "/proc/%d/environ", pid);
    return memmem(text, bytes, outcome, strlen(outcome) + 1) != NULL;
}

/* The launcher may exit before the report is written, and a job of one rank has no launcher. The
   monitors are not adopted, since they would then be part of a checkpoint of this process. */
static void await_monitors(const sigset_t *awaited)
{
    uint64_t deadline_ms = mg_clock_ms() + MONITOR_PATIENCE_MS;
    MG_FOLDER processes = opendir("/proc");
    MG_EACH_ENTRY (entry, processes)
        while (is_own_monitor((int32_t)strtol(entry->d_name, NULL, 10)))
            if (mg_clock_ms() >= deadline_ms ||
                sigtimedwait(awaited, NULL, &(struct timespec){ .tv_nsec = POLL_NS }) == SIGINT)
                return;
}

int mg_supervise_run(char *const *command)
{
    sigset_t awaited, inherited_mask;
    sigemptyset(&awaited);
    sigaddset(&awaited, SIGCHLD);
    for (size_t i = 0; i < MG_LENGTH(passed_signals); i++)
        sigaddset(&awaited, passed_signals[i]);
    sigprocmask(SIG_BLOCK, &awaited, &inherited_mask);
    sighandler_t inherited_action = signal(SIGCHLD, SIG_DFL);

    pid_t parent = getpid(), child = fork();
    if (child < 0) {
        mg_message("cannot start %s: %s", command[0], strerror(errno));
        return W_EXITCODE(CANNOT_EXECUTE, 0);
    }
    if (child == 0) {
        signal(SIGCHLD, inherited_action);
        sigprocmask(SIG_SETMASK, &inherited_mask, NULL);
        become(command, parent);
    }
    int wait_status = follow(child, &awaited);
    await_monitors(&awaited);
    return wait_status;
}

int mg_supervise_pass_status(int wait_status)
{
    if (WIFEXITED(wait_status))
        return WEXITSTATUS(wait_status);

    /* Our core file would replace the program's. */
    setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
    prctl(PR_SET_DUMPABLE, 0);

    int number = WTERMSIG(wait_status);
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, number);
    signal(number, SIG_DFL);
    raise(number);
    sigprocmask(SIG_UNBLOCK, &only, NULL);
    return 128 + number;
}
