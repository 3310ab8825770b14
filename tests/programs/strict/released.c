/* Waits that only strict mode imposes, and that it must give up. Ranks work in pairs. */
#include "scenarios.h"

#include <pthread.h>

static void exchange(MPI_Comm comm, int peer)
{
    int word = 1;

    MPI_Send(&word, 1, MPI_INT, peer, 0, comm); /* SENDS_FIRST */
    MPI_Recv(&word, 1, MPI_INT, peer, 0, comm, IGNORE);
}

/* The second pair is caught while the first is being released. */
static void staggered_pairs(void)
{
    usleep(me < 2 ? 0 : 300000);
    exchange(WORLD, me ^ 1);
}

static void persistent(void)
{
    int word = 1;
    MPI_Request request;

    MPI_Send_init(&word, 1, MPI_INT, me ^ 1, 0, WORLD, &request); /* PERSISTENT */
    MPI_Start(&request);
    MPI_Wait(&request, IGNORE);
    MPI_Recv(&word, 1, MPI_INT, me ^ 1, 0, WORLD, IGNORE);
    MPI_Request_free(&request);
}

static void any_of_two(void)
{
    int word = 1, index;
    MPI_Request requests[2];

    for (int i = 0; i < 2; i++)
        MPI_Isend(&word, 1, MPI_INT, me ^ 1, 0, WORLD, &requests[i]); /* ANY_OF_TWO */
    MPI_Waitany(2, requests, &index, IGNORE);
    EXPECT(requests[index] == MPI_REQUEST_NULL && requests[1 - index] != MPI_REQUEST_NULL);
    for (int i = 0; i < 2; i++)
        MPI_Recv(&index, 1, MPI_INT, me ^ 1, 0, WORLD, IGNORE);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
}

static void beside_a_receive(void)
{
    int word = 1, theirs;
    MPI_Request requests[2];

    MPI_Irecv(&theirs, 1, MPI_INT, me ^ 1, 1, WORLD, &requests[0]);
    MPI_Send(&word, 1, MPI_INT, me ^ 1, 1, WORLD);
    MPI_Isend(&word, 1, MPI_INT, me ^ 1, 0, WORLD, &requests[1]); /* BESIDE */
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    MPI_Recv(&theirs, 1, MPI_INT, me ^ 1, 0, WORLD, IGNORE);
}

static void polling(void)
{
    for (int i = 0; i < 1000; i++) {
        int word = 1, done = 0;
        MPI_Request request;

        MPI_Isend(&word, 1, MPI_INT, me ^ 1, 0, WORLD, &request);
        while (!done)
            MPI_Test(&request, &done, IGNORE);
        MPI_Recv(&word, 1, MPI_INT, me ^ 1, 0, WORLD, IGNORE);
    }
}

/* Rank 1 comes only when rank 0 has made the file, which MPI knows nothing of. */
static void meet_at(const char *file)
{
    if (me == 0)
        fclose(fopen(file, "w"));
    while (access(file, F_OK) != 0)
        usleep(10000);
}

static void late_receiver(void)
{
    int word = 1;

    if (me == 0)
        MPI_Send(&word, 1, MPI_INT, 1, 0, WORLD);
    meet_at("sent");
    if (me == 1)
        MPI_Recv(&word, 1, MPI_INT, 0, 0, WORLD, IGNORE);
}

static void late_member(void)
{
    int word = 1;

    if (me == 0)
        MPI_Bcast(&word, 1, MPI_INT, 0, WORLD);
    meet_at("broadcast");
    if (me != 0)
        MPI_Bcast(&word, 1, MPI_INT, 0, WORLD);
}

static void *receive_late(void *word)
{
    sleep(3);
    MPI_Recv(word, 1, MPI_INT, 0, 0, WORLD, IGNORE);
    return NULL;
}

/* Correct, though for a while it looks like two ranks that send before they receive. */
static void receiving_thread(void)
{
    int word = 1, theirs;
    pthread_t thread;

    if (me == 0) {
        exchange(WORLD, 1);
        return;
    }
    pthread_create(&thread, NULL, receive_late, &theirs);
    MPI_Send(&word, 1, MPI_INT, 0, 0, WORLD);
    pthread_join(thread, NULL);
}

static void spawned(void)
{
    char path[4096] = "";
    MPI_Comm other, all;
    int own;

    MPI_Comm_get_parent(&other);
    int is_child = other != MPI_COMM_NULL;

    EXPECT(readlink("/proc/self/exe", path, sizeof path - 1) > 0);
    if (!is_child)
        EXPECT(!MPI_Comm_spawn(path, (char *[]){ "spawned", NULL }, 1, MPI_INFO_NULL, 0, WORLD,
                               &other, MPI_ERRCODES_IGNORE));
    exchange(other, 0);
    MPI_Intercomm_merge(other, is_child, &all);
    MPI_Comm_rank(all, &own);
    exchange(all, 1 - own);
    MPI_Comm_free(&all);
    MPI_Comm_disconnect(&other);
}

MAIN(getenv("MULTIPLE") ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, SCENARIO(staggered_pairs),
     SCENARIO(persistent), SCENARIO(any_of_two), SCENARIO(beside_a_receive), SCENARIO(polling),
     SCENARIO(late_receiver), SCENARIO(late_member), SCENARIO(receiving_thread), SCENARIO(spawned))
