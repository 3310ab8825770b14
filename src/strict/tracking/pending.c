/* Makes, starts, cancels and frees requests. Application thread. */
#include "strict/tracking/pending.h"

#include "strict/checks/messages.h"
#include "strict/tracking/freed_receives.h"
#include "strict/tracking/objects.h"

static void destroy(struct mg_handle *handle)
{
    struct mg_pending *pending = (struct mg_pending *)handle;

    mg_loans_drop(pending->loans);
    mg_handles_drop(pending->posting.to.comm);
    mg_handles_drop(pending->posting.from.comm);
    mg_handles_drop(pending->posting.into.type);
    if (MG_UNLIKELY(pending->summands)) {
        mg_handles_drop(pending->summands->comm);
        mg_pool_free(pending->summands);
    }
}

/* Their datatype is predefined, so it needs no hold. */
static MG_NOINLINE void keep_summands(struct mg_pending *pending,
                                      const struct mg_checked_call *call)
{
    if (!(pending->summands = mg_pool_alloc(sizeof *pending->summands)))
        return;
    *pending->summands = mg_nan_summands(call);
    mg_handles_hold(call->comm);
}

/* For an operation that was over as soon as it was posted. */
static void end_unseen(struct mg_loans *loans)
{
    if (!loans)
        return;
    mg_loans_begin(loans);
    loans->is_excused = true;
    mg_loans_end(loans, 0, loans->place);
}

/* If MPI returns the value of a live request again, it uses that value for all operations that
   completed at once. Such a value is marked as permanent and is not checked, until it comes for an
   operation that needs a request of its own (`is_unique`). */
static struct mg_pending *add(MPI_Request value, bool is_unique, struct mg_fault_place place)
{
    struct mg_pending *old = mg_handles_find(MG_HANDLE_REQUEST, MG_WORD(value));

    if (old && !mg_handles_is_freed(&old->handle) && !old->is_taken) {
        if (old->is_active)
            end_unseen(old->loans);
        old->handle.permanent = true;
    }
    if (old && old->handle.permanent && !is_unique)
        return NULL;
    return mg_handles_add(MG_HANDLE_REQUEST, MG_WORD(value), sizeof *old, place);
}

/* A shadow must not be delivered early, so MPI is asked whether a value that is known is shared. */
static bool needs_own_request(MPI_Request value, const struct mg_posting *posting,
                              const struct mg_loans *loans)
{
    int done = 0;

    if (posting->copied_send || posting->posted_receive || !loans || !loans->shadow)
        return posting->copied_send || posting->posted_receive;
    {
        MG_TABLES_LOCKED;
        const struct mg_handle *old = mg_handles_find(MG_HANDLE_REQUEST, MG_WORD(value));

        if (!old || mg_handles_is_freed(old))
            return true;
    }
    MG_REAL(Request_get_status)(value, &done, MPI_STATUS_IGNORE);
    return !done || loans->place.call & MG_FORM_PERSISTENT;
}

/* The buffer of a partitioned operation is filled while its request is active, so it is no loan. */
static bool enter(struct mg_checked_call *call, MPI_Request value, const struct mg_posting *posting)
{
    bool is_one_sided = mg_call_has(call, MG_ROLE_WIN),
         is_partitioned = call->traits->call_class == MG_CLASS_PARTITIONED;

    if (!call->loans && !is_one_sided && !is_partitioned)
        call->loans = mg_loans_make(call);
    bool is_unique = needs_own_request(value, posting, call->loans);
    MG_TABLES_LOCKED;
    struct mg_pending *pending = add(value, is_unique, call->place);

    if (!pending)
        return false;
    pending->handle.destroy = destroy;
    pending->posting = *posting;
    pending->posting.is_standard &= call->loans || posting->amount.bytes == 0;
    pending->loans = call->loans;
    call->loans = NULL;
    pending->is_receive =
        call->traits->call_class == MG_CLASS_RECV || call->family == MG_CALL_Mrecv;
    pending->is_one_sided = is_one_sided;
    pending->is_persistent = call->number & MG_FORM_PERSISTENT || is_partitioned;
    pending->is_active = !pending->is_persistent;
    if (pending->is_persistent && call->summands)
        keep_summands(pending, call);
    if (mg_call_has(call, MG_ROLE_NEWCOMM))
        pending->duplicate = *MG_ARG(call, NEWCOMM, MPI_Comm *);
    mg_handles_hold(posting->to.comm);
    mg_handles_hold(posting->from.comm);
    mg_handles_hold(posting->into.type);
    if (pending->is_active && !is_one_sided)
        mg_loans_begin(pending->loans);
    return true;
}

