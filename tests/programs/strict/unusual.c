/* Legal MPI that few programs write, on 4 ranks. Strict mode must stay silent. */
#include "scenarios.h"

#include <complex.h>
#include <stdbool.h>
#include <stddef.h>

static int ints[64], more_ints[64];

static MPI_Datatype committed(MPI_Datatype type)
{
    MPI_Type_commit(&type);
    return type;
}

static void pass_on(const void *from, int count, MPI_Datatype sent, void *into, int room,
                    MPI_Datatype received)
{
    MPI_Sendrecv(from, count, sent, next, 1, into, room, received, previous, 1, WORLD, IGNORE);
}

/* The peer needs this rank's MPI to go on working while it waits in the barrier. */
static void progress_in_a_barrier(void)
{
    enum { COUNT = 1 << 16 };
    int *block = calloc(2 * COUNT, sizeof *block);
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Datatype strided;

    MPI_Type_vector(COUNT, 1, 2, MPI_INT, &strided);
    strided = committed(strided);
    if (me == 0)
        MPI_Irecv(block, 1, strided, 1, 0, WORLD, &request);
    if (me == 1)
        MPI_Ssend(block, 1, strided, 0, 0, WORLD);
    MPI_Barrier(WORLD);
    MPI_Wait(&request, IGNORE);
    MPI_Type_free(&strided);
    free(block);
}

static void pair_types(void)
{
    struct pair {
        double value;
        int index;
    } from = { 1, me }, into;
    struct {
        short value;
        int index;
    } *shorts = calloc(4, sizeof *shorts);
    MPI_Datatype own;

    MPI_Type_create_struct(2, (int[]){ 1, 1 }, (MPI_Aint[]){ 0, offsetof(struct pair, index) },
                           (MPI_Datatype[]){ MPI_DOUBLE, MPI_INT }, &own);
    own = committed(own);
    pass_on(&from, 1, MPI_DOUBLE_INT, &into, 1, own);
    pass_on(ints, 3, MPI_INT, more_ints, 2, MPI_2INT);
    MPI_Bcast(&from, 1, me ? own : MPI_DOUBLE_INT, 0, WORLD);
    MPI_Allreduce(shorts, shorts + 2, 2, MPI_SHORT_INT, MPI_MINLOC, WORLD);
    MPI_Type_free(&own);
    free(shorts);
}

static void rare_reductions(void)
{
    double complex z = 1;
    MPI_Aint address = 1;
    bool flag = true;
    MPI_Datatype real, matched;

    MPI_Allreduce(MPI_IN_PLACE, &z, 1, MPI_C_DOUBLE_COMPLEX, MPI_PROD, WORLD);
    MPI_Allreduce(MPI_IN_PLACE, &address, 1, MPI_AINT, MPI_BOR, WORLD);
    MPI_Allreduce(MPI_IN_PLACE, &flag, 1, MPI_C_BOOL, MPI_LXOR, WORLD);
    MPI_Allreduce(MPI_IN_PLACE, ints, 1, MPI_SIGNED_CHAR, MPI_MAX, WORLD);
    MPI_Type_create_f90_real(12, MPI_UNDEFINED, &real);
    MPI_Allreduce(MPI_IN_PLACE, &z, 1, real, MPI_SUM, WORLD);
    MPI_Type_match_size(MPI_TYPECLASS_INTEGER, 4, &matched);
    MPI_Scan(MPI_IN_PLACE, ints, 1, matched, MPI_SUM, WORLD);
    MPI_Reduce_scatter(ints, me == 1 ? more_ints : NULL, (int[]){ 0, 2, 0, 0 }, MPI_INT, MPI_SUM, WORLD);
    MPI_Reduce_scatter_block(MPI_IN_PLACE, ints, 2, MPI_INT, MPI_SUM, WORLD);
}

static void backward_types(void)
{
    int *block = calloc(8, sizeof *block), *other = calloc(8, sizeof *other);
    MPI_Datatype reversed, shifted, empty;

    MPI_Type_vector(8, 1, -1, MPI_INT, &reversed);
    MPI_Type_create_resized(MPI_INT, -8, 12, &shifted);
    MPI_Type_contiguous(0, MPI_DOUBLE, &empty);
    reversed = committed(reversed);
    shifted = committed(shifted);
    empty = committed(empty);
    pass_on(block + 7, 1, reversed, other, 8, MPI_INT);
    pass_on(block + 1, 3, shifted, other + 7, 1, reversed);
    pass_on(block + 8, 5, empty, block + 8, 0, MPI_INT);
    MPI_Sendrecv_replace(block + 7, 1, reversed, next, 1, previous, 1, WORLD, IGNORE);
    MPI_Type_free(&reversed), MPI_Type_free(&shifted);
    MPI_Type_free(&empty);
    free(block), free(other);
}

