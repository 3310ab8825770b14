/* Waits and tests: finds out which requests they completed. Application thread. */
#include "base/clock.h"
#include "strict/checks/collective_compare.h"
#include "strict/tracking/pending.h"

enum { FEW_REQUESTS = 16 };

/* How long a program may test a copied send before it is released. Polling proves no deadlock, so
   this is shorter than the monitor needs to see a wait. */
enum { POLLING_PATIENCE_MS = 250 };

struct wait {
    struct mg_checked_call *call;
    enum mg_mode mode; /* a call for one request counts as MG_MODE_ALL */
    bool blocks, only_looks;
    int count;
    MPI_Request *requests;
    MPI_Request *passed; /* what MPI gets in their place, where there are copied sends */
    struct mg_pending **taken;
    MPI_Status *statuses; /* null if ignored; the recorder provides them for receives */
    bool has_copied_sends;
};

static struct mg_copied_send *copied_send_at(const struct wait *wait, int index)
{
    return wait->taken[index] ? wait->taken[index]->posting.copied_send : NULL;
}

static int describe_stand_in(void *empty, MPI_Status *status)
{
    *status = *(const MPI_Status *)empty;
    return MPI_SUCCESS;
}

static int free_nothing(void *state)
{
    (void)state;
    return MPI_SUCCESS;
}

static int cancel_nothing(void *state, int is_complete)
{
    (void)state, (void)is_complete;
    return MPI_SUCCESS;
}

/* Makes a complete request to replace a copied send that has been released. It is a generalized
   request, which needs no communicator: a program with sessions may have none left. */
static MG_COLD MPI_Request make_stand_in(void)
{
    static MG_THREAD_LOCAL MPI_Status empty;
    MPI_Request request = MPI_REQUEST_NULL;

    MG_REAL(Wait)(&request, &empty);
    MG_REAL(Grequest_start)(describe_stand_in, free_nothing, cancel_nothing, &empty, &request);
    MG_REAL(Grequest_complete)(request);
    return request;
}

static bool is_polled_too_long(struct mg_copied_send *copied_send)
{
    uint64_t now_ms = mg_clock_ms();

    copied_send->polled_ms = copied_send->polled_ms ? copied_send->polled_ms : now_ms;
    return now_ms - copied_send->polled_ms >= POLLING_PATIENCE_MS;
}

/* What MPI gets for a request that has a copied send. A wait for all requests gets a null request
   and waits for the copied sends afterwards, so that MPI treats the others exactly as it would
   have. */
static MPI_Request lend(const struct wait *wait, const struct mg_pending *pending)
{
    struct mg_copied_send *copied_send = pending->posting.copied_send;
    int done = 0;

    if (!copied_send->release &&
        (pending->is_cancelled || (!wait->blocks && is_polled_too_long(copied_send))) &&
        MG_REAL(Request_get_status)(copied_send->request, &done, MPI_STATUS_IGNORE) ==
            MPI_SUCCESS &&
        !done)
        mg_copied_sends_release(copied_send, MG_RELEASE_UNPROVEN,
                                pending->is_cancelled ? 0 : mg_clock_ms() - POLLING_PATIENCE_MS);
    copied_send->is_lent =
        !copied_send->release && (done || !wait->blocks || wait->mode != MG_MODE_ALL);
    if (copied_send->is_lent)
        return copied_send->request;
    return wait->mode == MG_MODE_ALL ? MPI_REQUEST_NULL : make_stand_in();
}

/* Makes the test that corresponds to MPI_Waitany or MPI_Waitsome. MPI_Request_get_status would not
   do: it does not drive requests that need polling, and it runs callbacks of requests that it does
   not complete. */
static int test_instead(const struct wait *wait, int *done)
{
    const uintptr_t *words = wait->call->words;
    int *found = (int *)words[2];

    if (wait->mode == MG_MODE_ANY)
        return MG_REAL(Testany)(wait->count, wait->passed, found, done, (MPI_Status *)words[3]);
    int result = MG_REAL(Testsome)(wait->count, wait->passed, found, (int *)words[3],
                                   (MPI_Status *)words[4]);

    *done = result == MPI_SUCCESS && *found != 0;
    return result;
}

