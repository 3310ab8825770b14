/* Inspects real processes: what is seen of them, and that they notice nothing. */
#include "unit.h"

#include "base/clock.h"
#include "inspect/child.h"
#include "inspect/inspect.h"
#include "inspect/stacks/task.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

/* Notes its own line and then does `action`, which never ends unless it is disturbed. */
#define STUCK_IN(action) (shared->line = __LINE__, (void)!(action), _exit(1))

static volatile struct {
    uint32_t line;
    uint64_t rounds, signals, steps[2];
    long stops;
} * shared;

static pid_t subject;
static struct mg_inspector *inspector;
static struct mg_job job;
static struct mg_rank rank;
static char path[64];

static int set_up(void **state)
{
    (void)state;
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    snprintf(path, sizeof path, "/tmp/mg-test-inspect-%d", getpid());
    inspector = mg_inspect_open(NULL);
    return shared == MAP_FAILED;
}

static int tear_down(void **state)
{
    (void)state;
    mg_inspect_close(inspector);
    if (subject > 0 && kill(subject, SIGKILL) == 0)
        waitpid(subject, NULL, 0);
    subject = 0;
    unlink(path);
    mg_arena_free(&job.arena);
    job = (struct mg_job){ 0 };
    return munmap((void *)shared, sizeof *shared);
}

static void await_state(char state)
{
    struct mg_task task = { 0 };

    while (task.state != state) {
        assert_true(mg_task_read(&task, subject, subject));
        poll(NULL, 0, 1);
    }
}

static void start(void (*body)(void), char state)
{
    shared->line = 0;
    subject = fork();
    if (subject == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
        body();
    }
    while (shared->line == 0)
        poll(NULL, 0, 1);
    await_state(state);
}

static const char *inspect(void)
{
    rank = (struct mg_rank){ .process.pid = subject };
    const char *remark = mg_inspect_rank(inspector, &job, &rank);
    mg_inspect_symbols(inspector, &job);
    return remark;
}

/* The frames of this file, innermost first; `line` is that of the first. */
static const char *own_frames(const struct mg_thread *thread, uint32_t *line)
{
    const char *names = "";

    *line = 0;
    MG_EACH (frame, thread->stack.frames) {
        const struct mg_source *source = mg_locations_source(&job.locations, *frame);
        if (!source->file || !strstr(source->file, "test_inspect.c"))
            continue;
        names = mg_arena_printf(&job.arena, "%s%s ", names, source->function);
        *line = *line ? *line : source->line;
    }
    return names;
}

/* Twice, since a first look can change what a second one sees. */
static void assert_seen(const char *frames, const char *doing)
{
    for (int look = 0; look < 2; look++) {
        uint32_t line;

        assert_null(inspect());
        assert_contains(own_frames(rank.threads.items, &line), frames);
        assert_int_equal(line, shared->line);
        if (look == 0)
            assert_contains(rank.threads.items[0].doing, doing);
    }
    assert_int_equal(waitpid(subject, NULL, WNOHANG), 0);
}

static void in_sleep(void)
{
    STUCK_IN(sleep(1000));
}

static void in_epoll(void)
{
    int fd = epoll_create1(0);

    STUCK_IN(epoll_wait(fd, &(struct epoll_event){ 0 }, 1, -1));
}

static void in_stdin(void)
{
    int ends[2];

    if (pipe(ends) == 0 && dup2(ends[0], STDIN_FILENO) == 0)
        STUCK_IN(read(STDIN_FILENO, ends, 1));
}

static void in_long_write(void)
{
    static char data[1 << 20];
    int ends[2];

    if (pipe(ends) == 0)
        STUCK_IN(write(ends[1], data, sizeof data));
}

static void in_open(void)
{
    mkfifo(path, 0600);
    STUCK_IN(open(path, O_RDONLY));
}

static void in_file_lock(void)
{
    int second = open(path, O_RDWR | O_CREAT, 0600);

    flock(open(path, O_RDWR), LOCK_EX);
    STUCK_IN(flock(second, LOCK_EX));
}

