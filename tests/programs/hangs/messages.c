/* Point-to-point hangs and their look-alikes. See scenario.h. */
#include "scenario.h"

#define IGNORE MPI_STATUS_IGNORE

static MPI_Request requests[3];
static MPI_Status statuses[3];

static void ssend_cycle(void)
{
    bool receives_first = me == 0 && !guilty;

    late(0);
    if (receives_first)
        MPI_Recv(&value, 1, MPI_INT, left, 0, WORLD, IGNORE);
    MPI_Ssend(&me, 1, MPI_INT, right, 0, WORLD); /* SSEND_CYCLE */
    if (!receives_first)
        MPI_Recv(&value, 1, MPI_INT, left, 0, WORLD, IGNORE);
}

/* Rank 2 is only behind the cycle. */
static void receive_cycle(void)
{
    late(0);
    if (me == 0 && !guilty)
        MPI_Send(&me, 1, MPI_INT, 1, 0, WORLD);
    MPI_Recv(&value, 1, MPI_INT, me == 1 ? 0 : 1, 0, WORLD, IGNORE); /* RECEIVE_CYCLE */
    if (me == 1) {
        MPI_Send(&me, 1, MPI_INT, 0, 0, WORLD);
        MPI_Send(&me, 1, MPI_INT, 2, 0, WORLD);
    }
}

static void buffered_send(void)
{
    static char buffer[LARGE + MPI_BSEND_OVERHEAD];
    void *detached;
    int bytes;

    late(1);
    if (me == 0) {
        MPI_Buffer_attach(buffer, sizeof buffer);
        MPI_Bsend(outgoing, LARGE, MPI_CHAR, 1, 3, WORLD); /* BUFFERED_SEND */
        MPI_Buffer_detach(&detached, &bytes);
    } else if (me == 1 && !guilty) {
        MPI_Recv(incoming, LARGE, MPI_CHAR, 0, 3, WORLD, IGNORE);
    }
    MPI_Barrier(WORLD);
}

/* Rank 0 detaches its buffer while rank 1 waits for what it sends next. The small message to rank 1
   has left the buffer; the large one to rank 2 holds it. */
static void detach_with_two_messages(bool plain_send_follows)
{
    static char buffer[LARGE + 2 * MPI_BSEND_OVERHEAD];
    void *detached;
    int bytes;

    if (me == 0) {
        MPI_Buffer_attach(buffer, sizeof buffer);
        MPI_Bsend(&me, 1, MPI_INT, 1, 19, WORLD);
        MPI_Bsend(outgoing, LARGE / 2, MPI_CHAR, 2, 19, WORLD); /* HIDDEN_BSEND */
        if (plain_send_follows)
            MPI_Send(&me, 1, MPI_INT, 2, 19, WORLD);
        MPI_Buffer_detach(&detached, &bytes);
        MPI_Send(&me, 1, MPI_INT, 1, 20, WORLD);
    } else if (me == 1) {
        if (!guilty)
            MPI_Recv(&value, 1, MPI_INT, 0, 20, WORLD, IGNORE);
        MPI_Recv(&value, 1, MPI_INT, 0, 19, WORLD, IGNORE);
    }
}

static void hidden_bsend(void)
{
    detach_with_two_messages(true);
    late(2);
    if (me == 2 && !guilty) {
        MPI_Recv(incoming, LARGE, MPI_CHAR, 0, 19, WORLD, IGNORE);
        MPI_Recv(&value, 1, MPI_INT, 0, 19, WORLD, IGNORE);
    }
    MPI_Barrier(WORLD);
}

/* Always correct. The receive is posted, but MPI moves nothing while its rank computes. */
static void undriven_bsend(void)
{
    MPI_Request request = MPI_REQUEST_NULL;

    if (me == 2)
        MPI_Irecv(incoming, LARGE, MPI_CHAR, 0, 19, WORLD, &request);
    if (me == 0)
        usleep(LATE_US / 10);
    detach_with_two_messages(false);
    late(2);
    late(2);
    MPI_Wait(&request, IGNORE);
}

static void sendrecv_tag(void)
{
    int tag = guilty && me == 1 ? 8 : 7;

    late(2);
    MPI_Sendrecv(&me, 1, MPI_INT, right, 7, &value, 1, MPI_INT, left, tag, WORLD, /* SENDRECV_TAG */
                 IGNORE);
    MPI_Barrier(WORLD);
}

static void probe_comm(void)
{
    MPI_Comm halo;

    MPI_Comm_dup(WORLD, &halo);
    MPI_Comm_set_name(halo, "halo");
    late(0);
    if (me == 0)
        MPI_Send(&me, 1, MPI_INT, 1, 4, guilty ? WORLD : halo); /* PROBE_COMM */
    if (me == 1) {
        MPI_Probe(0, 4, halo, IGNORE);
        MPI_Recv(&value, 1, MPI_INT, 0, 4, halo, IGNORE);
    }
    MPI_Barrier(WORLD);
    MPI_Comm_free(&halo);
}

