/* A second thread comes to MPI while the first is in the middle of counting a message with a plain
   store. A fault on the channel's page holds the first there. With "brief" it is let go soon; with
   "long" only once the second thread has finished. Run on 1 rank. */
#include "own_record.h"

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

enum { ROUNDS = 50, TAG = 7 };

static sem_t start, finished;
static void *page;
static int is_brief, was_overtaken = -1;

static void *probe(void *unused)
{
    int arrived;

    sem_wait(&start);
    MPI_Iprobe(0, TAG + 1, MPI_COMM_WORLD, &arrived, MPI_STATUS_IGNORE);
    sem_post(&finished);
    return unused;
}

static void hold(int number)
{
    sem_post(&start);
    if (is_brief)
        usleep(100000);
    was_overtaken = (is_brief ? sem_trywait(&finished) : sem_wait(&finished)) == 0;
    mprotect(page, getpagesize(), PROT_READ | PROT_WRITE);
}

int main(int argc, char **argv)
{
    int level, out = 0, in;
    MPI_Request request;
    pthread_t second;

    is_brief = strcmp(argv[1], "brief") == 0;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
    sem_init(&start, 0, 0);
    sem_init(&finished, 0, 0);
    pthread_create(&second, NULL, probe, NULL);
    signal(SIGSEGV, hold);
    page = (void *)((uintptr_t)record()->channels & -(uintptr_t)getpagesize());
    for (int round = 1; round <= ROUNDS; round++) {
        if (round == ROUNDS)
            mprotect(page, getpagesize(), PROT_READ);
        MPI_Isend(&out, 1, MPI_INT, 0, TAG, MPI_COMM_WORLD, &request);
        MPI_Recv(&in, 1, MPI_INT, 0, TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    pthread_join(second, NULL);
    CHECK(was_overtaken == !is_brief);
    CHECK(record()->mpi.gaps == (is_brief ? 0 : MG_GAP_CALLS));
    CHECK(messages(MG_CHANNEL_SENT, 0, TAG) == ROUNDS);
    MPI_Finalize();
    puts("OK");
    return 0;
}
