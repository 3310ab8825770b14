/* Waits and tests: finds out which requests they completed. Application thread. */
#include "usage_check/exchange.h"
#include "usage_check/holding.h"
#include "usage_check/pending.h"

enum { FEW_REQUESTS = 16 };

enum extent { ONE_OR_ALL, ANY, SOME };

struct wait {
    struct mg_use *use;
    enum extent extent;
    bool blocks, only_looks;
    int count;
    MPI_Request *requests;
    struct mg_pending **taken;
    MPI_Status *statuses; /* null if ignored */
    bool has_receipts, has_parcels;
};

static enum extent extent_of(unsigned call)
{
    if (call == MG_CALL_Waitany || call == MG_CALL_Testany ||
        call == MG_CALL_Request_get_status_any)
        return ANY;
    return call == MG_CALL_Waitsome || call == MG_CALL_Testsome ||
                   call == MG_CALL_Request_get_status_some
               ? SOME
               : ONE_OR_ALL;
}

static struct mg_parcel *parcel_at(const struct wait *wait, int index)
{
    return wait->taken[index] ? wait->taken[index]->posting.parcel : NULL;
}

/* The program gets a completed request in exchange, whose value may well be a shared one. */
static void give_up_send(struct wait *wait, int index, bool deadlocked)
{
    struct mg_pending *pending = wait->taken[index];

    mg_parcels_set_adrift(pending->posting.parcel, wait->requests[index], deadlocked);
    pending->posting.parcel = NULL;
    MG_REAL(Isend)
    (NULL, 0, MPI_BYTE, MPI_PROC_NULL, 0,
     pending->posting.to.team->handle.copies ? pending->posting.to.team->value : MPI_COMM_SELF,
     &wait->requests[index]);
}

static bool is_complete(MPI_Request request)
{
    int done = 0;

    return MG_REAL(Request_get_status)(request, &done, MPI_STATUS_IGNORE) != MPI_SUCCESS || done;
}

/* Whether MPI's own wait will not be for a parcel. `cleared` saves looking at the same ones again.
 */
static bool is_clear_of_parcels(const struct wait *wait, int *cleared)
{
    if (wait->extent == ONE_OR_ALL) {
        while (*cleared < wait->count &&
               (!parcel_at(wait, *cleared) || is_complete(wait->requests[*cleared])))
            ++*cleared;
        return *cleared == wait->count;
    }
    for (int i = 0; i < wait->count; i++)
        if (wait->requests[i] != MPI_REQUEST_NULL &&
            (!wait->taken[i] || wait->taken[i]->is_active) && is_complete(wait->requests[i]))
            return true;
    return false;
}

static void hold_for_parcels(struct wait *wait)
{
    struct mg_holding holding = { 0 };
    int cleared = 0;
    bool is_clear;

    for (int i = 0; i < wait->count; i++)
        if (parcel_at(wait, i) && wait->taken[i]->is_cancelled)
            give_up_send(wait, i, false);
    if (!wait->blocks)
        return;
    do
        is_clear = is_clear_of_parcels(wait, &cleared);
    while (!is_clear && mg_holding_continues(&holding));
    mg_holding_end(&holding);
    if (is_clear)
        return;
    for (int i = 0; i < wait->count; i++)
        if (parcel_at(wait, i) && !is_complete(wait->requests[i]))
            give_up_send(wait, i, true);
    mg_holding_linger();
}

static void complete(const struct wait *wait, int index, int status_index, int result)
{
    const MPI_Status *status = wait->statuses ? &wait->statuses[status_index] : NULL;

    if (index < 0 || index >= wait->count || !wait->taken[index])
        return;
    if (result != MPI_SUCCESS && status && mg_use_has(wait->use, MG_ROLE_STATUSES))
        result = status->MPI_ERROR;
    if (result == MPI_ERR_PENDING)
        return;
    if (wait->only_looks)
        mg_pending_end_operation(wait->taken[index], status, result, wait->use->place);
    else
        mg_pending_complete(wait->taken[index], status, result, wait->use->place);
}

/* A call that was refused outright has left its results unset. */
static bool has_results(const struct wait *wait, int result)
{
    int error_class = result;

    if (result == MPI_SUCCESS)
        return true;
    MG_REAL(Error_class)(result, &error_class);
    if (mg_use_has(wait->use, MG_ROLE_STATUSES))
        return error_class == MPI_ERR_IN_STATUS;
    return error_class != MPI_ERR_ARG && error_class != MPI_ERR_REQUEST &&
           error_class != MPI_ERR_COUNT;
}