void mg_pending_adopt(struct mg_checked_call *call, const struct mg_posting *posting)
{
    MPI_Request value = *MG_ARG(call, REQUEST, MPI_Request *);

    if (!mg_abi_request_is_born_complete(value) && enter(call, value, posting))
        return;
    if (call->loans) {
        MG_TABLES_LOCKED;
        end_unseen(call->loans);
    }
    mg_matching_abandon(posting->posted_receive);

    /* The request has no state, because it is complete already or because memory ran out. In the
       second case MPI may still read the copy, so that stays. */
    if (posting->copied_send && !mg_tables_are_incomplete) {
        posting->copied_send->request = MPI_REQUEST_NULL;
        mg_copied_sends_let_go(posting->copied_send);
    }
}

static struct mg_tracked *tracked_of(const struct mg_pending *pending)
{
    return (struct mg_tracked *)((char *)pending->handle.attached_at -
                                 offsetof(struct mg_tracked, strict));
}

/* The recorder's quick way of completing a request would not give the state back. */
void mg_pending_mark_tracked(const struct mg_pending *pending)
{
    struct mg_tracked *tracked = tracked_of(pending);

    tracked->flags &= ~MG_TRACKED_SINGLE;
    if (pending->posting.posted_receive || (pending->is_persistent && pending->posting.from.comm))
        tracked->flags |= MG_TRACKED_COMPARED;
}

/* Takes the state of a completed request back early, so that the recorder can use its quick way. */
static void unmark_tracked(struct mg_pending *pending)
{
    struct mg_tracked *tracked = tracked_of(pending);

    mg_handles_take_back(pending);
    if (tracked->published && !tracked->partner && !tracked->persistent)
        tracked->flags = (tracked->flags & ~MG_TRACKED_COMPARED) | MG_TRACKED_SINGLE;
}

static struct mg_pending *find_live(const struct mg_checked_call *call, MPI_Request value)
{
    struct mg_pending *pending = mg_handles_find(MG_HANDLE_REQUEST, MG_WORD(value));

    if (!pending || pending->handle.permanent)
        return NULL;
    if (!mg_handles_is_freed(&pending->handle))
        return pending;
    if (mg_call_has(call, MG_ROLE_REQUESTS))
        mg_objects_report_freed(&pending->handle, call->place,
                                mg_call_has(call, MG_ROLE_LENGTH) ? "requests" : "request");
    return NULL;
}

struct mg_pending *mg_pending_take(const struct mg_checked_call *call, MPI_Request value)
{
    MG_TABLES_LOCKED;
    struct mg_pending *pending = find_live(call, value);

    if (!pending || pending->is_taken)
        return NULL;
    pending->is_taken = true;
    return mg_handles_hold(pending);
}

void mg_pending_put_back(struct mg_pending *pending)
{
    MG_TABLES_LOCKED;

    if (pending)
        pending->is_taken = false;
    mg_handles_drop(pending);
}

void mg_pending_end_operation(struct mg_pending *pending, const MPI_Status *status, int result,
                              const struct mg_checked_call *call)
{
    struct mg_posting *posting = &pending->posting;
    uint64_t written_bytes = result == MPI_SUCCESS ? MG_ALL_BYTES : 0;

    /* Libraries differ in what the status of MPI_Isendrecv holds. */
    if (posting->to.comm || !status)
        mg_matching_abandon(posting->posted_receive);
    else
        mg_matching_complete(posting->posted_receive, status, result, call);
    posting->posted_receive = NULL;
    if (pending->is_receive && pending->loans && pending->loans->shadow)
        written_bytes = mg_received_bytes(status, result);
    MG_TABLES_LOCKED;

    /* A communicator that was never made need not be freed. */
    struct mg_handle *unmade = pending->duplicate && result != MPI_SUCCESS
                                   ? mg_handles_find(MG_HANDLE_COMM, MG_WORD(pending->duplicate))
                                   : NULL;

    if (unmade)
        unmade->permanent = true;
    mg_loans_end(pending->loans, written_bytes, call->place);
}

