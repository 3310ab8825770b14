/* Starts, questions and ends the inspector's child process. Monitor or offline. */
#include "inspect/child.h"

#include "base/clock.h"
#include "snapshot/file/file.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define NO_DEADLINE UINT64_MAX

enum { REAP_WAIT_MS = 200, MOST_DESCRIPTORS = 65536 };

struct envelope {
    uint32_t topic;
    uint32_t is_last; /* the child leaves after this answer */
    uint64_t bytes;
};

/* `direction` is POLLIN or POLLOUT. */
static bool transfer(int socket, short direction, void *buffer, size_t bytes, uint64_t deadline_ms)
{
    for (char *at = buffer; bytes > 0;) {
        ssize_t moved = direction == POLLIN ? recv(socket, at, bytes, MSG_DONTWAIT)
                                            : send(socket, at, bytes, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (moved > 0) {
            at += moved;
            bytes -= (size_t)moved;
            continue;
        }

        bool may_go_on = moved < 0 && (errno == EAGAIN || errno == EINTR);
        uint64_t now_ms = mg_clock_ms();
        if (!may_go_on || now_ms >= deadline_ms)
            return false;
        poll(&(struct pollfd){ .fd = socket, .events = direction }, 1,
             deadline_ms - now_ms > INT_MAX ? -1 : (int)(deadline_ms - now_ms));
    }
    return true;
}

static bool send_job(int socket, struct envelope envelope, const struct mg_job *job,
                     uint64_t deadline_ms)
{
    char *contents = NULL;
    size_t bytes = 0;
    FILE *stream = open_memstream(&contents, &bytes);

    if (!stream)
        return false;
    bool sent = mg_snapshot_write(stream, job);
    fclose(stream);
    envelope.bytes = bytes;
    sent = sent && transfer(socket, POLLOUT, &envelope, sizeof envelope, deadline_ms) &&
           transfer(socket, POLLOUT, contents, bytes, deadline_ms);
    free(contents);
    return sent;
}

static bool receive_job(int socket, struct envelope *envelope, struct mg_job *job,
                        uint64_t deadline_ms)
{
    if (!transfer(socket, POLLIN, envelope, sizeof *envelope, deadline_ms) ||
        envelope->bytes > MG_SNAPSHOT_MOST_FILE_BYTES)
        return false;

    char *contents = malloc(envelope->bytes);
    bool received = contents && transfer(socket, POLLIN, contents, envelope->bytes, deadline_ms) &&
                    !mg_snapshot_merge(job, contents, envelope->bytes);
    free(contents);
    return received;
}

/* The child must close what it inherited. A launcher waits for every process that holds its
   standard error, and a file lock lasts as long as its descriptors. */
static void close_from(int first)
{
#ifdef SYS_close_range
    if (syscall(SYS_close_range, first, UINT_MAX, 0) == 0)
        return;
#endif
    long limit = sysconf(_SC_OPEN_MAX);
    for (int fd = first; fd < limit && fd < MOST_DESCRIPTORS; fd++)
        close(fd);
}

static _Noreturn void serve(const struct mg_child *child, int socket)
{
    /* The kernel lets go of traced threads when their tracer dies. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    prctl(PR_SET_NAME, "mpiguard-stacks");
    setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
    if (dup2(socket, STDIN_FILENO) < 0)
        _exit(1);
    close_from(STDIN_FILENO + 1);

    for (struct envelope envelope = { 0 }; !envelope.is_last;) {
        struct mg_job job = { 0 };

        if (!receive_job(STDIN_FILENO, &envelope, &job, NO_DEADLINE))
            break;
        envelope.is_last = !child->answer(envelope.topic, &job, child->context);
        if (!send_job(STDIN_FILENO, envelope, &job, NO_DEADLINE))
            break;
        mg_arena_free(&job.arena);
    }
    _exit(0);
}

static bool start(struct mg_child *child)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return false;

    pid_t pid = fork();
    if (pid == 0)
        serve(child, ends[1]);
    close(ends[1]);
    if (pid < 0) {
        close(ends[0]);
        return false;
    }
    child->pid = pid;
    child->socket = ends[0];
    return true;
}

void mg_child_stop(struct mg_child *child)
{
    uint64_t give_up_ms = mg_clock_ms() + REAP_WAIT_MS;

    if (child->pid == 0)
        return;
    close(child->socket);

    /* Until it is reaped the pid stays ours. One that is stuck in the kernel is left to init. */
    while (waitpid(child->pid, NULL, WNOHANG) == 0) {
        kill(child->pid, SIGKILL);
        if (mg_clock_ms() >= give_up_ms)
            break;
        nanosleep(&(struct timespec){ .tv_nsec = 500000 }, NULL);
    }
    child->pid = 0;
}

enum mg_child_result mg_child_ask(struct mg_child *child, uint32_t topic,
                                  const struct mg_job *question, struct mg_job *answer,
                                  uint64_t deadline_ms)
{
    struct envelope envelope = { .topic = topic };

    if (mg_clock_ms() >= deadline_ms)
        return MG_CHILD_LATE;

    /* An idle child sends nothing, so a readable socket means that it has been killed. */
    if (child->pid != 0 &&
        poll(&(struct pollfd){ .fd = child->socket, .events = POLLIN }, 1, 0) > 0)
        mg_child_stop(child);
    if (child->pid == 0 && !start(child))
        return MG_CHILD_CANNOT_START;

    bool answered = send_job(child->socket, envelope, question, deadline_ms) &&
                    receive_job(child->socket, &envelope, answer, deadline_ms);
    bool late = mg_clock_ms() >= deadline_ms;
    if (!answered || envelope.is_last)
        mg_child_stop(child);
    if (answered)
        return MG_CHILD_ANSWERED;
    return late ? MG_CHILD_LATE : MG_CHILD_DIED;
}
