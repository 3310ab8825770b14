/* Learns who is in a new communicator, and agrees on its id. Application thread. */
#include "strict/tracking/teams.h"

#include "strict/transport/announcements.h"

#include <string.h>

static void destroy(struct mg_handle *handle)
{
    mg_strict_free(((struct mg_team *)handle)->world_ranks);
}

/* Takes over the description's world ranks. */
static struct mg_team *add(const struct mg_team *description, MPI_Comm value,
                           struct mg_fault_place made)
{
    MG_STRICT_LOCKED;
    struct mg_team *team = mg_handles_add(MG_HANDLE_COMM, MG_WORD(value), sizeof *team, made);

    if (!team) {
        mg_strict_free(description->world_ranks);
        return NULL;
    }
    *team = (struct mg_team){ .handle = team->handle,
                              .value = value,
                              .id = description->id,
                              .comm_rank = description->comm_rank,
                              .size = description->size,
                              .peers = description->peers,
                              .members = description->members,
                              .own_index = description->own_index,
                              .first_peer_index = description->first_peer_index,
                              .world_ranks = description->world_ranks,
                              .is_inter = description->is_inter,
                              .has_outsiders = description->has_outsiders };
    team->handle.destroy = destroy;
    TAILQ_INIT(&team->wildcards);
    return team;
}

static struct mg_team measure(MPI_Comm value)
{
    struct mg_team team = { 0 };
    int is_inter = 0;

    MG_REAL(Comm_test_inter)(value, &is_inter);
    MG_REAL(Comm_rank)(value, &team.comm_rank);
    MG_REAL(Comm_size)(value, &team.size);
    team.is_inter = is_inter;
    team.peers = team.members = team.size;
    team.own_index = team.comm_rank;
    if (is_inter) {
        MG_REAL(Comm_remote_size)(value, &team.peers);
        team.members += team.peers;
    }
    return team;
}

/* Returns false if a member is outside the job. `world_ranks` may be null. It needs no memory, so
   that all members come to the same answer. */
static bool translate(MPI_Group group, int32_t *world_ranks)
{
    enum { AT_ONCE = 256 };
    int size = 0, comm_ranks[AT_ONCE], found[AT_ONCE];
    bool inside = true;
    MPI_Group world;

    MG_REAL(Comm_group)(MPI_COMM_WORLD, &world);
    MG_REAL(Group_size)(group, &size);
    for (int done = 0; done < size; done += AT_ONCE) {
        int count = size - done < AT_ONCE ? size - done : AT_ONCE;

        for (int i = 0; i < count; i++)
            comm_ranks[i] = done + i;
        MG_REAL(Group_translate_ranks)(group, count, comm_ranks, world, found);
        for (int i = 0; i < count; i++)
            inside = inside && found[i] >= 0;
        if (world_ranks)
            memcpy(world_ranks + done, found, (size_t)count * sizeof *found);
    }
    MG_REAL(Group_free)(&world);
    return inside;
}

static bool translate_group(MPI_Comm value, bool remote, int32_t *world_ranks)
{
    MPI_Group group;

    (remote ? MG_REAL(Comm_remote_group) : MG_REAL(Comm_group))(value, &group);
    bool inside = translate(group, world_ranks);
    MG_REAL(Group_free)(&group);
    return inside;
}

/* The group whose leader has the lower world rank comes first. */
static bool list_members(MPI_Comm value, struct mg_team *team)
{
    int32_t *list = team->world_ranks = mg_strict_alloc((size_t)team->members * sizeof *list);

    if (!translate_group(value, false, list))
        return false;
    if (!team->is_inter)
        return true;
    team->first_peer_index = team->size;
    if (!translate_group(value, true, list ? list + team->size : NULL))
        return false;
    if (list && list[team->size] < list[0]) {
        translate_group(value, true, list);
        translate_group(value, false, list + team->peers);
        team->first_peer_index = 0;
        team->own_index += team->peers;
    }
    return true;
}

/* The largest of the members' proposals, each of which is made only once in the job. In an
   intercommunicator a reduction yields the other group's, so it takes two. */
