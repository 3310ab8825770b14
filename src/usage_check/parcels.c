/* Copies of small messages, and the sends that nobody waits for any more. Application thread. */
#include "usage_check/parcels.h"

#include "record/clock.h"
#include "usage_check/buffers.h"
#include "usage_check/sites.h"

#include <inttypes.h>
#include <string.h>

/* The largest eager limit that common libraries have by default, and a bound on all copies. */
enum { MOST_PARCEL_BYTES = 65 * 1024, MOST_COPIED_BYTES = 2 << 20 };

enum { FINAL_WAIT_MS = 200 };

static STAILQ_HEAD(, mg_parcel) adrift = STAILQ_HEAD_INITIALIZER(adrift);
static size_t copied_bytes;

static struct mg_parcel *allocate(struct mg_amount amount)
{
    size_t bytes = sizeof(struct mg_parcel) + amount.bytes;
    MG_STRICT_LOCKED;

    if (amount.bytes > MOST_PARCEL_BYTES || copied_bytes + bytes > MOST_COPIED_BYTES)
        return NULL;
    struct mg_parcel *parcel = mg_strict_alloc(bytes);

    copied_bytes += parcel ? bytes : 0;
    return parcel;
}

static void discard(struct mg_parcel *parcel)
{
    MG_STRICT_LOCKED;
    copied_bytes -= sizeof *parcel + parcel->amount.bytes;
    mg_strict_free(parcel);
}

/* Without MPI_Init, MPICH 4 starts its network only for a communicator of several processes, and
   until then crashes in any test. */
static bool can_wait_on(const struct mg_team *team)
{
    return team && !team->has_outsiders && !mg_handles_is_freed(&team->handle) &&
           (team->members > 1 || mg_memos.is_open);
}

/* Some libraries refuse to pack from MPI_BOTTOM. A persistent send may outlive its handles. */
static bool can_copy(const struct mg_region *region)
{
    const struct mg_datatype *type = region->type;

    return region->count == 0 ||
           (type && !mg_handles_is_freed(&type->handle) && (region->address || type->bytes == 0));
}

struct mg_parcel *mg_parcels_send(const struct mg_region *region, const struct mg_envelope *to,
                                  struct mg_place place, int *result)
{
    const struct mg_team *team = to->team;
    struct mg_amount amount = mg_region_amount(region);
    struct mg_parcel *parcel = can_wait_on(team) && can_copy(region) ? allocate(amount) : NULL;
    MPI_Datatype type = MPI_PACKED;
    int count = 0;

    if (!parcel)
        return NULL;
    *parcel = (struct mg_parcel){
        .place = place,
        .amount = amount,
        .peer_world_rank =
            team->id ? mg_team_world_rank(team, team->first_peer_index + to->peer) : -1,
        .comm_rank = to->peer,
        .tag = to->tag,
    };
    if (amount.bytes > 0 && region->type->handle.permanent && mg_region_is_dense(region) &&
        mg_buffers_can_read(region)) {
        memcpy(parcel->data, (const void *)region->address, amount.bytes);
        type = region->type->value;
        count = (int)region->count;
    } else if (amount.bytes > 0) {
        MG_REAL(Pack)
        ((const void *)region->address, (int)region->count, region->type->value, parcel->data,
         (int)amount.bytes, &count, team->value);
    }
    *result = MG_REAL(Issend)(parcel->data, count, type, to->peer, to->tag, team->value,
                              &parcel->request);
    if (*result == MPI_SUCCESS)
        return parcel;
    discard(parcel);
    return NULL;
}

void mg_parcels_release(struct mg_parcel *parcel, enum mg_release release, uint64_t since_ms)
{
    parcel->release = release;
    mg_sites_relax(parcel->place.site, release, since_ms);
}

void mg_parcels_let_go(struct mg_parcel *parcel)
{
    if (parcel && parcel->request == MPI_REQUEST_NULL) {
        discard(parcel);
    } else if (parcel) {
        MG_STRICT_LOCKED;
        STAILQ_INSERT_TAIL(&adrift, parcel, link);
    }
}

int mg_parcels_await(struct mg_parcel *parcel, struct mg_holding *holding)
{
    int done = parcel->release || parcel->request == MPI_REQUEST_NULL, result = MPI_SUCCESS;

    while (!done && result == MPI_SUCCESS) {
        result = MG_REAL(Test)(&parcel->request, &done, MPI_STATUS_IGNORE);
        if (!done && !mg_holding_continues(holding)) {
            mg_parcels_release(parcel, holding->release, holding->since_ms);
            break;
        }
    }
    mg_parcels_let_go(parcel);
    return result;
}

static void report_reliance(const struct mg_parcel *parcel)
{
    bool knows_peer = parcel->peer_world_rank >= 0;

    mg_fault_report(&(struct mg_fault){ .check = MG_USAGE_SEND_BUFFERING,
                                        .at = parcel->place,
                                        .flags = mg_release_flags(parcel->release) },
                    "relies on MPI to buffer %s with tag %" PRId32 ": rank %" PRId32
                    "%s posts the receive only after this send has completed",
                    parcel->amount.bytes ? mg_amount_text(parcel->amount).text : "an empty message",
                    parcel->tag, knows_peer ? parcel->peer_world_rank : parcel->comm_rank,
                    knows_peer ? "" : " of its communicator");
}

static struct mg_parcel *take_adrift(void)
{
    MG_STRICT_LOCKED;
    struct mg_parcel *parcel = STAILQ_FIRST(&adrift);

    if (parcel)
        STAILQ_REMOVE_HEAD(&adrift, link);
    return parcel;
}

static MG_NOINLINE void test_adrift(void)
{
    int done = 1;

    for (struct mg_parcel *parcel; done && (parcel = take_adrift());) {
        MG_REAL(Test)(&parcel->request, &done, MPI_STATUS_IGNORE);
        if (done && parcel->release > MG_RELEASE_UNPROVEN)
            report_reliance(parcel);
        mg_parcels_let_go(parcel);
    }
}

void mg_parcels_tend(void)
{
    if (MG_UNLIKELY(__atomic_load_n(&adrift.stqh_first, __ATOMIC_RELAXED)))
        test_adrift();
}

/* The copies of the rest stay, since MPI may yet read them. */
void mg_parcels_finish_all(void)
{
    for (uint64_t until_ms = mg_clock_ms() + FINAL_WAIT_MS;
         !STAILQ_EMPTY(&adrift) && mg_clock_ms() < until_ms;)
        mg_parcels_tend();
    for (struct mg_parcel *parcel; (parcel = take_adrift());)
        MG_REAL(Request_free)(&parcel->request);
}
