/* Puts communicators together from their members' records. Monitor or offline.

   Members stay in the form of runs, so that a look-up costs the same in a job of any size. Only a
   communicator on which some rank waits gets a list with an entry for each member. */
#include "hang_detect/matching/comms.h"

#include "base/bisect.h"

#include <stdlib.h>

/* Every rank has an MPI_COMM_SELF, and hardly any waits on it. */
static bool is_private(const struct mg_comm *comm)
{
    return comm->size <= 1 && comm->kind != MG_COMM_INTER;
}

static struct mg_job_comm *add_holder(struct mg_analysis *analysis, const struct mg_rank *rank,
                                      const struct mg_comm *own)
{
    uint32_t *number = mg_idmap_at(&analysis->arena, &analysis->comm_index, own->id);

    if (!*number) {
        *MG_PUSH(&analysis->arena, analysis->comms) =
            MG_NEW(&analysis->arena, struct mg_job_comm, 1);
        *number = (uint32_t)analysis->comms.count;
    }
    struct mg_job_comm *comm = analysis->comms.items[*number - 1];
    if (!comm->sample || (!comm->sample->name[0] && own->name[0]))
        comm->sample = own;
    if (own->kind != comm->sample->kind)
        comm->flags |= MG_COMM_UNSURE_ID;
    comm->flags |= own->flags;
    comm->all_counted = (comm->all_counted || !comm->holders.count) && mg_analysis_is_counted(rank);
    if (!comm->holders.count && own->id == MG_COMM_ID_WORLD) {
        comm->holders.capacity = analysis->job->ranks.count;
        comm->holders.items =
            MG_NEW(&analysis->arena, struct mg_comm_holder, comm->holders.capacity);
    }
    *MG_PUSH(&analysis->arena, comm->holders) = (struct mg_comm_holder){ rank, own };
    return comm;
}

static bool has_runs(const struct mg_rank *rank, struct mg_runs runs)
{
    return runs.count && runs.start <= rank->runs.count &&
           runs.count <= rank->runs.count - runs.start;
}

static void list_runs(struct mg_analysis *analysis, struct mg_comm_group *group,
                      const struct mg_rank *rank, struct mg_runs runs)
{
    int64_t start = 0;

    for (uint32_t i = 0; has_runs(rank, runs) && i < runs.count; i++) {
        struct mg_run run = rank->runs.items[runs.start + i];
        if (run.count <= 0)
            continue;
        *MG_PUSH(&analysis->arena, group->runs) = (struct mg_member_run){ start, run };
        start += run.count;
    }
}

static int by_start(const void *a, const void *b)
{
    const struct mg_member_run *x = a, *y = b;
    return (x->start > y->start) - (x->start < y->start);
}

/* Where no record lists the members, each holder still knows its own place. */
static void list_from_own_ranks(struct mg_analysis *analysis, struct mg_job_comm *comm)
{
    struct mg_comm_group *group = &comm->groups[0];

    MG_EACH (holder, comm->holders)
        *MG_PUSH(&analysis->arena, group->runs) =
            (struct mg_member_run){ holder->comm->comm_rank, { holder->rank->world_rank, 1, 1 } };
    qsort(group->runs.items, group->runs.count, sizeof(struct mg_member_run), by_start);
}

static int lists_known(const struct mg_comm_holder *holder)
{
    return 2 * has_runs(holder->rank, holder->comm->members) +
           has_runs(holder->rank, holder->comm->remote_members);
}

static void list_members(struct mg_analysis *analysis, struct mg_job_comm *comm)
{
    const struct mg_comm_holder *best = comm->holders.items;
    int enough = mg_comms_is_inter(comm) ? 3 : 2;

    for (size_t i = 1; i < comm->holders.count && lists_known(best) < enough; i++)
        if (lists_known(&comm->holders.items[i]) > lists_known(best))
            best = &comm->holders.items[i];
    comm->groups[0].size = best->comm->size;
    list_runs(analysis, &comm->groups[0], best->rank, best->comm->members);
    if (mg_comms_is_inter(comm)) {
        comm->groups[1].size = best->comm->remote_size;
        list_runs(analysis, &comm->groups[1], best->rank, best->comm->remote_members);
    } else if (!comm->groups[0].runs.count) {
        list_from_own_ranks(analysis, comm);
    }
    comm->all_counted &=
        !(comm->flags & MG_COMM_UNCOUNTED) &&
        (int64_t)comm->holders.count == (int64_t)comm->groups[0].size + comm->groups[1].size;
}

void mg_comms_index(struct mg_analysis *analysis)
{
    if (analysis->comms_indexed)
        return;
    analysis->comms_indexed = true;
    MG_EACH (rank, analysis->job->ranks)
        MG_EACH (own, rank->comms)
            if (own->id && !is_private(own))
                add_holder(analysis, rank, own);
    MG_EACH (comm, analysis->comms)
        list_members(analysis, *comm);
}

struct mg_job_comm *mg_comms_find(struct mg_analysis *analysis, const struct mg_rank *rank,
                                  uint64_t comm_id)
{
    if (analysis->latest_comm && analysis->latest_comm_id == comm_id)
        return analysis->latest_comm;
    mg_comms_index(analysis);
    uint32_t number = mg_idmap_get(&analysis->comm_index, comm_id);
    if (number) {
        analysis->latest_comm_id = comm_id;
        return analysis->latest_comm = analysis->comms.items[number - 1];
    }

    const struct mg_comm *own = comm_id ? mg_rank_comm(rank, comm_id) : NULL;
    if (!own)
        return NULL;
    struct mg_job_comm *comm = add_holder(analysis, rank, own);
    list_members(analysis, comm);
    return comm;
}

