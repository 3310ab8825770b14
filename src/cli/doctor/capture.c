/* Runs another program for the doctor, under a time limit, and keeps what it prints. Offline. */
#include "cli/doctor/doctor.h"

#include "base/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_OUTPUT_BYTES = 65536, GRACE_S = 5 };

struct output {
    int pipe;
    char *text;
    size_t length;
};

/* Returns true once every writer has closed the pipe. What does not fit is dropped. */
static bool drain(struct output *output, unsigned limit_s)
{
    uint64_t deadline_ms = mg_clock_ms() + 1000 * (uint64_t)limit_s;

    while (mg_clock_ms() < deadline_ms) {
        char chunk[4096];
        if (poll(&(struct pollfd){ .fd = output->pipe, .events = POLLIN }, 1, 1000) <= 0)
            continue;
        ssize_t length = read(output->pipe, chunk, sizeof chunk);
        if (length <= 0)
            return true;
        if (output->length + (size_t)length < MOST_OUTPUT_BYTES) {
            memcpy(output->text + output->length, chunk, (size_t)length);
            output->length += (size_t)length;
        }
    }
    return false;
}

static _Noreturn void become(const char *const *command, int sink)
{
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    dup2(sink, STDOUT_FILENO);
    dup2(sink, STDERR_FILENO);
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    execvp(command[0], (char *const *)command);
    dprintf(sink, "cannot run %s: %s", command[0], strerror(errno));
    _exit(EXIT_FAILURE);
}

const char *mg_doctor_capture(struct mg_doctor *doctor, const char *const *command,
                              unsigned limit_s)
{
    int ends[2];
    pid_t child = pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1;
    if (child < 0)
        return mg_arena_printf(&doctor->arena, "cannot run %s: %s", command[0], strerror(errno));
    if (child == 0)
        become(command, ends[1]);
    close(ends[1]);

    struct output output = { ends[0], MG_NEW(&doctor->arena, char, MOST_OUTPUT_BYTES), 0 };
    if (!drain(&output, limit_s) && kill(child, SIGTERM) == 0 && !drain(&output, GRACE_S))
        kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    close(ends[0]);
    return output.text;
}
