/* What a new thread will take. Application thread. */
#pragma once

#include <pthread.h>

/* The stack that a thread gets with these attributes, which may be null. */
static inline size_t mg_thread_stack_bytes(const pthread_attr_t *attributes)
{
    size_t bytes = 0;
    pthread_attr_t defaults;
    pthread_attr_init(&defaults);
    pthread_attr_getstacksize(attributes ? attributes : &defaults, &bytes);
    pthread_attr_destroy(&defaults);
    return bytes;
}
