/* What the monitor does about a checkpoint by CRIU. Monitor and steward. */
#include "monitor/dump_plan.h"

#include "base/proc.h"
#include "base/programs.h"

#include <linux/capability.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define HOST_PID_NAMESPACE UINT64_C(0xeffffffc) /* the kernel's PROC_PID_INIT_INO */

enum {
    CHECKPOINT_CAPABILITY = 40, /* CAP_CHECKPOINT_RESTORE, which older headers lack */
    HELD_MS = 200,
};

static enum mg_dump_plan plan;
static int32_t anchor_pid;

/* The rank's go-between sends SIGCONT as it ends. Only then is the lasting parent known. */
static bool is_child_of_host_init(void)
{
    if (mg_proc_pid_namespace() != HOST_PID_NAMESPACE)
        return false;
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, SIGCONT);
    if (getppid() != 1)
        sigtimedwait(&only, NULL, &(struct timespec){ .tv_sec = 1 });
    return getppid() == 1;
}

/* Container runtimes call their /dev/shm "shm", and save it with the container. */
static bool has_containers_shared_memory(void)
{
    FILE *mounts = fopen("/proc/self/mounts", "re");
    char *line = NULL;
    bool found = false;
    for (size_t room = 0; mounts && getline(&line, &room, mounts) > 0;)
        if (strstr(line, " /dev/shm "))
            found = !strncmp(line, "shm ", strlen("shm "));
    free(line);
    if (mounts)
        fclose(mounts);
    return found;
}

static bool can_run_criu(void)
{
    return prctl(PR_CAPBSET_READ, CAP_SYS_ADMIN) == 1 ||
           prctl(PR_CAPBSET_READ, CHECKPOINT_CAPABILITY) == 1;
}

bool mg_dump_plan_sees_criu(void)
{
    static const char *const names[] = { "/usr/sbin/criu", "/usr/local/sbin/criu", "/sbin/criu",
                                         "criu" };
    struct mg_arena scratch = { 0 };
    bool found = false;
    for (size_t i = 0; i < MG_LENGTH(names) && !found; i++)
        found = mg_program_find(&scratch, names[i], ".") != NULL;
    mg_arena_free(&scratch);
    return found;
}

/* CRIU stops a process before it turns to that one's children, and nothing can stop a process that
   waits in vfork. So the anchor holds CRIU up until the steward has ended. They share their
   descriptors and their working directory, so the steward gives those up for both. */
static bool become_anchor(void)
{
    anchor_pid = getpid();
    prctl(PR_SET_NAME, "mpiguard-anchor");
    pid_t steward =
        (pid_t)syscall(SYS_clone, CLONE_VFORK | CLONE_FILES | CLONE_FS | SIGCHLD, 0, 0, 0, 0);
    if (steward <= 0)
        return steward == 0;
    waitpid(steward, NULL, 0);
    _exit(0);
}

void mg_dump_plan_make(void)
{
    if (is_child_of_host_init())
        return;
    /* An anchor counts in the load average, so it is made only where CRIU is at hand. */
    bool has_criu = mg_dump_plan_sees_criu();
    if (!(has_criu && can_run_criu()) && has_containers_shared_memory()) {
        plan = MG_DUMP_GO_ALONG;
        mg_proc_forgo_pidfds();
    } else if (has_criu && !mg_proc_is_traced(getpid()) && become_anchor()) {
        plan = MG_DUMP_STEP_ASIDE;
    }
}

enum mg_dump_plan mg_dump_plan(void)
{
    return plan;
}

static bool has_anchor(void)
{
    return plan == MG_DUMP_STEP_ASIDE && getppid() == anchor_pid;
}

/* /proc does not name a tracer in an outer pid namespace. But CRIU stops this one's init first, and
   keeps it stopped, as strace does not. */
static bool is_init_held_from_outside(void)
{
    static const char label[] = "\nvoluntary_ctxt_switches:";
    struct mg_proc_stat init;
    if (!mg_proc_stat(1, 0, &init) || init.state != 't' || mg_proc_is_traced(1))
        return false;
    uint64_t switches = mg_proc_status_number(1, label, 10);
    poll(NULL, 0, HELD_MS);
    return mg_proc_stat(1, 0, &init) && init.state == 't' &&
           mg_proc_status_number(1, label, 10) == switches;
}

/* A tracer that has the steward too, as `strace -f` does, is not CRIU. */
bool mg_dump_plan_is_at_anchor(void)
{
    return has_anchor() && (mg_proc_is_traced(anchor_pid) ? !mg_proc_is_traced(getpid())
                                                          : is_init_held_from_outside());
}

/* A SIGSTOP would take effect only now, and for good. */
void mg_dump_plan_release_anchor(void)
{
    if (has_anchor())
        kill(anchor_pid, SIGCONT);
}

/* A restored process has its old pid, but another start time. */
bool mg_dump_plan_has_gone_along(void)
{
    static uint64_t start_ticks;
    struct mg_proc_stat self;
    if (plan != MG_DUMP_GO_ALONG || !mg_proc_stat(getpid(), 0, &self))
        return false;
    start_ticks = start_ticks ? start_ticks : self.start_ticks;
    return self.start_ticks != start_ticks;
}
