/* The mailboxes of a host: rings with many writers and one reader. Application thread.

   They lie in one System V segment. Unlike a file in /dev/shm, it can be marked for removal before
   the others have attached it, so a job that is killed leaves nothing behind. */
#include "strict/transport/mailboxes.h"

#include "base/clock.h"
#include "interpose/objects/tables.h"

#include <errno.h>
#include <sched.h>
#include <string.h>
#include <sys/shm.h>
#include <unistd.h>

enum { SLOTS = 256, LINE_BYTES = 64 };

/* Its `stamp` is written last, and counts the rounds of the ring from 1. */
struct slot {
    _Alignas(2 * LINE_BYTES) struct mg_announcement announcement;
};

_Static_assert(offsetof(struct mg_announcement, stamp) == LINE_BYTES - 1, "it ends the first line");

/* Counters that different sides write do not share a pair of lines, which is fetched as one. */
struct mailbox {
    _Alignas(2 * LINE_BYTES) uint64_t claimed;
    uint64_t limit; /* how far `claimed` can surely go: saves the writers a look at `taken` */
    _Alignas(2 * LINE_BYTES) uint64_t taken;
    _Alignas(
        2 * LINE_BYTES) uint64_t detours; /* announcements from this host that are still with MPI */
    int32_t world_rank;
    struct slot slots[SLOTS];
};

struct segment {
    uint64_t token;
    struct mailbox mailboxes[];
};

/* Ranks of one host may be in different containers, where the id means another segment or none. */
struct ticket {
    int64_t id;
    uint64_t token;
};

static struct segment *segment;
static struct mailbox *own;
static int32_t *numbers; /* by world rank: which mailbox it has, counting from 1; or 0 */
static bool serves_whole_job;

static struct segment *attach(int id)
{
    void *memory = shmat(id, NULL, 0);

    return memory == (void *)-1 ? NULL : memory;
}

static struct segment *create(size_t bytes, struct ticket *ticket)
{
    int id = shmget(IPC_PRIVATE, bytes, IPC_CREAT | S_IRUSR | S_IWUSR);

    if (id < 0)
        return NULL;
    struct segment *made = attach(id);

    shmctl(id, IPC_RMID, NULL);
    if (made) {
        made->token = mg_hash_extend(mg_clock_ms() << 22 ^ (uint64_t)getpid(), (uintptr_t)made);
        *ticket = (struct ticket){ id, made->token };
    }
    return made;
}

static struct segment *join(size_t bytes, struct ticket ticket)
{
    struct shmid_ds status;

    if (ticket.id < 0 || shmctl((int)ticket.id, IPC_STAT, &status) != 0 ||
        status.shm_segsz != bytes)
        return NULL;
    struct segment *found = attach((int)ticket.id);

    if (!found || found->token == ticket.token)
        return found;
    shmdt(found);
    return NULL;
}

/* Returns whether all ranks of the host have their mailboxes. */
static bool share_segment(MPI_Comm host, int comm_rank, int size)
{
    size_t bytes = sizeof *segment + (size_t)size * sizeof *own;
    struct ticket ticket = { .id = -1 };

    if (comm_rank == 0)
        segment = create(bytes, &ticket);
    MG_REAL(Bcast)(&ticket, sizeof ticket, MPI_BYTE, 0, host);
    if (comm_rank != 0)
        segment = join(bytes, ticket);
    if (segment)
        segment->mailboxes[comm_rank].world_rank = mg_announcements.world_rank;
    int is_ready = segment && numbers, all_are_ready = 0;

    MG_REAL(Allreduce)(&is_ready, &all_are_ready, 1, MPI_INT, MPI_MIN, host);
    return is_ready && all_are_ready;
}

