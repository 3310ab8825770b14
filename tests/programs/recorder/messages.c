/* Exchanges messages in every mode and completes them in every way, and checks that the record
   counts each once. Run on 2 ranks. */
#include "own_record.h"

#define WORLD MPI_COMM_WORLD

enum { MANY = 3000 };

static int rank, peer, out[MANY], in[MANY];
static MPI_Request requests[2 * MANY];

static void check_settled(int tag, uint64_t count)
{
    CHECK(messages(MG_CHANNEL_SENT, peer, tag) == count);
    CHECK(messages(MG_CHANNEL_RECEIVED, peer, tag) == count);
    CHECK(pending() == 0 && record()->threads[0].progress % 2 == 0);
    CHECK(comm_with_id(MG_COMM_ID_WORLD)->flags == 0);
    MPI_Barrier(WORLD);
}

static void post_pairs(int count, int source, int tag)
{
    for (int i = 0; i < count; i++) {
        MPI_Irecv(&in[i], 1, MPI_INT, source, source == peer ? tag : MPI_ANY_TAG, WORLD,
                  &requests[2 * i]);
        MPI_Isend(&out[i], 1, MPI_INT, peer, tag, WORLD, &requests[2 * i + 1]);
    }
}

static void complete(int way, int count)
{
    int flag = 0, index = 0, done = 0, indices[2 * MANY];

    for (int i = 0; way == 0 && i < count; i++)
        MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
    if (way == 1)
        MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
    while (way == 2 && index != MPI_UNDEFINED)
        MPI_Waitany(count, requests, &index, MPI_STATUS_IGNORE);
    while (way == 3 && done != MPI_UNDEFINED)
        MPI_Waitsome(count, requests, &done, indices, MPI_STATUSES_IGNORE);
    for (int i = 0; way == 4 && i < count; i += flag)
        MPI_Test(&requests[i], &flag, MPI_STATUS_IGNORE);
    while (way == 5 && !flag)
        MPI_Testall(count, requests, &flag, MPI_STATUSES_IGNORE);
    while (way == 6 && !(flag && index == MPI_UNDEFINED))
        MPI_Testany(count, requests, &index, &flag, MPI_STATUS_IGNORE);
    while (way == 7 && done != MPI_UNDEFINED)
        MPI_Testsome(count, requests, &done, indices, MPI_STATUSES_IGNORE);
}

static void every_completion(void)
{
    int tag = 100;

    for (int way = 0; way < 8; way++) {
        for (int wildcard = 0; wildcard < 2; wildcard++) {
            for (int count = 2; count <= 40; count += 38) {
                post_pairs(count, wildcard ? MPI_ANY_SOURCE : peer, ++tag);
                CHECK(pending() >= count);
                complete(way, 2 * count);
                check_settled(tag, count);
            }
        }
    }
}

static void more_than_the_record_shows(void)
{
    post_pairs(MANY, peer, 1);
    CHECK(record()->mpi.gaps == MG_GAP_REQUESTS && pending() >= 2048);
    complete(1, 2 * MANY);
    CHECK(record()->mpi.gaps == 0);
    check_settled(1, MANY);
}

static void blocking_forms(void)
{
    MPI_Message message;
    int flag = 0;

    MPI_Sendrecv(out, 3, MPI_INT, peer, 2, in, 3, MPI_INT, MPI_ANY_SOURCE, 2, WORLD,
                 MPI_STATUS_IGNORE);
    CHECK(latest()->kind == MG_OP_SEND && latest()->bytes == 12 && latest()->seq == 1);
    CHECK(record()->threads[0].second.kind == MG_OP_RECV && site_is_in_program(latest()->site));
    MPI_Sendrecv_replace(in, 3, MPI_INT, peer, 2, peer, 2, WORLD, MPI_STATUS_IGNORE);
    MPI_Sendrecv(out, 1, MPI_INT, peer, 2, in, 1, MPI_INT, MPI_PROC_NULL, 2, WORLD,
                 MPI_STATUS_IGNORE);
    MPI_Sendrecv(out, 1, MPI_INT, MPI_PROC_NULL, 2, in, 1, MPI_INT, peer, 2, WORLD,
                 MPI_STATUS_IGNORE);
    CHECK(latest()->kind == MG_OP_RECV);
    for (int i = 0; i < 3; i++)
        MPI_Send(out, 1, MPI_INT, peer, 2, WORLD);
    MPI_Probe(peer, 2, WORLD, MPI_STATUS_IGNORE);
    MPI_Recv(in, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, MPI_STATUS_IGNORE);
    MPI_Mprobe(MPI_ANY_SOURCE, 2, WORLD, &message, MPI_STATUS_IGNORE);
    MPI_Mrecv(in, 1, MPI_INT, &message, MPI_STATUS_IGNORE);
    while (!flag)
        MPI_Improbe(peer, MPI_ANY_TAG, WORLD, &flag, &message, MPI_STATUS_IGNORE);
    MPI_Imrecv(in, 1, MPI_INT, &message, requests);
    complete(0, 1);
    check_settled(2, 6);
}

