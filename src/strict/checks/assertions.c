/* Compares assertions with what the rank and its peers do. Application thread. */
#include "strict/checks/assertions.h"

#include "strict/checks/buffers.h"
#include "strict/checks/conflicts.h"
#include "strict/tracking/accesses.h"

enum { MOST_HASHED_BYTES = 1 << 20 };

static struct mg_rma_access assertion_of(const struct mg_checked_call *call, enum mg_rma_kind kind)
{
    return (struct mg_rma_access){ .bytes = { 0, MG_RMA_LIMIT },
                                   .place = call->place,
                                   .origin_world_rank = mg_announcements.world_rank,
                                   .kind = kind };
}

static void announce_no_put(const struct mg_checked_call *call, uint64_t epoch)
{
    struct mg_rma_access access = assertion_of(call, MG_RMA_NO_PUT);

    if (call->window->id && MG_ARG(call, INT, int) & MPI_MODE_NOPUT)
        mg_conflicts_announce(&access, epoch, mg_announcements.world_rank);
}

/* Each member compares its own with those of the member before it. */
static void announce_shared_assertions(const struct mg_checked_call *call, int assertions)
{
    const struct mg_communicator *comm = call->comm;
    struct mg_rma_access access = assertion_of(call, MG_RMA_ASSERTIONS);
    uint64_t epoch = mg_epoch_id(call->window, MG_EPOCH_NONE, call->window->fences);

    access.reduction = (assertions & MPI_MODE_NOPRECEDE ? MG_ASSERTS_NO_PRECEDE : 0) |
                       (assertions & MPI_MODE_NOSUCCEED ? MG_ASSERTS_NO_SUCCEED : 0);
    mg_conflicts_announce(&access, epoch, mg_announcements.world_rank);
    mg_conflicts_announce(&access, epoch,
                          mg_communicator_world_rank(comm, (comm->comm_rank + 1) % comm->size));
}

/* 0 if it is not known. */
static uint64_t hash_memory(const struct mg_window *window)
{
    struct mg_bounds bounds = window->memory;

    return bounds.start < bounds.end && bounds.end - bounds.start <= MOST_HASHED_BYTES &&
                   mg_buffers_is_plain_memory(bounds)
               ? mg_region_hash_bounds(bounds)
               : 0;
}

/* Stores show only in an epoch in which no other rank writes the window. */
void mg_assertions_check_fence(const struct mg_checked_call *call)
{
    const struct mg_window *window = call->window;
    int assertions = MG_ARG(call, INT, int);
    struct mg_fault fault = { .check = MG_USAGE_FALSE_ASSERTION, .at = call->place };
    MG_TABLES_LOCKED;
    uint64_t hash =
        assertions & MPI_MODE_NOSTORE && window->hash_at_fence ? hash_memory(window) : 0;

    if (assertions & MPI_MODE_NOPRECEDE && window->unfenced_access.site) {
        fault.other = window->unfenced_access;
        mg_fault_report(&fault, "asserts MPI_MODE_NOPRECEDE, but has this rank's %s to complete",
                        mg_call_name(fault.other.call));
    } else if (hash && hash != window->hash_at_fence) {
        mg_fault_report(&fault, "asserts MPI_MODE_NOSTORE, but the window has changed since a "
                                "fence that asserted MPI_MODE_NOPUT");
    }
    if (window->id && call->comm->size > 1)
        announce_shared_assertions(call, assertions);
}

void mg_assertions_note_fence(const struct mg_checked_call *call)
{
    struct mg_window *window = call->window;
    int assertions = MG_ARG(call, INT, int);
    MG_TABLES_LOCKED;

    announce_no_put(call, mg_epoch_id(window, MG_EPOCH_FENCE, ++window->fences));
    window->hash_at_fence =
        assertions & MPI_MODE_NOPUT && !(assertions & MPI_MODE_NOSUCCEED) ? hash_memory(window) : 0;
}

void mg_assertions_note_post(const struct mg_checked_call *call, const int *comm_ranks, int count)
{
    struct mg_window *window = call->window;
    MG_TABLES_LOCKED;
    uint64_t epoch = mg_epoch_id(window, MG_EPOCH_START, ++window->posts);

    window->has_lost_count |= !comm_ranks;
    window->hash_at_fence = 0;
    for (int i = 0; i < count && !window->has_lost_count; i++)
        if (comm_ranks[i] >= 0)
            mg_conflicts_expect(
                mg_epoch_id_of_start(window, comm_ranks[i], ++window->members[comm_ranks[i]].posts),
                epoch);
    announce_no_put(call, epoch);
}
