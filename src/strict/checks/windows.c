/* Follows a window's epochs, and checks each access against them. Application thread. */
#include "strict/checks/windows.h"

#include "interpose/objects/members.h"
#include "strict/tracking/objects.h"
#include "strict/transport/announcements.h"

#include <inttypes.h>
#include <string.h>

enum { LOCKED = 1 << 0, STARTED = 1 << 1 };

static void destroy(struct mg_handle *handle)
{
    struct mg_window *window = (struct mg_window *)handle;

    mg_handles_drop(window->comm);
    mg_pool_free(window->shapes);
    mg_pool_free(window->targets);
}

static struct mg_window_shape *gather_shapes(const struct mg_checked_call *call)
{
    const struct mg_communicator *comm = call->comm;

    if (!comm || !comm->id || !mg_announcements.is_open || !mg_call_has(call, MG_ROLE_AINT))
        return NULL;
    struct mg_window_shape own = { MG_ARG(call, AINT, int64_t), MG_ARG(call, BIGINT, int64_t) };
    struct mg_window_shape *shapes = mg_pool_alloc((size_t)comm->size * sizeof *shapes);
    int has_room = shapes != NULL, all_have_room = 0;

    MG_REAL(Allreduce)(&has_room, &all_have_room, 1, MPI_INT, MPI_MIN, comm->value);
    if (all_have_room && MG_REAL(Allgather)(&own, 2, MPI_INT64_T, shapes, 2, MPI_INT64_T,
                                            comm->value) == MPI_SUCCESS)
        return shapes;
    mg_pool_free(shapes);
    return NULL;
}

void mg_windows_add(const struct mg_checked_call *call, MPI_Win value)
{
    struct mg_window_shape *shapes = gather_shapes(call);
    MG_TABLES_LOCKED;
    struct mg_window *window =
        mg_handles_add(MG_HANDLE_WIN, MG_WORD(value), sizeof *window, call->place);

    if (!window) {
        mg_pool_free(shapes);
        return;
    }
    window->handle.destroy = destroy;
    window->shapes = shapes;
    if (call->comm && (window->targets = mg_pool_alloc((size_t)call->comm->size))) {
        memset(window->targets, 0, (size_t)call->comm->size);
        window->comm = mg_handles_hold(call->comm);
    }
}

static void check_range(const struct mg_checked_call *call, int target)
{
    const struct mg_window_shape *shape = &call->window->shapes[target];
    int64_t displacement = MG_ARG(call, TARGET_DISP, int64_t);
    struct mg_region region = call->buffers[call->prototype->buffer_count - 1].region;

    region.address = (uint64_t)displacement * (uint64_t)shape->unit_bytes;
    if (!mg_region_has_data(&region))
        return;
    struct mg_bounds bounds = mg_region_bounds(&region);

    if ((int64_t)bounds.start < 0 || (int64_t)bounds.end > shape->bytes)
        mg_fault_report(&(struct mg_fault){ .check = MG_USAGE_WINDOW_RANGE,
                                            .at = call->place,
                                            .other = call->window->handle.made },
                        "reaches bytes %" PRId64 " to %" PRId64 " of rank %" PRId32
                        "'s window, which has %" PRId64 " bytes (displacement %" PRId64
                        " in units of %" PRId64 ")",
                        (int64_t)bounds.start, (int64_t)bounds.end - 1,
                        mg_communicator_world_rank(call->comm, target), shape->bytes, displacement,
                        shape->unit_bytes);
}

/* The two ends must match as a send does its receive. */
static void check_signature(const struct mg_checked_call *call, const struct mg_buffer *origin,
                            const struct mg_buffer *target)
{
    const struct mg_region *from = origin->is_written ? &target->region : &origin->region;
    const struct mg_region *into = origin->is_written ? &origin->region : &target->region;
    struct mg_amount amount = mg_region_amount(from);
    enum mg_fit fit = mg_region_fit(into, &amount);

    if (fit == MG_TOO_LARGE || fit == MG_TYPES_DIFFER)
        MG_FAULT(fit == MG_TOO_LARGE ? MG_USAGE_TRUNCATION : MG_USAGE_TYPE_MISMATCH, call->place,
                 "moves %s into %s", mg_amount_text(amount).text,
                 mg_amount_text(mg_region_amount(into)).text);
}

static void check_access(const struct mg_checked_call *call, int target)
{
    struct mg_window *window = call->window;
    const struct mg_buffer *far_end = &call->buffers[call->prototype->buffer_count - 1];
    bool is_passive = window->is_locked_all || window->targets[target] & LOCKED;

    if (!is_passive && !mg_call_is_blocking(call))
        MG_FAULT(MG_USAGE_EPOCH, call->place,
                 "needs a lock on rank %d of its window, and this rank holds none", target);
    else if (!is_passive && !window->targets[target] && !window->is_fenced)
        MG_FAULT(MG_USAGE_EPOCH, call->place,
                 "accesses rank %d of its window outside an epoch: no fence, lock or "
                 "MPI_Win_start has opened one for that rank",
                 target);
    else if (!is_passive && !window->targets[target])
        window->unfenced_access = call->place;
    if (window->shapes)
        check_range(call, target);
    for (const struct mg_buffer *buffer = call->buffers;
         buffer < far_end && far_end->params->address == MG_ABSENT; buffer++)
        if (buffer->is_significant)
            check_signature(call, buffer, far_end);
}

