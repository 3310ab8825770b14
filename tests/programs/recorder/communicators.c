/* Makes communicators in every way, and checks that their members agree on the id and that no two
   share one. Then checks that unlike but matching arguments give equal digests. Run on 3 ranks. */
#include "own_record.h"

#define WORLD MPI_COMM_WORLD

enum { SIZE = 3 };

static int rank;

static void check_identity(MPI_Comm *comm)
{
    static uint64_t seen[32];
    static int seen_count;
    uint64_t theirs;
    int comm_rank, size;

    if (*comm == MPI_COMM_NULL)
        return;
    MPI_Barrier(*comm);
    uint64_t id = latest()->comm_id;
    MPI_Allreduce(&id, &theirs, 1, MPI_UINT64_T, MPI_MAX, *comm);
    CHECK(id > MG_COMM_ID_WORLD && theirs == id);
    for (int i = 0; i < seen_count; i++)
        CHECK(seen[i] != id);
    seen[seen_count++] = id;

    const struct mg_comm *shown = comm_with_id(id);
    const struct mg_run *run = &record()->runs[shown->members.start];
    MPI_Comm_rank(*comm, &comm_rank);
    MPI_Comm_size(*comm, &size);
    CHECK(shown->comm_rank == comm_rank && shown->size == size && shown->members.count == 1);
    CHECK(run->count == size && run->first + comm_rank * run->stride == rank);
    MPI_Comm_free(comm);
    CHECK(shown->flags == MG_COMM_FREED);
}

static void constructors(void)
{
    MPI_Comm comm, half, inter;
    MPI_Group world, ends;
    MPI_Request request;

    MPI_Comm_dup(WORLD, &comm);
    check_identity(&comm);
    MPI_Comm_idup(WORLD, &comm, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    check_identity(&comm);
    MPI_Comm_split(WORLD, rank == 1 ? MPI_UNDEFINED : 0, -rank, &comm);
    check_identity(&comm);
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, rank, MPI_INFO_NULL, &comm);
    check_identity(&comm);
    MPI_Cart_create(WORLD, 1, (int[]){ SIZE }, (int[]){ 1 }, 0, &comm);
    check_identity(&comm);
    MPI_Comm_group(WORLD, &world);
    MPI_Group_incl(world, 2, (int[]){ 0, 2 }, &ends);
    MPI_Comm_create(WORLD, ends, &comm);
    check_identity(&comm);
    for (int i = 0; i < 2 && rank != 1; i++) {
        MPI_Comm_create_group(WORLD, ends, 5, &comm);
        check_identity(&comm);
    }
    MPI_Comm_split(WORLD, rank == 2, rank, &half);
    MPI_Intercomm_create(half, 0, WORLD, rank == 2 ? 0 : 2, 9, &inter);
    MPI_Intercomm_merge(inter, rank == 2, &comm);
    check_identity(&comm);
    MPI_Comm_dup(inter, &comm);
    check_identity(&comm);
    check_identity(&inter);
    check_identity(&half);
}

/* Returns how many of the digest's sums differ between the ranks, or fail to cancel. */
static int disagreements(void)
{
    struct mg_comm mine = *comm_with_id(MG_COMM_ID_WORLD), all[SIZE];
    uint64_t sizes = 0, types = 0;
    int count = 0;

    MPI_Allgather(&mine, sizeof mine, MPI_CHAR, all, sizeof mine, MPI_CHAR, WORLD);
    for (int i = 0; i < SIZE; i++) {
        count += memcmp(&all[i].digest, &mine.digest, sizeof mine.digest) != 0;
        sizes += all[i].size_balance;
        types += all[i].type_balance;
    }
    return count + (sizes != 0) + (types != 0);
}

