/* A wait that is in the call cache fails, by a truncated message. With "callback", an error handler makes
   calls of its own within it. Run on 1 rank. */
#include "own_record.h"

#define WORLD MPI_COMM_WORLD

enum { ROUNDS = 10 };

static int handled;

static int exchange(int count)
{
    int out[2] = { 0 }, in[2];
    MPI_Request request;

    MPI_Irecv(in, 1, MPI_INT, 0, 1, WORLD, &request);
    MPI_Ssend(out, count, MPI_INT, 0, 1, WORLD);
    return MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void on_error(MPI_Comm *comm, int *code, ...)
{
    CHECK(record()->threads[0].progress % 2 == 0 && latest()->call == MG_CALL_Wait);
    for (int i = 0; i < ROUNDS; i++)
        MPI_Barrier(WORLD);
    handled++;
}

int main(int argc, char **argv)
{
    int with_callback = strcmp(argv[1], "callback") == 0;
    MPI_Errhandler handler = MPI_ERRORS_RETURN;

    MPI_Init(&argc, &argv);
    if (with_callback)
        MPI_Comm_create_errhandler(on_error, &handler);
    MPI_Comm_set_errhandler(WORLD, handler);
    for (int i = 0; i < ROUNDS; i++)
        CHECK(exchange(1) == MPI_SUCCESS);
    const struct mg_thread_record *thread = &record()->threads[0];
    CHECK(comm_with_id(MG_COMM_ID_WORLD)->flags == 0);

    CHECK(exchange(2) != MPI_SUCCESS && handled == with_callback);
    CHECK(pending() == 0 && thread->progress % 2 == 0 && latest()->call == MG_CALL_Wait);
    CHECK(comm_with_id(MG_COMM_ID_WORLD)->flags == MG_COMM_UNCOUNTED);
    CHECK(world_collectives() == (uint64_t)(with_callback ? ROUNDS : 0));

    for (int i = 0; i < ROUNDS; i++)
        CHECK(exchange(1) == MPI_SUCCESS);
    CHECK(messages(MG_CHANNEL_SENT, 0, 1) == 2 * ROUNDS + 1);
    CHECK(messages(MG_CHANNEL_RECEIVED, 0, 1) == 2 * ROUNDS);
    MPI_Finalize();
    puts("OK");
    return 0;
}
