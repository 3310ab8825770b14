/* Copies of small messages, and the sends that nobody waits for any more. Application thread. */
#include "strict/transport/copied_sends.h"

#include "base/clock.h"
#include "strict/checks/buffers.h"
#include "strict/tracking/sites.h"

#include <inttypes.h>
#include <string.h>

/* The largest eager limit that common libraries have by default, and a bound on all copies. */
enum { MOST_COPIED_SEND_BYTES = 65 * 1024, MOST_COPIED_BYTES = 2 << 20 };

enum { FINAL_WAIT_MS = 200 };

static STAILQ_HEAD(, mg_copied_send) detached = STAILQ_HEAD_INITIALIZER(detached);
static _Atomic size_t detached_count; /* is read without the lock */
static size_t copied_bytes;

static struct mg_copied_send *allocate(struct mg_amount amount)
{
    size_t bytes = sizeof(struct mg_copied_send) + amount.bytes;
    MG_TABLES_LOCKED;

    if (amount.bytes > MOST_COPIED_SEND_BYTES || copied_bytes + bytes > MOST_COPIED_BYTES)
        return NULL;
    struct mg_copied_send *copy = mg_pool_alloc(bytes);

    copied_bytes += copy ? bytes : 0;
    return copy;
}

static void discard(struct mg_copied_send *copy)
{
    MG_TABLES_LOCKED;
    copied_bytes -= sizeof *copy + copy->amount.bytes;
    mg_pool_free(copy);
}

/* Without MPI_Init, MPICH 4 starts its network only for a communicator of several processes, and
   until then crashes in any test. */
static bool can_wait_on(const struct mg_communicator *comm)
{
    return comm && !comm->has_outsiders && !mg_handles_is_freed(&comm->handle) &&
           (comm->members > 1 || mg_announcements.is_open);
}

/* Some libraries refuse to pack from MPI_BOTTOM. A persistent send may outlive its handles. */
static bool can_copy(const struct mg_region *region)
{
    const struct mg_datatype *type = region->type;

    return region->count == 0 ||
           (type && !mg_handles_is_freed(&type->handle) && (region->address || type->bytes == 0));
}

struct mg_copied_send *mg_copied_sends_send(const struct mg_region *region,
                                            const struct mg_envelope *to,
                                            struct mg_fault_place place, int *result)
{
    const struct mg_communicator *comm = to->comm;
    struct mg_amount amount = mg_region_amount(region);
    struct mg_copied_send *copy = can_wait_on(comm) && can_copy(region) ? allocate(amount) : NULL;
    MPI_Datatype type = MPI_PACKED;
    int count = 0;

    if (!copy)
        return NULL;
    *copy = (struct mg_copied_send){
        .place = place,
        .amount = amount,
        .peer_world_rank =
            comm->id ? mg_communicator_world_rank(comm, comm->first_peer_index + to->peer) : -1,
        .comm_rank = to->peer,
        .tag = to->tag,
    };
    if (amount.bytes > 0 && region->type->handle.permanent && mg_region_is_dense(region) &&
        mg_buffers_can_read(region)) {
        memcpy(copy->data, (const void *)region->address, amount.bytes);
        type = region->type->value;
        count = (int)region->count;
    } else if (amount.bytes > 0) {
        MG_REAL(Pack)
        ((const void *)region->address, (int)region->count, region->type->value, copy->data,
         (int)amount.bytes, &count, comm->value);
    }
    *result =
        MG_REAL(Issend)(copy->data, count, type, to->peer, to->tag, comm->value, &copy->request);
    if (*result == MPI_SUCCESS)
        return copy;
    discard(copy);
    return NULL;
}

void mg_copied_sends_release(struct mg_copied_send *copy, enum mg_release release,
                             uint64_t since_ms)
{
    copy->release = release;
    mg_sites_relax(copy->place.site, release, since_ms);
}

void mg_copied_sends_let_go(struct mg_copied_send *copy)
{
    if (copy && copy->request == MPI_REQUEST_NULL) {
        discard(copy);
    } else if (copy) {
        MG_TABLES_LOCKED;
        STAILQ_INSERT_TAIL(&detached, copy, link);
        detached_count++;
    }
}

int mg_copied_sends_await(struct mg_copied_send *copy, struct mg_added_wait *added_wait)
{
    int done = copy->release || copy->request == MPI_REQUEST_NULL, result = MPI_SUCCESS;

    while (!done && result == MPI_SUCCESS) {
        result = MG_REAL(Test)(&copy->request, &done, MPI_STATUS_IGNORE);
        if (!done && !mg_added_wait_continues(added_wait)) {
            mg_copied_sends_release(copy, added_wait->release, added_wait->since_ms);
            break;
        }
    }
    mg_copied_sends_let_go(copy);
    return result;
}

static void report_reliance(const struct mg_copied_send *copy)
{
    bool knows_peer = copy->peer_world_rank >= 0;

    mg_fault_report(&(struct mg_fault){ .check = MG_USAGE_SEND_BUFFERING,
                                        .at = copy->place,
                                        .flags = mg_release_flags(copy->release) },
                    "relies on MPI to buffer %s with tag %" PRId32 ": rank %" PRId32
                    "%s posts the receive only after this send has completed",
                    copy->amount.bytes ? mg_amount_text(copy->amount).text : "an empty message",
                    copy->tag, knows_peer ? copy->peer_world_rank : copy->comm_rank,
                    knows_peer ? "" : " of its communicator");
}

static struct mg_copied_send *take_detached(void)
{
    MG_TABLES_LOCKED;
    struct mg_copied_send *copy = STAILQ_FIRST(&detached);

    if (copy)
        STAILQ_REMOVE_HEAD(&detached, link);
    detached_count -= copy != NULL;
    return copy;
}

static MG_NOINLINE void test_detached(void)
{
    int done = 1;

    for (struct mg_copied_send *copy; done && (copy = take_detached());) {
        MG_REAL(Test)(&copy->request, &done, MPI_STATUS_IGNORE);
        if (done && copy->release > MG_RELEASE_UNPROVEN)
            report_reliance(copy);
        mg_copied_sends_let_go(copy);
    }
}

void mg_copied_sends_tend(void)
{
    if (MG_UNLIKELY(detached_count > 0))
        test_detached();
}

/* The copies of sends that do not complete in time are never freed, since MPI may still read
   them. */
void mg_copied_sends_finish_all(void)
{
    for (uint64_t until_ms = mg_clock_ms() + FINAL_WAIT_MS;
         detached_count > 0 && mg_clock_ms() < until_ms;)
        mg_copied_sends_tend();
    for (struct mg_copied_send *copy; (copy = take_detached());)
        MG_REAL(Request_free)(&copy->request);
}