static void in_own_mutex(void)
{
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

    pthread_mutex_lock(&mutex);
    STUCK_IN(pthread_mutex_lock(&mutex));
}

#define BLOCKED_TEST(body, doing)                                                                  \
    static void call_##body(void)                                                                  \
    {                                                                                              \
        body();                                                                                    \
    }                                                                                              \
    TEST(sees_undisturbed_##body)                                                                  \
    {                                                                                              \
        start(call_##body, 'S');                                                                   \
        assert_seen(#body " call_" #body " start ", doing);                                        \
        await_state('S');                                                                          \
    }

BLOCKED_TEST(in_sleep, "sleeping")
BLOCKED_TEST(in_epoll, "waiting for events")
BLOCKED_TEST(in_stdin, "blocked reading stdin (read)")
BLOCKED_TEST(in_long_write, "blocked writing a pipe (write)")
BLOCKED_TEST(in_open, mg_arena_printf(&job.arena, "opening %s", path))
BLOCKED_TEST(in_file_lock, mg_arena_printf(&job.arena, "waiting for a lock on %s", path))
BLOCKED_TEST(in_own_mutex, "waiting for a lock that it holds itself")

static void computes(void)
{
    /* clang-format off */
    for (shared->line = __LINE__;;) shared->rounds++;
    /* clang-format on */
}

static void assert_runs_on(void)
{
    for (uint64_t before = shared->rounds; shared->rounds == before; poll(NULL, 0, 1))
        assert_int_equal(waitpid(subject, NULL, WNOHANG), 0);
}

TEST(a_running_process_runs_on_and_a_stopped_one_stays_stopped)
{
    start(computes, 'R');
    assert_seen("computes start ", "computing");
    assert_runs_on();

    kill(subject, SIGSTOP);
    await_state('T');
    uint64_t rounds = shared->rounds;
    assert_seen("computes start ", "stopped");
    await_state('T');
    assert_int_equal(shared->rounds, rounds);
    kill(subject, SIGCONT);
    assert_runs_on();
}

static void count_signal(int signal)
{
    (void)signal;
    shared->signals++;
}

/* Exits if a wait fails or a signal goes missing. */
static void flits(void)
{
    int fd = epoll_create1(0);

    signal(SIGUSR1, count_signal);
    for (shared->line = __LINE__;; shared->rounds++) {
        for (int i = 0; i < 50; i++) {
            uint64_t before = shared->signals;
            if (raise(SIGUSR1) != 0 || shared->signals != before + 1)
                _exit(1);
        }
        if (epoll_wait(fd, &(struct epoll_event){ 0 }, 1, 1) != 0)
            _exit(2);
    }
}

TEST(a_process_that_is_in_and_out_of_the_kernel_loses_no_signal_and_gets_no_eintr)
{
    start(flits, 'S');
    for (int look = 0; look < 300; look++) {
        rank = (struct mg_rank){ .process.pid = subject };
        assert_null(mg_inspect_rank(inspector, &job, &rank));
    }
    assert_runs_on();
}

/* Exits if a write is cut short. It computes in between, for a time that varies. */
static void stream(int ends[2])
{
    static char data[4 << 20];
    struct iovec halves[] = { { data, sizeof data / 2 }, { data, sizeof data / 2 } };

    if (fork() == 0) {
        close(ends[1]);
        while (read(ends[0], data, sizeof data) > 0)
            continue;
        _exit(0);
    }
    for (shared->line = __LINE__;; shared->rounds++) {
        if (write(ends[1], data, sizeof data) != sizeof data ||
            writev(ends[1], halves, 2) != sizeof data)
            _exit(1);
        for (volatile uint64_t i = shared->rounds % 8 * 100000; i > 0; i--)
            continue;
    }
}

static void streams_to_pipe(void)
{
    int ends[2];

    if (pipe(ends) == 0)
        stream(ends);
}

static void streams_to_socket(void)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0)
        stream(ends);
}

static void assert_streams_on(void (*body)(void), int looks)
{
    uint32_t line;
    int found = 0;

    start(body, 'R');
    for (int look = 0; look < looks; look++) {
        inspect();
        assert_int_equal(rank.threads.count, 1);
        found += strstr(own_frames(rank.threads.items, &line), "stream ") != NULL;
    }
    assert_true(found > 0);
    assert_runs_on();
}

TEST(no_write_to_a_pipe_is_cut_short)
{
    assert_streams_on(streams_to_pipe, 100);
}

TEST(no_write_to_a_socket_is_cut_short)
{
    assert_streams_on(streams_to_socket, 100);
}

/* The filter stays, so the tests that call this come last. */
static void deny_sampling(void)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_perf_event_open, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EACCES),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };

    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ 4, rules }) != 0)
        skip();
}