static uint64_t agree_on_id(MPI_Comm value, bool is_inter)
{
    static uint32_t proposals;
    uint64_t own = (uint64_t)__atomic_add_fetch(&proposals, 1, __ATOMIC_RELAXED) << 32 |
                   (uint32_t)mg_announcements.world_rank;

    for (int round = 0; round <= is_inter; round++) {
        uint64_t largest = 0;

        MG_REAL(Allreduce)(&own, &largest, 1, MPI_UINT64_T, MPI_MAX, value);
        own = largest > own ? largest : own;
    }
    return own;
}

struct mg_team *mg_teams_add(MPI_Comm value, struct mg_fault_place made)
{
    struct mg_team team = measure(value);

    team.has_outsiders = mg_announcements.is_open && !list_members(value, &team);
    if (mg_announcements.is_open && !team.has_outsiders)
        team.id = agree_on_id(value, team.is_inter);
    if (!team.world_ranks)
        team.id = 0;
    return add(&team, value, made);
}

/* Without a message: MPI may not be asked about the result of MPI_Comm_idup yet, and an attribute's
   callback may have failed the call on another member. */
void mg_teams_add_duplicate(struct mg_team *parent, MPI_Comm value, struct mg_fault_place made)
{
    struct mg_team team = *parent;
    size_t bytes = (size_t)team.members * sizeof *team.world_ranks;

    team.id = parent->id ? mg_hash_extend(parent->id, ++parent->duplicates) | 1 : 0;
    if (parent->world_ranks && (team.world_ranks = mg_strict_alloc(bytes)))
        memcpy(team.world_ranks, parent->world_ranks, bytes);
    else if (parent->world_ranks)
        team.id = 0;
    add(&team, value, made);
}

void mg_teams_add_predefined(void)
{
    struct mg_team world = measure(MPI_COMM_WORLD);

    world.id = mg_announcements.is_open;
    struct mg_team *teams[] = { add(&world, MPI_COMM_WORLD, (struct mg_fault_place){ 0 }),
                                mg_teams_add(MPI_COMM_SELF, (struct mg_fault_place){ 0 }) };

    for (size_t i = 0; i < MG_LENGTH(teams); i++)
        if (teams[i])
            teams[i]->handle.permanent = true;
}

static void count_neighbours(const struct mg_team *team, int topology, struct mg_neighbours *them)
{
    int weighted = 0;

    if (topology == MPI_DIST_GRAPH) {
        MG_REAL(Dist_graph_neighbors_count)
        (team->value, &them->source_count, &them->destination_count, &weighted);
        return;
    }
    if (topology == MPI_GRAPH)
        MG_REAL(Graph_neighbors_count)(team->value, team->comm_rank, &them->source_count);
    else
        MG_REAL(Cartdim_get)(team->value, &them->source_count);
    them->destination_count = them->source_count *= topology == MPI_CART ? 2 : 1;
}

bool mg_teams_find_neighbours(const struct mg_team *team, struct mg_neighbours *neighbours)
{
    struct mg_neighbours them = { 0 };
    int topology = MPI_UNDEFINED;

    MG_REAL(Topo_test)(team->value, &topology);
    if (topology == MPI_UNDEFINED)
        return false;
    count_neighbours(team, topology, &them);
    size_t count = (size_t)them.source_count + (size_t)them.destination_count;

    them.destinations = them.sources = mg_strict_alloc(2 * count * sizeof(int));
    if (!them.sources)
        return false;
    if (topology == MPI_DIST_GRAPH) {
        them.destinations += them.source_count;
        MG_REAL(Dist_graph_neighbors)
        (team->value, them.source_count, them.sources, them.sources + count, them.destination_count,
         them.destinations, them.destinations + count);
    } else if (topology == MPI_GRAPH) {
        MG_REAL(Graph_neighbors)(team->value, team->comm_rank, them.source_count, them.sources);
    }
    for (int i = 0; topology == MPI_CART && i < them.source_count; i += 2)
        MG_REAL(Cart_shift)(team->value, i / 2, 1, &them.sources[i], &them.sources[i + 1]);
    *neighbours = them;
    return true;
}
