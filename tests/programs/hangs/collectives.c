/* Hangs in collectives, constructors, files and windows, and their look-alikes. See scenario.h. */
#include "scenario.h"

static MPI_Request requests[2];
static MPI_Status statuses[2];

static bool takes_part(int culprit)
{
    late(culprit);
    return !guilty || me != culprit;
}

static void nonblocking(void)
{
    if (takes_part(2)) {
        MPI_Ibarrier(WORLD, &requests[0]); /* NONBLOCKING */
        MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
    }
}

#if MPI_VERSION >= 4
/* Persistent collectives may be started in any order. */
static void persistent_collective(void)
{
    MPI_Barrier_init(WORLD, MPI_INFO_NULL, &requests[0]);
    MPI_Allreduce_init(&me, &value, 1, MPI_INT, MPI_SUM, WORLD, /* PERSISTENT_COLLECTIVE */
                       MPI_INFO_NULL, &requests[1]);
    if (takes_part(1) && me == 1)
        MPI_Start(&requests[1]);
    MPI_Start(&requests[0]);
    if (me != 1)
        MPI_Start(&requests[1]);
    MPI_Waitall(guilty && me == 1 ? 1 : 2, requests, statuses);
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
}
#endif

/* On a line of three, rank 0 does not need rank 2. */
static void neighbourhood(void)
{
    MPI_Comm line;

    MPI_Cart_create(WORLD, 1, (int[]){ 3 }, (int[]){ 0 }, 0, &line);
    if (takes_part(2))
        MPI_Neighbor_allgather(&me, 1, MPI_INT, values, 1, MPI_INT, line); /* NEIGHBOURHOOD */
    MPI_Barrier(WORLD);
    MPI_Comm_free(&line);
}

/* A root that runs ahead is innocent, and so are the ranks that it has left behind. */
static void gather_skipped(void)
{
    if (takes_part(1))
        MPI_Gather(&me, 1, MPI_INT, values, 1, MPI_INT, 0, WORLD); /* GATHER_SKIPPED */
}

static void own_root(void)
{
    late(1);
    MPI_Bcast(outgoing, LARGE, MPI_CHAR, guilty ? me : 1, WORLD); /* OWN_ROOT */
}

static MPI_Comm join_halves(int tag)
{
    MPI_Comm half, bridge;

    MPI_Comm_split(WORLD, me == 2, me, &half);
    MPI_Intercomm_create(half, 0, WORLD, me == 2 ? 0 : 2, tag, &bridge); /* JOIN_HALVES */
    MPI_Comm_free(&half);
    return bridge;
}

static void intercomm(void)
{
    MPI_Comm bridge = join_halves(1);
    int root = me == 2 ? 1 : me == 1 ? MPI_ROOT : MPI_PROC_NULL;

    MPI_Bcast(&value, 1, MPI_INT, root, bridge);
    if (takes_part(1))
        MPI_Allreduce(&me, &value, 1, MPI_INT, MPI_SUM, bridge); /* INTERCOMM */
    MPI_Barrier(WORLD);
    MPI_Comm_free(&bridge);
}

static void leaders_tag(void)
{
    late(2);
    MPI_Comm bridge = join_halves(guilty ? me : 1);
    MPI_Comm_free(&bridge);
}

/* Every constructor must give all members one identity, or the last barrier accuses them. */
static void constructors(void)
{
    enum { COUNT = 11 };
    MPI_Comm made[COUNT], bridge = join_halves(2);
    MPI_Group all;

    MPI_Comm_group(WORLD, &all);
    MPI_Intercomm_merge(bridge, me == 2, &made[0]);
    MPI_Comm_dup_with_info(made[0], MPI_INFO_NULL, &made[1]);
    MPI_Comm_idup(made[1], &made[2], &requests[0]);
    MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
    MPI_Comm_create(made[2], all, &made[3]);
    MPI_Comm_create_group(made[3], all, 5, &made[4]);
    MPI_Comm_split(made[4], 0, -me, &made[5]);
    MPI_Cart_create(made[5], 2, (int[]){ 3, 1 }, (int[]){ 0, 0 }, 0, &made[6]);
    MPI_Cart_sub(made[6], (int[]){ 1, 0 }, &made[7]);
    MPI_Graph_create(made[7], 3, (int[]){ 1, 2, 3 }, (int[]){ 1, 2, 0 }, 0, &made[8]);
    MPI_Dist_graph_create_adjacent(made[8], 0, values, values, 0, values, values, MPI_INFO_NULL, 0,
                                   &made[9]);
    MPI_Comm_split_type(made[9], MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &made[10]);
    if (takes_part(0))
        MPI_Barrier(made[COUNT - 1]); /* CONSTRUCTORS */
    MPI_Barrier(WORLD);
    for (int i = 0; i < COUNT; i++)
        MPI_Comm_free(&made[i]);
    MPI_Comm_free(&bridge);
    MPI_Group_free(&all);
}