static int wait_for_any(const struct wait *wait)
{
    struct mg_added_wait added_wait = { 0 };
    int done = 0, result;

    do
        result = test_instead(wait, &done);
    while (result == MPI_SUCCESS && !done && mg_added_wait_continues(&added_wait));
    mg_added_wait_end(&added_wait);
    if (!added_wait.release)
        return result;
    for (int i = 0; i < wait->count; i++) {
        if (copied_send_at(wait, i) && copied_send_at(wait, i)->is_lent) {
            mg_copied_sends_release(copied_send_at(wait, i), added_wait.release,
                                    added_wait.since_ms);
            wait->passed[i] = lend(wait, wait->taken[i]);
        }
    }
    return mg_call_forward(wait->call);
}

static int forward_with_copied_sends(struct wait *wait)
{
    struct mg_checked_call *call = wait->call;

    for (int i = 0; i < wait->count; i++)
        wait->passed[i] = copied_send_at(wait, i) ? lend(wait, wait->taken[i]) : wait->requests[i];
    if (mg_call_has(call, MG_ROLE_REQUESTS))
        MG_PASSED(call, REQUESTS) = MG_WORD(wait->passed);
    else
        MG_PASSED(call, REQUEST_VALUE) = MG_WORD(wait->passed[0]);
    return wait->blocks && wait->mode != MG_MODE_ALL ? wait_for_any(wait) : mg_call_forward(call);
}

/* Writes the results back to the program's requests. `completed_all` says whether to wait for the
   copied sends that MPI saw as null requests. Returns the first error of a copied send. */
static int take_back(const struct wait *wait, bool completed_all)
{
    struct mg_added_wait added_wait = { 0 };
    int result = MPI_SUCCESS;

    for (int i = 0; i < wait->count && !(wait->only_looks && wait->mode == MG_MODE_ALL); i++) {
        struct mg_copied_send *copied_send = copied_send_at(wait, i);
        bool is_over = wait->passed[i] == MPI_REQUEST_NULL;

        if (!copied_send && !wait->only_looks)
            wait->requests[i] = wait->passed[i];
        if (!copied_send)
            continue;
        if (copied_send->is_lent)
            copied_send->request = wait->passed[i];
        else if (wait->mode == MG_MODE_ALL)
            is_over = completed_all;
        else if (!is_over)
            MG_REAL(Wait)(&wait->passed[i], MPI_STATUS_IGNORE);
        if (!is_over)
            continue;
        wait->taken[i]->posting.copied_send = NULL;
        if (!wait->taken[i]->is_persistent)
            wait->requests[i] = MPI_REQUEST_NULL;
        int sent = mg_copied_sends_await(copied_send, &added_wait);

        result = result == MPI_SUCCESS ? sent : result;
    }
    mg_added_wait_end(&added_wait);
    return result;
}

static void complete(const struct wait *wait, int index, int status_index, int result)
{
    const MPI_Status *status = wait->statuses ? &wait->statuses[status_index] : NULL;

    if (index < 0 || index >= wait->count || !wait->taken[index])
        return;
    if (result != MPI_SUCCESS && status && mg_call_has(wait->call, MG_ROLE_STATUSES))
        result = status->MPI_ERROR;
    if (result == MPI_ERR_PENDING ||
        (result != MPI_SUCCESS && !status && !wait->taken[index]->is_persistent &&
         wait->requests[index] != MPI_REQUEST_NULL))
        return;
    if (wait->only_looks)
        mg_pending_end_operation(wait->taken[index], status, result, wait->call);
    else
        mg_pending_complete(wait->taken[index], status, result, wait->call);
}

/* A call that was refused outright has left its results unset. */
static bool has_results(const struct wait *wait, int result)
{
    int error_class = result;

    if (result == MPI_SUCCESS)
        return true;
    MG_REAL(Error_class)(result, &error_class);
    if (mg_call_has(wait->call, MG_ROLE_STATUSES))
        return error_class == MPI_ERR_IN_STATUS;
    return error_class != MPI_ERR_ARG && error_class != MPI_ERR_REQUEST &&
           error_class != MPI_ERR_COUNT;
}