void mg_pending_complete(struct mg_pending *pending, const MPI_Status *status, int result,
                         const struct mg_checked_call *call)
{
    mg_pending_end_operation(pending, status, result, call);
    MG_TABLES_LOCKED;
    pending->is_active = pending->is_cancelled = false;
    if (pending->is_persistent)
        return;
    if (pending->handle.attached_at)
        unmark_tracked(pending);
    mg_handles_note_free(&pending->handle, call->place);
}

/* For the calls that allow no null request. */
static bool check_existing(struct mg_checked_call *call, const MPI_Request *request)
{
    if (!request)
        MG_INVALID(call, MG_USAGE_NULL_BUFFER, "passes a null pointer as its request");
    else if (mg_handles_is_null(MG_HANDLE_REQUEST, MG_WORD(*request)))
        MG_INVALID(call, MG_USAGE_NULL_HANDLE, "passes MPI_REQUEST_NULL as its request");
    else
        return true;
    return false;
}

static struct mg_pending *take_existing(struct mg_checked_call *call, const MPI_Request *request)
{
    return check_existing(call, request) ? mg_pending_take(call, *request) : NULL;
}

static bool check_startable(const struct mg_checked_call *call, const struct mg_pending *pending)
{
    if (pending->is_active)
        mg_fault_report(
            &(struct mg_fault){
                .check = MG_USAGE_REQUEST_STATE, .at = call->place, .other = pending->handle.made },
            "starts a request of %s, which is %s", mg_call_name(pending->handle.made.call),
            pending->is_persistent ? "still active" : "not persistent");
    return !pending->is_active;
}

static void check_loans(const struct mg_checked_call *call, struct mg_loans *loans)
{
    for (uint32_t i = 0; loans && i < loans->count; i++)
        mg_loans_check_use(&loans->items[i].region, loans->items[i].is_written, call->place);
    MG_TABLES_LOCKED;
    mg_loans_fill_shadow(loans);
}

static void activate(struct mg_pending *pending)
{
    MG_TABLES_LOCKED;

    pending->is_active = true;
    mg_loans_begin(pending->loans);
}

static int start_one(struct mg_checked_call *call, MPI_Request *request)
{
    struct mg_pending *pending = take_existing(call, request);
    struct mg_posting *posting =
        pending && check_startable(call, pending) ? &pending->posting : NULL;
    int result = MPI_SUCCESS;

    if (posting) {
        check_loans(call, pending->loans);
        if (pending->summands)
            mg_nan_check_start(pending->summands, pending->handle.made);
        mg_messages_announce(&posting->to, &posting->amount, pending->handle.made);
        posting->posted_receive =
            mg_matching_post(&posting->from, &posting->into, pending->handle.made);
        result = mg_messages_send_copy(
            posting, pending->loans ? &pending->loans->items->region : &(struct mg_region){ 0 },
            pending->handle.made);
    } else if (pending && pending->posting.copied_send) {
        /* MPI would not know that the request is active. */
        result = MPI_ERR_REQUEST;
        MG_REAL(Comm_call_errhandler)(pending->posting.to.comm->value, result);
    }
    MG_PASSED(call, REQUESTS) = MG_WORD(request);
    if (result == MPI_SUCCESS && !(posting && posting->copied_send))
        result = mg_call_forward(call);
    if (posting) {
        mg_messages_posted(&posting->to, result == MPI_SUCCESS);
        mg_matching_posted(posting->posted_receive);
        if (result == MPI_SUCCESS) {
            activate(pending);
        } else {
            mg_matching_withdraw(posting->posted_receive);
            posting->posted_receive = NULL;
        }
    }
    mg_pending_put_back(pending);
    return result;
}

/* MPI_Startall may take its requests in any order, so they are started one by one. */
int mg_pending_start(struct mg_checked_call *call)
{
    MPI_Request *requests = MG_ARG(call, REQUESTS, MPI_Request *);
    int count = mg_call_has(call, MG_ROLE_LENGTH) ? MG_ARG(call, LENGTH, int) : 1;
    int result = MPI_SUCCESS;

    if (count <= 0)
        return mg_call_forward(call);
    if (mg_call_has(call, MG_ROLE_LENGTH))
        MG_PASSED(call, LENGTH) = 1;
    for (int i = 0; i < count && result == MPI_SUCCESS; i++)
        result = start_one(call, requests ? &requests[i] : NULL);
    return result;
}