int32_t mg_comms_world_rank(const struct mg_comm_group *group, int32_t comm_rank)
{
    if (!group || comm_rank < 0 || comm_rank >= group->size)
        return -1;
    size_t begun = MG_BISECT(i, group->runs.count, group->runs.items[i].start <= comm_rank);
    if (!begun)
        return -1;

    const struct mg_member_run *member_run = &group->runs.items[begun - 1];
    int64_t step = comm_rank - member_run->start;
    if (step >= member_run->run.count || member_run->run.first < 0)
        return -1;
    int64_t world_rank = member_run->run.first + step * member_run->run.stride;
    return world_rank >= 0 && world_rank <= INT32_MAX ? (int32_t)world_rank : -1;
}

struct mg_comm_group *mg_comms_peers(struct mg_job_comm *comm, const struct mg_rank *rank)
{
    if (!mg_comms_is_inter(comm))
        return &comm->groups[0];
    const struct mg_comm *own = mg_rank_comm(rank, comm->sample->id);
    for (int side = 0; own && side < 2; side++)
        if (mg_comms_world_rank(&comm->groups[side], own->comm_rank) == rank->world_rank)
            return &comm->groups[!side];
    return NULL;
}

int32_t mg_comms_peer_world_rank(struct mg_analysis *analysis, const struct mg_rank *rank,
                                 uint64_t comm_id, int32_t peer)
{
    struct mg_job_comm *comm = mg_comms_find(analysis, rank, comm_id);

    return comm ? mg_comms_world_rank(mg_comms_peers(comm, rank), peer) : -1;
}

/* A member that lacks the communicator may have yet to make it. But it may also have lost track of
   it, or know it by another id because the two disagree on the parent's calls. */
static bool has_yet_to_make(const struct mg_job_comm *comm, const struct mg_rank *member)
{
    if (member->gaps & (MG_GAP_COMMS | MG_GAP_EVICTED))
        return false;
    const struct mg_comm *parent = mg_rank_comm(member, comm->sample->parent_id);
    return !parent || !comm->sample->parent_seq || parent->digest.seq <= comm->sample->parent_seq;
}

bool mg_comms_entered(const struct mg_job_comm *comm, const struct mg_rank *member,
                      uint64_t *entered)
{
    if (!member || !mg_analysis_is_counted(member))
        return false;
    const struct mg_comm *own = mg_rank_comm(member, comm->sample->id);
    *entered = own ? own->digest.seq : 0;
    return own || (!(comm->flags & MG_COMM_UNSURE_ID) && has_yet_to_make(comm, member));
}

bool mg_comms_has_freed(const struct mg_analysis *analysis, const struct mg_rank *member,
                        uint64_t comm_id)
{
    const struct mg_comm *own = mg_rank_comm(member, comm_id);
    return own && (own->flags & MG_COMM_FREED) && mg_analysis_is_steady(analysis, member);
}

int mg_comms_by_rank(const void *a, const void *b)
{
    const struct mg_member *x = a, *y = b;
    return (x->rank > y->rank) - (x->rank < y->rank);
}

static int by_entered(const void *a, const void *b)
{
    const struct mg_member *x = a, *y = b;

    if (x->entered != y->entered)
        return x->entered < y->entered ? -1 : 1;
    return mg_comms_by_rank(a, b);
}

struct mg_membership *mg_comms_membership(struct mg_analysis *analysis,
                                          const struct mg_job_comm *comm,
                                          struct mg_comm_group *group)
{
    if (group->membership)
        return group->membership;
    struct mg_membership *membership = group->membership =
        MG_NEW(&analysis->arena, struct mg_membership, 1);
    int32_t size =
        group->size < analysis->job->world_size ? group->size : analysis->job->world_size;
    size_t room = size > 0 ? (size_t)size : 0;

    if (room > analysis->job->ranks.count)
        room = analysis->job->ranks.count;
    membership->members.items = MG_NEW(&analysis->arena, struct mg_member, room);
    membership->all_steady = membership->all_in_mpi = true;
    for (int32_t comm_rank = 0; comm_rank < size && membership->members.count < room; comm_rank++) {
        struct mg_member member = { 0 };
        member.rank = mg_analysis_rank(analysis, mg_comms_world_rank(group, comm_rank));
        if (!mg_comms_entered(comm, member.rank, &member.entered))
            continue;
        membership->members.items[membership->members.count++] = member;
        if (member.rank->phase != MG_PHASE_FINALIZED) {
            membership->all_steady &= mg_analysis_is_steady(analysis, member.rank);
            membership->all_in_mpi &= mg_analysis_is_in_mpi(analysis, member.rank);
        }
    }
    membership->has_unknown = (int64_t)membership->members.count < group->size || group->size <= 0;
    if (membership->has_unknown)
        membership->all_steady = false;
    qsort(membership->members.items, membership->members.count, sizeof(struct mg_member),
          by_entered);
    return membership;
}

size_t mg_comms_behind(const struct mg_membership *membership, uint64_t seq)
{
    return MG_BISECT(i, membership->members.count, membership->members.items[i].entered < seq);
}
