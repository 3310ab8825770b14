/* Faults that the sanitizers must catch. Only scripts/test-sanitizers builds them into the back
   end, and tests/programs/sanitizers/commits_fault.c calls them by name. */
#include "base/compiler.h"
#include "interpose/objects/tables.h"

#include <limits.h>
#include <pthread.h>
#include <stdlib.h>

MG_EXPORT void mg_planted_heap_overrun(void);
MG_EXPORT void mg_planted_pool_overrun(void);
MG_EXPORT void mg_planted_pool_reuse(void);
MG_EXPORT void mg_planted_overflow(void);
MG_EXPORT void mg_planted_race(void);

static volatile int block_bytes = 24, counter = INT_MAX;

void mg_planted_heap_overrun(void)
{
    volatile char *block = malloc(block_bytes);

    block[block_bytes] = 1;
}

void mg_planted_pool_overrun(void)
{
    volatile char *block = mg_pool_alloc(block_bytes);

    block[block_bytes] = 1;
}

void mg_planted_pool_reuse(void)
{
    char *block = mg_pool_alloc(block_bytes);

    mg_pool_free(block);
    *(volatile char *)block = 1;
}

void mg_planted_overflow(void)
{
    counter++;
}

/* A relaxed store makes the two writes follow each other in time, but gives them no order. */
static void *write_first(void *is_written)
{
    counter = 1;
    __atomic_store_n((bool *)is_written, true, __ATOMIC_RELAXED);
    return NULL;
}

void mg_planted_race(void)
{
    pthread_t thread;
    bool is_written = false;

    pthread_create(&thread, NULL, write_first, &is_written);
    while (!__atomic_load_n(&is_written, __ATOMIC_RELAXED))
        sched_yield();
    counter = 2;
    pthread_join(thread, NULL);
}