/* The outputs follow the requests: the index or the number and indices, and then any flag. */
static void complete_reported(const struct wait *wait, int result)
{
    const struct mg_use *use = wait->use;
    const uint64_t *outputs = &use->args[mg_use_has(use, MG_ROLE_LENGTH) ? 2 : 1];

    if (wait->extent == SOME) {
        for (int i = 0; i < *(const int *)outputs[0]; i++)
            complete(wait, ((const int *)outputs[1])[i], i, result);
    } else if (wait->extent == ANY) {
        if (wait->blocks || *(const int *)outputs[1])
            complete(wait, *(const int *)outputs[0], 0, result);
    } else if (wait->blocks || *(const int *)outputs[0] || result != MPI_SUCCESS) {
        for (int i = 0; i < wait->count; i++)
            complete(wait, i, i, result);
    }
}

/* Returns memory to free, if any. */
static void *provide_statuses(struct wait *wait, MPI_Status *room)
{
    struct mg_use *use = wait->use;
    bool is_array = mg_use_has(use, MG_ROLE_STATUSES);
    uintptr_t *passed = is_array ? &MG_PASSED(use, STATUSES) : &MG_PASSED(use, STATUS);
    void *allocated = NULL;

    /* MPI_STATUSES_IGNORE equals MPI_STATUS_IGNORE in every ABI. */
    if (*passed != MG_WORD(MPI_STATUS_IGNORE)) {
        wait->statuses = (MPI_Status *)*passed;
    } else if (wait->has_receipts) {
        if (is_array && wait->count > FEW_REQUESTS)
            room = allocated = mg_strict_alloc((size_t)wait->count * sizeof *room);
        wait->statuses = room;
        *passed = room ? MG_WORD(room) : *passed;
    }
    return allocated;
}

static int run(struct wait *wait)
{
    MPI_Status room[FEW_REQUESTS];

    for (int i = 0; i < wait->count; i++) {
        struct mg_pending *pending = wait->taken[i] = mg_pending_take(wait->use, wait->requests[i]);

        wait->has_receipts |= pending && pending->posting.receipt;
        wait->has_parcels |= pending && pending->posting.parcel;
    }
    void *allocated = provide_statuses(wait, room);

    if (wait->has_parcels && mg_use_has(wait->use, MG_ROLE_REQUESTS) && !wait->only_looks)
        hold_for_parcels(wait);
    int result = mg_use_forward(wait->use);

    if (has_results(wait, result) && (wait->statuses || !wait->has_receipts))
        complete_reported(wait, result);
    for (int i = 0; i < wait->count; i++)
        mg_pending_put_back(wait->taken[i]);
    mg_strict_free(allocated);
    return result;
}

int mg_pending_wait(struct mg_use *use)
{
    struct mg_pending *few[FEW_REQUESTS];
    MPI_Request value = mg_use_has(use, MG_ROLE_REQUESTS) ? MPI_REQUEST_NULL
                                                          : MG_ARG(use, REQUEST_VALUE, MPI_Request);
    struct wait wait = {
        .use = use,
        .extent = extent_of(use->call),
        .blocks = use->call <= MG_CALL_Waitsome,
        .only_looks = use->call >= MG_CALL_Request_get_status,
        .count = mg_use_has(use, MG_ROLE_LENGTH) ? MG_ARG(use, LENGTH, int) : 1,
        .requests =
            mg_use_has(use, MG_ROLE_REQUESTS) ? MG_ARG(use, REQUESTS, MPI_Request *) : &value,
        .taken = few,
    };

    if (wait.count > 0 && !wait.requests)
        MG_INVALID(use, MG_USAGE_NULL_BUFFER, "passes a null pointer as its requests");
    if (wait.count > FEW_REQUESTS)
        wait.taken = mg_strict_alloc((size_t)wait.count * sizeof(struct mg_pending *));
    if (mg_exchange_any_is_open())
        while (mg_memos_read())
            continue;
    int result = wait.count > 0 && wait.requests && wait.taken ? run(&wait) : mg_use_forward(use);

    if (wait.taken != few)
        mg_strict_free(wait.taken);
    return result;
}
