/* Correct uses of requests on 2 ranks, which the waits that strict mode adds must not disturb. */
#include "scenarios.h"

struct counts {
    int queries, frees;
};

static int query(void *counts, MPI_Status *status)
{
    ((struct counts *)counts)->queries++;
    MPI_Status_set_elements(status, MPI_BYTE, 0);
    return MPI_Status_set_cancelled(status, 0);
}

static int release(void *counts)
{
    ((struct counts *)counts)->frees++;
    return MPI_SUCCESS;
}

static int cancel(void *counts, int is_complete)
{
    return MPI_SUCCESS;
}

enum way { ALL, ANY, SOME, WAYS };

/* Returns once the first of the two is complete, and for ALL the second too. */
static void complete_first(enum way way, MPI_Request requests[2])
{
    int count, indices[2];
    MPI_Status statuses[2];

    while (requests[0] != MPI_REQUEST_NULL) {
        if (way == ALL)
            MPI_Waitall(2, requests, statuses);
        else if (way == ANY)
            MPI_Waitany(2, requests, indices, statuses);
        else
            MPI_Waitsome(2, requests, &count, indices, statuses);
    }
}

/* Rank 0 waits for requests[0] beside a send, which is received only later where that is legal. */
static void beside_a_send(enum way way, MPI_Request requests[2])
{
    int word = 5;

    if (me == 0) {
        MPI_Isend(&word, 1, MPI_INT, 1, 0, WORLD, &requests[1]);
        complete_first(way, requests);
        MPI_Send(NULL, 0, MPI_INT, 1, 1, WORLD);
        MPI_Wait(&requests[1], IGNORE);
        return;
    }
    usleep(20000);
    MPI_Recv(way == ALL ? &word : NULL, way == ALL, MPI_INT, 0, way != ALL, WORLD, IGNORE);
    MPI_Recv(&word, 1, MPI_INT, 0, way == ALL, WORLD, IGNORE);
    EXPECT(word == 5);
}

static void file_requests(void)
{
    static char block[4096];
    MPI_Request requests[2];
    MPI_File file;

    MPI_File_open(WORLD, "scratch", MPI_MODE_CREATE | MPI_MODE_WRONLY | MPI_MODE_DELETE_ON_CLOSE,
                  MPI_INFO_NULL, &file);
    for (enum way way = 0; way < WAYS; way++) {
        if (me == 0)
            MPI_File_iwrite_at(file, 0, block, sizeof block, MPI_CHAR, &requests[0]);
        beside_a_send(way, requests);
    }

    /* Rank 1 receives only after a write in which rank 0 must play its part. */
    MPI_File_iwrite_at_all(file, me * sizeof block, block, sizeof block, MPI_CHAR, &requests[0]);
    if (me == 1)
        MPI_Wait(&requests[0], IGNORE);
    beside_a_send(ALL, requests);
    MPI_File_close(&file);
}

static struct counts count_callbacks(enum way way, int has_send)
{
    struct counts counts = { 0 };
    MPI_Request requests[2] = { MPI_REQUEST_NULL, MPI_REQUEST_NULL };

    if (me == 0) {
        MPI_Grequest_start(query, release, cancel, &counts, &requests[0]);
        MPI_Grequest_complete(requests[0]);
    }
    (has_send ? beside_a_send : complete_first)(way, requests);
    return counts;
}

static void generalized_requests(void)
{
    for (enum way way = 0; way < WAYS; way++) {
        struct counts alone = count_callbacks(way, 0), mixed = count_callbacks(way, 1);

        EXPECT(mixed.queries == alone.queries && mixed.frees == alone.frees);
    }
}

static void cancelled_sends(void)
{
    for (int round = 0; round < 16; round++) {
        int is_persistent = round & 1, peer = round >> 1 & 1, word = round, cancelled = 0, done = 0;
        MPI_Request request;
        MPI_Status status;

        if (me == 0) {
            (is_persistent ? MPI_Send_init : MPI_Isend)(&word, 1, MPI_INT, peer, 0, WORLD, &request);
            if (is_persistent)
                MPI_Start(&request);
            MPI_Cancel(&request);
            while (round / 4 == 1 && !done)
                MPI_Request_get_status(request, &done, &status);
            while (round / 4 == 2 && !done)
                MPI_Test(&request, &done, &status);
            if (round / 4 == 3)
                MPI_Waitany(1, &request, &done, &status);
            else if (round / 4 != 2)
                MPI_Wait(&request, &status);
            MPI_Test_cancelled(&status, &cancelled);
            EXPECT((request != MPI_REQUEST_NULL) == is_persistent);
            if (is_persistent)
                MPI_Request_free(&request);
        }
        MPI_Bcast(&cancelled, 1, MPI_INT, 0, WORLD);
        if (me == peer && !cancelled)
            MPI_Recv(&word, 1, MPI_INT, 0, 0, WORLD, IGNORE);
        EXPECT(word == round);
    }
}

/* The last start comes after the datatype and the communicator have been freed. */
static void persistent_send_outlives_its_handles(void)
{
    int words[3] = { 0 };
    MPI_Datatype ends;
    MPI_Request request;
    MPI_Comm comm;

    MPI_Comm_dup(WORLD, &comm);
    MPI_Type_vector(2, 1, 2, MPI_INT, &ends);
    MPI_Type_commit(&ends);
    if (me == 0)
        MPI_Send_init(words, 1, ends, 1, 0, comm, &request);
    else
        MPI_Recv_init(words, 1, ends, 0, 0, comm, &request);
    for (int round = 1; round <= 3; round++) {
        if (round == 2)
            MPI_Type_free(&ends);
        if (round == 3)
            MPI_Comm_free(&comm);
        words[2] = me == 0 ? round : 0;
        MPI_Start(&request);
        MPI_Wait(&request, IGNORE);
        EXPECT(words[2] == round);
    }
    MPI_Request_free(&request);
}

static int refuse_copy(MPI_Comm comm, int key, void *state, void *value, void *copy, int *flag)
{
    return MPI_ERR_OTHER;
}

static void failed_duplicates(void)
{
    MPI_Request request;
    MPI_Comm copy;
    int key;

    MPI_Comm_create_keyval(refuse_copy, MPI_COMM_NULL_DELETE_FN, &key, NULL);
    MPI_Comm_set_attr(WORLD, key, NULL);
    EXPECT(MPI_Comm_dup(WORLD, &copy) != MPI_SUCCESS);
    MPI_Comm_delete_attr(WORLD, key);
    MPI_Comm_free_keyval(&key);
#ifdef MPICH
    static MPI_Comm copies[20000];
    int made = 0;

    while (made < 20000 && MPI_Comm_idup(WORLD, &copies[made], &request) == MPI_SUCCESS &&
           MPI_Wait(&request, IGNORE) == MPI_SUCCESS)
        made++;
    while (made > 0)
        MPI_Comm_free(&copies[--made]);
#endif
}

/* Each object has the value of the one that was freed before it. */
static void info_about_mpi(void)
{
#if MPI_VERSION >= 5
    MPI_Info info;

    MPI_Info_create(&info);
    MPI_Info_free(&info);
    MPI_Abi_get_info(&info);
    if (info != MPI_INFO_NULL)
        MPI_Info_free(&info);
    MPI_Get_hw_resource_info(&info);
    MPI_Info_free(&info);
#endif
}

MAIN(MPI_THREAD_SINGLE, SCENARIO(file_requests), SCENARIO(generalized_requests),
     SCENARIO(cancelled_sends), SCENARIO(persistent_send_outlives_its_handles),
     SCENARIO(failed_duplicates), SCENARIO(info_about_mpi))
