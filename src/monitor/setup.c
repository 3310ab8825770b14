/* Sets up the monitor's process, which inherits its state from a rank. Monitor only. */
#include "monitor/setup.h"

#include "archive/question.h"
#include "archive/round.h"
#include "base/message.h"
#include "monitor/events.h"
#include "monitor/output.h"
#include "monitor/relay.h"

#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>

enum { MOST_PROCESSORS = 8192, SLICE_NS = 100000 };

/* All signals stay blocked, as the rank left them, but for faults: a scheduler sends SIGUSR1 and
   the like to every process of a job. */
static void reset_signals(void)
{
    static const int faults[] = { SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT };
    sigset_t blocked;
    sigfillset(&blocked);
    for (size_t i = 0; i < MG_LENGTH(faults); i++)
        sigdelset(&blocked, faults[i]);
    sigprocmask(SIG_SETMASK, &blocked, NULL);
}

void mg_setup_deadline(unsigned seconds)
{
    sigset_t alarm_only;
    sigemptyset(&alarm_only);
    sigaddset(&alarm_only, SIGALRM);
    signal(SIGALRM, SIG_IGN); /* discards one that is pending */
    signal(SIGALRM, SIG_DFL);
    sigprocmask(seconds ? SIG_UNBLOCK : SIG_BLOCK, &alarm_only, NULL);
    alarm(seconds);
}

/* Since Linux 6.12 a thread with a short time slice runs as soon as it wakes, even beside ranks
   that spin. So samples are taken at the moments chosen, and not when a rank happens to yield.
   Threads inherit the request, and older kernels ignore it. */
static void ask_to_run_promptly(void)
{
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t runtime_ns, deadline_ns, period_ns;
    } attributes = { .size = sizeof attributes, .nice = nice(0), .runtime_ns = SLICE_NS };
    syscall(SYS_sched_setattr, 0, &attributes, 0);
}

static void reset_inherited_state(void)
{
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
            open("/", O_RDONLY); /* so that no file of ours gets the number */
    fcntl(MG_SEGMENT_BELL_FD, F_SETFD, FD_CLOEXEC);
    reset_signals();

    static const int resources[] = { RLIMIT_AS, RLIMIT_DATA, RLIMIT_NOFILE, RLIMIT_FSIZE,
                                     RLIMIT_CPU };
    for (size_t i = 0; i < MG_LENGTH(resources); i++) {
        struct rlimit limit;
        if (getrlimit(resources[i], &limit) == 0)
            setrlimit(resources[i], &(struct rlimit){ limit.rlim_max, limit.rlim_max });
    }
    ask_to_run_promptly();
    mallopt(M_ARENA_MAX, 1); /* each further arena takes 64 MiB of a `ulimit -v` */

    unsigned char everywhere[MOST_PROCESSORS / CHAR_BIT];
    memset(everywhere, UCHAR_MAX, sizeof everywhere);
    sched_setaffinity(0, sizeof everywhere, (const cpu_set_t *)(void *)everywhere);
}

static void complain(const char *sentence, void *unused)
{
    (void)unused;
    mg_message("%s", sentence);
}

static void place_folder(struct mg_monitor *monitor)
{
    struct mg_job_info *job_info = monitor->watch.job_info;
    const char *chosen = monitor->options.dir;
    const char *start = *monitor->start_directory ? monitor->start_directory : "/tmp";
    snprintf(job_info->directory, sizeof job_info->directory, "%s",
             chosen[0] == '/'
                 ? chosen
                 : mg_arena_printf(&monitor->arena, "%s%s%s", start, *chosen ? "/" : "", chosen));
    monitor->folder =
        mg_store_at(job_info->directory,
                    mg_arena_printf(&monitor->arena, MG_FOLDER_PREFIX "%s", job_info->job_id));
    monitor->question_folder = mg_question_folder(job_info->directory);

    /* The launcher knows its own monitors on the host list by the launch's token. */
    const char *mark = mg_arena_printf(&monitor->arena, "%06x%s",
                                       (uint32_t)mg_identity_token() >> 8, mg_relay_token(monitor));
    monitor->author = mg_round_author(&monitor->arena, monitor->watch.host_name, mark);
}