/* It is not marked as taken, since another thread may be waiting for it, or about to. */
static struct mg_pending *hold_for_cancel(struct mg_checked_call *call, const MPI_Request *request)
{
    if (!check_existing(call, request))
        return NULL;
    MG_TABLES_LOCKED;
    return mg_handles_hold(find_live(call, *request));
}

/* MPI decides at once whether a message to the rank itself is cancelled. For a message to another
   rank it may never decide, since it expects to have buffered the message. So that cancel fails,
   which MPI allows. */
static int cancel_copied_send(struct mg_pending *pending)
{
    const struct mg_envelope *to = &pending->posting.to;

    pending->is_cancelled = true;
    if (to->comm->is_inter || to->peer != to->comm->comm_rank || pending->is_taken)
        return MPI_SUCCESS;
    return MG_REAL(Cancel)(&pending->posting.copied_send->request);
}

int mg_pending_cancel(struct mg_checked_call *call)
{
    struct mg_pending *pending = hold_for_cancel(call, MG_ARG(call, REQUESTS, MPI_Request *));
    int result = pending && pending->posting.copied_send ? cancel_copied_send(pending)
                                                         : mg_call_forward(call);

    if (pending)
        mg_messages_retract(&pending->posting.to);
    MG_TABLES_LOCKED;
    if (pending && pending->is_receive && pending->loans)
        pending->loans->is_excused = true;
    mg_handles_drop(pending);
    return result;
}

/* The buffers of a freed request are not checked, since the program learns by other means when it
   may use them again. Returns whether the request must live on, for the sake of its shadow. */
static bool give_up_loans(const struct mg_checked_call *call, struct mg_pending *pending,
                          MPI_Request request)
{
    struct mg_loans *loans = pending->loans;
    MG_TABLES_LOCKED;
    bool is_under_way = loans && loans->is_active && !pending->is_one_sided;

    if (is_under_way && pending->is_receive && !loans->is_excused)
        mg_fault_report(
            &(struct mg_fault){
                .check = MG_USAGE_FREED_RECEIVE, .at = call->place, .other = pending->handle.made },
            "frees the request of an active %s", mg_call_name(pending->handle.made.call));
    pending->loans = NULL;
    if (is_under_way && loans->shadow && request != MPI_REQUEST_NULL &&
        mg_freed_receives_adopt(request, loans))
        return true;
    mg_loans_drop(loans);
    return false;
}

int mg_pending_free(struct mg_checked_call *call)
{
    MPI_Request *request = MG_ARG(call, REQUESTS, MPI_Request *);
    struct mg_pending *pending = take_existing(call, request);
    int result = MPI_SUCCESS;

    /* MPI may refuse to free that of a collective, and then the program can still wait for it. */
    bool may_be_refused =
        pending && mg_call_traits(pending->handle.made.call)->call_class == MG_CLASS_COLLECTIVE;

    if (pending && !may_be_refused &&
        (give_up_loans(call, pending, *request) ||
         (pending->posting.copied_send && !pending->is_persistent)))
        *request = MPI_REQUEST_NULL;
    else
        result = mg_call_forward(call);
    if (pending && result == MPI_SUCCESS) {
        if (may_be_refused)
            give_up_loans(call, pending, MPI_REQUEST_NULL);
        mg_copied_sends_let_go(pending->posting.copied_send);
        pending->posting.copied_send = NULL;
        mg_matching_abandon(pending->posting.posted_receive);
        pending->posting.posted_receive = NULL;
        pending->is_persistent = false;
        mg_pending_complete(pending, NULL, result, call);
    }
    mg_pending_put_back(pending);
    return result;
}

bool mg_pending_report_leak(const struct mg_pending *pending)
{
    if (pending->is_active && !pending->is_taken)
        MG_FAULT(MG_USAGE_REQUEST_LEAK, pending->handle.made,
                 "made a request that no Wait or Test had completed by MPI_Finalize");
    return pending->is_active;
}
