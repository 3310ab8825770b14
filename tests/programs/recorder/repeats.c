/* Makes a long random series of calls, and checks the record after each. Rank 1 empties its call
   cache before every step, so its record is what rank 0's must come to. Run on 2 ranks, with a seed.
   An even seed asks for MPI_THREAD_MULTIPLE. */
#include "own_record.h"

#define WORLD MPI_COMM_WORLD

enum { STEPS = 6000, TAGS = 24, MOST_COUNT = 8, MOST_PENDING = 40 };

static int rank, peer, out[MOST_COUNT], in[MOST_PENDING][MOST_COUNT];
static uint64_t sent[TAGS], received[TAGS], collectives, deferred;
static MPI_Request receives[MOST_PENDING], sends[MOST_PENDING];
static int tags[MOST_PENDING], waiting;
static MPI_Comm other;
static MPI_Datatype derived;
static int derived_length = 1;
static unsigned seed;

/* Mostly small, so that some calls repeat at once and others only now and then. */
static int draw(int limit)
{
    return rand_r(&seed) % (rand_r(&seed) % 4 ? 2 : limit);
}

static void check_latest(unsigned call, enum mg_op_kind kind, int to, int tag, int count,
                         uint64_t seq)
{
    const struct mg_thread_record *thread = &record()->threads[0];
    const struct mg_op *op = latest();
    const struct mg_step *step = &record()->trail.steps[(record()->trail.count - 1) % MG_TRAIL_STEPS];

    CHECK(op->call == call && op->kind == kind && op->peer == to && op->tag == tag);
    CHECK(op->bytes == count * sizeof(int) && op->seq == seq && thread->progress % 2 == 0);
    CHECK(step->site == op->site && step->call == call && step->peer == to && step->tag == tag &&
          step->bytes == op->bytes);
}

static void send_and_receive(int tag, int count)
{
    MPI_Send(out, count, MPI_INT, peer, TAGS + tag, WORLD);
    check_latest(MG_CALL_Send, MG_OP_SEND, peer, TAGS + tag, count,
                 messages(MG_CHANNEL_RECEIVED, peer, TAGS + tag) + 1);
    MPI_Recv(in[0], count, MPI_INT, peer, TAGS + tag, WORLD, MPI_STATUS_IGNORE);
    check_latest(MG_CALL_Recv, MG_OP_RECV, peer, TAGS + tag, count, 0);
    CHECK(messages(MG_CHANNEL_SENT, peer, TAGS + tag) ==
          messages(MG_CHANNEL_RECEIVED, peer, TAGS + tag));
}

static void post(int tag, int count)
{
    MPI_Irecv(in[waiting + 1], count, MPI_INT, peer, tag, WORLD, &receives[waiting]);
    check_latest(MG_CALL_Irecv, MG_OP_RECV, peer, tag, count, 0);
    MPI_Barrier(other); /* so that no receive is complete from the start */
    MPI_Issend(out, count, MPI_INT, peer, tag, WORLD, &sends[waiting]);
    check_latest(MG_CALL_Issend, MG_OP_SSEND, peer, tag, count, ++sent[tag]);
    tags[waiting++] = tag;
}

static void complete(int way)
{
    int flag = 0;

    if (way == 0)
        MPI_Waitall(waiting, receives, MPI_STATUSES_IGNORE);
    for (int i = 0; way == 1 && i < waiting; i++)
        MPI_Wait(&receives[i], MPI_STATUS_IGNORE);
    while (way > 1 && !flag)
        MPI_Testall(waiting, receives, &flag, MPI_STATUSES_IGNORE);
    MPI_Waitall(waiting, sends, MPI_STATUSES_IGNORE);
    check_latest(MG_CALL_Waitall, MG_OP_WAIT_ALL, MG_PEER_NONE, 0, 0, 0);
    while (waiting > 0)
        received[tags[--waiting]]++;
    for (int tag = 0; tag < TAGS; tag++)
        CHECK(messages(MG_CHANNEL_RECEIVED, peer, tag) == received[tag] &&
              messages(MG_CHANNEL_SENT, peer, tag) == sent[tag]);
}

