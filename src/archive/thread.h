/* Starts a thread with a small stack, since `ulimit -v` may be tight. Monitor or offline. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

/* With `thread` null it is detached. */
static inline bool mg_thread_start(pthread_t *thread, void *(*run)(void *), void *argument)
{
    pthread_t detached;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, thread ? 256 << 10 : 128 << 10);
    bool started = pthread_create(thread ? thread : &detached, &attributes, run, argument) == 0;
    pthread_attr_destroy(&attributes);
    if (started && !thread)
        pthread_detach(detached);
    return started;
}
