/* The rare steps for requests in slots. Application thread. */
#include "interpose/objects/request_slots.h"

/* Handle 0 is invalid and would hash to slot 0. That slot is never free, so that a look-up of 0
   misses. */
struct mg_tracked mg_request_slots[MG_REQUEST_SLOTS];

void mg_request_slots_open(void)
{
    for (size_t i = 0; i < MG_REQUEST_SLOTS; i++)
        mg_request_slots[i].published = &mg_record->requests[i];
    mg_request_slots[0].node.key = MG_SLOT_TAKEN;
    mg_record->mpi.requests_used = MG_REQUEST_SLOTS;
}

void mg_request_post_locking(MPI_Request handle, const struct mg_op *op, struct mg_comm_state *comm,
                             struct mg_channel *channel, uint32_t flags, uint64_t buffer)
{
    MG_TABLES_LOCKED;

    if (mg_abi_request_is_born_complete(handle))
        mg_request_post(handle, op, comm, channel, flags);
    else
        mg_request_follow(handle, op, comm, channel, flags, mg_request_next_posted(comm), buffer);
}

void mg_request_slot_move_out(struct mg_tracked *slot, MPI_Request handle)
{
    struct mg_request_record shown = *slot->published;
    struct mg_comm_state *comm = slot->comm;
    struct mg_channel *channel = slot->channel;
    uint32_t flags = slot->flags;

    mg_request_slot_vacate(slot);
    mg_request_follow(handle, &shown.op, comm, channel, flags, shown.posted, shown.buffer);
}

static struct mg_comm_state *comm_of(const struct mg_tracked *slot)
{
    return __atomic_load_n(&slot->comm, __ATOMIC_RELAXED);
}

void mg_request_slots_clear(struct mg_comm_state *comm)
{
    for (struct mg_tracked *slot = mg_request_slots; slot < mg_request_slots + MG_REQUEST_SLOTS;
         slot++) {
        uint64_t key = mg_request_slot_key(slot);

        /* A slot that is being filled has no handle yet, and another communicator. */
        if (!(key & ~MG_SLOT_TAKEN) || comm_of(slot) != comm)
            continue;
        if (!(key & MG_SLOT_TAKEN) && mg_request_slot_seize(slot, key, mg_tables_need_lock()))
            mg_request_slot_move_out(slot, (MPI_Request)(intptr_t)key);
        else
            comm->references++; /* for good, since the thread that waits will not release it */
    }
}

void mg_request_slot_lose_count(MPI_Request handle)
{
    const struct mg_tracked *slot = mg_request_slot_of(handle);

    if (MG_WORD(handle) && mg_request_slot_key(slot) == (MG_CACHE_WORD(handle) | MG_SLOT_TAKEN))
        mg_comm_lose_count(comm_of(slot));
}
