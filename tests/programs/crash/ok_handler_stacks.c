/* Correct: prints on which stack each handler runs and what it sees there, which must be the same
   with and without the guard. */
#define _GNU_SOURCE
#include <mpi.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/select.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

enum { STACK_BYTES = 4 << 20, HANDLER_BYTES = 1 << 20 };

static char alternate[STACK_BYTES], fiber[STACK_BYTES];
static volatile char *page;

static unsigned long first_word(const sigset_t *set)
{
    return *(const unsigned long *)set;
}

static void describe(int number, siginfo_t *info, void *context)
{
    volatile char room[HANDLER_BYTES];
    for (size_t i = 0; i < sizeof room; i += 512)
        room[i] = 1;
    stack_t stack;
    sigset_t mask = { 0 };
    sigaltstack(NULL, &stack);
    sigprocmask(SIG_BLOCK, NULL, &mask);
    printf("%d on the %s stack: %d %zu, mask %lx\n", info->si_signo,
           (uintptr_t)room - (uintptr_t)alternate < STACK_BYTES ? "alternate"
           : (uintptr_t)room - (uintptr_t)fiber < STACK_BYTES   ? "fiber's"
                                                                : "ordinary",
           stack.ss_flags, stack.ss_size, first_word(&mask));
    mprotect((void *)page, 1, PROT_READ | PROT_WRITE);
}

static void install(int number, int flags)
{
    struct sigaction action = { .sa_sigaction = describe, .sa_flags = SA_SIGINFO | flags };
    sigaddset(&action.sa_mask, SIGWINCH);
    sigaction(number, &action, NULL);
}

static void deliver(int number, int flags)
{
    install(number, flags);
    mprotect((void *)page, 1, PROT_NONE);
    if (number == SIGSEGV)
        *page = 1;
    else
        raise(number);
    struct sigaction after;
    sigaction(number, NULL, &after);
    printf("then %d %#x %lx\n", after.sa_sigaction == describe, after.sa_flags,
           first_word(&after.sa_mask));
}

static void deliver_two_at_once(int flags)
{
    sigset_t both, before;
    sigemptyset(&both);
    sigaddset(&both, SIGUSR1);
    sigaddset(&both, SIGUSR2);
    install(SIGUSR1, SA_ONSTACK);
    install(SIGUSR2, flags);
    pthread_sigmask(SIG_BLOCK, &both, &before);
    raise(SIGUSR1);
    raise(SIGUSR2);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

/* These calls wait under a mask of their own, from which the handler's mask starts. */
static void deliver_in_waits(void)
{
    sigset_t outside, inside, before;
    sigemptyset(&outside);
    sigaddset(&outside, SIGUSR1);
    sigaddset(&outside, SIGHUP);
    sigemptyset(&inside);
    sigaddset(&inside, SIGQUIT);
    install(SIGUSR1, SA_ONSTACK);
    pthread_sigmask(SIG_BLOCK, &outside, &before);
    int queue = epoll_create1(0);
    raise(SIGUSR1);
    sigsuspend(&inside);
    raise(SIGUSR1);
    ppoll(NULL, 0, NULL, &inside);
    raise(SIGUSR1);
    pselect(0, NULL, NULL, NULL, NULL, &inside);
    raise(SIGUSR1);
    epoll_pwait(queue, &(struct epoll_event){ 0 }, 1, -1, &inside);
    close(queue);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

/* Sets the action past libc's sigaction, with the return path that libc gave an earlier one. */
static void deliver_raw(int number)
{
    struct {
        void *handler;
        unsigned long flags;
        void *restorer;
        unsigned long mask;
    } action;
    stack_t stack;

    install(number, 0);
    syscall(SYS_rt_sigaction, number, NULL, &action, sizeof action.mask);
    action.flags |= SA_ONSTACK;
    syscall(SYS_rt_sigaction, number, &action, NULL, sizeof action.mask);
    raise(number);
    syscall(SYS_rt_sigaction, number, NULL, &action, sizeof action.mask);
    syscall(SYS_sigaltstack, NULL, &stack);
    printf("raw %d %#lx %lx %d\n", action.handler == describe, action.flags, action.mask,
           stack.ss_flags);
}

static void deliver_all(void)
{
    const int numbers[] = { SIGUSR1, SIGALRM, SIGTERM, SIGRTMIN, SIGSEGV, SIGXCPU, SIGPIPE };
    const int flags[] = { 0, SA_ONSTACK, SA_ONSTACK | SA_NODEFER, SA_ONSTACK | SA_RESETHAND };
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++)
        for (size_t j = 0; j < sizeof flags / sizeof *flags; j++)
            deliver(numbers[i], flags[j]);
    deliver_two_at_once(0);
    deliver_two_at_once(SA_ONSTACK);
    deliver_in_waits();
    deliver_raw(SIGUSR2);
    deliver_raw(SIGBUS);
}

static void deliver_on_fiber(void)
{
    ucontext_t here, there;
    getcontext(&there);
    there.uc_stack = (stack_t){ .ss_sp = fiber, .ss_size = sizeof fiber };
    there.uc_link = &here;
    makecontext(&there, deliver_all, 0);
    swapcontext(&here, &there);
}

static void *deliver_everywhere(void *unused)
{
    deliver_all();
    sigaltstack(&(stack_t){ .ss_sp = alternate, .ss_size = sizeof alternate }, NULL);
    deliver_all();
    sigaltstack(&(stack_t){ .ss_flags = SS_DISABLE }, NULL);
    deliver_all();
    deliver_on_fiber();
    return unused;
}

int main(int argc, char **argv)
{
    page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    sigaltstack(&(stack_t){ .ss_flags = SS_DISABLE }, NULL); /* UCX brings a small one */
    install(SIGURG, SA_ONSTACK);
    MPI_Init(&argc, &argv);
    raise(SIGURG);

    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    deliver_everywhere(NULL);
    pthread_create(&thread, &attributes, deliver_everywhere, NULL);
    pthread_join(thread, NULL);

    fflush(stdout);
    if (fork() == 0) {
        raise(SIGURG);
        deliver_all();
        fflush(stdout);
        _exit(0);
    }
    int status;
    wait(&status);
    printf("child: %#x\n", status);
    return MPI_Finalize();
}
