/* The index of residents, and the steps of one. Application thread. */
#include "interpose/objects/residents.h"

enum { INDEX_BITS = 10, MOST_RESIDENTS = 512, PROBES = 16 };

/* Written under the lock. An entry changes only when its request is first started or is freed, so
   not while any thread may be using that handle. */
static struct entry {
    uint64_t handle; /* 0 in a free entry */
    struct mg_tracked *tracked;
} entries[1 << INDEX_BITS];

static unsigned resident_count;

/* The entry that holds `wanted`, among those where `handle` may be; or null. */
static struct entry *search(uint64_t handle, uint64_t wanted)
{
    size_t first = handle * MG_HASH_MULTIPLIER >> (64 - INDEX_BITS);

    for (size_t at = first; at < first + PROBES; at++) {
        struct entry *entry = &entries[at % MG_LENGTH(entries)];

        if (__atomic_load_n(&entry->handle, __ATOMIC_ACQUIRE) == wanted)
            return entry;
    }
    return NULL;
}

void mg_resident_admit(struct mg_tracked *tracked, MPI_Request handle)
{
    bool may_stay = !mg_backend_is_strict && tracked->published && resident_count < MOST_RESIDENTS;
    struct entry *entry = may_stay ? search(MG_WORD(handle), 0) : NULL;

    if (!entry)
        return;
    resident_count++;
    tracked->flags |= MG_TRACKED_RESIDENT;
    entry->tracked = tracked;
    __atomic_store_n(&entry->handle, MG_WORD(handle), __ATOMIC_RELEASE);
}

void mg_resident_remove(struct mg_tracked *tracked)
{
    if (!(tracked->flags & MG_TRACKED_RESIDENT))
        return;
    resident_count--;
    tracked->flags &= ~MG_TRACKED_RESIDENT;
    __atomic_store_n(&search(tracked->node.key, tracked->node.key)->handle, 0, __ATOMIC_RELAXED);
}

struct mg_tracked *mg_resident_find(MPI_Request handle)
{
    const struct entry *entry = handle ? search(MG_WORD(handle), MG_WORD(handle)) : NULL;

    return entry ? entry->tracked : NULL;
}

void mg_resident_activate(struct mg_tracked *tracked, const struct mg_op *op)
{
    uint32_t flags = mg_resident_flags(tracked) & ~MG_TRACKED_CANCELLING;

    mg_request_show(tracked->published, op, mg_request_next_posted(tracked->comm), 0);
    __atomic_store_n(&tracked->flags, flags | MG_TRACKED_ACTIVE, __ATOMIC_RELAXED);
}

uint32_t mg_resident_await(struct mg_tracked *tracked, uint64_t token)
{
    __atomic_store_n(&tracked->published->awaited, token, __ATOMIC_RELAXED);
    return mg_tables_need_lock()
               ? __atomic_or_fetch(&tracked->flags, MG_TRACKED_AWAITED, __ATOMIC_RELAXED)
               : (tracked->flags |= MG_TRACKED_AWAITED);
}

bool mg_resident_release(struct mg_tracked *tracked, bool is_done, const MPI_Status *status)
{
    uint32_t flags = mg_resident_flags(tracked);

    if ((flags & (MG_TRACKED_RESIDENT | MG_TRACKED_ACTIVE | MG_TRACKED_CANCELLING)) !=
        (MG_TRACKED_RESIDENT | MG_TRACKED_ACTIVE))
        return false;
    if (!is_done) {
        __atomic_fetch_and(&tracked->flags, ~(uint32_t)MG_TRACKED_AWAITED, __ATOMIC_RELAXED);
        return true;
    }
    if (flags & MG_TRACKED_WILDCARD)
        mg_request_count_wildcard(tracked->comm, status);
    else if (flags & MG_TRACKED_RECEIVES)
        mg_channel_count_receive(tracked->channel);
    tracked->published->op.kind = MG_OP_NONE;
    __atomic_store_n(&tracked->flags, flags & ~(MG_TRACKED_ACTIVE | MG_TRACKED_AWAITED),
                     __ATOMIC_RELAXED);
    return true;
}