static void matching_arguments(void)
{
    int out[64] = { 0 }, in[64], counts[SIZE], mine[SIZE], places[SIZE] = { 0, 16, 32 };
    MPI_Datatype pair, mixed, twice;

    MPI_Type_contiguous(2, MPI_INT, &pair);
    MPI_Type_commit(&pair);
    MPI_Type_create_struct(2, (int[]){ 1, 1 }, (MPI_Aint[]){ 0, 4 },
                           (MPI_Datatype[]){ MPI_FLOAT, MPI_INT }, &mixed);
    MPI_Type_vector(2, 1, 3, mixed, &twice);
    MPI_Type_commit(&mixed);
    MPI_Type_commit(&twice);
    for (int i = 0; i < SIZE; i++) {
        counts[i] = 2 * i;
        mine[i] = rank;
    }
    MPI_Bcast(out, rank ? 2 : 4, (MPI_Datatype[]){ MPI_INT, MPI_2INT, pair }[rank], 0, WORLD);
    MPI_Bcast(out, rank ? 2 : 1, (MPI_Datatype[]){ twice, mixed, MPI_FLOAT_INT }[rank], 1, WORLD);
    MPI_Bcast(out, 0, rank ? MPI_BYTE : MPI_DOUBLE, 2, WORLD);
    MPI_Gather(rank ? out : MPI_IN_PLACE, rank ? 1 : -7, pair, in, rank ? -7 : 2, MPI_INT, 0,
               WORLD);
    MPI_Scatter(out, rank == 1 ? 2 : -7, MPI_INT, in, 1, pair, 1, WORLD);
    MPI_Gatherv(out, rank, pair, in, rank ? (int *)8 : counts, places, MPI_INT, 0, WORLD);
    MPI_Scatterv(out, rank == 2 ? counts : (int *)8, places, MPI_INT, in, rank, pair, 2, WORLD);
    MPI_Allgatherv(out, rank, pair, in, counts, places, MPI_INT, WORLD);
    MPI_Alltoallv(out, counts, places, MPI_INT, in, mine, (int[]){ 0, 8, 16 }, pair, WORLD);
    MPI_Alltoall(MPI_IN_PLACE, rank, MPI_DOUBLE, in, 2, MPI_INT, WORLD);
    MPI_Reduce_scatter(out, in, counts, MPI_INT, MPI_MAX, WORLD);
    CHECK(disagreements() == 0);
}

/* MPI-IO makes collectives of its own, which must not show. */
static void files_count_once(void)
{
    uint64_t before = world_collectives();
    MPI_File file;

    MPI_File_open(WORLD, "scratch.dat",
                  MPI_MODE_CREATE | MPI_MODE_WRONLY | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL,
                  &file);
    MPI_File_write_at_all(file, 4 * rank, &rank, 1, MPI_INT, MPI_STATUS_IGNORE);
    CHECK(latest()->seq == 1 && strcmp(comm_with_id(latest()->comm_id)->name, "scratch.dat") == 0);
    MPI_File_close(&file);
    CHECK(world_collectives() == before + 1);
}

static void epochs_close(void)
{
    MPI_Group world, next, previous;
    MPI_Win window;
    int *slot;

    MPI_Win_allocate(64, 4, MPI_INFO_NULL, WORLD, &slot, &window);
    MPI_Comm_group(WORLD, &world);
    MPI_Group_incl(world, 1, (int[]){ (rank + 1) % SIZE }, &next);
    MPI_Group_incl(world, 1, (int[]){ (rank + SIZE - 1) % SIZE }, &previous);
    MPI_Win_post(previous, 0, window);
    MPI_Win_start(next, 0, window);
    CHECK(pending() == 2);
    MPI_Win_complete(window);
    MPI_Win_wait(window);
    MPI_Barrier(WORLD);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
    CHECK(pending() == 1);
    MPI_Win_unlock(0, window);
    CHECK(pending() == 0);
    MPI_Win_free(&window);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    constructors();
    matching_arguments();
    files_count_once();
    epochs_close();
    CHECK(record()->mpi.gaps == 0);
    MPI_Finalize();
    puts("OK");
    return 0;
}