/* The first probe consumes the only message. */
static void matched_probe(void)
{
    MPI_Message messages[2];

    if (me == 0) {
        MPI_Send(&me, 1, MPI_INT, 1, 5, WORLD);
        late(0);
        if (!guilty)
            MPI_Send(&me, 1, MPI_INT, 1, 5, WORLD);
    } else if (me == 1) {
        MPI_Mprobe(0, 5, WORLD, &messages[0], IGNORE);
        MPI_Mprobe(0, 5, WORLD, &messages[1], IGNORE); /* MATCHED_PROBE */
        MPI_Mrecv(&value, 1, MPI_INT, &messages[0], IGNORE);
        MPI_Mrecv(&value, 1, MPI_INT, &messages[1], IGNORE);
    }
}

static void wrong_source(void)
{
    late(2);
    if (me == 2)
        MPI_Send(&me, 1, MPI_INT, 0, 6, WORLD);
    if (me == 0)
        MPI_Recv(&value, 1, MPI_INT, guilty ? 1 : 2, 6, WORLD, IGNORE); /* WRONG_SOURCE */
}

/* Ranks 0 and 1 wait for each other, which is no cycle while rank 2 can still send. */
static void wildcard(void)
{
    late(2);
    if (me == 0) {
        MPI_Recv(&value, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, IGNORE); /* WILDCARD */
        MPI_Send(&me, 1, MPI_INT, 1, 0, WORLD);
    } else if (me == 1) {
        MPI_Recv(&value, 1, MPI_INT, 0, 0, WORLD, IGNORE);
    } else if (!guilty) {
        MPI_Send(&me, 1, MPI_INT, 0, 9, WORLD);
    }
}

static void wildcard_requests(void)
{
    late(2);
    if (me == 0) {
        for (int i = 0; i < 2; i++)
            MPI_Irecv(&values[i], 1, MPI_INT, MPI_ANY_SOURCE, 1, WORLD, /* WILDCARD_REQUESTS */
                      &requests[i]);
        MPI_Waitall(2, requests, statuses);
    } else if (me == 1 || !guilty) {
        MPI_Send(&me, 1, MPI_INT, 0, 1, WORLD);
    }
    MPI_Barrier(WORLD);
}

/* Rank 1 sends only once rank 0's wait has ended, which takes rank 2's message. */
static void wait_for_one(bool some)
{
    int index, indices[2];

    late(2);
    if (me == 0) {
        for (int i = 0; i < 2; i++)
            MPI_Irecv(&values[i], 1, MPI_INT, i + 1, 2, WORLD, &requests[i]); /* ONE_OF_TWO */
        if (some)
            MPI_Waitsome(2, requests, &index, indices, statuses);
        else
            MPI_Waitany(2, requests, &index, IGNORE);
    } else if (me == 2 && !guilty) {
        MPI_Send(&me, 1, MPI_INT, 0, 2, WORLD);
    }
    MPI_Barrier(WORLD);
    if (me == 1)
        MPI_Send(&me, 1, MPI_INT, 0, 2, WORLD);
    if (me == 0)
        MPI_Waitall(2, requests, statuses);
}

static void waitany(void)
{
    wait_for_one(false);
}

static void waitsome(void)
{
    wait_for_one(true);
}

static void unreceived_isend(void)
{
    late(2);
    if (me == 1) {
        MPI_Isend(outgoing, LARGE, MPI_CHAR, 2, 11, WORLD, &requests[0]); /* UNRECEIVED_ISEND */
        MPI_Irecv(&value, 1, MPI_INT, 0, 12, WORLD, &requests[1]);
        MPI_Waitall(2, requests, statuses);
    } else if (me == 0) {
        MPI_Send(&me, 1, MPI_INT, 1, 12, WORLD);
    } else if (!guilty) {
        MPI_Recv(incoming, LARGE, MPI_CHAR, 1, 11, WORLD, IGNORE);
    }
    MPI_Barrier(WORLD);
}

static void persistent(void)
{
    if (me == 2)
        return;
    if (me == 0)
        MPI_Send_init(&me, 1, MPI_INT, 1, 13, WORLD, &requests[0]);
    else
        MPI_Recv_init(&value, 1, MPI_INT, 0, 13, WORLD, &requests[0]); /* PERSISTENT */
    for (int round = 0; round < (guilty && me == 0 ? 2 : 3); round++) {
        if (round == 2)
            late(0);
        MPI_Start(&requests[0]);
        MPI_Wait(&requests[0], IGNORE);
    }
    MPI_Request_free(&requests[0]);
}

