/* Runs the program of MPIGUARD_ON_REPORT. Monitor only.

   It gets a session of its own and none of the job's streams, so no launcher waits for it.
   timeout(1) keeps the deadline, also when the monitor has gone, and kills its children too. */
#include "monitor/on_report.h"

#include "archive/thread.h"
#include "base/message.h"
#include "base/programs.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <unistd.h>

#define DEADLINE_S "60"

static int spawn_detached(const char *const *command)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none, all;
    pid_t child;

    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    posix_spawn_file_actions_init(&actions);
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);
    int error =
        posix_spawn(&child, command[0], &actions, &attributes, (char *const *)command, environ);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return error;
}

/* The programs may be on a stalled file system, so a thread starts them. If that takes too long,
   the thread keeps this memory. */
struct start {
    struct mg_arena arena;
    const char *name, *start_directory, *report_path;
    size_t count;
    const char *culprit; /* what could not be run */
    int error;
};

static void *start_programs(void *argument)
{
    struct start *start = argument;

    /* Their own messages go nowhere, so the monitor must notice a wrong name. */
    const char *program = mg_program_find(&start->arena, start->name, start->start_directory);
    const char *timeout = program ? mg_program_find(&start->arena, "timeout", "") : NULL;
    const char *command[] = { timeout, "--signal=KILL",    DEADLINE_S,
                              program, start->report_path, NULL };

    start->error = timeout ? 0 : errno;
    start->culprit = program ? "timeout" : "the program";
    while (timeout && !start->error && start->count-- > 0)
        start->error = spawn_detached(command);
    return NULL;
}

static void complain(const char *culprit, const char *name, int error)
{
    mg_message("cannot run %s for MPIGUARD_ON_REPORT=%s: %s", culprit, name, strerror(error));
}

void mg_on_report_run(struct mg_monitor *monitor, size_t count)
{
    const char *name = monitor->options.on_report;
    struct mg_arena arena = { 0 };
    pthread_t thread;

    if (!*name || count == 0)
        return;
    struct start *start = MG_NEW(&arena, struct start, 1);
    const char *report_path = mg_store_path(&arena, &monitor->folder, "report.json");
    *start = (struct start){ arena, name, monitor->start_directory, report_path, .count = count };
    if (!mg_thread_start(&thread, start_programs, start)) {
        start_programs(start);
    } else if (!mg_thread_join_within(thread, MG_FILE_SYSTEM_PATIENCE_S)) {
        pthread_detach(thread);
        complain("the program", name, ETIMEDOUT);
        return;
    }
    if (start->error)
        complain(start->culprit, name, start->error);
    arena = start->arena; /* which holds `start` itself */
    mg_arena_free(&arena);
}
