/* Takes its arguments as steps, so that one program can be a rank or a rank's helper. A step that
   begins with "1:" is for rank 1 alone. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

static void dawdle(int number)
{
    (void)number;
    usleep(300000);
    setitimer(ITIMER_REAL, &(struct itimerval){ .it_value.tv_usec = 200 }, NULL);
}

#ifdef MPI_SESSION_NULL
static void meet_in_session(void)
{
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;

    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "meeting", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Barrier(comm);
    MPI_Comm_free(&comm);
    MPI_Group_free(&group);
    MPI_Session_finalize(&session);
}
#endif

static void take(const char *step)
{
    if (!strcmp(step, "init"))
        MPI_Init(NULL, NULL);
    else if (!strcmp(step, "barrier"))
        MPI_Barrier(MPI_COMM_WORLD); /* BARRIER */
    else if (!strcmp(step, "finalize"))
        MPI_Finalize();
    else if (!strcmp(step, "crash"))
        *(volatile int *)NULL = 0; /* CRASH */
    else if (!strcmp(step, "starve"))
        exit(malloc(1UL << 46) ? 0 : 3);
    else if (!strcmp(step, "fork") && fork() > 0)
        exit(wait(NULL) < 0);
    else if (!strcmp(step, "dawdle"))
        signal(SIGALRM, dawdle), dawdle(0);
    else if (!strncmp(step, "exit=", 5))
        exit(atoi(step + 5));
    else if (!strncmp(step, "sleep=", 6))
        sleep(atoi(step + 6));
    else if (!strncmp(step, "run=", 4))
        system(step + 4);
#ifdef MPI_SESSION_NULL
    else if (!strcmp(step, "session"))
        meet_in_session();
#endif
    else if (strcmp(step, "fork") != 0)
        abort();
}

static int is_rank_1(void)
{
    static const char *const names[] = { "OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMI_ID" };

    for (int i = 0; i < 3; i++)
        if (getenv(names[i]))
            return atoi(getenv(names[i])) == 1;
    return 0;
}

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        if (strncmp(argv[i], "1:", 2) != 0)
            take(argv[i]);
        else if (is_rank_1())
            take(argv[i] + 2);
    }
    return 0;
}
