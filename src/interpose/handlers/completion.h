/* The handlers of the Wait and Test forms. Application thread; inlined into the wrappers.

   The requests are looked up before the call, which nulls their handles. */
#pragma once

#include "interpose/handlers/point_to_point.h"

/* Allocates room for more than MG_ACTIVE_REQUESTS. Without memory the call's requests are not
   followed. */
void mg_completion_make_room(struct mg_active *active);

/* Statuses of our own in place of ignored ones, or MPI_STATUSES_IGNORE without memory. */
MPI_Status *mg_completion_lend_statuses(struct mg_active *active);

/* After an error nothing says which requests completed, or how. */
MG_COLD void mg_completion_failed(struct mg_active *active, const MPI_Request *requests);

MG_INLINE bool mg_completion_has_statuses(const struct mg_arguments *given)
{
    return given->mode == MG_MODE_ALL || given->mode == MG_MODE_SOME;
}

MG_INLINE enum mg_op_kind mg_completion_kind(const struct mg_arguments *given)
{
    return given->mode == MG_MODE_ONE || given->mode == MG_MODE_ALL ? MG_OP_WAIT_ALL
                                                                    : MG_OP_WAIT_ANY;
}

/* The pending request of the table that has this handle, marked as awaited by `token`; or null. */
struct mg_tracked *mg_completion_await(struct mg_active *active, MPI_Request handle, uint64_t token,
                                       uint32_t *flags);

/* Ends the wait for a request of the table. `status` is as for mg_request_finish. */
void mg_completion_release(struct mg_tracked *tracked, bool is_done, const MPI_Status *status);

/* Finds the pending requests and marks them as awaited at `progress`. */
MG_INLINE void mg_completion_gather(struct mg_active *active, struct mg_arguments *given,
                                    uint64_t progress)
{
    const MPI_Request *requests =
        given->call == MG_CALL_Request_get_status ? &given->request_value : given->requests;
    uint64_t token = mg_await_token(active->recorder->index, progress);
    int count = !requests ? 0 : given->mode == MG_MODE_ONE ? 1 : (int)given->count;
    uint32_t flags = 0;

    active->tracked = active->tracked_room;
    active->count = count;
    active->unknown = false;
    active->statuses = NULL;
    if (MG_UNLIKELY(count > MG_ACTIVE_REQUESTS)) {
        mg_completion_make_room(active);
        count = active->count;
    }
    for (int i = 0; i < count; i++) {
        MPI_Request handle = requests[i];
        struct mg_tracked *tracked = NULL;

        if (!mg_abi_request_is_born_complete(handle) && handle != mg_abi_requests.null) {
            tracked = mg_request_slot_take(handle);
            if (MG_LIKELY(tracked)) {
                tracked->published->awaited = token;
                flags |= tracked->flags;
            } else {
                tracked = mg_completion_await(active, handle, token, &flags);
            }
        }
        active->tracked[i] = tracked;
    }

    if (MG_LIKELY(!(flags & MG_TRACKED_NEEDS_STATUS)))
        return;
    if (!mg_completion_has_statuses(given) && given->status == MPI_STATUS_IGNORE)
        given->status = &active->status;
    else if (mg_completion_has_statuses(given) && given->statuses == MPI_STATUSES_IGNORE)
        given->statuses = mg_completion_lend_statuses(active);
}

/* How many requests the successful call completed. */
MG_INLINE int mg_completion_count(const struct mg_active *active, const struct mg_arguments *given,
                                  bool tests)
{
    if (given->mode == MG_MODE_SOME)
        return *given->outcount > 0 && active->count > 0 ? *given->outcount : 0;
    if (tests && !*given->flag)
        return 0;
    return given->mode == MG_MODE_ANY ? *given->index >= 0 && active->count > 0 : active->count;
}

/* Where the nth of those is in the call's array. */
MG_INLINE int mg_completion_index(const struct mg_arguments *given, int nth)
{
    return given->mode == MG_MODE_SOME  ? given->indices[nth]
           : given->mode == MG_MODE_ANY ? *given->index
                                        : nth;
}

MG_INLINE const MPI_Status *mg_completion_status(const struct mg_arguments *given, int nth)
{
    if (mg_completion_has_statuses(given))
        return given->statuses == MPI_STATUSES_IGNORE ? NULL : &given->statuses[nth];
    return given->status == MPI_STATUS_IGNORE ? NULL : given->status;
}

