/* The handlers that make, name and free communicators, windows and files. Application thread.

   Every member works out the same id without a message. Where the call is collective over a parent,
   the id comes from the parent's id and a count of the calls on that parent. Otherwise it comes
   from the groups and a count of the calls with those groups. */
#include "interpose/errors/errors.h"
#include "interpose/handlers/collectives.h"
#include "interpose/handlers/handlers.h"
#include "interpose/objects/members.h"
#include "rank/rank.h"

#include <string.h>

#define PARENT_ID UINT64_C(2)

struct occurrences {
    struct mg_node node;
    uint64_t count;
};

static struct mg_map occurrences_by_key = MG_MAP_EMPTY(occurrences_by_key);

/* Returns a new id each time. Every rank that asks with this key gets the same series. */
static uint64_t next_id_for(uint64_t key)
{
    MG_TABLES_LOCKED;
    struct occurrences *seen = mg_map_find(&occurrences_by_key, key);

    if (!seen && (seen = mg_tables_alloc(sizeof *seen)))
        mg_map_add(&occurrences_by_key, &seen->node, key);
    if (!seen)
        mg_record_add_gap(MG_GAP_CALLS);
    return mg_hash_extend(key, seen ? ++seen->count : 0);
}

/* A description with id 0 leaves the handle unknown. */
static void adopt(const struct mg_comm *description, uint64_t handle)
{
    MG_TABLES_LOCKED;

    mg_comm_bind(description->id ? mg_comm_add(description) : &mg_comm_unknown, handle);
}

/* Fills in what MPI says of a new communicator. Returns a hash of its groups that is the same on
   both sides of an intercommunicator. */
static uint64_t describe(struct mg_comm *description, MPI_Comm handle)
{
    int inter = 0;

    MG_REAL(Comm_test_inter)(handle, &inter);
    MG_REAL(Comm_rank)(handle, &description->comm_rank);
    struct mg_members local = mg_members_of_comm(handle, false);
    struct mg_members remote = inter ? mg_members_of_comm(handle, true) : (struct mg_members){ 0 };

    description->kind = inter ? MG_COMM_INTER : MG_COMM_INTRA;
    description->size = local.size;
    description->members = local.runs;
    description->remote_size = remote.size;
    description->remote_members = remote.runs;
    description->neighbours = (struct mg_runs){ 0 };
    description->flags &= ~MG_COMM_FOREIGN;
    if (local.foreign || remote.foreign)
        description->flags |= MG_COMM_FOREIGN;
    return local.hash + remote.hash;
}

static struct mg_comm made_by(const struct mg_active *active)
{
    return (struct mg_comm){ .site = active->frame.path, .call = active->frame.call };
}

/* Returns whether the call succeeded. */
static bool leave_constructor(struct mg_active *active, int result)
{
    mg_recorder_leave(active->recorder);
    mg_rank_note_modules();
    return result == MPI_SUCCESS;
}

void mg_comm_new_before(struct mg_active *active, struct mg_arguments *given)
{
    int32_t root = given->mode == MG_MODE_CONNECT && given->root >= 0 ? given->root : MG_PEER_NONE;

    mg_collective_enter(active, mg_comm_lookup(MG_WORD(given->comm)), MG_OP_COLL_ALL, root);
    active->made = mg_comm_inherit(
        active->comm, active->comm->remote_size ? MG_COMM_INTER : MG_COMM_INTRA, &active->frame);

    /* Not the sequence number, which also counts a collective that MPI refused on one member. */
    if (active->comm->id)
        active->made.id = mg_hash_extend(~active->comm->id, ++active->comm->children);
}

/* Both MPIs give MPI_Comm_idup's handle at once, as their Fortran bindings need them to. */
void mg_comm_new_after(struct mg_active *active, struct mg_arguments *given, int result)
{
    if (!leave_constructor(active, result)) {
        mg_collective_failed(active->comm);
        MG_REAL(Error_class)(result, &result);
        if (active->comm->id && mg_errors_is_refusal(result))
            active->comm->children--;
        return;
    }
    if (given->request)
        mg_collective_post(active, *given->request);
    if (*given->newcomm == MPI_COMM_NULL)
        return;
    if (!active->comm->id)
        active->made.id = 0;
    else if (given->mode != MG_MODE_COPY)
        active->made.id = mg_hash_extend(active->made.id, describe(&active->made, *given->newcomm));
    adopt(&active->made, MG_WORD(*given->newcomm));
}

/* Only the group's members take part, so the call is the first collective of what it makes. */
void mg_group_comm_before(struct mg_active *active, struct mg_arguments *given)
{
    bool named = given->mode == MG_MODE_NAMED;
    struct mg_comm_state *comm = &mg_comm_unknown;
    struct mg_comm description = made_by(active);

    description.parent_id = named ? 0 : mg_comm_lookup(MG_WORD(given->comm))->id;
    description.comm_rank = MPI_UNDEFINED;
    if ((named ? given->stringtag != NULL : description.parent_id != 0) && given->group &&
        given->group != MPI_GROUP_NULL)
        MG_REAL(Group_rank)(given->group, &description.comm_rank);
    if (description.comm_rank >= 0) {
        struct mg_members members = mg_members_of_group(given->group);
        uint64_t key = mg_hash_extend(description.parent_id, members.hash);

        key = named ? mg_hash_bytes(key, given->stringtag, strlen(given->stringtag))
                    : mg_hash_extend(key, (uint32_t)given->tag);
        description.id = next_id_for(key);
        description.size = members.size;
        description.members = members.runs;
        description.flags = members.foreign ? MG_COMM_FOREIGN : 0;
        bool locked = mg_tables_lock();
        comm = mg_comm_add(&description);
        mg_tables_unlock(locked);
    }
    mg_collective_enter(active, comm, MG_OP_COLL_ALL, MG_PEER_NONE);
}