__attribute__((noinline)) static void step(volatile uint64_t *count)
{
    ++*count;
}

static void *steps(void *count)
{
    /* clang-format off */
    for (shared->line = __LINE__;;) step(count);
    /* clang-format on */
    return NULL;
}

/* `start` calls this through a pointer, and its earlier callees have left their frames below. */
static void steps_in_two_threads(void)
{
    pthread_t thread;

    pthread_create(&thread, NULL, steps, (void *)&shared->steps[1]);
    steps((void *)&shared->steps[0]);
}

TEST(without_sampling_running_threads_show_their_latest_calls)
{
    uint32_t line;

    deny_sampling();
    start(steps_in_two_threads, 'R');
    while (!shared->steps[0] || !shared->steps[1])
        poll(NULL, 0, 1);
    assert_seen("steps steps_in_two_threads start ", MG_DOING_ESTIMATED);
    assert_string_equal(own_frames(&rank.threads.items[1], &line), "steps ");
    assert_int_equal(line, shared->line);
}

/* Any stop counts as a voluntary switch, and this process makes no other. */
static void counts_its_stops(void)
{
    struct rusage usage;

    for (shared->line = __LINE__; getrusage(RUSAGE_SELF, &usage) == 0; shared->rounds++) {
        shared->stops = usage.ru_nvcsw;
        for (volatile int i = 0; i < 100000; i++)
            continue;
    }
}

static long stops_by_now(void)
{
    assert_runs_on();
    assert_runs_on();
    return shared->stops;
}

TEST(without_sampling_no_thread_is_stopped_until_the_job_is_lost)
{
    deny_sampling();
    start(counts_its_stops, 'R');
    long stops = stops_by_now();
    for (int look = 0; look < 5; look++)
        assert_null(inspect());
    assert_int_equal(stops_by_now(), stops);

    mg_inspect_allow_halts(inspector);
    assert_null(inspect());
    assert_string_equal(rank.threads.items[0].doing, "computing");
    assert_true(stops_by_now() > stops);
}

TEST(without_sampling_a_lost_job_shows_the_exact_line)
{
    deny_sampling();
    mg_inspect_allow_halts(inspector);
    start(computes, 'R');
    assert_seen("computes start ", "computing");
}

TEST(without_sampling_no_write_is_cut_short)
{
    deny_sampling();
    assert_streams_on(streams_to_pipe, 50);
}

static int dawdle(void *unused)
{
    (void)unused;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    shared->line = 1;
    return pause();
}

/* The parent of a vfork child sleeps in state D. */
static void in_state_d(void)
{
    static char stack[1 << 16];

    clone(dawdle, stack + sizeof stack, CLONE_VFORK | SIGCHLD, NULL);
    _exit(1);
}

TEST(an_uninterruptible_thread_is_described_and_not_traced)
{
    struct mg_task task;

    start(in_state_d, 'D');
    assert_null(inspect());
    assert_contains(rank.threads.items[0].doing,
                    "starting a child process (clone), uninterruptible");
    assert_true(rank.threads.items[0].stack.frames.count > 0);
    assert_true(mg_task_read(&task, subject, subject) && !task.traced);
}

