/* Finds the members of groups and stores them as runs. Application thread. */
#include "interpose/objects/members.h"

#include "interpose/objects/map.h"
#include "interpose/objects/recorder.h"

/* Open MPI needs time for the product of the two groups' sizes to translate ranks. Above this
   product only the first member is translated, and the analysis learns the others from their own
   records. */
#define MOST_TRANSLATION_STEPS (INT64_C(1) << 26)

enum { MOST_SESSIONS = 16 };

/* Equal lists share their runs, so a program that makes the same communicator again and again needs
   no more room. */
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
    MG_TABLES_LOCKED;

    if (session_count < MOST_SESSIONS)
        sessions[session_count++] = session;
    else
        untracked_sessions++;
}

bool mg_members_remove_session(MPI_Session session)
{
    MG_TABLES_LOCKED;
    int index = 0;

    while (index < session_count && sessions[index] != session)
        index++;
    if (index < session_count)
        sessions[index] = sessions[--session_count];
    else if (untracked_sessions > 0)
        untracked_sessions--;
    bool any_left = has_world || session_count + untracked_sessions > 0;
    return any_left;
}

/* The group is not kept between uses, since MPI would report it as a leak at its end. */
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
    MG_TABLES_LOCKED;
    struct stored_list *list = mg_map_find(&stored, hash);
    struct mg_runs runs = list ? list->runs : append_runs(ranks, count);

    if (!list && runs.count > 0 && (list = mg_tables_alloc(sizeof *list))) {
        list->runs = runs;
        mg_map_add(&stored, &list->node, hash);
    }
    return runs;
}

struct mg_runs mg_members_in_a_row(int32_t first, int32_t count)
{
    MG_TABLES_LOCKED;
    struct mg_runs runs = { runs_used, runs_used < MG_RECORD_RUNS };

    if (runs.count) {
        mg_record->runs[runs_used++] = (struct mg_run){ first, 1, count };
        mg_record->mpi.runs_used = runs_used;
    }
    return runs;
}

/* Fills `ranks`, unless it is null, with the ranks in `to` of the first `count` members of `from`.
   Returns false if `to` lacks one of them, whose rank is then -1. */
static bool translate(MPI_Group from, int count, MPI_Group to, int *ranks)
{
    enum { AT_ONCE = 256 };
    int asked[AT_ONCE], found[AT_ONCE];
    bool has_all = true;

    for (int done = 0; done < count; done += AT_ONCE) {
        int length = count - done < AT_ONCE ? count - done : AT_ONCE;

        for (int i = 0; i < length; i++)
            asked[i] = done + i, found[i] = -1;
        MG_REAL(Group_translate_ranks)(from, length, asked, to, found);
        for (int i = 0; i < length; i++) {
            has_all = has_all && found[i] >= 0;
            if (ranks)
                ranks[done + i] = found[i] >= 0 ? found[i] : -1;
        }
    }
    return has_all;
}

static bool get_group(MPI_Comm comm, bool remote, MPI_Group *group)
{
    return (remote ? MG_REAL(Comm_remote_group) : MG_REAL(Comm_group))(comm, group) == MPI_SUCCESS;
}

bool mg_members_list(MPI_Comm comm, bool remote, int32_t *world_ranks)
{
    MPI_Group group, world;
    int size = 0;

    get_group(comm, remote, &group);
    get_group(MPI_COMM_WORLD, false, &world);
    MG_REAL(Group_size)(group, &size);
    bool all_in_job = translate(group, size, world, world_ranks);

    MG_REAL(Group_free)(&group);
    MG_REAL(Group_free)(&world);
    return all_in_job;
}

int *mg_members_in_window(MPI_Group group, MPI_Win window, int *count)
{
    MPI_Group all;

    if (MG_REAL(Win_get_group)(window, &all) != MPI_SUCCESS)
        return NULL;
    MG_REAL(Group_size)(group, count);
    int *ranks = mg_tables_alloc(((size_t)*count + 1) * sizeof *ranks);

    if (ranks)
        translate(group, *count, all, ranks);
    MG_REAL(Group_free)(&all);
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
        ranks = mg_tables_alloc((size_t)count * sizeof *ranks);
        members.foreign = ranks && !translate(group, count, world, ranks);
        MG_REAL(Group_free)(&world);
    }
    if (!ranks) {
        if (members.size > 0)
            mg_record_add_gap(MG_GAP_CALLS);
        return members;
    }
    members.leader = ranks[0];
    members.hash = mg_hash_extend(hash_ranks(ranks, count), (uint64_t)members.size);
    if (count == members.size)
        members.runs = store(ranks, count, members.hash);
    mg_tables_free(ranks);
    return members;
}

struct mg_members mg_members_of_comm(MPI_Comm comm, bool remote)
{
    MPI_Group group;

    if (!get_group(comm, remote, &group))
        return (struct mg_members){ .leader = -1, .foreign = true };
    struct mg_members members = mg_members_of_group(group);
    MG_REAL(Group_free)(&group);
    return members;
}

static void count_neighbours(MPI_Comm comm, int topology, int comm_rank, struct mg_neighbours *them)
{
    int weighted = 0;

    if (topology == MPI_DIST_GRAPH) {
        MG_REAL(Dist_graph_neighbors_count)
        (comm, &them->source_count, &them->destination_count, &weighted);
        return;
    }
    if (topology == MPI_GRAPH)
        MG_REAL(Graph_neighbors_count)(comm, comm_rank, &them->source_count);
    else
        MG_REAL(Cartdim_get)(comm, &them->source_count);
    them->destination_count = them->source_count *= topology == MPI_CART ? 2 : 1;
}

bool mg_members_find_neighbours(MPI_Comm comm, struct mg_neighbours *neighbours)
{
    struct mg_neighbours them = { 0 };
    int topology = MPI_UNDEFINED, comm_rank = 0;

    MG_REAL(Topo_test)(comm, &topology);
    if (topology == MPI_UNDEFINED)
        return false;
    MG_REAL(Comm_rank)(comm, &comm_rank);
    count_neighbours(comm, topology, comm_rank, &them);
    size_t count = (size_t)them.source_count + (size_t)them.destination_count;

    /* The second half takes the weights. */
    them.destinations = them.sources = mg_tables_alloc((2 * count + 1) * sizeof(int));
    if (!them.sources)
        return false;
    if (topology == MPI_DIST_GRAPH) {
        them.destinations += them.source_count;
        MG_REAL(Dist_graph_neighbors)
        (comm, them.source_count, them.sources, them.sources + count, them.destination_count,
         them.destinations, them.destinations + count);
    } else if (topology == MPI_GRAPH) {
        MG_REAL(Graph_neighbors)(comm, comm_rank, them.source_count, them.sources);
    }
    for (int i = 0; topology == MPI_CART && i < them.source_count; i += 2)
        MG_REAL(Cart_shift)(comm, i / 2, 1, &them.sources[i], &them.sources[i + 1]);
    *neighbours = them;
    return true;
}

struct mg_runs mg_members_neighbours(MPI_Comm comm)
{
    struct mg_neighbours them;
    int kept = 0;

    if (!mg_members_find_neighbours(comm, &them))
        return (struct mg_runs){ 0 };
    for (const int *rank = them.sources; rank < them.destinations + them.destination_count; rank++)
        if (*rank >= 0)
            them.sources[kept++] = *rank;
    struct mg_runs runs = store(them.sources, kept, hash_ranks(them.sources, kept));

    mg_tables_free(them.sources);
    return runs;
}
