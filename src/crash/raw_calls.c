/* Sees the signal handlers and stacks that a program sets through syscall(2), past libc's own
   functions for them. Any context. */
#include "crash/raw_calls.h"

#include "base/compiler.h"
#include "crash/dispositions.h"
#include "crash/threads.h"

#include <sys/syscall.h>

typedef long syscall_fn(long number, long, long, long, long, long, long);

/* struct sigaction as the kernel has it. */
struct kernel_action {
    sighandler_t handler;
    unsigned long flags;
    void (*restorer)(void);
    uint64_t mask;
};

static syscall_fn *real_syscall;

static void reveal(struct kernel_action *old)
{
    struct sigaction action = { .sa_handler = old->handler,
                                .sa_flags = (int)old->flags,
                                .sa_restorer = old->restorer };

    if (!mg_dispositions_reveal(&action))
        return;
    *old = (struct kernel_action){ action.sa_handler, (unsigned)action.sa_flags, action.sa_restorer,
                                   0 };
    memcpy(&old->mask, &action.sa_mask, sizeof old->mask);
}

static MG_NOINLINE long set_action(long number, long action, long old, long mask_bytes)
{
    long result = real_syscall(SYS_rt_sigaction, number, action, old, mask_bytes, 0, 0);

    if (result == 0 && old)
        reveal((struct kernel_action *)old);
    if (result == 0 && action)
        mg_dispositions_note_change((int)number);
    return result;
}

static MG_NOINLINE long set_stack(long stack, long old)
{
    long result = real_syscall(SYS_sigaltstack, stack, old, 0, 0, 0, 0);

    if (result == 0)
        mg_threads_note_sigaltstack((const stack_t *)stack, (stack_t *)old);
    return result;
}

/* It ends in a jump, so that a thread that waits in a system call has no frame of ours. */
static long on_syscall(long number, long a, long b, long c, long d, long e, long f)
{
    if (number == SYS_rt_sigaction)
        return set_action(a, b, c, d);
    if (number == SYS_sigaltstack)
        return set_stack(a, b);
    return real_syscall(number, a, b, c, d, e, f);
}

void *mg_raw_calls_replacement(void *definition)
{
    if (!real_syscall)
        real_syscall = (syscall_fn *)definition;
    return definition && definition == (void *)real_syscall ? (void *)on_syscall : NULL;
}
