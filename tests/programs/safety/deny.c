/* usage: deny ptrace|perf|fork COMMAND...
   Runs the command as a container or a full process table would: with those calls failing. */
#define _GNU_SOURCE
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define FAIL(error) BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | (error))
#define FAIL_IF(number, error) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1), FAIL(error)
#define ALLOW BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)

static struct sock_filter no_ptrace[] = {
    LOAD(nr),
    FAIL_IF(SYS_ptrace, EPERM),
    FAIL_IF(SYS_process_vm_readv, EPERM),
    FAIL_IF(SYS_process_vm_writev, EPERM),
    ALLOW,
};

static struct sock_filter no_perf[] = { LOAD(nr), FAIL_IF(SYS_perf_event_open, EPERM), ALLOW };

/* Threads are still allowed, since MPI needs them. */
static struct sock_filter no_fork[] = {
    LOAD(nr),
    FAIL_IF(SYS_clone3, ENOSYS),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clone, 0, 3),
    LOAD(args[0]),
    BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, CLONE_THREAD, 1, 0),
    FAIL(EAGAIN),
    ALLOW,
};

int main(int argc, char **argv)
{
    struct sock_fprog filter = { sizeof no_fork / sizeof *no_fork, no_fork };

    if (argc < 3)
        return 2;
    if (strcmp(argv[1], "ptrace") == 0)
        filter = (struct sock_fprog){ sizeof no_ptrace / sizeof *no_ptrace, no_ptrace };
    if (strcmp(argv[1], "perf") == 0)
        filter = (struct sock_fprog){ sizeof no_perf / sizeof *no_perf, no_perf };
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0)
        execvp(argv[2], argv + 2);
    perror("deny");
    return 127;
}