static void persistent(void)
{
    MPI_Recv_init(in, 1, MPI_INT, MPI_ANY_SOURCE, 3, WORLD, &requests[0]);
    MPI_Ssend_init(out, 1, MPI_INT, peer, 3, WORLD, &requests[1]);
    for (int round = 1; round <= 3; round++) {
        MPI_Startall(2, requests);
        CHECK(pending() == 2);
        complete(round, 2);
        check_settled(3, round);
    }
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
}

static void misses_are_no_progress(void)
{
    const struct mg_thread_record *thread = &record()->threads[0];
    MPI_Request none = MPI_REQUEST_NULL;
    int flag;

    MPI_Irecv(in, 1, MPI_INT, peer, 4, WORLD, requests);
    uint64_t progress = thread->progress, polls = thread->polls;
    for (int i = 0; i < 10; i++) {
        MPI_Test(requests, &flag, MPI_STATUS_IGNORE);
        MPI_Test(&none, &flag, MPI_STATUS_IGNORE);
        MPI_Iprobe(peer, 5, WORLD, &flag, MPI_STATUS_IGNORE);
    }
    CHECK(thread->progress == progress && thread->polls == polls + 20);
    CHECK(thread->missed[1].order == progress && thread->missed[1].tag == 5);
    MPI_Cancel(requests);
    complete(0, 1);
    check_settled(4, 0);
}

#if MPI_VERSION >= 4
static void newer_forms(void)
{
    MPI_Isendrecv(out, 1, MPI_INT, peer, 6, in, 1, MPI_INT, peer, 6, WORLD, requests);
    CHECK(pending() == 2);
    complete(0, 1);
    MPI_Sendrecv_c(out, 1, MPI_INT, peer, 6, in, 1, MPI_INT, peer, 6, WORLD, MPI_STATUS_IGNORE);
    check_settled(6, 2);

    MPI_Precv_init(in, 2, 4, MPI_INT, peer, 7, WORLD, MPI_INFO_NULL, &requests[0]);
    MPI_Psend_init(out, 2, 4, MPI_INT, peer, 7, WORLD, MPI_INFO_NULL, &requests[1]);
    MPI_Startall(2, requests);
    MPI_Pready(0, requests[1]);
    CHECK(messages(MG_CHANNEL_PARTITIONED_SENT, peer, 7) == 0);
    MPI_Pready(1, requests[1]);
    CHECK(messages(MG_CHANNEL_PARTITIONED_SENT, peer, 7) == 1);
    complete(1, 2);
    CHECK(messages(MG_CHANNEL_PARTITIONED_RECEIVED, peer, 7) == 1);
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
}
#endif

static void more_tags_than_channels(void)
{
    for (int i = 0; i < MANY; i++) {
        MPI_Irecv(&in[i], 1, MPI_INT, peer, 1000 + i, WORLD, &requests[2 * i]);
        MPI_Isend(out, 1, MPI_INT, peer, 1000 + i, WORLD, &requests[2 * i + 1]);
    }
    complete(1, 2 * MANY);
    uint64_t received = messages(MG_CHANNEL_RECEIVED, peer, MG_TAG_OTHERS);
    CHECK(received > 0 && record()->mpi.gaps == MG_GAP_CHANNELS);
    for (int i = 0; i < MANY; i++)
        received += messages(MG_CHANNEL_RECEIVED, peer, 1000 + i);
    CHECK(received == MANY);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    peer = 1 - rank;
    every_completion();
    more_than_the_record_shows();
    blocking_forms();
    persistent();
    misses_are_no_progress();
#if MPI_VERSION >= 4
    newer_forms();
#endif
    more_tags_than_channels();
    MPI_Finalize();
    CHECK(record()->mpi.phase == MG_PHASE_FINALIZED);
    puts("OK");
    return 0;
}