bool mg_setup_monitor(struct mg_monitor *monitor, const char *job_id, const char *start_directory)
{
    reset_inherited_state();
    monitor->start_directory = start_directory;
    monitor->started_at = time(NULL);
    monitor->first_death_ms = monitor->look_ms = monitor->ask_ms = monitor->deferred_ms = MG_NEVER;
    bool watching = mg_watch_open(&monitor->watch, job_id) && mg_events_open(monitor);
    int error = errno;
    const struct mg_watched_process *rank =
        watching && mg_events_adopt(monitor) ? monitor->watch.processes.items[0] : NULL;
    if (rank)
        monitor->launcher = mg_launcher_find(rank->pid);
    mg_output_choose(&monitor->launcher, rank);
    monitor->launcher_stderr_fd = mg_output_of_launcher(&monitor->launcher);
    mg_options_parse(&monitor->options, environ, complain, NULL);
    if (!watching || chdir("/") != 0) {
        mg_message("the monitor cannot watch %s: %s; the job runs unwatched",
                   monitor->watch.segment, strerror(watching ? errno : error));
        return false;
    }
    place_folder(monitor);
    struct mg_job_info *job_info = monitor->watch.job_info;
    job_info->timeout_ms = monitor->options.timeout_ms == MG_TIMEOUT_AUTO
                               ? MG_TIMEOUT_DEFAULT_MS
                               : monitor->options.timeout_ms;
    job_info->pacer.is_thorough = monitor->options.summary;
    job_info->check = monitor->options.check;
    job_info->version = MG_JOB_INFO_VERSION;
    return true;
}

static const char *describe_settings(struct mg_arena *arena, const struct mg_options *options)
{
    const char *settings = "";
    for (const struct mg_option *option = mg_option_table;
         option < mg_option_table + MG_OPTION_COUNT; option++) {
        char value[MG_OPTION_TEXT_BYTES];
        mg_options_format(options, option, value, sizeof value);
        if (*value && option->type != MG_OPTION_BOOLEAN && option->type != MG_OPTION_PATH)
            settings = mg_arena_printf(arena, "%s%s%s=%s", settings, *settings ? " " : "",
                                       option->flag, value);
    }
    return settings;
}

bool mg_setup_greet(const struct mg_monitor *monitor, bool now)
{
    if (!monitor->options.verbose)
        return true;
    const struct mg_record *sample = NULL;
    MG_EACH_RANK (process, &monitor->watch) {
        if (process->samples->phase < MG_PHASE_RUNNING && !now)
            return false;
        sample = process->record;
    }
    if (!sample)
        return now;

    struct mg_arena scratch = { 0 };
    struct mg_rankset ranks = { 0 };
    MG_EACH_RANK (process, &monitor->watch)
        if (process->world_rank >= 0)
            mg_rankset_add(&scratch, &ranks, process->world_rank);
    const struct mg_job_info *job_info = monitor->watch.job_info;
    mg_message("guarding %s of %d in job %s on %s, under %.*s", mg_rankset_phrase(&scratch, &ranks),
               job_info->world_size, job_info->job_id, monitor->watch.host_name,
               (int)sizeof sample->mpi.library,
               sample->mpi.library[0] ? sample->mpi.library : "an MPI that has not started");
    if (mg_rankset_has(&ranks, 0) || !job_info->spans_hosts)
        mg_message("settings: %s; a report would go to %s",
                   describe_settings(&scratch, &monitor->options),
                   mg_store_path(&scratch, &monitor->folder, ""));
    mg_arena_free(&scratch);
    return true;
}
