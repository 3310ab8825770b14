/* Follows a window's epochs, and checks each access against them. Application thread. */
#include "strict/checks/windows.h"

#include "interpose/objects/members.h"
#include "strict/checks/assertions.h"
#include "strict/checks/window_memory.h"
#include "strict/tracking/accesses.h"
#include "strict/tracking/contacts.h"
#include "strict/tracking/objects.h"
#include "strict/transport/announcements.h"

#include <inttypes.h>
#include <string.h>

enum { LOCKED = 1 << 0, STARTED = 1 << 1, EXCLUSIVE = 1 << 2 };
enum { LATEST_WINDOWS = 4 };

static LIST_HEAD(, mg_window) open_windows;
static _Atomic uint32_t open_count; /* is read without the lock */

/* A program may guard any access with an exclusive lock, also one on another window. */
static uint32_t exclusive_locks;

static void close_window(struct mg_window *window)
{
    if (!window->is_open)
        return;
    window->is_open = false;
    LIST_REMOVE(window, link);
    open_count--;
    mg_accesses_forget(window);
    mg_window_memory_forget(window);
}

static void destroy(struct mg_handle *handle)
{
    struct mg_window *window = (struct mg_window *)handle;

    close_window(window);
    mg_handles_drop(window->comm);
    mg_pool_free(window->shapes);
    mg_pool_free(window->members);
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

/* Returns the window if it is to be followed. Gathering the shapes is a barrier. */
static struct mg_window *open_window(const struct mg_checked_call *call, MPI_Win value,
                                     struct mg_window_shape *shapes)
{
    struct mg_communicator *comm = call->comm;
    MG_TABLES_LOCKED;
    uint64_t id = comm && comm->id && mg_announcements.is_open
                      ? mg_hash_extend(comm->id, ++comm->windows)
                      : 0;
    struct mg_window *window =
        mg_handles_add(MG_HANDLE_WIN, MG_WORD(value), sizeof *window, call->place);

    if (!window) {
        mg_pool_free(shapes);
        return NULL;
    }
    window->handle.destroy = destroy;
    window->shapes = shapes;
    if (!comm || !(window->members = mg_pool_alloc((size_t)comm->size * sizeof *window->members)))
        return NULL;
    memset(window->members, 0, (size_t)comm->size * sizeof *window->members);
    window->comm = mg_handles_hold(comm);
    window->id = id;
    window->heard_at_barrier = shapes ? mg_contacts_heard() : UINT64_MAX;
    window->is_open = true;
    TAILQ_INIT(&window->accesses);
    TAILQ_INIT(&window->loans);
    TAILQ_INIT(&window->exposures);
    LIST_INSERT_HEAD(&open_windows, window, link);
    open_count++;
    return window;
}

void mg_windows_add(const struct mg_checked_call *call, MPI_Win value)
{
    struct mg_window *window = open_window(call, value, gather_shapes(call));

    if (window)
        window->memory = mg_window_memory_add(call, window);
}

/* Many programs free the memory just before the window, which does no harm. So MPI_Win_free is not
   among the calls that are checked. */
void mg_windows_check_memory(const struct mg_checked_call *call)
{
    if (MG_LIKELY(open_count == 0))
        return;
    MG_TABLES_LOCKED;
    struct mg_window *window = LIST_FIRST(&open_windows);

    for (int i = 0; window && i < LATEST_WINDOWS; i++, window = LIST_NEXT(window, link))
        mg_window_memory_check_alive(call, window);
}

static void read_announcements(void)
{
    mg_announcements_flush();
    while (mg_announcements_read())
        continue;
}

static void pass_barrier(const struct mg_communicator *comm, bool is_over)
{
    struct mg_window *window;
    MG_TABLES_LOCKED;

    LIST_FOREACH(window, &open_windows, link)
    {
        if (comm && comm != window->comm)
            continue;
        if (is_over)
            window->heard_at_barrier = mg_contacts_heard();
        else
            mg_accesses_announce_locked(window);
    }
}

void mg_windows_before_barrier(const struct mg_communicator *comm)
{
    if (MG_UNLIKELY(open_count > 0))
        pass_barrier(comm, false);
}

void mg_windows_after_barrier(const struct mg_communicator *comm)
{
    if (MG_UNLIKELY(open_count > 0)) {
        pass_barrier(comm, true);
        read_announcements();
    }
}

void mg_windows_miss_barrier(void)
{
    struct mg_window *window;
    MG_TABLES_LOCKED;

    LIST_FOREACH(window, &open_windows, link)
    window->has_missed_barrier = true;
}

/* The bytes that an access touches in its target's window. It has none if the unit is unknown. */
static struct mg_region far_end_of(const struct mg_checked_call *call, int target)
{
    const struct mg_window *window = call->window;
    struct mg_region region = call->buffers[call->prototype->buffer_count - 1].region;

    region.address = MG_ARG(call, TARGET_DISP, uint64_t) *
                     (window->shapes ? (uint64_t)window->shapes[target].unit_bytes : 1);
    if (!window->shapes && window->handle.made.call != MG_CALL_Win_create_dynamic)
        region.count = 0;
    return region;
}

static void check_range(const struct mg_checked_call *call, int target)
{
    const struct mg_window_shape *shape = &call->window->shapes[target];
    int64_t displacement = MG_ARG(call, TARGET_DISP, int64_t);
    struct mg_region region = far_end_of(call, target);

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

static enum mg_epoch find_epoch(const struct mg_checked_call *call, int target)
{
    struct mg_window *window = call->window;
    MG_TABLES_LOCKED;

    if (window->is_locked_all || window->members[target].epochs & LOCKED)
        return exclusive_locks > 0 ? MG_EPOCH_EXCLUSIVE : MG_EPOCH_SHARED;
    if (!mg_call_is_blocking(call)) {
        MG_FAULT(MG_USAGE_EPOCH, call->place,
                 "needs a lock on rank %d of its window, and this rank holds none", target);
        return MG_EPOCH_NONE;
    }
    if (window->members[target].epochs)
        return MG_EPOCH_START;
    if (window->is_fenced) {
        window->unfenced_access = call->place;
        return MG_EPOCH_FENCE;
    }
    MG_FAULT(MG_USAGE_EPOCH, call->place,
             "accesses rank %d of its window outside an epoch: no fence, lock or "
             "MPI_Win_start has opened one for that rank",
             target);
    return MG_EPOCH_NONE;
}

static int run_access(struct mg_checked_call *call, int target)
{
    const struct mg_buffer *last = &call->buffers[call->prototype->buffer_count - 1];
    struct mg_region far_end = far_end_of(call, target);
    enum mg_epoch epoch = find_epoch(call, target);

    if (call->window->shapes)
        check_range(call, target);
    for (const struct mg_buffer *buffer = call->buffers;
         buffer < last && last->params->address == MG_ABSENT; buffer++)
        if (buffer->is_significant)
            check_signature(call, buffer, last);
    return mg_accesses_run(call, target, epoch, &far_end);
}

/* What is wrong with a synchronisation call, or null. `target` is -1 where it has none. */
static const char *find_epoch_fault(const struct mg_window *window, unsigned call, int target)
{
    bool has_lock = target >= 0 && window->members[target].epochs & LOCKED;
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

static void check_epoch(const struct mg_checked_call *call, int target)
{
    MG_TABLES_LOCKED;
    const struct mg_window *window = call->window;
    const char *fault = find_epoch_fault(window, call->family, target);

    if (fault)
        MG_FAULT(MG_USAGE_EPOCH, call->place, "is called while this rank %s", fault);
    else if (call->family == MG_CALL_Win_free && window->unfenced_access.site)
        mg_fault_report(&(struct mg_fault){ .check = MG_USAGE_EPOCH,
                                            .at = window->unfenced_access,
                                            .other = call->place },
                        "comes after the window's last fence, so nothing completes it");
}

/* If the targets of MPI_Win_start cannot be learnt, every rank counts as one. */
static void note_group(const struct mg_checked_call *call)
{
    struct mg_window *window = call->window;
    int count = 0;
    int *comm_ranks =
        mg_members_in_window(MG_ARG(call, GROUP, MPI_Group), MG_ARG(call, WIN, MPI_Win), &count);

    if (call->family == MG_CALL_Win_post) {
        mg_assertions_note_post(call, comm_ranks, count);
    } else {
        MG_TABLES_LOCKED;
        window->has_lost_count |= !comm_ranks;
        for (int i = 0; i < (comm_ranks ? count : window->comm->size); i++) {
            struct mg_window_member *member = !comm_ranks          ? &window->members[i]
                                              : comm_ranks[i] >= 0 ? &window->members[comm_ranks[i]]
                                                                   : NULL;

            if (member) {
                member->epochs |= STARTED;
                member->starts++;
            }
        }
    }
    mg_tables_free(comm_ranks);
}

static void note_lock(struct mg_window *window, int target, unsigned lock)
{
    uint8_t *epochs = &window->members[target].epochs;

    window->locks += (lock & LOCKED) - (*epochs & LOCKED);
    exclusive_locks += (unsigned)((lock & EXCLUSIVE) != 0) - ((*epochs & EXCLUSIVE) != 0);
    *epochs = (uint8_t)((*epochs & STARTED) | lock);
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
    } else if (family == MG_CALL_Win_lock) {
        note_lock(window, target,
                  LOCKED | (MG_ARG(call, INT, int) == MPI_LOCK_EXCLUSIVE ? EXCLUSIVE : 0));
    } else if (family == MG_CALL_Win_unlock) {
        note_lock(window, target, 0);
    } else if (family == MG_CALL_Win_lock_all || family == MG_CALL_Win_unlock_all) {
        window->is_locked_all = family == MG_CALL_Win_lock_all;
    } else if (family == MG_CALL_Win_start || family == MG_CALL_Win_complete) {
        window->is_started = family == MG_CALL_Win_start;
        for (int32_t i = 0; i < window->comm->size; i++)
            window->members[i].epochs &= (uint8_t)~STARTED;
    } else if (family == MG_CALL_Win_post || family == MG_CALL_Win_wait ||
               (family == MG_CALL_Win_test && *MG_ARG(call, INT_OUT, const int *))) {
        window->is_posted = family == MG_CALL_Win_post;
    }
    if (window->locks > 0 || window->is_locked_all || window->is_started) {
        window->is_fenced = false;
        window->hash_at_fence = 0;
    }
}

/* An exclusive lock orders ranks. */
static bool tells_nothing(const struct mg_checked_call *call, int target)
{
    enum mg_class call_class = call->traits->call_class;
    MG_TABLES_LOCKED;

    if (call->family == MG_CALL_Win_lock)
        return MG_ARG(call, INT, int) != MPI_LOCK_EXCLUSIVE;
    return call_class == MG_CLASS_LOCK || call_class == MG_CLASS_FLUSH ||
           (call_class == MG_CLASS_UNLOCK &&
            !(target >= 0 && call->window->members[target].epochs & EXCLUSIVE));
}

static int synchronise(struct mg_checked_call *call, int target)
{
    enum mg_mode mode = call->traits->mode;
    bool is_fence = call->family == MG_CALL_Win_fence, is_silent = tells_nothing(call, target);
    bool completes = is_fence || call->family == MG_CALL_Win_complete ||
                     call->traits->call_class == MG_CLASS_UNLOCK ||
                     call->traits->call_class == MG_CLASS_FLUSH;
    struct mg_completion completion = { .target = target,
                                        .is_local =
                                            mode == MG_MODE_LOCAL || mode == MG_MODE_LOCAL_ALL };

    if (call->traits->call_class != MG_CLASS_FLUSH) {
        MG_TABLES_LOCKED;
        mg_window_memory_check_alive(call, call->window);
    }
    if (completes)
        mg_accesses_prepare(call, &completion);
    if (is_fence) {
        mg_assertions_check_fence(call);
        read_announcements();
    }
    int result = mg_call_forward(call);

    if (result != MPI_SUCCESS)
        return result;
    mg_contacts.one_sided += is_silent;
    if (completes)
        mg_accesses_complete(call, &completion);
    note_after(call, target);
    if (is_fence)
        mg_assertions_note_fence(call);
    if (mg_call_has(call, MG_ROLE_GROUP))
        note_group(call);
    if (is_fence || call->traits->call_class == MG_CLASS_ACTIVE_TARGET)
        read_announcements();
    return result;
}

static int free_window(struct mg_checked_call *call)
{
    struct mg_window *window = call->window;
    {
        MG_TABLES_LOCKED;
        mg_handles_hold(window);
        mg_accesses_announce_locked(window);
    }
    mg_announcements_flush();
    int result = mg_objects_forward(call);

    read_announcements();
    MG_TABLES_LOCKED;
    if (result == MPI_SUCCESS)
        close_window(window);
    mg_handles_drop(window);
    return result;
}

static bool is_synchronisation(const struct mg_checked_call *call)
{
    enum mg_class call_class = call->traits->call_class;

    return call->family == MG_CALL_Win_fence || call_class == MG_CLASS_ACTIVE_TARGET ||
           call_class == MG_CLASS_LOCK || call_class == MG_CLASS_UNLOCK ||
           call_class == MG_CLASS_FLUSH;
}

int mg_windows_run(struct mg_checked_call *call)
{
    bool has_target = mg_call_has(call, MG_ROLE_TARGET);
    int target = has_target ? MG_ARG(call, TARGET, int) : -1;

    if (!call->comm || (has_target && (target < 0 || target >= call->comm->size)))
        return mg_objects_forward(call);
    if (mg_call_has(call, MG_ROLE_TARGET_DISP))
        return run_access(call, target);
    check_epoch(call, target);
    if (is_synchronisation(call))
        return synchronise(call, target);
    if (call->family == MG_CALL_Win_free)
        return free_window(call);
    int result = mg_objects_forward(call);

    if (result == MPI_SUCCESS && call->family == MG_CALL_Win_attach)
        mg_window_memory_add(call, call->window);
    if (result == MPI_SUCCESS && call->family == MG_CALL_Win_detach)
        mg_window_memory_detach(call->window, call->args[1]);
    return result;
}
