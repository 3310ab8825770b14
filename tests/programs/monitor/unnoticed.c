/* Programs that would notice a monitor which is not careful: `unnoticed SCENE [WHEN [HOW]]`. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static volatile sig_atomic_t child_signals;

static void count_signal(int number)
{
    child_signals += number == SIGCHLD;
}

/* Waits for the end of a child that reads standard error, through a pipe or a socket. */
static void log_through_child(const char *kind)
{
    int ends[2];
    char text[256];

    if (strcmp(kind, "pipe") ? socketpair(AF_UNIX, SOCK_STREAM, 0, ends) : pipe(ends))
        exit(2);
    pid_t logger = fork();
    if (!logger) {
        close(ends[1]);
        close(STDERR_FILENO);
        while (read(ends[0], text, sizeof text) > 0)
            continue;
        _exit(0);
    }
    dup2(ends[1], STDOUT_FILENO);
    dup2(ends[1], STDERR_FILENO);
    MPI_Init(NULL, NULL);
    MPI_Finalize();
    close(ends[1]);
    close(STDOUT_FILENO);
    close(STDERR_FILENO);
    waitpid(logger, NULL, 0);
}

static void reap(void)
{
    int is_subreaper = 0;

    if (getpid() != 1)
        prctl(PR_SET_CHILD_SUBREAPER, 1);
    signal(SIGCHLD, count_signal);
    MPI_Init(NULL, NULL);
    int alone = wait(NULL) < 0 && errno == ECHILD;
    prctl(PR_GET_CHILD_SUBREAPER, &is_subreaper);
    printf("alone %d signals %d adopts %d\n", alone, child_signals, is_subreaper || getpid() == 1);
    MPI_Finalize();
}

static void redirect(const char *how)
{
    if (!strcmp(how, "saved"))
        fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 10);
    dup2(open("own.log", O_WRONLY | O_CREAT, 0600), STDERR_FILENO);
    if (!strcmp(how, "both"))
        dup2(STDERR_FILENO, STDOUT_FILENO);
}

static void redirect_and_hang(const char *when, const char *how)
{
    int word;

    if (!strcmp(when, "before"))
        redirect(how);
    MPI_Init(NULL, NULL);
    if (!strcmp(when, "after"))
        redirect(how);
    MPI_Recv(&word, 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv)
{
    if (argc == 3 && !strcmp(argv[1], "log"))
        log_through_child(argv[2]);
    else if (argc == 2 && !strcmp(argv[1], "reap"))
        reap();
    else if (argc == 4 && !strcmp(argv[1], "hang"))
        redirect_and_hang(argv[2], argv[3]);
    else
        return 2;
    return 0;
}