/* The blocks of a neighbour that does not exist are neither read nor written. */
static void edge_of_a_grid(void)
{
    int *row = calloc(4, sizeof *row), *halo = calloc(next ? 2 : 1, sizeof *halo);
    int ones[] = { 1, 1 };
    MPI_Request request;
    MPI_Comm line;

    MPI_Cart_create(WORLD, 1, &size, (int[]){ false }, false, &line);
    MPI_Neighbor_alltoallv(row, ones, (int[]){ me ? 1 : 0, next ? 2 : 3 }, MPI_INT, row, ones,
                           (int[]){ 0, 3 }, MPI_INT, line);
    MPI_Neighbor_allgather(row, 1, MPI_INT, halo, 1, MPI_INT, line);
    MPI_Ineighbor_allgather(row, 1, MPI_INT, ints, 1, MPI_INT, line, &request);
    pass_on(row, 1, MPI_INT, me ? more_ints : ints, 1, MPI_INT);
    MPI_Wait(&request, IGNORE);
    MPI_Comm_free(&line);
    free(row), free(halo);
}

static void one_way_graph(void)
{
    int others[] = { 1, 2, 3, 1 }, root[] = { 0, 0 };
    MPI_Comm star;

    MPI_Dist_graph_create_adjacent(WORLD, me == 0 ? 0 : me == 1 ? 2 : 1, root, MPI_UNWEIGHTED,
                                   me ? 0 : 4, others, MPI_UNWEIGHTED, MPI_INFO_NULL, false, &star);
    MPI_Neighbor_allgather(ints, 2, MPI_INT, me ? ints : more_ints, 2, MPI_INT, star);
    MPI_Neighbor_alltoall(me ? more_ints : ints, 3, MPI_INT, ints + 1, 3, MPI_INT, star);
    MPI_Comm_free(&star);
}

static void lopsided_groups(void)
{
    MPI_Comm part, inter, copy, merged;
    MPI_Request request;
    bool alone = me == 2;

    MPI_Comm_split(WORLD, alone, -me, &part);
    MPI_Intercomm_create(part, 0, WORLD, alone ? 3 : 2, 5, &inter);
    MPI_Comm_idup(inter, &copy, &request);
    MPI_Wait(&request, IGNORE);
    MPI_Allgather(ints, alone ? 0 : 2, MPI_INT, more_ints, alone ? 2 : 0, MPI_INT, copy);
    MPI_Alltoall(ints, alone ? 1 : 2, MPI_INT, more_ints, alone ? 2 : 1, MPI_INT, copy);
    MPI_Reduce(ints, me == 3 ? more_ints : NULL, 2, MPI_INT, MPI_SUM,
               alone ? 0 : me == 3 ? MPI_ROOT : MPI_PROC_NULL, copy);
    MPI_Scatterv(ints, (int[]){ 1, 0, 2 }, (int[]){ 4, 0, 0 }, MPI_INT, more_ints,
                 me == 3 ? 1 : me == 1 ? 0 : 2, MPI_INT, alone ? MPI_ROOT : 0, copy);
    MPI_Reduce_scatter_block(ints, more_ints, alone ? 3 : 1, MPI_INT, MPI_SUM, copy);
    MPI_Intercomm_merge(copy, alone, &merged);
    MPI_Exscan(ints, more_ints, 1, MPI_INT, MPI_SUM, merged);
    MPI_Comm_free(&merged), MPI_Comm_free(&copy), MPI_Comm_free(&inter), MPI_Comm_free(&part);
}

static void subgroups(void)
{
    MPI_Group all, some;
    MPI_Comm comm;

    MPI_Comm_group(WORLD, &all);
    MPI_Group_range_incl(all, 1, (int[][3]){ { 3, 1, -1 } }, &some);
    if (me > 0) {
        MPI_Comm_create_group(WORLD, some, 7, &comm);
        MPI_Gather(ints, 1, MPI_INT, more_ints, 1, MPI_INT, 2, comm);
        MPI_Comm_disconnect(&comm);
    }
    MPI_Comm_split_type(WORLD, me ? MPI_COMM_TYPE_SHARED : MPI_UNDEFINED, 0, MPI_INFO_NULL, &comm);
    if (comm != MPI_COMM_NULL)
        MPI_Comm_free(&comm);
    MPI_Group_free(&some), MPI_Group_free(&all);
}

static int query(void *state, MPI_Status *status)
{
    MPI_Status_set_cancelled(status, false);
    return MPI_Status_set_elements(status, MPI_INT, 0);
}

static int forget(void *state)
{
    return MPI_SUCCESS;
}

static int refuse_cancel(void *state, int is_complete)
{
    return MPI_SUCCESS;
}

