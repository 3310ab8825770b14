/* Gives glibc's and the sanitizers' checkers something to find. */
#define _GNU_SOURCE
#include <mcheck.h>
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char *volatile block;

#ifdef OWN_OPTIONS
const char *__asan_default_options(void)
{
    return "exitcode=77";
}
#endif

static void *leak(void *bytes)
{
    block = malloc((size_t)bytes);
    block = NULL;
    return NULL;
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    block = reallocarray(malloc(10), 3, 7);
    if (strcmp(argv[1], "overrun") == 0)
        block[21] ^= 0x55;
    free(block);
    block = malloc(5000);
    printf("fresh: %#x\n", block[100] & 0xff);
    free(block);

    pthread_t thread;
    pthread_create(&thread, NULL, leak, (void *)4321);
    pthread_join(thread, NULL);
    mtrace();
    leak((void *)1234);
    muntrace();
    fflush(stdout);
    return MPI_Finalize();
}
