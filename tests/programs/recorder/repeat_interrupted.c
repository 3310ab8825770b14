/* Calls that are in the call cache fail: a wait by a truncated message, and a send and a collective by
   a null buffer. With "callback", an error handler makes calls of its own within them. Run on 1 rank. */
#include "own_record.h"

#define WORLD MPI_COMM_WORLD

enum { ROUNDS = 10 };

static int handled, sends;
static unsigned failing = MG_CALL_Wait;

static int steps_of(unsigned call)
{
    int count = 0;

    for (uint64_t i = 0; i < record()->trail.count; i++)
        count += record()->trail.steps[i].call == call;
    return count;
}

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
    CHECK(record()->threads[0].progress % 2 == 0 && latest()->call == failing);
    CHECK(steps_of(MG_CALL_Send) == sends);
    for (int i = 0; i < ROUNDS; i++)
        MPI_Barrier(WORLD);
    handled++;
}

/* A repeated send enters the trail late, but once. */
static void fail_send(void)
{
    int out = 0, in;
    MPI_Request request;

    failing = MG_CALL_Send;
    for (int left = ROUNDS; left >= 0; left--) {
        MPI_Irecv(&in, 1, MPI_INT, left ? 0 : MPI_PROC_NULL, 2, WORLD, &request);
        MPI_Wait(&(MPI_Request){ MPI_REQUEST_NULL }, MPI_STATUS_IGNORE);
        sends++;
        CHECK((MPI_Send(left ? &out : NULL, 1, MPI_INT, 0, 2, WORLD) == MPI_SUCCESS) == (left > 0));
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK(steps_of(MG_CALL_Send) == sends);
    }
}

/* A refused call that was deferred leaves the same sums as if it had not been made. */
static void fail_collective(void)
{
    enum { CALLS = 40 };
    const struct mg_site_total *total = &record()->site_totals[record()->mpi.site_totals_used];
    const struct mg_digest *digest = &comm_with_id(MG_COMM_ID_WORLD)->digest;
    int out = 0, in;

    for (int left = CALLS; left >= 0; left--) {
        CHECK(left > 0 || total->count < CALLS);
        MPI_Allreduce(&out, left ? &in : MPI_IN_PLACE, 1, MPI_INT, MPI_SUM, WORLD);
    }
    CHECK(digest->seq == CALLS && total->count == CALLS);
    CHECK(total->digest == digest->operation + digest->size + digest->type);
    uint64_t weights = 0;
    for (uint64_t seq = 1; seq <= CALLS; seq++)
        weights += mg_digest_weight(seq);
    CHECK(digest->size == record()->deferrals[0][0].terms.size * weights);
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
    fail_send();
    if (!with_callback)
        fail_collective();
    MPI_Finalize();
    puts("OK");
    return 0;
}