/* The outputs follow the requests: the index or the number and indices, and then any flag. */
static const uint64_t *outputs_of(const struct wait *wait)
{
    return &wait->call->args[mg_call_has(wait->call, MG_ROLE_LENGTH) ? 2 : 1];
}

static bool reports_all(const struct wait *wait, int result)
{
    return wait->mode == MG_MODE_ALL &&
           (wait->blocks || *(const int *)outputs_of(wait)[0] || result != MPI_SUCCESS);
}

static void complete_reported(const struct wait *wait, int result)
{
    const uint64_t *outputs = outputs_of(wait);

    if (wait->mode == MG_MODE_SOME) {
        for (int i = 0; i < *(const int *)outputs[0]; i++)
            complete(wait, ((const int *)outputs[1])[i], i, result);
    } else if (wait->mode == MG_MODE_ANY) {
        if (wait->blocks || *(const int *)outputs[1])
            complete(wait, *(const int *)outputs[0], 0, result);
    } else if (reports_all(wait, result)) {
        for (int i = 0; i < wait->count; i++)
            complete(wait, i, i, result);
    }
}

static int run(struct wait *wait)
{
    struct mg_checked_call *call = wait->call;
    uintptr_t statuses =
        mg_call_has(call, MG_ROLE_STATUSES) ? MG_PASSED(call, STATUSES) : MG_PASSED(call, STATUS);

    /* MPI_STATUSES_IGNORE equals MPI_STATUS_IGNORE in every ABI. */
    wait->statuses = statuses != MG_WORD(MPI_STATUS_IGNORE) ? (MPI_Status *)statuses : NULL;
    for (int i = 0; i < wait->count; i++) {
        wait->taken[i] = mg_pending_take(call, wait->requests[i]);
        wait->has_copied_sends |= copied_send_at(wait, i) != NULL;
    }
    int result = wait->has_copied_sends ? forward_with_copied_sends(wait) : mg_call_forward(call);
    bool was_served = has_results(wait, result);
    int sent = wait->has_copied_sends ? take_back(wait, was_served && reports_all(wait, result))
                                      : MPI_SUCCESS;

    if (was_served)
        complete_reported(wait, result);
    for (int i = 0; i < wait->count; i++)
        mg_pending_put_back(wait->taken[i]);
    return result != MPI_SUCCESS ? result : sent;
}

int mg_pending_wait(struct mg_checked_call *call)
{
    struct mg_pending *few[FEW_REQUESTS];
    MPI_Request few_passed[FEW_REQUESTS];
    MPI_Request value = mg_call_has(call, MG_ROLE_REQUESTS)
                            ? MPI_REQUEST_NULL
                            : MG_ARG(call, REQUEST_VALUE, MPI_Request);
    struct wait wait = {
        .call = call,
        .mode = call->traits->mode == MG_MODE_ONE ? MG_MODE_ALL : call->traits->mode,
        .blocks = call->traits->call_class == MG_CLASS_WAIT,
        .only_looks = call->traits->call_class == MG_CLASS_PEEK,
        .count = mg_call_has(call, MG_ROLE_LENGTH) ? MG_ARG(call, LENGTH, int) : 1,
        .requests =
            mg_call_has(call, MG_ROLE_REQUESTS) ? MG_ARG(call, REQUESTS, MPI_Request *) : &value,
        .passed = few_passed,
        .taken = few,
    };

    if (wait.count > 0 && !wait.requests)
        MG_INVALID(call, MG_USAGE_NULL_BUFFER, "passes a null pointer as its requests");
    size_t bytes =
        wait.count > FEW_REQUESTS ? (size_t)wait.count * (sizeof(void *) + sizeof(MPI_Request)) : 0;
    void *memory = bytes ? mg_pool_alloc(bytes) : NULL;

    /* The requests must be followed even without memory, or a shadow would not be delivered. */
    if (bytes) {
        wait.taken = memory ? memory : __builtin_alloca(bytes);
        wait.passed = (MPI_Request *)(wait.taken + wait.count);
    }
    if (mg_comparison_any_is_open())
        while (mg_announcements_read())
            continue;
    int result = wait.count > 0 && wait.requests ? run(&wait) : mg_call_forward(call);

    if (memory)
        mg_pool_free(memory);
    return result;
}