static pthread_mutex_t channel = PTHREAD_MUTEX_INITIALIZER;

static void *wants_channel(void *unused)
{
    pthread_mutex_lock(&channel);
    return unused;
}

static void joins(void)
{
    pthread_t thread;

    pthread_mutex_lock(&channel);
    pthread_create(&thread, NULL, wants_channel, NULL);
    STUCK_IN(pthread_join(thread, NULL));
}

TEST(other_threads_are_added_with_whom_they_wait_for)
{
    uint32_t line;

    start(joins, 'S');
    for (int look = 0; look < 1000; look++, poll(NULL, 0, 10)) {
        assert_null(inspect());
        if (strstr(rank.threads.items[0].doing, "futex") &&
            strstr(rank.threads.items[1].doing, "futex"))
            break;
    }
    assert_contains(rank.threads.items[0].doing, "waiting for another thread to end");
    assert_string_equal(rank.threads.items[1].doing,
                        "waiting for a lock that the main thread holds (futex)");
    assert_string_equal(own_frames(&rank.threads.items[1], &line), "wants_channel ");
}

TEST(without_descriptors_for_a_child_the_caller_is_told)
{
    struct rlimit before;
    int lowest_free = dup(STDERR_FILENO);

    start(in_stdin, 'S');
    close(lowest_free);
    getrlimit(RLIMIT_NOFILE, &before);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){ (rlim_t)lowest_free + 1, before.rlim_max });
    const char *remark = inspect();
    setrlimit(RLIMIT_NOFILE, &before);
    assert_contains(remark, "no process or descriptor");
    assert_seen("in_stdin", "reading stdin");
}

enum { ANSWER, HANG, CRASH };

static bool misbehave(uint32_t topic, struct mg_job *question, void *context)
{
    (void)context;
    if (topic != ANSWER)
        raise(topic == HANG ? SIGSTOP : SIGKILL);
    question->timeout_ms = 42;
    return true;
}

TEST(a_child_that_hangs_or_dies_is_replaced)
{
    struct mg_child child = { .answer = misbehave };
    const struct mg_job question = { 0 };

    assert_int_equal(mg_child_ask(&child, HANG, &question, &job, mg_clock_ms() + 100),
                     MG_CHILD_LATE);
    assert_int_equal(mg_child_ask(&child, CRASH, &question, &job, UINT64_MAX), MG_CHILD_DIED);
    assert_int_equal(mg_child_ask(&child, ANSWER, &question, &job, UINT64_MAX), MG_CHILD_ANSWERED);
    assert_int_equal(job.timeout_ms, 42);
    mg_child_stop(&child);
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(sees_undisturbed_in_sleep),
        CASE(sees_undisturbed_in_epoll),
        CASE(sees_undisturbed_in_stdin),
        CASE(sees_undisturbed_in_long_write),
        CASE(sees_undisturbed_in_open),
        CASE(sees_undisturbed_in_file_lock),
        CASE(sees_undisturbed_in_own_mutex),
        CASE(a_running_process_runs_on_and_a_stopped_one_stays_stopped),
        CASE(a_process_that_is_in_and_out_of_the_kernel_loses_no_signal_and_gets_no_eintr),
        CASE(an_uninterruptible_thread_is_described_and_not_traced),
        CASE(other_threads_are_added_with_whom_they_wait_for),
        CASE(without_descriptors_for_a_child_the_caller_is_told),
        CASE(a_child_that_hangs_or_dies_is_replaced),
        CASE(no_write_to_a_pipe_is_cut_short),
        CASE(no_write_to_a_socket_is_cut_short),
        CASE(without_sampling_running_threads_show_their_latest_calls),
        CASE(without_sampling_no_thread_is_stopped_until_the_job_is_lost),
        CASE(without_sampling_a_lost_job_shows_the_exact_line),
        CASE(without_sampling_no_write_is_cut_short),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
