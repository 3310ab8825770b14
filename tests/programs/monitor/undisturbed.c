/* Checks that starting the monitor has left no trace in the rank. */
#include <dirent.h>
#include <errno.h>
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static volatile sig_atomic_t child_signals, forks;

static void count_child_signal(int number)
{
    (void)number;
    child_signals++;
}

static void count_fork(void)
{
    forks++;
}

static int count_guard_descriptors(void)
{
    int count = 0;
    DIR *folder = opendir("/proc/self/fd");
    for (struct dirent *entry; (entry = readdir(folder));) {
        char target[512] = "";
        if (readlinkat(dirfd(folder), entry->d_name, target, sizeof target - 1) > 0)
            count += strstr(target, "/dev/shm/mpiguard") != NULL;
    }
    closedir(folder);
    return count;
}

int main(int argc, char **argv)
{
    sigset_t mask;
    signal(SIGCHLD, count_child_signal);
    pthread_atfork(count_fork, NULL, NULL);
    MPI_Init(&argc, &argv);
    int children = waitpid(-1, NULL, WNOHANG | __WALL) >= 0 || errno != ECHILD;
    sigprocmask(SIG_BLOCK, NULL, &mask);
    printf("signals %d forks %d children %d descriptors %d blocked %d\n", (int)child_signals,
           (int)forks, children, count_guard_descriptors(), sigismember(&mask, SIGINT));
    fflush(stdout);
    getchar();
    MPI_Finalize();
    return 0;
}