static void mixed_requests(void)
{
    static char pool[1024];
    MPI_Request requests[6] = { [5] = MPI_REQUEST_NULL };
    int count = 0, indices[6];
    void *detached;

    MPI_Buffer_attach(pool, sizeof pool);
    MPI_Grequest_start(query, forget, refuse_cancel, NULL, &requests[0]);
    MPI_Recv_init(ints, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &requests[1]);
    MPI_Irecv(ints, 1, MPI_INT, previous, 2, WORLD, &requests[2]);
    MPI_Ibsend(more_ints, 1, MPI_INT, next, 3, WORLD, &requests[3]);
    MPI_Barrier(WORLD);
    MPI_Irsend(more_ints, 1, MPI_INT, next, 2, WORLD, &requests[4]);
    MPI_Grequest_complete(requests[0]);
    while (count != MPI_UNDEFINED)
        MPI_Waitsome(6, requests, &count, indices, MPI_STATUSES_IGNORE);
    MPI_Start(&requests[1]);
    MPI_Waitany(6, requests, &count, IGNORE);
    MPI_Request_free(&requests[1]);
    MPI_Buffer_detach(&detached, &count);
}

/* Far more is said than a mailbox holds, before anybody listens. */
static void many_open_collectives(void)
{
    enum { COUNT = 300 };
    static MPI_Request requests[COUNT];

    for (int i = 0; i < COUNT; i++) {
        if (i == 0 && me == 1)
            MPI_Recv(NULL, 0, MPI_INT, 0, 4, WORLD, IGNORE);
        MPI_Ibcast(NULL, 0, MPI_INT, i % size, WORLD, &requests[i]);
    }
    if (me == 0)
        MPI_Send(NULL, 0, MPI_INT, 1, 4, WORLD);
    MPI_Waitall(COUNT, requests, MPI_STATUSES_IGNORE);
}

static void atomics(void)
{
    int *base, one = 1, result;
    MPI_Request request;
    MPI_Win win;

    MPI_Win_allocate(me ? 16 : 0, me ? sizeof(int) : 1, MPI_INFO_NULL, WORLD, &base, &win);
    MPI_Win_lock_all(0, win);
    MPI_Compare_and_swap(&one, &one, &result, MPI_INT, 1, 3, win);
    MPI_Win_flush(1, win);
    MPI_Fetch_and_op(NULL, &result, MPI_INT, 1, 3, MPI_NO_OP, win);
    MPI_Put(ints, 0, MPI_INT, 0, 0, 0, MPI_INT, win);
    MPI_Put(ints, 1, MPI_INT, MPI_PROC_NULL, 99, 1, MPI_INT, win);
    MPI_Raccumulate(ints, 1, MPI_2INT, 2, 0, 1, MPI_2INT, MPI_MAXLOC, win, &request);
    MPI_Wait(&request, IGNORE);
    MPI_Win_unlock_all(win);
    MPI_Barrier(WORLD);
    MPI_Win_post(MPI_GROUP_EMPTY, 0, win);
    MPI_Win_start(MPI_GROUP_EMPTY, 0, win);
    MPI_Win_complete(win);
    MPI_Win_wait(win);
    MPI_Win_free(&win);
}

static int copy_comm(MPI_Comm comm, int key, void *state, void *value, void *copy, int *flag)
{
    MPI_Comm *inner = *(void **)copy = malloc(sizeof *inner);

    *flag = true;
    return MPI_Comm_dup(*(MPI_Comm *)value, inner);
}

static int free_comm(MPI_Comm comm, int key, void *value, void *state)
{
    MPI_Barrier(*(MPI_Comm *)value);
    MPI_Comm_free(value);
    free(value);
    return MPI_SUCCESS;
}

static void communicators_in_attributes(void)
{
    MPI_Comm outer, copy, *inner = malloc(sizeof *inner);
    int key;

    MPI_Comm_create_keyval(copy_comm, free_comm, &key, NULL);
    MPI_Comm_dup(WORLD, &outer);
    MPI_Comm_dup(WORLD, inner);
    MPI_Comm_set_attr(outer, key, inner);
    MPI_Comm_dup(outer, &copy);
    MPI_Comm_free(&outer), MPI_Comm_free(&copy);
    MPI_Comm_free_keyval(&key);
}

MAIN(MPI_THREAD_SINGLE, SCENARIO(progress_in_a_barrier), SCENARIO(pair_types),
     SCENARIO(rare_reductions), SCENARIO(backward_types), SCENARIO(edge_of_a_grid),
     SCENARIO(one_way_graph), SCENARIO(lopsided_groups), SCENARIO(subgroups),
     SCENARIO(mixed_requests), SCENARIO(many_open_collectives), SCENARIO(atomics),
     SCENARIO(communicators_in_attributes))
