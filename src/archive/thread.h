/* Threads with a small stack, since `ulimit -v` may be tight. Monitor or offline. */
#pragma once

#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <time.h>

/* How long a file system may take to answer. */
enum { MG_FILE_SYSTEM_PATIENCE_S = 4 };

/* With `thread` null it is detached. It takes no signal, for it may be stuck in the kernel. */
static inline bool mg_thread_start(pthread_t *thread, void *(*run)(void *), void *argument)
{
    pthread_t detached;
    pthread_attr_t attributes;
    sigset_t all, mask;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, thread ? 256 << 10 : 128 << 10);
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &mask);
    bool started = pthread_create(thread ? thread : &detached, &attributes, run, argument) == 0;
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    pthread_attr_destroy(&attributes);
    if (started && !thread)
        pthread_detach(detached);
    return started;
}

/* Returns false if the thread has not ended in time. It waits in steps, so that a suspension of
   this process uses up only one of them. */
static inline bool mg_thread_join_within(pthread_t thread, time_t seconds)
{
    for (; seconds > 0; seconds--) {
        struct timespec deadline;
        clock_gettime(CLOCK_REALTIME, &deadline);
        deadline.tv_sec++;
        if (pthread_timedjoin_np(thread, NULL, &deadline) == 0)
            return true;
    }
    return false;
}