/* A receive that has been cancelled holds nobody up. */
static void cancelled(void)
{
    if (me == 0) {
        MPI_Irecv(&value, 1, MPI_INT, 1, 14, WORLD, &requests[0]); /* CANCELLED */
        if (!guilty)
            MPI_Cancel(&requests[0]);
        MPI_Wait(&requests[0], IGNORE);
    }
    late(2);
}

#if MPI_VERSION >= 4
static void partitioned(void)
{
    if (me == 0) {
        MPI_Psend_init(values, 3, 1, MPI_INT, 1, 15, WORLD, MPI_INFO_NULL, /* PARTITIONED */
                       &requests[0]);
        MPI_Start(&requests[0]);
        MPI_Pready_range(0, 1, requests[0]);
        late(0);
        if (!guilty)
            MPI_Pready(2, requests[0]);
    } else if (me == 1) {
        MPI_Precv_init(values, 3, 1, MPI_INT, 0, 15, WORLD, MPI_INFO_NULL, &requests[0]);
        MPI_Start(&requests[0]);
    } else {
        return;
    }
    MPI_Wait(&requests[0], IGNORE);
    MPI_Request_free(&requests[0]);
}
#endif

static bool has_arrived(const char *form)
{
    int done = 0, index;

    if (strcmp(form, "any") == 0)
        MPI_Testany(1, requests, &index, &done, IGNORE);
    else if (strcmp(form, "some") == 0)
        MPI_Testsome(1, requests, &done, &index, statuses);
    else if (strcmp(form, "all") == 0)
        MPI_Testall(1, requests, &done, statuses);
    else
        MPI_Iprobe(1, 16, WORLD, &done, IGNORE);
    return done;
}

static void poll_with(const char *form)
{
    if (me == 0 && *form)
        MPI_Irecv(&value, 1, MPI_INT, 1, 16, WORLD, &requests[0]); /* POLLED */
    while (me == 0 && !has_arrived(form))
        usleep(100);
    if (me == 0 && !*form)
        MPI_Recv(&value, 1, MPI_INT, 1, 16, WORLD, IGNORE);
    if (me == 1 && !guilty)
        MPI_Send(&me, 1, MPI_INT, 0, 16, WORLD);
    MPI_Barrier(WORLD); /* NOT_SENT */
}

static void testany(void)
{
    poll_with("any");
}

static void testsome(void)
{
    poll_with("some");
}

static void testall(void)
{
    late(1);
    poll_with("all");
}

static void iprobe(void)
{
    poll_with("");
}

/* By the last step every call takes a shortcut. */
static void repeated_halo(void)
{
    for (int step = 0; step < 20; step++) {
        if (step == 19)
            late(1);
        if (step == 19 && me == 1 && guilty)
            return;
        MPI_Irecv(&value, 1, MPI_INT, left, 18, WORLD, &requests[0]); /* REPEATED_HALO */
        MPI_Isend(&me, 1, MPI_INT, right, 18, WORLD, &requests[1]);
        MPI_Waitall(2, requests, statuses);
    }
}

/* The others wait for rank 0 only while it keeps talking to itself, or not at all. */
static void stuck_pair(void)
{
    double end = MPI_Wtime() + (guilty ? 1000 : 3);

    if (me == 1 && guilty)
        MPI_Ssend(&me, 1, MPI_INT, 2, 17, WORLD); /* STUCK_PAIR */
    if (me == 2 && guilty)
        MPI_Ssend(&me, 1, MPI_INT, 1, 17, WORLD);
    while (me == 0 && MPI_Wtime() < end) {
        MPI_Sendrecv_replace(&value, 1, MPI_INT, 0, 0, 0, 0, MPI_COMM_SELF, IGNORE);
        usleep(1000);
    }
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        SCENARIO(ssend_cycle),  SCENARIO(receive_cycle), SCENARIO(buffered_send),
        SCENARIO(sendrecv_tag), SCENARIO(probe_comm),    SCENARIO(matched_probe),
        SCENARIO(wrong_source), SCENARIO(wildcard),      SCENARIO(wildcard_requests),
        SCENARIO(waitany),      SCENARIO(waitsome),      SCENARIO(unreceived_isend),
        SCENARIO(persistent),   SCENARIO(cancelled),     SCENARIO(testany),
        SCENARIO(testsome),     SCENARIO(testall),       SCENARIO(iprobe),
#if MPI_VERSION >= 4
        SCENARIO(partitioned),
#endif
        SCENARIO(stuck_pair),   SCENARIO(repeated_halo), SCENARIO(hidden_bsend),
        SCENARIO(undriven_bsend), { 0 },
    };
    return run_scenarios(argc, argv, MPI_THREAD_SINGLE, scenarios);
}