void mg_group_comm_after(struct mg_active *active, struct mg_arguments *given, int result)
{
    bool made = leave_constructor(active, result) && *given->newcomm != MPI_COMM_NULL;
    MG_TABLES_LOCKED;

    if (made)
        mg_comm_bind(active->comm, MG_WORD(*given->newcomm));
    else
        mg_comm_release(active->comm);
}

void mg_intercomm_before(struct mg_active *active, struct mg_arguments *given)
{
    if (given->mode == MG_MODE_NAMED) {
        mg_active_enter_plainly(active, given);
        return;
    }
    struct mg_comm_state *local = mg_comm_lookup(MG_WORD(given->comm));

    if (local->id && local->comm_rank == given->local_leader) {
        struct mg_op *towards = &active->recorder->published->second;

        mg_op_clear(towards, active->frame.path, mg_recorder_next_order(active->recorder),
                    given->call, MG_OP_OTHER);
        towards->comm_id = mg_comm_lookup(MG_WORD(given->peer_comm))->id;
        towards->peer = given->remote_leader >= 0 ? given->remote_leader : MG_PEER_NONE;
        towards->tag = given->tag;
    }
    mg_collective_enter(active, local, MG_OP_COLL_ALL,
                        given->local_leader >= 0 ? given->local_leader : MG_PEER_NONE);
}

/* The two sides have no parent in common, and only their leaders know the tag. */
void mg_intercomm_after(struct mg_active *active, struct mg_arguments *given, int result)
{
    if (!leave_constructor(active, result) || *given->newcomm == MPI_COMM_NULL)
        return;
    struct mg_comm description = made_by(active);
    uint64_t key = describe(&description, *given->newcomm);

    if (given->stringtag)
        key = mg_hash_bytes(key, given->stringtag, strlen(given->stringtag));
    description.id = next_id_for(key);

    /* Threads may join the same two groups in another order on another rank. */
    if (!given->stringtag && mg_record->mpi.threads_used > 1)
        description.flags |= MG_COMM_UNSURE_ID;
    adopt(&description, MG_WORD(*given->newcomm));
}

void mg_comm_adopt_with_id(MPI_Comm handle, uint64_t id, const struct mg_frame *maker)
{
    const struct mg_comm *known = mg_comm_lookup(MG_WORD(handle))->published;
    struct mg_comm description = { .id = id,
                                   .parent_id = known->parent_id,
                                   .parent_seq = known->parent_seq,
                                   .site = maker->path,
                                   .call = maker->call };

    describe(&description, handle);
    adopt(&description, MG_WORD(handle));
}

void mg_comm_parent_after(struct mg_active *active, struct mg_arguments *given, int result)
{
    if (result != MPI_SUCCESS || *given->newcomm == MPI_COMM_NULL ||
        mg_comm_lookup(MG_WORD(*given->newcomm))->id)
        return;
    struct mg_comm description = made_by(active);

    description.id = PARENT_ID;
    describe(&description, *given->newcomm);
    mg_comm_set_name(&description, "MPI_COMM_PARENT");
    adopt(&description, MG_WORD(*given->newcomm));
}

void mg_handle_new_before(struct mg_active *active, struct mg_arguments *given)
{
    mg_collective_enter(active, mg_comm_lookup(MG_WORD(given->comm)), MG_OP_COLL_ALL, MG_PEER_NONE);
    active->made = mg_comm_inherit(active->comm, given->newfile ? MG_COMM_FILE : MG_COMM_WINDOW,
                                   &active->frame);
}

/* A file that cannot be opened is routine, and all members learn of it together. */
void mg_handle_new_after(struct mg_active *active, struct mg_arguments *given, int result)
{
    if (!leave_constructor(active, result))
        return;
    if (!active->comm->id)
        active->made.id = 0;
    if (given->newfile)
        mg_comm_set_name(&active->made, given->name);
    adopt(&active->made, given->newfile ? MG_WORD(*given->newfile) : MG_WORD(*given->newwin));
}

/* MPI_Comm_free waits for nobody, and its callbacks may still make collectives on the communicator,
   so it takes no sequence number and the handle stays known until it returns. */
void mg_free_before(struct mg_active *active, struct mg_arguments *given)
{
    uint64_t handle = given->comm_ref   ? MG_WORD(*given->comm_ref)
                      : given->win_ref  ? MG_WORD(*given->win_ref)
                      : given->file_ref ? MG_WORD(*given->file_ref)
                                        : 0;
    bool locked = mg_tables_lock();
    struct mg_comm_state *comm = active->comm = mg_comm_find(handle);

    comm->references++;
    mg_tables_unlock(locked);
    if (given->mode == MG_MODE_COLLECTIVE) {
        mg_collective_enter(active, comm, MG_OP_COLL_LOOSE, MG_PEER_NONE);
    } else {
        mg_active_prepare(active, given, MG_OP_OTHER)->comm_id = comm->id;
        mg_recorder_enter(active->recorder);
    }
}

void mg_free_after(struct mg_active *active, struct mg_arguments *given, int result)
{
    (void)given;
    mg_recorder_leave(active->recorder);
    MG_TABLES_LOCKED;
    if (result == MPI_SUCCESS)
        mg_comm_unbind(active->comm);
    mg_comm_release(active->comm);
}

void mg_rename_after(struct mg_active *active, struct mg_arguments *given, int result)
{
    (void)active;
    if (result == MPI_SUCCESS)
        mg_comm_set_name(mg_comm_lookup(MG_WORD(given->comm) | MG_WORD(given->win))->published,
                         given->name);
}
