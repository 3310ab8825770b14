/* The monitor's parent, which sees to it that a monitor which cannot run harms nobody. It is a
   process of its own, and runs none of the monitor's other code.

   The launcher waits until the monitor closes standard error. The steward holds no descriptor, so
   nobody waits for it. */
#include "monitor/monitor.h"

#include "base/folder.h"
#include "base/message.h"
#include "base/proc.h"
#include "monitor/checkpoint.h"
#include "monitor/dump_plan.h"
#include "sampler/watch.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>

enum { TICK_S = 1, HELD_TICKS = 3 };

struct steward {
    char segment[MG_SEGMENT_PATH_BYTES];
    int32_t monitor_pid;
    struct mg_cgroups cgroups;
    uint64_t cpu_ticks;  /* the monitor's, at the last tick */
    unsigned held_ticks; /* counted in ticks, so that suspended time adds nothing */
};

static bool has_living_rank(const char *segment)
{
    MG_FOLDER folder = mg_folder_of(mg_segment_open(segment));
    MG_EACH_ENTRY (entry, folder)
        if (mg_process_name_is_alive(entry->d_name))
            return true;
    return false;
}

/* The records of a job that has failed are left for `mpiguard report`. */
static void remove_segment_if_healthy(const char *segment)
{
    struct mg_watch watch = { 0 };
    if (mg_watch_open_abandoned(&watch, segment)) {
        mg_watch_adopt(&watch);
        if (mg_watch_ended_well(&watch))
            mg_segment_remove(segment, false);
    }
    mg_watch_close(&watch);
}

/* A stopped monitor can be continued, and then still reports. One that a debugger holds or that is
   frozen can only be killed. One that is merely slow is in neither state. Returns whether the
   monitor has been killed. */
static bool free_launcher(struct steward *steward)
{
    int32_t pid = steward->monitor_pid;
    struct mg_proc_stat stat;
    if (!mg_proc_stat(pid, 0, &stat))
        return false;
    bool is_held = stat.cpu_ticks == steward->cpu_ticks &&
                   (stat.state == 't' || mg_cgroups_is_frozen(&steward->cgroups, pid));
    steward->cpu_ticks = stat.cpu_ticks;
    bool is_in_the_way = (is_held || stat.state == 'T') && !has_living_rank(steward->segment);
    if (is_in_the_way && !is_held)
        kill(pid, SIGCONT);
    steward->held_ticks = is_in_the_way && is_held ? steward->held_ticks + 1 : 0;
    if (steward->held_ticks < HELD_TICKS)
        return false;
    remove_segment_if_healthy(steward->segment);
    kill(pid, SIGKILL);
    mg_cgroups_let_die(&steward->cgroups, pid);
    return true;
}

/* The ticks are SIGCONT, so the steward itself cannot stay stopped. But that signal would disturb
   CRIU while it saves the steward. */
static void start_ticks(void)
{
    int number = mg_dump_plan() == MG_DUMP_GO_ALONG ? SIGALRM : SIGCONT;
    struct sigevent event = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = number };
    timer_t timer;
    if (timer_create(CLOCK_MONOTONIC, &event, &timer) == 0)
        timer_settime(timer, 0, &(struct itimerspec){ { TICK_S, 0 }, { TICK_S, 0 } }, NULL);
}

static void look_after_monitor(struct steward *steward)
{
    sigset_t awaited;
    sigemptyset(&awaited);
    sigaddset(&awaited, SIGCONT);
    sigaddset(&awaited, SIGALRM);
    sigaddset(&awaited, SIGCHLD);
    start_ticks();
    while (waitpid(steward->monitor_pid, NULL, WNOHANG) == 0) {
        int number = sigwaitinfo(&awaited, NULL);
        if (number < 0 || number == SIGCHLD)
            continue;
        if (mg_dump_plan_is_at_anchor())
            kill(steward->monitor_pid, MG_CHECKPOINT_SIGNAL);
        if (free_launcher(steward))
            return; /* a debugger would have to reap it first */
    }
}

/* `argv[0]` is changed in place, so that `ps` tells the two processes apart. */
static int become_monitor(char **argv)
{
    _Static_assert(sizeof "steward" == sizeof "monitor", "one must fit in place of the other");
    memcpy(argv[0], "monitor", sizeof "monitor");
    setsid();
    return mg_monitor_main(argv[1], argv[2]);
}

/* The name is read first, since a command line can keep its reader waiting. */
bool mg_monitor_identify(int32_t pid, struct mg_monitor_process *process)
{
    char text[PATH_MAX + sizeof "steward" + MG_JOB_ID_BYTES];
    if (!mg_proc_read(text, sizeof text, "/proc/%d/comm", pid) ||
        strncmp(text, "mpiguard", strlen("mpiguard")) != 0)
        return false;
    size_t bytes = mg_proc_read(text, sizeof text, "/proc/%d/cmdline", pid);
    const char *verb = text + strlen(text) + 1;
    if (verb + sizeof "steward" >= text + bytes)
        return false;
    process->is_steward = !strcmp(verb, "steward");
    snprintf(process->job_id, sizeof process->job_id, "%s", verb + sizeof "steward");
    return process->is_steward || !strcmp(verb, "monitor");
}

int mg_steward_main(int argc, char **argv)
{
    struct stat bell;
    if (argc != 3 || fstat(MG_SEGMENT_BELL_FD, &bell) != 0 || !S_ISFIFO(bell.st_mode)) {
        mg_message("the monitor is started by a guarded job, not by hand");
        return 2;
    }
    static struct steward steward;
    mg_segment_path(steward.segment, argv[1]);
    signal(SIGCHLD, SIG_DFL);
    mg_dump_plan_make();
    prctl(PR_SET_NAME, "mpiguard"); /* not the anchor's name */

    /* If no process is left, the job needs the monitor more. */
    steward.monitor_pid = fork();
    if (steward.monitor_pid <= 0)
        return become_monitor(argv);
    for (int fd = 0; fd <= MG_SEGMENT_GATES_FD; fd++)
        close(fd);
    if (chdir("/") == 0)
        look_after_monitor(&steward);
    mg_dump_plan_release_anchor();
    return 0;
}