static void split_skipped(void)
{
    MPI_Comm workers = MPI_COMM_NULL;

    if (takes_part(0))
        MPI_Comm_split(WORLD, me ? 1 : MPI_UNDEFINED, me, &workers); /* SPLIT_SKIPPED */
    if (workers != MPI_COMM_NULL)
        MPI_Comm_free(&workers);
}

static void group_skipped(void)
{
    MPI_Comm made;
    MPI_Group all;

    MPI_Comm_group(WORLD, &all);
    if (takes_part(2)) {
        MPI_Comm_create_group(WORLD, all, 6, &made); /* GROUP_SKIPPED */
        MPI_Comm_free(&made);
    }
    MPI_Barrier(WORLD);
    MPI_Group_free(&all);
}

/* Rank 2 arrives once the deadlock of the other two can be proven. */
static void straggler(void)
{
    MPI_Comm copy;

    MPI_Comm_dup(WORLD, &copy);
    if (me == 2)
        usleep(LATE_US);
    if (takes_part(0))
        MPI_Barrier(copy); /* STRAGGLER */
    MPI_Barrier(WORLD);
    MPI_Comm_free(&copy);
}

static void file_view(void)
{
    const int mode = MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE;
    MPI_File file;

    MPI_File_open(WORLD, "field.dat", mode, MPI_INFO_NULL, &file);
    if (takes_part(1))
        MPI_File_set_view(file, 4 * me, MPI_INT, MPI_INT, "native", MPI_INFO_NULL); /* FILE_VIEW */
    MPI_Barrier(WORLD);
    MPI_File_write_all(file, &me, me ? 1 : 0, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
}

/* Rank 0 gives an offset, and the others join it with nothing to move, in every form of the call.
   A read does not match a write. */
static void file_offsets(void)
{
    const int mode = MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE;
    MPI_Status *ignore = MPI_STATUS_IGNORE;
    MPI_Request request;
    MPI_File file;

    MPI_File_open(WORLD, "offsets.dat", mode, MPI_INFO_NULL, &file);
    if (me == 0) {
        MPI_File_write_at_all(file, 0, &me, 1, MPI_INT, ignore);
        MPI_File_read_at_all(file, 0, &value, 1, MPI_INT, ignore);
        MPI_File_iwrite_at_all(file, 0, &me, 1, MPI_INT, &request);
        MPI_Wait(&request, ignore);
        MPI_File_iread_at_all(file, 0, &value, 1, MPI_INT, &request);
        MPI_Wait(&request, ignore);
        MPI_File_write_at_all_begin(file, 0, &me, 1, MPI_INT);
        MPI_File_write_at_all_end(file, &me, ignore);
        MPI_File_read_at_all_begin(file, 0, &value, 1, MPI_INT);
        MPI_File_read_at_all_end(file, &value, ignore);
#if MPI_VERSION >= 4
        MPI_File_write_at_all_c(file, 0, &me, 1, MPI_INT, ignore);
#endif
    } else {
        late(1);
        MPI_File_write_all(file, &me, 0, MPI_BYTE, ignore);
        MPI_File_read_all(file, &value, 0, MPI_BYTE, ignore);
        MPI_File_iwrite_all(file, &me, 0, MPI_BYTE, &request);
        MPI_Wait(&request, ignore);
        MPI_File_iread_all(file, &value, 0, MPI_BYTE, &request);
        MPI_Wait(&request, ignore);
        MPI_File_write_all_begin(file, &me, 0, MPI_BYTE);
        MPI_File_write_all_end(file, &me, ignore);
        MPI_File_read_all_begin(file, &value, 0, MPI_BYTE);
        MPI_File_read_all_end(file, &value, ignore);
#if MPI_VERSION >= 4
        MPI_File_write_all(file, &me, 0, MPI_BYTE, ignore);
#endif
    }
    if (guilty && me == 2)
        MPI_File_read_all(file, &value, 0, MPI_BYTE, ignore); /* FILE_OFFSETS */
    else
        MPI_File_write_at_all(file, 0, &me, 0, MPI_INT, ignore);
    MPI_File_close(&file);
}

static MPI_Win make_window(void)
{
    MPI_Win window;
    int *base;

    MPI_Win_allocate(64, sizeof *base, MPI_INFO_NULL, WORLD, &base, &window);
    MPI_Win_set_name(window, "counters");
    return window;
}

static void fence(void)
{
    MPI_Win window = make_window();

    MPI_Win_fence(0, window);
    MPI_Put(&me, 1, MPI_INT, right, 0, 1, MPI_INT, window);
    if (takes_part(2))
        MPI_Win_fence(0, window); /* FENCE */
    MPI_Barrier(WORLD);
    MPI_Win_free(&window);
}

static void expose(bool posts, bool starts)
{
    MPI_Win window = make_window();
    MPI_Group all, peer;
    int other = !me;

    MPI_Comm_group(WORLD, &all);
    MPI_Group_incl(all, 1, &other, &peer);
    if (me == 0 && (posts || takes_part(0))) {
        MPI_Win_post(peer, 0, window);
        MPI_Win_wait(window); /* WIN_WAIT */
    } else if (me == 1 && (starts || takes_part(1))) {
        MPI_Win_start(peer, 0, window); /* WIN_START */
        MPI_Put(&me, 1, MPI_INT, 0, 0, 1, MPI_INT, window);
        MPI_Win_complete(window);
    }
    MPI_Barrier(WORLD);
    MPI_Group_free(&peer);
    MPI_Group_free(&all);
    MPI_Win_free(&window);
}

static void never_posted(void)
{
    expose(false, true);
}

static void never_completed(void)
{
    expose(true, false);
}

/* Shared locks do not keep each other out. */
static void lock_all(void)
{
    MPI_Win window = make_window();

    if (me == 2) {
        MPI_Win_lock_all(0, window); /* LOCK_ALL */
        MPI_Get(&value, 1, MPI_INT, 0, 0, 1, MPI_INT, window);
        MPI_Win_flush_all(window);
    }
    MPI_Barrier(WORLD);
    late(0);
    if (me == 1) {
        MPI_Win_lock(guilty ? MPI_LOCK_EXCLUSIVE : MPI_LOCK_SHARED, 0, 0, window);
        MPI_Put(&me, 1, MPI_INT, 0, 1, 1, MPI_INT, window);
        MPI_Win_unlock(0, window);
    }
    MPI_Barrier(WORLD);
    if (me == 2)
        MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
}

static int synchronise(MPI_Comm comm, int key, void *attribute, void *state)
{
    (void)comm, (void)key, (void)attribute, (void)state;
    return MPI_Barrier(WORLD); /* CALLBACK */
}

static void callback(void)
{
    int key;

    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, synchronise, &key, NULL);
    MPI_Comm_set_attr(WORLD, key, NULL);
    late(1);
    if (guilty && me == 1)
        MPI_Allreduce(&me, &value, 1, MPI_INT, MPI_SUM, WORLD);
    MPI_Comm_delete_attr(WORLD, key);
    MPI_Comm_free_keyval(&key);
}

/* The extra call has long left the ring of recent calls when the job hangs. */
static void old_extra_call(void)
{
    for (int step = 0; step < 80; step++) {
        if (step == 5 && (!guilty || me == 2))
            MPI_Allreduce(&me, &value, 1, MPI_INT, MPI_SUM, WORLD); /* OLD_EXTRA_CALL */
        MPI_Allreduce(&me, &value, 1, MPI_INT, MPI_SUM, WORLD);
    }
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        SCENARIO(nonblocking),     SCENARIO(neighbourhood), SCENARIO(gather_skipped),
        SCENARIO(own_root),        SCENARIO(intercomm),     SCENARIO(leaders_tag),
        SCENARIO(constructors),    SCENARIO(split_skipped), SCENARIO(group_skipped),
        SCENARIO(file_view),       SCENARIO(fence),         SCENARIO(never_posted),
        SCENARIO(never_completed), SCENARIO(lock_all),      SCENARIO(callback),
#if MPI_VERSION >= 4
        SCENARIO(persistent_collective),
#endif
        SCENARIO(old_extra_call),  SCENARIO(file_offsets),  SCENARIO(straggler),
        { 0 },
    };
    return run_scenarios(argc, argv, MPI_THREAD_SINGLE, scenarios);
}
