/* The rarer steps of completing requests, and the calls that look at, free or cancel them.
   Application thread. */
#include "interpose/handlers/completion.h"

#include "interpose/objects/residents.h"

void mg_completion_make_room(struct mg_active *active)
{
    struct mg_tracked **room = mg_tables_alloc((size_t)active->count * sizeof(struct mg_tracked *));

    if (room) {
        active->tracked = room;
        return;
    }
    active->count = 0;
    active->unknown = true;
    mg_record_add_gap(MG_GAP_CALLS);
}

MPI_Status *mg_completion_lend_statuses(struct mg_active *active)
{
    if (active->count <= MG_ACTIVE_REQUESTS)
        return active->status_room;
    active->statuses = mg_tables_alloc((size_t)active->count * sizeof *active->statuses);
    return active->statuses ? active->statuses : MPI_STATUSES_IGNORE;
}

struct mg_cache_entry *mg_wait_describe(const struct mg_active *active, uint64_t fingerprint,
                                        enum mg_op_kind kind)
{
    const struct mg_frame *frame = &active->frame;
    struct mg_cache_entry *cached = mg_cache_claim(&active->recorder->cache, fingerprint, 0);

    mg_op_clear(&cached->op, frame->path, 0, frame->call, kind);
    cached->step = mg_step_of(&cached->op);
    return cached;
}

struct mg_tracked *mg_completion_await(struct mg_active *active, MPI_Request handle, uint64_t token,
                                       uint32_t *flags)
{
    struct mg_tracked *tracked = mg_resident_find(handle);

    if (tracked && !(mg_resident_flags(tracked) & MG_TRACKED_ACTIVE))
        return NULL;
    if (tracked) {
        *flags |= mg_resident_await(tracked, token);
        return tracked;
    }
    MG_TABLES_LOCKED;
    tracked = mg_map_find(&mg_requests.by_handle, MG_WORD(handle));
    if (!tracked)
        active->unknown = true;
    if (!tracked || !(tracked->flags & MG_TRACKED_ACTIVE))
        return NULL;
    *flags |= tracked->flags |= MG_TRACKED_AWAITED;
    if (!mg_request_await(tracked, token))
        active->unknown = true;
    return tracked;
}

void mg_completion_release(struct mg_tracked *tracked, bool is_done, const MPI_Status *status)
{
    if (mg_resident_release(tracked, is_done, status))
        return;
    bool locked = mg_tables_lock();

    if (is_done)
        mg_request_finish(tracked, status, locked);
    else
        tracked->flags &= ~MG_TRACKED_AWAITED;
    mg_tables_unlock(locked);
}

void mg_completion_failed(struct mg_active *active, const MPI_Request *requests)
{
    MG_TABLES_LOCKED;

    for (int i = 0; i < active->count; i++) {
        struct mg_tracked *tracked = active->tracked[i];

        if (!tracked || !(mg_request_is_in_slot(tracked) || tracked->flags & MG_TRACKED_ACTIVE))
            continue;
        mg_comm_lose_count(tracked->comm);
        if (requests && requests[i] == MPI_REQUEST_NULL) {
            if (mg_request_is_in_slot(tracked))
                mg_request_slot_vacate(tracked);
            else
                mg_request_drop(tracked);
            active->tracked[i] = NULL;
        }
    }
}

static void add_op_flag(struct mg_tracked *tracked, enum mg_op_flag flag)
{
    for (; tracked; tracked = tracked->partner)
        if (tracked->published)
            tracked->published->op.flags |= flag;
}

void mg_peek_before(struct mg_active *active, struct mg_arguments *given)
{
    mg_test_before(active, given);
}

/* A request that is seen to be complete stays pending until a Wait or Test takes it. */
void mg_peek_after(struct mg_active *active, struct mg_arguments *given, int result)
{
    int done = result == MPI_SUCCESS ? mg_completion_count(active, given, true) : 0;

    for (int nth = 0; nth < done; nth++) {
        MG_TABLES_LOCKED;
        add_op_flag(active->tracked[mg_completion_index(given, nth)], MG_OP_COMPLETE);
    }
    if (done == 0)
        mg_completion_miss(active, mg_completion_kind(given));
    mg_completion_settle(active, given, 0);
}

/* This is done before the call, because after it another thread may be given the same handle. */
void mg_request_free_before(struct mg_active *active, struct mg_arguments *given)
{
    MG_TABLES_LOCKED;
    struct mg_tracked *tracked = given->requests ? mg_request_find(*given->requests) : NULL;

    (void)active;
    if (tracked && !(tracked->flags & MG_TRACKED_SHARED)) {
        /* A freed receive still takes a message, but MPI never says when, or which. */
        if (tracked->flags & MG_TRACKED_ACTIVE &&
            tracked->flags & (MG_TRACKED_RECEIVES | MG_TRACKED_CANCELLING))
            mg_comm_lose_count(tracked->comm);
        mg_request_drop(tracked);
    }
}

void mg_cancel_before(struct mg_active *active, struct mg_arguments *given)
{
    bool locked = mg_tables_lock();
    struct mg_tracked *tracked = given->requests ? mg_request_find(*given->requests) : NULL;

    if (tracked && mg_resident_flags(tracked) & MG_TRACKED_ACTIVE) {
        __atomic_fetch_or(&tracked->flags, MG_TRACKED_CANCELLING, __ATOMIC_RELAXED);
        add_op_flag(tracked, MG_OP_CANCELLING);
    } else if (!tracked && given->requests) {
        mg_request_slot_lose_count(*given->requests);
    }
    mg_tables_unlock(locked);
    mg_active_enter_plainly(active, given);
}

void mg_cancel_after(struct mg_active *active, struct mg_arguments *given, int result)
{
    (void)given, (void)result;
    mg_recorder_leave(active->recorder);
}
