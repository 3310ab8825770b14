/* Gives each new communicator its state. Application thread.

   The recorder describes a communicator and works out its id, which strict mode uses too. That id
   is certain to be the same on all members only if it derives from the id of one common parent. For
   any other constructor the members agree on the id with a reduction, and the recorder adopts the
   result.

   All members must take the same decision, or the reduction would hang. So it does not depend on
   MG_COMM_UNSURE_ID, which may be set on one member alone. */
#include "strict/tracking/communicators.h"

#include "interpose/handlers/handlers.h"
#include "interpose/objects/members.h"
#include "strict/transport/announcements.h"

#include <string.h>

/* What the thread's current call has made. The recorder learns of it only after the checks. */
static MG_THREAD_LOCAL struct new_comm {
    MPI_Comm value;                         /* 0 if there is none */
    const struct mg_communicator *original; /* if it is a duplicate */
    uint64_t agreed_id;                     /* or 0 */
    bool is_compared, has_outsiders;
} latest;

/* Memory ran out for a communicator that is compared, and that the other members may know. */
static _Atomic bool has_lost_one;

static void destroy(struct mg_handle *handle)
{
    mg_pool_free(((struct mg_communicator *)handle)->world_ranks);
}

/* The largest of the members' proposals, each of which is made only once in the job. In an
   intercommunicator a reduction yields the other group's result, so it takes two. */
static void agree_on_id(struct new_comm *made)
{
    static uint32_t proposals;
    int is_inter = 0;

    MG_REAL(Comm_test_inter)(made->value, &is_inter);
    made->has_outsiders = !mg_members_list(made->value, false, NULL) ||
                          (is_inter && !mg_members_list(made->value, true, NULL));
    if (made->has_outsiders)
        return;
    made->is_compared = true;
    made->agreed_id = (uint64_t)__atomic_add_fetch(&proposals, 1, __ATOMIC_RELAXED) << 32 |
                      (uint32_t)mg_announcements.world_rank;
    for (int round = 0; round <= is_inter; round++) {
        uint64_t largest = 0;

        MG_REAL(Allreduce)(&made->agreed_id, &largest, 1, MPI_UINT64_T, MPI_MAX, made->value);
        made->agreed_id = largest > made->agreed_id ? largest : made->agreed_id;
    }
}

static void note(struct new_comm made)
{
    latest = made;
    mg_handles_newest = (struct mg_new_handle){ MG_HANDLE_COMM, MG_WORD(made.value) };
}

void mg_communicators_note_new(MPI_Comm value, const struct mg_communicator *parent, unsigned call)
{
    const struct mg_traits *traits = mg_call_traits(call);
    bool has_one_parent =
        traits->call_class == MG_CLASS_COMM_NEW && traits->mode != MG_MODE_CONNECT;

    /* MPI must not be asked about the result of MPI_Comm_idup yet. If the parent may be a lost
       one, the other members are not in a reduction. */
    if (traits->call_class == MG_CLASS_COMM_PARENT ||
        (has_one_parent && !parent && (call & MG_FORM_NONBLOCKING || has_lost_one)))
        return;
    struct new_comm made = { .value = value,
                             .is_compared = has_one_parent && parent && parent->id };

    if (parent && traits->mode == MG_MODE_COPY) {
        made.original = parent;
        made.has_outsiders = parent->has_outsiders;
    } else if (!made.is_compared && mg_announcements.is_open) {
        agree_on_id(&made);
    }
    note(made);
}

void mg_communicators_note_predefined(void)
{
    note((struct new_comm){ .value = MPI_COMM_WORLD, .is_compared = mg_announcements.is_open });
}

/* In an intercommunicator, the group whose leader has the lower world rank comes first. */
static void list_members(struct mg_communicator *comm)
{
    int32_t *list = comm->world_ranks;

    mg_members_list(comm->value, false, list);
    if (!comm->is_inter)
        return;
    comm->first_peer_index = comm->size;
    mg_members_list(comm->value, true, list + comm->size);
    if (list[comm->size] < list[0]) {
        mg_members_list(comm->value, true, list);
        mg_members_list(comm->value, false, list + comm->peers);
        comm->first_peer_index = 0;
        comm->own_index += comm->peers;
    }
}

/* Returns false without memory. */
static bool number_members(struct mg_communicator *comm, const struct mg_communicator *original)
{
    size_t bytes = (size_t)comm->members * sizeof *comm->world_ranks;

    if (!comm->id || comm->value == MPI_COMM_WORLD || (original && !original->world_ranks))
        return true;
    if (!(comm->world_ranks = mg_pool_alloc(bytes)))
        return false;
    if (original) {
        memcpy(comm->world_ranks, original->world_ranks, bytes);
        comm->own_index = original->own_index;
        comm->first_peer_index = original->first_peer_index;
    } else {
        list_members(comm);
    }
    return true;
}

static void add(const struct new_comm *made, struct mg_fault_place place)
{
    const struct mg_comm_state *recorded = mg_comm_lookup(MG_WORD(made->value));
    struct mg_communicator described = { .value = made->value,
                                         .id = made->is_compared ? recorded->id : 0,
                                         .comm_rank = recorded->comm_rank,
                                         .size = recorded->size,
                                         .peers = mg_comm_peers(recorded),
                                         .members = recorded->size + recorded->remote_size,
                                         .own_index = recorded->comm_rank,
                                         .is_inter = recorded->remote_size > 0,
                                         .has_outsiders = made->has_outsiders };

    bool is_described = recorded->id && number_members(&described, made->original);
    MG_TABLES_LOCKED;
    struct mg_communicator *comm =
        is_described ? mg_handles_add(MG_HANDLE_COMM, MG_WORD(made->value), sizeof *comm, place)
                     : NULL;

    if (!comm) {
        has_lost_one |= made->is_compared;
        mg_pool_free(described.world_ranks);
        return;
    }
    described.handle = comm->handle;
    *comm = described;
    comm->handle.destroy = destroy;
    comm->handle.permanent = !place.call;
    TAILQ_INIT(&comm->wildcards);
    mg_handles_attach(&comm->handle, MG_WORD(made->value));
}

void mg_communicators_add_noted(void)
{
    if (MG_LIKELY(!latest.value))
        return;
    struct new_comm made = latest;

    latest.value = 0;
    if (made.value == MPI_COMM_WORLD) {
        add(&made, (struct mg_fault_place){ 0 });
        made.value = MPI_COMM_SELF;
        add(&made, (struct mg_fault_place){ 0 });
        return;
    }
    if (made.agreed_id)
        mg_comm_adopt_with_id(made.value, mg_hash_word(made.agreed_id), mg_context.frame);
    add(&made, mg_place_of(mg_context.frame));
}
