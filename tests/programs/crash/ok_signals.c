/* Correct: uses signals, stacks, threads and children in every way that crash handling could
   disturb. It prints what it sees, which must be the same with and without the guard. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <mpi.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static volatile char *page;
static long page_bytes;
static volatile int *volatile nowhere;
static volatile sig_atomic_t calls, refusals;
static sigjmp_buf recovery;

static void count(int number)
{
    calls++;
}

static const char *owner_of(void *function)
{
    Dl_info info;
    if (function == (void *)SIG_DFL || function == (void *)SIG_IGN)
        return function ? "ignored" : "default";
    return dladdr(function, &info) ? strrchr(info.dli_fname, '/') + 1 : "unknown";
}

static void show_dispositions(const char *when)
{
    for (int number = 1; number < 32; number++) {
        struct sigaction action;
        sigaction(number, NULL, &action);
        printf("%s: %d %s %#x %d\n", when, number, owner_of(action.sa_handler), action.sa_flags,
               sigismember(&action.sa_mask, SIGUSR2));
    }
    stack_t stack;
    sigaltstack(NULL, &stack);
    printf("%s: alternate stack %d %zu\n", when, stack.ss_flags, stack.ss_size);
}

/* It needs more stack than any alternate one has, and changes errno and the floating-point state
   as any code may. */
static void open_page_deeply(int number, siginfo_t *info, void *context)
{
    volatile char room[1 << 20];
    void *frames[16];
    for (size_t i = 0; i < sizeof room; i += 512)
        room[i] = 1;
    calls += info->si_addr == page && backtrace(frames, 16) > 4;
    mprotect((void *)page, page_bytes, PROT_READ | PROT_WRITE);
}

static void open_page(int number)
{
    if (refusals > 0 && refusals--)
        return;
    mprotect((void *)page, page_bytes, PROT_READ | PROT_WRITE);
}

static void touch_closed_page(void)
{
    mprotect((void *)page, page_bytes, PROT_NONE);
    *page = 1;
}

static void *recover_deeply(void *unused)
{
    struct sigaction action = { .sa_sigaction = open_page_deeply, .sa_flags = SA_SIGINFO };
    sigaction(SIGSEGV, &action, NULL);
    calls = 0;
    errno = EDOM;
    touch_closed_page();
    printf("deep handler: %d, errno %d\n", calls, errno);
    return unused;
}

static void jump_out(int number)
{
    siglongjmp(recovery, 1);
}

static void recover(int seconds)
{
    pthread_t thread;
    recover_deeply(NULL);
    pthread_create(&thread, NULL, recover_deeply, NULL);
    pthread_join(thread, NULL);

    signal(SIGSEGV, open_page);
    refusals = 20000;
    touch_closed_page();

    /* One instruction, one address and the same registers, for longer than a hang would get. */
    for (time_t end = time(NULL) + seconds; time(NULL) < end;)
        touch_closed_page();

    signal(SIGSEGV, jump_out);
    for (volatile int i = 0; i < 100; i++)
        if (!sigsetjmp(recovery, 1))
            *nowhere = 1;
    signal(SIGABRT, jump_out);
    if (!sigsetjmp(recovery, 1))
        abort();
    printf("was %s\n", owner_of(signal(SIGSEGV, SIG_DFL)));
    signal(SIGABRT, SIG_DFL);
}

static void handle_others(void)
{
    int ends[2];
    calls = 0;
    signal(SIGPIPE, count);
    signal(SIGABRT, count);
    signal(SIGUSR1, count);
    signal(SIGHUP, count);
    if (pipe(ends) == 0 && close(ends[0]) == 0)
        printf("write: %d\n", write(ends[1], "x", 1) < 0 && errno == EPIPE);
    raise(SIGABRT);
    raise(SIGUSR1);
    raise(SIGHUP);
    sysv_signal(SIGXCPU, count);
    raise(SIGXCPU);
    printf("handled: %d\n", calls);
    signal(SIGABRT, SIG_DFL);
}

static void show_end_of(pid_t child)
{
    int status;
    waitpid(child, &status, 0);
    printf("child: %#x\n", status);
}

static void have_children(void)
{
    fflush(stdout);
    pid_t child = fork();
    if (child == 0)
        *nowhere = 1;
    show_end_of(child);
    fflush(stdout);
    if ((child = fork()) == 0)
        exit(3);
    show_end_of(child);
    if ((child = vfork()) == 0) {
        signal(SIGPIPE, SIG_DFL);
        _exit(4);
    }
    show_end_of(child);
    printf("shell: %#x\n", system("kill -SEGV $$"));
    signal(SIGPIPE, SIG_IGN);
    printf("shell: %#x\n", system("kill -PIPE $$"));
}

static void *wait_for_cancel(void *unused)
{
    for (;;)
        pause();
}

static int count_mappings(void)
{
    int lines = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    for (int letter; (letter = getc(maps)) != EOF;)
        lines += letter == '\n';
    fclose(maps);
    return lines;
}

static void churn_threads(void)
{
    int before = count_mappings();
    for (int i = 0; i < 200; i++) {
        pthread_t thread;
        pthread_create(&thread, NULL, wait_for_cancel, NULL);
        pthread_cancel(thread);
        pthread_join(thread, NULL);
    }
    printf("threads leave mappings: %d\n", count_mappings() > before + 50);
}

int main(int argc, char **argv)
{
    page_bytes = sysconf(_SC_PAGESIZE);
    page = mmap(NULL, page_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    show_dispositions("at the start");
    struct sigaction early = { .sa_handler = count, .sa_flags = SA_RESTART | SA_NODEFER };
    sigaddset(&early.sa_mask, SIGUSR2);
    sigaction(SIGBUS, &early, NULL);

    MPI_Init(&argc, &argv);
    show_dispositions("after MPI_Init");
    raise(SIGBUS);
    printf("early handler: %d\n", calls);
    recover(atoi(argv[1]));
    handle_others();
    have_children();
    churn_threads();
    show_dispositions("before MPI_Finalize");
    MPI_Finalize();
    show_dispositions("at the end");
    return 0;
}
