/* Runs the program of MPIGUARD_ON_REPORT. Monitor only.

   It gets a session of its own and none of the job's streams, so no launcher waits for it.
   timeout(1) keeps the deadline, also when the monitor has gone, and kills its children too. */
#include "monitor/on_report.h"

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
        posix_spawnp(&child, command[0], &actions, &attributes, (char *const *)command, environ);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return error;
}

void mg_on_report_run(struct mg_monitor *monitor, size_t count)
{
    const char *name = monitor->options.on_report;

    if (!*name || count == 0)
        return;

    /* Its own messages go nowhere, so the monitor must notice a wrong name. */
    const char *program = mg_program_find(&monitor->arena, name, monitor->start_directory);
    const char *command[] = { "timeout",
                              "--signal=KILL",
                              DEADLINE_S,
                              program,
                              mg_store_path(&monitor->arena, &monitor->folder, "report.json"),
                              NULL };
    int error = program ? 0 : errno;
    while (!error && count-- > 0)
        error = spawn_detached(command);
    if (error)
        mg_message("cannot run %s for MPIGUARD_ON_REPORT=%s: %s",
                   program ? "timeout" : "the program", name, strerror(error));
}
