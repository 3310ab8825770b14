/* Finds the members of groups and stores them as runs. Application thread. */
#include "interpose/objects/members.h"

#include "interpose/objects/map.h"
#include "interpose/objects/recorder.h"

#include <stdlib.h>

/* Open MPI translates ranks with a loop in a loop. Past this many steps only the leader is asked
   for, and the analysis learns the rest from the members' own records. */
#define MOST_TRANSLATION_STEPS (INT64_C(1) << 26)

enum { MOST_SESSIONS = 16 };

/* Equal lists share their runs, so that making the same communicator for ever needs no more room.
 */
struct stored_list {
    struct mg_node node;
    struct mg_runs runs;
};

static struct mg_map stored = MG_MAP_EMPTY(stored);
static uint32_t runs_used;
static bool has_world;
static MPI_Session sessions[MOST_SESSIONS];
static int session_count, untracked_sessions;

void mg_members_use_world(void)
{
    has_world = true;
}

bool mg_members_remove_world(void)
{
    has_world = false;
    return session_count + untracked_sessions > 0;
}

void mg_members_add_session(MPI_Session session)
{
    bool locked = mg_tables_lock();

    if (session_count < MOST_SESSIONS)
        sessions[session_count++] = session;
    else
        untracked_sessions++;
    mg_tables_unlock(locked);
}

bool mg_members_remove_session(MPI_Session session)
{
    bool locked = mg_tables_lock();
    int index = 0;

    while (index < session_count && sessions[index] != session)
        index++;
    if (index < session_count)
        sessions[index] = sessions[--session_count];
    else if (untracked_sessions > 0)
        untracked_sessions--;
    bool any_left = has_world || session_count + untracked_sessions > 0;
    mg_tables_unlock(locked);
    return any_left;
}

/* Got anew for each use: one that we held on to would be a leak to MPI at its end. */
static bool get_world_group(MPI_Group *group)
{
    if (has_world)
        return MG_REAL(Comm_group)(MPI_COMM_WORLD, group) == MPI_SUCCESS;
    return session_count > 0 &&
           MG_REAL(Group_from_session_pset)(sessions[0], "mpi://WORLD", group) == MPI_SUCCESS;
}

bool mg_members_identify(int32_t *world_rank, int32_t *world_size)
{
    MPI_Group world;

    if (!get_world_group(&world))
        return false;
    MG_REAL(Group_rank)(world, world_rank);
    MG_REAL(Group_size)(world, world_size);
    MG_REAL(Group_free)(&world);
    return true;
}

static struct mg_run next_run(const int *ranks, int count)
{
    struct mg_run run = { ranks[0], count > 1 ? ranks[1] - ranks[0] : 1, 1 };

    while (run.count < count && ranks[run.count] - ranks[run.count - 1] == run.stride)
        run.count++;
    return run;
}

static struct mg_runs append_runs(const int *ranks, int count)
{
    struct mg_runs runs = { runs_used, 0 };

    for (int done = 0; done < count; runs.count++) {
        if (runs.start + runs.count == MG_RECORD_RUNS)
            return (struct mg_runs){ 0 };
        struct mg_run run = next_run(ranks + done, count - done);
        mg_record->runs[runs.start + runs.count] = run;
        done += run.count;
    }
    mg_record->mpi.runs_used = runs_used += runs.count;
    return runs;
}

static uint64_t hash_ranks(const int *ranks, int count)
{
    uint64_t hash = 0;

    for (int i = 0; i < count; i++)
        hash = mg_hash_extend(hash, (uint32_t)ranks[i]);
    return hash;
}

static struct mg_runs store(const int *ranks, int count, uint64_t hash)
{
    bool locked = mg_tables_lock();
    struct stored_list *list = mg_map_find(&stored, hash);
    struct mg_runs runs = list ? list->runs : append_runs(ranks, count);

    if (!list && runs.count > 0 && (list = mg_tables_alloc(sizeof *list))) {
        list->runs = runs;
        mg_map_add(&stored, &list->node, hash);
    }
    mg_tables_unlock(locked);
    return runs;
}

struct mg_runs mg_members_in_a_row(int32_t first, int32_t count)
{
    bool locked = mg_tables_lock();
    struct mg_runs runs = { runs_used, runs_used < MG_RECORD_RUNS };