/* The pending receives, in the order in which they would match. */
static void check_pending(void)
{
    uint64_t previous = 0;

    CHECK(pending() >= waiting && pending() <= 2 * waiting);
    for (int nth = 0; nth < waiting; nth++) {
        struct mg_request_record next = { .posted = UINT64_MAX };

        for (size_t i = 0; i < record()->mpi.requests_used; i++) {
            struct mg_request_record one = record()->requests[i];

            if (one.op.kind == MG_OP_RECV && one.posted > previous && one.posted < next.posted)
                next = one;
        }
        CHECK(next.op.call == MG_CALL_Irecv && next.op.tag == tags[nth]);
        CHECK(next.buffer == (uintptr_t)in[nth + 1]);
        previous = next.posted;
    }
}

static void collective(int which, int count, int root)
{
    const struct mg_thread_record *thread = &record()->threads[0];
    uint64_t calls = mg_thread_calls(thread->progress, thread->collectives);
    int result[2 * MOST_COUNT];

    if (which == 0) {
        MPI_Allreduce(out, result, count, MPI_INT, root ? MPI_SUM : MPI_MAX, WORLD);
        check_latest(MG_CALL_Allreduce, MG_OP_COLL_ALL, MG_PEER_NONE, 0, count, ++collectives);
    } else if (which == 1) {
        MPI_Bcast(out, 1, derived, root, WORLD);
        check_latest(MG_CALL_Bcast, MG_OP_COLL_FROM_ROOT, root, 0, derived_length, ++collectives);
    } else if (which == 2) {
        MPI_Bcast(out, count * (int)sizeof(int), MPI_BYTE, root, WORLD);
        check_latest(MG_CALL_Bcast, MG_OP_COLL_FROM_ROOT, root, 0, count, ++collectives);
    } else if (which == 3) {
        MPI_Allgather(root ? MPI_IN_PLACE : out, count, MPI_INT, result, count, MPI_INT, WORLD);
        check_latest(MG_CALL_Allgather, MG_OP_COLL_ALL, MG_PEER_NONE, 0, count, ++collectives);
    } else {
        MPI_Reduce(out, result, count, MPI_INT, MPI_MIN, root, WORLD);
        check_latest(MG_CALL_Reduce, MG_OP_COLL_TO_ROOT, root, 0, count, ++collectives);
    }
    CHECK(world_collectives() == collectives);
    CHECK(mg_thread_calls(thread->progress, thread->collectives) == calls + 1);
}

/* The new handles are likely to be the old ones, with other meanings. */
static void renew_handles(void)
{
    MPI_Type_free(&derived);
    derived_length = derived_length % MOST_COUNT + 1;
    MPI_Type_contiguous(derived_length, MPI_INT, &derived);
    MPI_Type_commit(&derived);
    if (derived_length % 2) {
        MPI_Comm_free(&other);
        MPI_Comm_dup(WORLD, &other);
        collectives++;
    }
}

static void add_deferred(struct mg_digest *digest, struct mg_site_total *total, uint32_t index)
{
    const struct mg_deferral *deferrals =
        record()->deferrals[comm_with_id(MG_COMM_ID_WORLD) - record()->comms];

    for (const struct mg_deferral *each = deferrals; each < deferrals + MG_DEFERRALS; each++) {
        struct mg_deferred sum = mg_deferral_sum(each, digest->seq);

        if (each->site_total != index)
            continue;
        mg_digest_add_terms(digest, each->terms, sum.weight);
        mg_deferral_add_to_total(each, sum, total);
        deferred += sum.count;
    }
}

