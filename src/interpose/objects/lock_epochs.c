/* Keeps the open lock epochs by window and target. Application thread. */
#include "interpose/objects/lock_epochs.h"

enum { SLOT_BITS = 6, PROBES = 8 };

/* A slot's key is one of these, or an epoch's key, which is odd. */
enum { FREE = 0, BEING_FILLED = 2 };

/* Flags of an epoch, beside enum mg_tracked_flag. Any thread may add one. */
enum { WAS_USED = 1 << 16, IS_HELD = 1 << 17, IS_EXCLUSIVE = 1 << 18 };

/* Each slot keeps the entry in the record that it gets at its first use. */
static struct mg_tracked slots[1 << SLOT_BITS];

static struct mg_map others = MG_MAP_EMPTY(others);
static _Atomic unsigned other_count;

static uint64_t key_of(const struct mg_comm_state *window, int32_t target)
{
    return (window->id + (uint32_t)target) << 1 | 1;
}

static struct mg_tracked *nth_slot(uint64_t key, size_t nth)
{
    return &slots[((key * MG_HASH_MULTIPLIER >> (64 - SLOT_BITS)) + nth) % MG_LENGTH(slots)];
}

static struct mg_tracked *find_in_slots(uint64_t key)
{
    for (size_t nth = 0; nth < PROBES; nth++)
        if (__atomic_load_n(&nth_slot(key, nth)->node.key, __ATOMIC_ACQUIRE) == key)
            return nth_slot(key, nth);
    return NULL;
}

/* An epoch that has been found, and whether the tables' lock is held for it. */
struct found {
    struct mg_tracked *epoch;
    bool locked;
};

/* The epoch of either key. The caller passes `locked` to mg_tables_unlock. */
static struct found find(uint64_t key, uint64_t second_key)
{
    struct found found = { find_in_slots(key), false };

    if (!found.epoch && second_key != key)
        found.epoch = find_in_slots(second_key);
    if (found.epoch || other_count == 0)
        return found;
    found.locked = mg_tables_lock();
    found.epoch = mg_map_find(&others, key);
    if (!found.epoch)
        found.epoch = mg_map_find(&others, second_key);
    return found;
}

static bool claim(struct mg_tracked *slot)
{
    uint64_t expected = FREE;

    if (!__atomic_compare_exchange_n(&slot->node.key, &expected, BEING_FILLED, false,
                                     __ATOMIC_ACQUIRE, __ATOMIC_RELAXED))
        return false;
    if (MG_UNLIKELY(!slot->published)) {
        MG_TABLES_LOCKED;
        slot->published = mg_request_take_entry();
    }
    if (slot->published)
        return true;
    __atomic_store_n(&slot->node.key, FREE, __ATOMIC_RELEASE);
    return false;
}

void mg_lock_epoch_open(struct mg_comm_state *window, const struct mg_op *op)
{
    uint64_t key = key_of(window, op->peer);
    uint32_t flags = (op->flags & MG_OP_ACQUIRED ? IS_HELD : 0) |
                     (op->flags & MG_OP_EXCLUSIVE ? IS_EXCLUSIVE : 0);
    struct found open = find(key, key);

    mg_tables_unlock(open.locked);
    if (open.epoch)
        return;
    for (size_t nth = 0; nth < PROBES; nth++) {
        struct mg_tracked *slot = nth_slot(key, nth);

        if (claim(slot)) {
            __atomic_store_n(&slot->flags, flags, __ATOMIC_RELAXED);
            mg_request_show(slot->published, op, mg_request_next_posted(window), 0);
            __atomic_store_n(&slot->node.key, key, __ATOMIC_RELEASE);
            return;
        }
    }
    MG_TABLES_LOCKED;
    struct mg_tracked *epoch =
        mg_map_find(&others, key) ? NULL : mg_request_new(window, NULL, flags);
    if (epoch) {
        mg_request_activate(epoch, op);
        mg_map_add(&others, &epoch->node, key);
        other_count++;
    }
}

void mg_lock_epoch_close(const struct mg_comm_state *window, int32_t target)
{
    uint64_t key = key_of(window, target);
    struct found found = find(key, key);

    /* Only an epoch of the table has a communicator. */
    if (found.epoch && found.epoch->comm) {
        other_count--;
        mg_map_remove(&others, &found.epoch->node);
        mg_request_drop(found.epoch);
    } else if (found.epoch) {
        found.epoch->published->op.kind = MG_OP_NONE;
        __atomic_store_n(&found.epoch->node.key, FREE, __ATOMIC_RELEASE);
    }
    mg_tables_unlock(found.locked);
}

static uint32_t flags_of(const struct mg_tracked *epoch)
{
    return __atomic_load_n(&epoch->flags, __ATOMIC_RELAXED);
}

/* Returns whether this thread is the one that has added it. */
static bool add_flag(struct mg_tracked *epoch, uint32_t flag)
{
    return !(flags_of(epoch) & flag) &&
           !(__atomic_fetch_or(&epoch->flags, flag, __ATOMIC_RELAXED) & flag);
}

void mg_lock_epoch_enter(const struct mg_comm_state *window, struct mg_op *op, bool uses)
{
    struct found found = find(key_of(window, op->peer), key_of(window, MG_PEER_ANY));
    struct mg_tracked *epoch = found.epoch;

    if (epoch && uses)
        add_flag(epoch, WAS_USED);
    if (epoch && epoch->published && !(flags_of(epoch) & IS_HELD) && op->peer != MG_PEER_NONE) {
        op->kind = MG_OP_LOCK;
        op->flags |= flags_of(epoch) & IS_EXCLUSIVE ? MG_OP_EXCLUSIVE : 0;
    }
    mg_tables_unlock(found.locked);
}

void mg_lock_epoch_confirm(const struct mg_comm_state *window, int32_t target)
{
    uint64_t key = key_of(window, target);
    struct found found = find(key, key);
    struct mg_tracked *epoch = found.epoch;

    if (epoch && epoch->published && flags_of(epoch) & WAS_USED && add_flag(epoch, IS_HELD))
        epoch->published->op.flags |= MG_OP_ACQUIRED;
    mg_tables_unlock(found.locked);
}