    if (runs.count) {
        mg_record->runs[runs_used++] = (struct mg_run){ first, 1, count };
        mg_record->mpi.runs_used = runs_used;
    }
    mg_tables_unlock(locked);
    return runs;
}

int *mg_members_translate(MPI_Group from, int count, MPI_Group to)
{
    int *ranks = mg_tables_alloc((2 * (size_t)count + 1) * sizeof *ranks);

    if (!ranks)
        return NULL;
    for (int i = 0; i < count; i++)
        ranks[count + i] = i;
    if (count > 0)
        MG_REAL(Group_translate_ranks)(from, count, ranks + count, to, ranks);
    for (int i = 0; i < count; i++)
        if (ranks[i] < 0)
            ranks[i] = -1;
    return ranks;
}

struct mg_members mg_members_of_group(MPI_Group group)
{
    struct mg_members members = { .leader = -1 };
    MPI_Group world;
    int world_size = 0, *ranks = NULL, count = 0;

    MG_REAL(Group_size)(group, &members.size);
    if (members.size > 0 && get_world_group(&world)) {
        MG_REAL(Group_size)(world, &world_size);
        count = (int64_t)members.size * world_size <= MOST_TRANSLATION_STEPS ? members.size : 1;
        ranks = mg_members_translate(group, count, world);
        MG_REAL(Group_free)(&world);
    }
    if (!ranks) {
        if (members.size > 0)
            mg_record_add_gap(MG_GAP_CALLS);
        return members;
    }
    members.leader = ranks[0];
    members.hash = mg_hash_extend(hash_ranks(ranks, count), (uint64_t)members.size);
    for (int i = 0; i < count; i++)
        members.foreign |= ranks[i] < 0;
    if (count == members.size)
        members.runs = store(ranks, count, members.hash);
    free(ranks);
    return members;
}

struct mg_members mg_members_of_comm(MPI_Comm comm, bool remote)
{
    MPI_Group group;

    if ((remote ? MG_REAL(Comm_remote_group) : MG_REAL(Comm_group))(comm, &group) != MPI_SUCCESS)
        return (struct mg_members){ .leader = -1, .foreign = true };
    struct mg_members members = mg_members_of_group(group);
    MG_REAL(Group_free)(&group);
    return members;
}

static int count_neighbours(MPI_Comm comm, int topology, int comm_rank, int *sources)
{
    int count = 0, weighted = 0;

    *sources = 0;
    if (topology == MPI_CART) {
        MG_REAL(Cartdim_get)(comm, &count);
        return 2 * count;
    }
    if (topology == MPI_GRAPH)
        MG_REAL(Graph_neighbors_count)(comm, comm_rank, &count);
    else if (topology == MPI_DIST_GRAPH)
        MG_REAL(Dist_graph_neighbors_count)(comm, sources, &count, &weighted);
    return *sources + count;
}

struct mg_runs mg_members_neighbours(MPI_Comm comm)
{
    int topology = MPI_UNDEFINED, comm_rank = 0, sources = 0, kept = 0;

    MG_REAL(Topo_test)(comm, &topology);
    MG_REAL(Comm_rank)(comm, &comm_rank);
    int count = count_neighbours(comm, topology, comm_rank, &sources);
    int *ranks = count > 0 ? mg_tables_alloc(2 * (size_t)count * sizeof *ranks) : NULL;
    if (!ranks)
        return (struct mg_runs){ 0 };

    int *weights = ranks + count;
    if (topology == MPI_GRAPH)
        MG_REAL(Graph_neighbors)(comm, comm_rank, count, ranks);
    else if (topology == MPI_DIST_GRAPH)
        MG_REAL(Dist_graph_neighbors)
    (comm, sources, ranks, weights, count - sources, ranks + sources, weights);
    for (int i = 0; topology == MPI_CART && i < count; i += 2)
        MG_REAL(Cart_shift)(comm, i / 2, 1, &ranks[i], &ranks[i + 1]);
    for (int i = 0; i < count; i++)
        if (ranks[i] >= 0)
            ranks[kept++] = ranks[i];

    struct mg_runs runs = store(ranks, kept, hash_ranks(ranks, kept));
    free(ranks);
    return runs;
}