static void compare_digests(void)
{
    static struct {
        struct mg_comm comm;
        struct mg_site_total site_totals[16];
    } mine, theirs;
    size_t count = 0;

    mine.comm = *comm_with_id(MG_COMM_ID_WORLD);
    for (uint32_t i = 0; i < record()->mpi.site_totals_used; i++) {
        if (record()->site_totals[i].comm_id != MG_COMM_ID_WORLD)
            continue;
        mine.site_totals[count] = record()->site_totals[i];
        add_deferred(&mine.comm.digest, &mine.site_totals[count++], i);
    }
    MPI_Sendrecv(&mine, sizeof mine, MPI_BYTE, peer, 0, &theirs, sizeof theirs, MPI_BYTE, peer, 0,
                 other, MPI_STATUS_IGNORE);
    CHECK(mine.comm.digest.seq == collectives && mine.comm.flags == 0);
    CHECK(memcmp(&mine.comm.digest, &theirs.comm.digest, sizeof mine.comm.digest) == 0);
    CHECK(memcmp(mine.comm.marks, theirs.comm.marks, sizeof mine.comm.marks) == 0);
    for (size_t i = 0; i < count; i++) {
        theirs.site_totals[i].site = mine.site_totals[i].site;
        CHECK(memcmp(&mine.site_totals[i], &theirs.site_totals[i], sizeof mine.site_totals[i]) == 0);
    }
}

/* A wildcard is a small negative number, which must not pass for a neighbour of some other tag. */
static void probe(int source, int tag)
{
    const struct mg_thread_record *thread = &record()->threads[0];
    uint64_t polls = thread->polls;
    int flag, shown = 0;

    for (int i = 0; i < 3; i++)
        MPI_Iprobe(source, 2 * TAGS + tag, WORLD, &flag, MPI_STATUS_IGNORE);
    for (int i = 0; i < MG_RECORD_POLLS; i++)
        shown +=
            thread->missed[i].order == thread->progress && thread->missed[i].tag == 2 * TAGS + tag &&
                 thread->missed[i].peer == (source == MPI_ANY_SOURCE ? MG_PEER_ANY : source);
    CHECK(thread->polls == polls + 3 && shown == 1);
}

/* Freeing a type that the call cache knows makes all its entries out of date. */
static void empty_cache(void)
{
    MPI_Datatype type;

    MPI_Type_contiguous(1, MPI_INT, &type);
    MPI_Type_commit(&type);
    MPI_Send(out, 1, type, MPI_PROC_NULL, 0, WORLD);
    MPI_Type_free(&type);
}

static void step(void)
{
    int choice = rand_r(&seed) % 1000, tag = draw(TAGS), count = 1 + draw(MOST_COUNT);

    if (choice < 200) {
        send_and_receive(tag, count);
    } else if (choice < 500 && waiting < MOST_PENDING - 1) {
        post(tag, count);
    } else if (choice < 600) {
        check_pending();
        complete(draw(3));
    } else if (choice < 930) {
        int which = draw(5), times = choice < 620 ? 1 + rand_r(&seed) % 60 : 1;

        while (times-- > 0) {
            collective(which, count, tag % 2);
            if (rank == 1)
                empty_cache();
        }
    } else if (choice < 970) {
        compare_digests();
        probe(MPI_ANY_SOURCE, tag + 1);
        probe(0, tag);
    } else if (choice == 999 && draw(2)) {
        renew_handles();
    }
}

int main(int argc, char **argv)
{
    int level;

    seed = (unsigned)strtoul(argv[1], NULL, 10);
    MPI_Init_thread(&argc, &argv, seed % 2 ? MPI_THREAD_SINGLE : MPI_THREAD_MULTIPLE, &level);
    MPI_Comm_rank(WORLD, &rank);
    peer = 1 - rank;
    MPI_Type_contiguous(derived_length, MPI_INT, &derived);
    MPI_Type_commit(&derived);
    MPI_Comm_dup(WORLD, &other);
    collectives++;
    for (int i = 0; i < STEPS; i++) {
        if (rank == 1)
            empty_cache();
        step();
    }
    complete(0);
    compare_digests();
    CHECK(pending() == 0 && record()->mpi.gaps == 0);
    CHECK(rank == 0 ? deferred > 1000 : deferred == 0);
    MPI_Finalize();
    puts("OK");
    return 0;
}