void mg_mailboxes_open(MPI_Comm job)
{
    size_t bytes = (size_t)mg_announcements.world_size * sizeof *numbers;
    int saved_errno = errno, comm_rank = 0, size = 0;
    MPI_Comm host;

    if (MG_REAL(Comm_split_type)(job, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host) != MPI_SUCCESS)
        return;
    MG_REAL(Comm_rank)(host, &comm_rank);
    MG_REAL(Comm_size)(host, &size);
    numbers = mg_pool_alloc(bytes);
    if (share_segment(host, comm_rank, size)) {
        memset(numbers, 0, bytes);
        for (int32_t i = 0; i < size; i++)
            numbers[segment->mailboxes[i].world_rank] = i + 1;
        own = &segment->mailboxes[comm_rank];
        serves_whole_job = size == mg_announcements.world_size;
    } else {
        mg_mailboxes_close();
    }
    MG_REAL(Comm_free)(&host);
    errno = saved_errno;
}

void mg_mailboxes_close(void)
{
    if (segment)
        shmdt(segment);
    mg_pool_free(numbers);
    segment = NULL;
    own = NULL;
    numbers = NULL;
    serves_whole_job = false;
}

static struct mailbox *mailbox_of(int32_t world_rank)
{
    return own && numbers[world_rank] ? &segment->mailboxes[numbers[world_rank] - 1] : NULL;
}

static bool has_room_for(struct mailbox *mailbox, uint64_t index)
{
    if (MG_LIKELY(index < __atomic_load_n(&mailbox->limit, __ATOMIC_ACQUIRE)))
        return true;
    uint64_t limit = __atomic_load_n(&mailbox->taken, __ATOMIC_ACQUIRE) + SLOTS;

    __atomic_store_n(&mailbox->limit, limit, __ATOMIC_RELEASE);
    return index < limit;
}

static uint8_t stamp_for(uint64_t index)
{
    return (uint8_t)(index / SLOTS + 1);
}

bool mg_mailboxes_put(int32_t world_rank, const struct mg_announcement *announcement)
{
    struct mailbox *mailbox = mailbox_of(world_rank);

    if (!mailbox)
        return false;
    uint64_t index = __atomic_load_n(&mailbox->claimed, __ATOMIC_RELAXED);

    /* An announcement must not overtake one that is on a detour. */
    do {
        if (__atomic_load_n(&mailbox->detours, __ATOMIC_ACQUIRE) || !has_room_for(mailbox, index)) {
            __atomic_add_fetch(&mailbox->detours, 1, __ATOMIC_ACQ_REL);
            return false;
        }
    } while (!__atomic_compare_exchange_n(&mailbox->claimed, &index, index + 1, true,
                                          __ATOMIC_ACQ_REL, __ATOMIC_RELAXED));
    struct mg_announcement *slot = &mailbox->slots[index % SLOTS].announcement;

    if (announcement->has_balances) {
        slot->size_balance = announcement->size_balance;
        slot->type_balance = announcement->type_balance;
    }
    memcpy(slot, announcement, offsetof(struct mg_announcement, stamp));
    __atomic_store_n(&slot->stamp, stamp_for(index), __ATOMIC_RELEASE);
    return true;
}

static bool is_written(uint64_t index)
{
    const struct slot *slot = &own->slots[index % SLOTS];

    return __atomic_load_n(&slot->announcement.stamp, __ATOMIC_ACQUIRE) == stamp_for(index);
}

bool mg_mailboxes_have_mail(void)
{
    return own && is_written(__atomic_load_n(&own->taken, __ATOMIC_RELAXED));
}

bool mg_mailboxes_are_bypassed(void)
{
    return !serves_whole_job || __atomic_load_n(&own->detours, __ATOMIC_RELAXED) > 0;
}

void mg_mailboxes_empty(void (*deliver)(const struct mg_announcement *announcement), bool thorough)
{
    if (!own)
        return;
    uint64_t index = own->taken;
    uint64_t end = thorough ? __atomic_load_n(&own->claimed, __ATOMIC_ACQUIRE) : index + 1;

    for (; index < end; index++) {
        while (!is_written(index))
            sched_yield();
        deliver(&own->slots[index % SLOTS].announcement);
        __atomic_store_n(&own->taken, index + 1, __ATOMIC_RELEASE);
    }
}

void mg_mailboxes_note_detour(int32_t world_rank)
{
    if (mailbox_of(world_rank))
        __atomic_sub_fetch(&own->detours, 1, __ATOMIC_ACQ_REL);
}