/* What is wrong with a synchronisation call, or null. `target` is -1 where it has none. */
static const char *find_epoch_fault(const struct mg_window *window, unsigned call, int target)
{
    bool has_lock = target >= 0 && window->targets[target] & LOCKED;
    bool is_passive = window->is_locked_all || window->locks > 0;

    switch (call) {
    case MG_CALL_Win_lock:
        return has_lock || window->is_locked_all ? "holds a lock on that rank already" : NULL;
    case MG_CALL_Win_lock_all:
    case MG_CALL_Win_fence:
        return is_passive ? "still holds a lock on the window" : NULL;
    case MG_CALL_Win_unlock:
        return has_lock ? NULL : "holds no lock of MPI_Win_lock on that rank";
    case MG_CALL_Win_unlock_all:
        return window->is_locked_all ? NULL : "has not called MPI_Win_lock_all";
    case MG_CALL_Win_flush:
    case MG_CALL_Win_flush_local:
        return has_lock || window->is_locked_all ? NULL : "holds no lock on that rank";
    case MG_CALL_Win_flush_all:
    case MG_CALL_Win_flush_local_all:
        return is_passive ? NULL : "holds no lock on the window";
    case MG_CALL_Win_start:
        return window->is_started ? "has not completed its previous MPI_Win_start" : NULL;
    case MG_CALL_Win_complete:
        return window->is_started ? NULL : "has not called MPI_Win_start";
    case MG_CALL_Win_post:
        return window->is_posted ? "has not waited for its previous MPI_Win_post" : NULL;
    case MG_CALL_Win_wait:
    case MG_CALL_Win_test:
        return window->is_posted ? NULL : "has not called MPI_Win_post";
    case MG_CALL_Win_free:
        return is_passive || window->is_started || window->is_posted
                   ? "still has an epoch open on the window"
                   : NULL;
    default:
        return NULL;
    }
}

static void check_before(const struct mg_checked_call *call, int target)
{
    MG_TABLES_LOCKED;
    const struct mg_window *window = call->window;
    const char *fault = find_epoch_fault(window, call->family, target);

    if (mg_call_has(call, MG_ROLE_TARGET_DISP))
        check_access(call, target);
    else if (fault)
        MG_FAULT(MG_USAGE_EPOCH, call->place, "is called while this rank %s", fault);
    else if (call->family == MG_CALL_Win_free && window->unfenced_access.site)
        mg_fault_report(&(struct mg_fault){ .check = MG_USAGE_EPOCH,
                                            .at = window->unfenced_access,
                                            .other = call->place },
                        "comes after the window's last fence, so nothing completes it");
}

/* Marks the targets of MPI_Win_start. If they cannot be learnt, every rank counts as one. */
static void mark_started(const struct mg_checked_call *call)
{
    struct mg_window *window = call->window;
    int size = 0;
    int *comm_ranks =
        mg_members_in_window(MG_ARG(call, GROUP, MPI_Group), MG_ARG(call, WIN, MPI_Win), &size);
    MG_TABLES_LOCKED;
    for (int i = 0; i < (comm_ranks ? size : window->comm->size); i++)
        if (!comm_ranks || comm_ranks[i] >= 0)
            window->targets[comm_ranks ? comm_ranks[i] : i] |= STARTED;
    mg_tables_free(comm_ranks);
}

/* A fence that no access follows opens no epoch, so a lock or MPI_Win_start may come next. The
   window then does not count as fenced. */
static void note_after(const struct mg_checked_call *call, int target)
{
    struct mg_window *window = call->window;
    unsigned family = call->family;
    MG_TABLES_LOCKED;

    if (family == MG_CALL_Win_fence) {
        window->is_fenced = !(MG_ARG(call, INT, int) & MPI_MODE_NOSUCCEED);
        window->unfenced_access.site = 0;
    } else if (family == MG_CALL_Win_lock || family == MG_CALL_Win_unlock) {
        window->locks -= window->targets[target] & LOCKED;
        window->targets[target] &= (uint8_t)~LOCKED;
        window->targets[target] |= family == MG_CALL_Win_lock ? LOCKED : 0;
        window->locks += window->targets[target] & LOCKED;
    } else if (family == MG_CALL_Win_lock_all || family == MG_CALL_Win_unlock_all) {
        window->is_locked_all = family == MG_CALL_Win_lock_all;
    } else if (family == MG_CALL_Win_start || family == MG_CALL_Win_complete) {
        window->is_started = family == MG_CALL_Win_start;
        for (int32_t i = 0; i < window->comm->size; i++)
            window->targets[i] &= (uint8_t)~STARTED;
    } else if (family == MG_CALL_Win_post || family == MG_CALL_Win_wait ||
               (family == MG_CALL_Win_test && *MG_ARG(call, INT_OUT, const int *))) {
        window->is_posted = family == MG_CALL_Win_post;
    }
    if (window->locks > 0 || window->is_locked_all || window->is_started)
        window->is_fenced = false;
}

int mg_windows_run(struct mg_checked_call *call)
{
    bool has_target = mg_call_has(call, MG_ROLE_TARGET);
    int target = has_target ? MG_ARG(call, TARGET, int) : -1;

    if (!call->comm || (has_target && (target < 0 || target >= call->comm->size)))
        return mg_objects_forward(call);
    check_before(call, target);
    int result = mg_objects_forward(call);

    if (result == MPI_SUCCESS && call->family != MG_CALL_Win_free)
        note_after(call, target);
    if (result == MPI_SUCCESS && call->family == MG_CALL_Win_start)
        mark_started(call);
    return result;
}
