/* A correct program. Assembly code installs a handler with SA_ONSTACK and gives it no stack. The
   handler needs 3 MiB, on the main thread and on others, and a second signal arrives at its deepest
   point. Prints how many ran, and by how many MiB the later threads left the process larger. */
#define _GNU_SOURCE
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/syscall.h>

enum { THREADS = 20, FRAMES = 3 << 10 };

struct kernel_action {
    void (*handler)(int);
    unsigned long flags, restorer, mask;
};

static volatile int handled;

static void raw_sigaction(long number, struct kernel_action *action, struct kernel_action *old)
{
#if defined(__x86_64__)
    register long bytes __asm__("r10") = 8;
    long call = SYS_rt_sigaction;
    __asm__ volatile("syscall" : "+a"(call) : "D"(number), "S"(action), "d"(old), "r"(bytes)
                     : "rcx", "r11", "memory");
#else
    register long x0 __asm__("x0") = number, x1 __asm__("x1") = (long)action,
                     x2 __asm__("x2") = (long)old, x3 __asm__("x3") = 8,
                     x8 __asm__("x8") = SYS_rt_sigaction;
    __asm__ volatile("svc 0" : "+r"(x0) : "r"(x1), "r"(x2), "r"(x3), "r"(x8) : "memory");
#endif
}

static int descend(int frames)
{
    volatile char room[1024];

    room[0] = 1;
    return (frames > 1 ? descend(frames - 1) : raise(SIGUSR2)) + room[0];
}

static void handle(int number)
{
    if (number == SIGUSR1)
        handled += descend(FRAMES) == FRAMES;
}

static void *signal_self(void *unused)
{
    raise(SIGUSR1);
    return unused;
}

static long size_kib(void)
{
    char line[256];
    long kib = 0;
    FILE *status = fopen("/proc/self/status", "r");

    while (fgets(line, sizeof line, status))
        sscanf(line, "VmSize: %ld", &kib);
    fclose(status);
    return kib;
}

int main(int argc, char **argv)
{
    struct kernel_action action;
    pthread_t thread;
    long first_kib = 0;

    MPI_Init(&argc, &argv);
    signal(SIGUSR1, handle); /* for libc's restorer */
    raw_sigaction(SIGUSR1, NULL, &action);
    action.flags |= SA_ONSTACK;
    raw_sigaction(SIGUSR1, &action, NULL);
    raw_sigaction(SIGUSR2, &action, NULL);
    signal_self(NULL);
    for (int i = 0; i < THREADS; i++) {
        pthread_create(&thread, NULL, signal_self, NULL);
        pthread_join(thread, NULL);
        first_kib = i ? first_kib : size_kib();
    }
    printf("%d %ld\n", handled, (size_kib() - first_kib) >> 10);
    return MPI_Finalize();
}
