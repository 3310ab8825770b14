/* Ways to crash, with no handler of the program's own. */
#define _GNU_SOURCE
#include "scenarios.h"

#include <assert.h>
#include <fcntl.h>
#include <link.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stddef.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifdef __x86_64__
#define UNDEFINED_INSTRUCTION "ud2"
#else
#define UNDEFINED_INSTRUCTION "udf #0"
#endif

static volatile int zero;
static volatile int *volatile nowhere;

static void null_pointer(void)
{
    nowhere[2] = 1; /* null_pointer_LINE */
}

static void null_function(void)
{
    void (*volatile function)(void) = NULL;
    function(); /* null_function_LINE */
    zero = 0;
}

static void read_only(void)
{
    *(volatile char *)"constant" = 'C'; /* read_only_LINE */
}

static void past_mapping(void)
{
    long page = sysconf(_SC_PAGESIZE);
    char *block = mmap(NULL, 64 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    munmap(block + page, 63 * page);
    zero = block[page + 24]; /* past_mapping_LINE */
}

static void short_file(void)
{
    int fd = memfd_create("results", 0);
    char *data = mmap(NULL, 4096, PROT_READ, MAP_SHARED, fd, 0);
    zero = data[0]; /* short_file_LINE */
}

/* Only x86 traps on it. */
static void division(void)
{
    zero = world_size / zero + raise(SIGFPE); /* division_LINE */
}

static void bad_instruction(void)
{
    __asm__ volatile(UNDEFINED_INSTRUCTION); /* bad_instruction_LINE */
}

static void assertion(void)
{
    assert(zero == 1); /* assertion_LINE */
}

static void forbidden_call(void)
{
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getpriority, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ 4, code });
    zero = getpriority(PRIO_PROCESS, 0); /* forbidden_call_LINE */
}

static void cpu_limit(void)
{
    setrlimit(RLIMIT_CPU, &(struct rlimit){ 1, RLIM_INFINITY });
    while (!zero) { } /* cpu_limit_LINE */
}

static void broken_socket(void)
{
    int ends[2], other[2];
    socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
    dup2(ends[1], 77);
    close(ends[1]);
    close(ends[0]);
    zero = pipe(other);
    zero = write(77, "x", 1); /* broken_socket_LINE */
}

/* On one line, since the fault may come in the prologue or at the call. */
static int descend(int depth) { return zero ? 0 : descend(depth + 1) + zero; } /* recursion_LINE */

static void recursion(void)
{
    descend(0);
}

static void run_on_thread(void *(*routine)(void *))
{
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 1 << 20);
    pthread_create(&thread, &attributes, routine, NULL);
    pthread_join(thread, NULL);
}

static void *fill_large_array(void *unused)
{
    volatile char scratch[2 << 20];
    pthread_setname_np(pthread_self(), "worker");
    for (size_t i = sizeof scratch; i-- > 0;)
        scratch[i] = 1;
    return unused;
}

static void *descend_on_thread(void *unused)
{
    pthread_setname_np(pthread_self(), "worker");
    descend(0);
    return unused;
}

static void thread_overflow(void)
{
    run_on_thread(descend_on_thread);
}

static void thread_array(void)
{
    run_on_thread(fill_large_array);
}

static void *fault_on_thread(void *unused)
{
    null_pointer();
    return unused;
}

/* The main thread would finish the job while the other is still being reported. */
static void overtaken(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, fault_on_thread, NULL);
    usleep(30000);
}

/* malloc aborts with its lock held. */
static void damaged_heap(void)
{
    char *volatile block = malloc(16384);
    memset(block, 0x41, 16384 + 16);
    free(block); /* damaged_heap_LINE */
}

static void exhausted(void)
{
    struct rlimit limit;
    signal(SIGILL, SIG_DFL); /* MPI's own handler might not survive this */
    getrlimit(RLIMIT_AS, &limit);
    limit.rlim_cur = 1 << 20;
    setrlimit(RLIMIT_AS, &limit);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 128, 128 });
    while (open("/dev/null", O_RDONLY) >= 0) { }
    bad_instruction();
}

static volatile int lock_is_held;

static int keep_lock(struct dl_phdr_info *module, size_t bytes, void *context)
{
    lock_is_held = 1;
    for (;;)
        pause();
}

static void *hold_loader_lock(void *unused)
{
    dl_iterate_phdr(keep_lock, NULL);
    return unused;
}

static void loader_locked(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, hold_loader_lock, NULL);
    while (!lock_is_held)
        usleep(1000);
    null_pointer();
}

static void two_places(void)
{
    if (world_rank == 0)
        assertion();
    null_pointer();
}

static void sleeps(void)
{
    printf("asleep %d\n", getpid());
    fflush(stdout);
    for (;;)
        pause(); /* sleeps_LINE */
}

static void file_limit(void)
{
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 0, 0 });
    zero = write(memfd_create("output", 0), "x", 1);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        SCENARIO(null_pointer),
        SCENARIO(null_function),
        SCENARIO(read_only),
        SCENARIO(past_mapping),
        SCENARIO(short_file),
        SCENARIO(division),
        SCENARIO(bad_instruction),
        SCENARIO(assertion),
        SCENARIO(forbidden_call),
        SCENARIO(cpu_limit),
        SCENARIO(broken_socket),
        SCENARIO(recursion),
        SCENARIO(thread_overflow),
        SCENARIO(thread_array),
        SCENARIO(overtaken),
        SCENARIO(damaged_heap),
        SCENARIO(exhausted),
        SCENARIO(loader_locked),
        SCENARIO(two_places),
        SCENARIO(sleeps),
        SCENARIO(file_limit),
        { "before_init", null_pointer, BEFORE_INIT },
        { "pipe_before_init", broken_socket, BEFORE_INIT },
        { "after_finalize", null_pointer, AFTER_FINALIZE },
        { 0 },
    };
    return play(scenarios, argc, argv);
}
