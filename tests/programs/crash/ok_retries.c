/* Correct: for longer than a spinning handler is given, each of four threads meets one fault again
   and again, until the main thread puts it right. */
#define _GNU_SOURCE
#include <mpi.h>
#include <poll.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

struct reader {
    volatile char *address;
    int nap_ms;
    pthread_t thread;
    sigjmp_buf way_out;
};

static __thread struct reader *self;
static volatile int is_over;

static void retry(int number)
{
    if (self->nap_ms)
        poll(NULL, 0, self->nap_ms);
    if (is_over && !self->address)
        siglongjmp(self->way_out, 1);
}

static void *read_byte(void *reader)
{
    self = reader;
    if (!sigsetjmp(self->way_out, 1))
        (void)*self->address;
    return NULL;
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    int file = memfd_create("growing", 0);
    char *closed = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char *empty = mmap(NULL, 1, PROT_READ, MAP_SHARED, file, 0);
    struct reader readers[] = { { closed, 0 }, { closed, 100 }, { empty, 100 }, { NULL, 1 } };
    signal(SIGSEGV, retry);
    signal(SIGBUS, retry);
    for (int i = 0; i < 4; i++)
        pthread_create(&readers[i].thread, NULL, read_byte, &readers[i]);

    sleep(5);
    is_over = mprotect(closed, 1, PROT_READ) == 0 && ftruncate(file, 1) == 0;
    for (int i = 0; i < 4; i++)
        pthread_join(readers[i].thread, NULL);
    puts("OK");
    return MPI_Finalize();
}
