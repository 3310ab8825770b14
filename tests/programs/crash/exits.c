/* Ways to leave without MPI_Finalize, and correct ones that look like them. */
#define _GNU_SOURCE
#include "scenarios.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

extern int finalize_when_unloaded;

static void by_exit(void)
{
    printf("last words");
    exit(3); /* by_exit_LINE */
}

static void by_underscore_exit(void)
{
    _exit(4); /* by_underscore_exit_LINE */
}

static void by_quick_exit(void)
{
    quick_exit(5); /* by_quick_exit_LINE */
}

static void *exit_on_thread(void *unused)
{
    exit(6); /* by_thread_LINE */
}

static void by_thread(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, exit_on_thread, NULL);
    pthread_join(thread, NULL);
}

static void by_system_call(void)
{
    usleep(300000);
    syscall(SYS_exit_group, 7);
}

static void finalize(void)
{
    MPI_Finalize();
}

static void ok_atexit(void)
{
    atexit(finalize);
    exit(0);
}

static void ok_destructor(void)
{
    finalize_when_unloaded = 1;
    exit(0);
}

static void ok_status(void)
{
    exit(9);
}

static void ok_exec(void)
{
    execlp("sh", "sh", "-c", "sleep 0.3", NULL);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        SCENARIO(by_exit),
        SCENARIO(by_underscore_exit),
        SCENARIO(by_quick_exit),
        SCENARIO(by_thread),
        SCENARIO(by_system_call),
        SCENARIO(ok_atexit),
        SCENARIO(ok_destructor),
        SCENARIO(ok_exec),
        { "ok_exec_after_finalize", ok_exec, AFTER_FINALIZE },
        { "ok_status_before_init", ok_status, BEFORE_INIT },
        { "ok_status_after_finalize", ok_status, AFTER_FINALIZE },
        { 0 },
    };
    if (strcmp(argv[1], "by_return") != 0)
        return play(scenarios, argc, argv);
    MPI_Init(&argc, &argv); /* INIT */
    return 0;
}