/* Finishes the `done` completed requests, and marks the others as not awaited. */
MG_INLINE void mg_completion_settle(struct mg_active *active, const struct mg_arguments *given,
                                    int done)
{
    for (int nth = 0; nth < done; nth++) {
        struct mg_tracked **tracked = &active->tracked[mg_completion_index(given, nth)];

        if (*tracked && mg_request_is_in_slot(*tracked))
            mg_request_slot_finish(*tracked, mg_completion_status(given, nth));
        else if (*tracked)
            mg_completion_release(*tracked, true, mg_completion_status(given, nth));
        *tracked = NULL;
    }
    for (int i = 0; done < active->count && i < active->count; i++) {
        if (active->tracked[i] && mg_request_is_in_slot(active->tracked[i]))
            mg_request_slot_put_back(active->tracked[i]);
        else if (active->tracked[i])
            mg_completion_release(active->tracked[i], false, NULL);
    }
    if (MG_UNLIKELY(active->tracked != active->tracked_room)) {
        mg_tables_free(active->tracked);
        mg_tables_free(active->statuses);
    }
}

/* A wait has no arguments that need looking up. Its cache entry is for the fast wrapper. */
struct mg_cache_entry *mg_wait_describe(const struct mg_active *active, uint64_t fingerprint,
                                        enum mg_op_kind kind);

MG_INLINE void mg_wait_before(struct mg_active *active, struct mg_arguments *given)
{
    uint64_t fingerprint = mg_cache_fingerprint(given->call, active->frame.path, 0, 0, 0, 0);
    struct mg_cache_entry *cached = mg_cache_find(&active->recorder->cache, fingerprint);

    if (MG_UNLIKELY(!cached))
        cached = mg_wait_describe(active, fingerprint, mg_completion_kind(given));
    struct mg_op *op = mg_recorder_follow(active->recorder, false, cached);

    active->cached = cached;
    mg_recorder_add_step(active->recorder->trail, &cached->step);
    mg_completion_gather(active, given, mg_recorder_next_order(active->recorder));
    if (MG_UNLIKELY(active->unknown))
        op->flags = MG_OP_UNKNOWN_REQUEST;
    mg_recorder_enter(active->recorder);
}

MG_INLINE void mg_wait_after(struct mg_active *active, struct mg_arguments *given, int result)
{
    mg_recorder_leave(active->recorder);
    if (MG_UNLIKELY(result != MPI_SUCCESS))
        mg_completion_failed(active, given->requests);
    mg_completion_settle(active, given,
                         result == MPI_SUCCESS ? mg_completion_count(active, given, false) : 0);
}

MG_INLINE void mg_completion_miss(struct mg_active *active, enum mg_op_kind kind)
{
    struct mg_recorder *recorder = active->recorder;
    uint64_t key = mg_recorder_poll_key(recorder, active->frame.path, active->unknown, 0);

    if (MG_UNLIKELY(mg_recorder_miss(recorder, key))) {
        struct mg_op *missed = mg_recorder_add_poll(recorder, key, &active->frame, kind);

        if (missed)
            missed->flags = active->unknown ? MG_OP_UNKNOWN_REQUEST : 0;
    }
}

/* Whether any of the `done` was pending. Testing a null request is not progress. */
MG_INLINE bool mg_completion_is_progress(const struct mg_active *active,
                                         const struct mg_arguments *given, int done)
{
    for (int nth = 0; nth < done; nth++)
        if (active->unknown || active->tracked[mg_completion_index(given, nth)])
            return true;
    return false;
}

MG_INLINE void mg_test_before(struct mg_active *active, struct mg_arguments *given)
{
    mg_completion_gather(active, given, active->recorder->published->progress);
}

MG_INLINE void mg_test_after(struct mg_active *active, struct mg_arguments *given, int result)
{
    int done = 0;

    if (MG_UNLIKELY(result != MPI_SUCCESS)) {
        mg_completion_failed(active, given->requests);
    } else if (given->mode == MG_MODE_SOME ? *given->outcount == 0 : !*given->flag) {
        mg_completion_miss(active, mg_completion_kind(given));
    } else {
        done = mg_completion_count(active, given, true);
        if (mg_completion_is_progress(active, given, done)) {
            mg_active_prepare(active, given, mg_completion_kind(given));
            mg_recorder_leave(active->recorder);
        }
    }
    mg_completion_settle(active, given, done);
}

MG_DECLARE_HANDLERS(peek);
MG_DECLARE_HANDLERS(request_free);
MG_DECLARE_HANDLERS(cancel);
