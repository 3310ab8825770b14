/* Keeps each window's pending accesses and loans. Application thread.

   Under shared locks, accesses of different origins conflict unless one is completed before the
   other is made, which the second origin must somehow learn. So each is announced at the window's
   next barrier, with whether a message could have come before it or gone out after it. An origin
   may also tell others by writing a flag in a window. So a write makes it forget the accesses that
   it has completed. */
#include "strict/tracking/accesses.h"

#include "calls/predefined.h"
#include "strict/checks/conflicts.h"
#include "strict/tracking/contacts.h"
#include "strict/tracking/pending.h"

/* Further accesses are compared with these, but are not kept. */
enum {
    MOST_PENDING = 1024,
    MOST_COMPLETED = 256,
    MOST_PIECES_PER_CALL = 256,
    MOST_COMPARISONS = 256
};

struct mg_own_access {
    struct mg_span_node span;
    TAILQ_ENTRY(mg_own_access) link;
    struct mg_rma_access access;
    struct mg_window *window;
    uint64_t serial;
    uint64_t completed_at; /* by mg_contacts_messages; if a request ends it, when it was made */
    int target;
    enum mg_epoch epoch;
    bool fetches; /* it has a result, so it is over when that has come */
};

struct search {
    const struct mg_own_access *latest;
    bool is_known, is_reported;
    int comparisons;
};

static struct mg_own_accesses completed = TAILQ_HEAD_INITIALIZER(completed);
static uint32_t completed_count;
static uint64_t serials;

static int32_t target_world_rank(const struct mg_own_access *own)
{
    return mg_communicator_world_rank(own->window->comm, own->target);
}

static void forget_completed(struct mg_own_access *own)
{
    TAILQ_REMOVE(&completed, own, link);
    completed_count--;
    mg_pool_free(own);
}

static void complete(struct mg_own_access *own)
{
    struct mg_window *window = own->window;

    window->access_spans = mg_spans_remove(window->access_spans, &own->span);
    TAILQ_REMOVE(&window->accesses, own, link);
    window->access_count--;
    if (own->epoch != MG_EPOCH_SHARED || completed_count == MOST_COMPLETED) {
        mg_pool_free(own);
        return;
    }
    own->completed_at = own->completed_at ? own->completed_at : mg_contacts_messages();
    TAILQ_INSERT_TAIL(&completed, own, link);
    completed_count++;
}

static bool compare(const struct mg_span_node *node, void *context)
{
    const struct mg_own_access *earlier = (const struct mg_own_access *)node;
    struct search *search = context;
    const struct mg_rma_access *a = &search->latest->access, *b = &earlier->access;
    struct mg_fault fault = { .at = a->place, .other = b->place };

    if (earlier->target != search->latest->target || earlier->serial == search->latest->serial)
        return false;
    if (mg_conflicts_between(a, b, &fault.flags) && !search->is_reported) {
        mg_conflicts_report(&fault, a, b, target_world_rank(earlier));
        search->is_reported = true;
    }
    search->is_known = a->place.site == b->place.site && a->reduction == b->reduction &&
                       a->kind == b->kind && a->bytes.start == b->bytes.start &&
                       a->bytes.end == b->bytes.end;
    return search->is_known || ++search->comparisons == MOST_COMPARISONS;
}

/* Elements in a row from one line become one access. */
static bool extend_last(struct mg_window *window, const struct mg_own_access *own)
{
    struct mg_own_access *last = TAILQ_LAST(&window->accesses, mg_own_accesses);

    if (!last || last->span.end != own->span.start || last->target != own->target ||
        last->access.place.site != own->access.place.site ||
        last->access.unit != own->access.unit || last->access.reduction != own->access.reduction ||
        last->access.flags != own->access.flags || last->access.kind != own->access.kind ||
        own->completed_at || mg_contacts_are_unknown)
        return false;
    window->access_spans = mg_spans_remove(window->access_spans, &last->span);
    last->span.end = own->span.end;
    last->access.bytes.end = own->access.bytes.end;
    window->access_spans = mg_spans_add(window->access_spans, &last->span);
    return true;
}

static void keep(const struct mg_own_access *own)
{
    struct mg_window *window = own->window;

    if (extend_last(window, own) || window->access_count == MOST_PENDING)
        return;
    struct mg_own_access *copy = mg_pool_alloc(sizeof *copy);

    if (!copy)
        return;
    *copy = *own;
    window->access_spans = mg_spans_add(window->access_spans, &copy->span);
    TAILQ_INSERT_TAIL(&window->accesses, copy, link);
    window->access_count++;
}

static struct mg_own_access describe(const struct mg_checked_call *call, int target,
                                     enum mg_epoch epoch, const struct mg_region *far_end)
{
    bool is_atomic = mg_call_has(call, MG_ROLE_OP) || call->family == MG_CALL_Compare_and_swap;
    bool fetches = mg_call_has(call, MG_ROLE_RECVBUF);
    unsigned flags = epoch == MG_EPOCH_START ? MG_RMA_STARTED : 0;

    if (epoch == MG_EPOCH_SHARED)
        flags = MG_RMA_LOCKED |
                (mg_contacts_heard() != call->window->heard_at_barrier ? MG_RMA_HAS_HEARD : 0);
    return (struct mg_own_access){
        .access = { .place = call->place,
                    .origin_world_rank =
                        mg_communicator_world_rank(call->comm, call->comm->comm_rank),
                    .kind = is_atomic ? MG_RMA_ATOMIC
                            : fetches ? MG_RMA_READ
                                      : MG_RMA_WRITE,
                    .flags = (uint8_t)flags,
                    .reduction = call->reduction,
                    .unit = far_end->type->signature.unit,
                    .basic_type = far_end->type->signature.basic_type },
        .window = call->window,
        .target = target,
        .epoch = epoch,
        .fetches = fetches,
        .completed_at = fetches && !mg_call_is_blocking(call) ? mg_contacts_messages() : 0,
    };
}

/* Atomic calls of one origin are ordered, so the result of one shows that earlier ones are over. */
static void complete_matching(struct mg_window *window, const struct mg_completion *completion)
{
    bool has_atomic_result = false;

    for (struct mg_own_access *own = TAILQ_LAST(&window->accesses, mg_own_accesses), *before; own;
         own = before) {
        bool is_atomic = own->access.kind == MG_RMA_ATOMIC;

        before = TAILQ_PREV(own, mg_own_accesses, link);
        if (own->serial > completion->serial ||
            (completion->target >= 0 && own->target != completion->target))
            continue;
        has_atomic_result |= is_atomic && own->fetches;
        if (!completion->is_local || own->fetches || (is_atomic && has_atomic_result))
            complete(own);
    }
}

static void add(struct mg_own_access *own, const struct mg_region *far_end)
{
    struct search search = { .latest = own };
    struct mg_region_walk walk;
    MG_TABLES_LOCKED;

    own->serial = ++serials;
    while (own->access.kind != MG_RMA_READ && own->access.reduction != MG_REDUCTION_NO_OP &&
           !TAILQ_EMPTY(&completed))
        forget_completed(TAILQ_FIRST(&completed));
    if (!mg_region_walk_begin(&walk, far_end))
        return;
    for (int i = 0;
         i < MOST_PIECES_PER_CALL && mg_region_walk_step(&walk, &own->access.bytes) &&
         own->access.bytes.start < own->access.bytes.end && own->access.bytes.end <= MG_RMA_LIMIT;
         i++) {
        own->span = mg_conflicts_span(own->access.bytes, (uint64_t)own->target);
        search.is_known = false;
        search.comparisons = 0;
        mg_spans_search(own->window->access_spans, own->span.start, own->span.end, compare,
                        &search);
        if (!search.is_known)
            keep(own);
    }
}

/* A buffer that lies in the rank's own window is an access to that window too. Only a fence
   completes both ends at once. */
static void add_own_end(const struct mg_checked_call *call, const struct mg_own_access *far)
{
    struct mg_bounds memory = call->window->memory;

    for (unsigned i = 0; i < call->prototype->buffer_count; i++) {
        const struct mg_buffer *buffer = &call->buffers[i];
        struct mg_region region = buffer->region;

        if (buffer->params->address == MG_ABSENT || !buffer->moves_data ||
            !mg_region_has_data(&region) || mg_region_bounds(&region).start < memory.start ||
            mg_region_bounds(&region).end > memory.end)
            continue;
        struct mg_own_access own = *far;

        own.target = call->comm->comm_rank;
        own.access.kind = buffer->is_written ? MG_RMA_WRITE : MG_RMA_READ;
        own.access.flags = MG_RMA_AT_ORIGIN;
        own.access.reduction = MG_REDUCTION_NONE;
        region.address -= memory.start;
        mg_region_prepare(&region);
        add(&own, &region);
    }
}

static void drop_loans(struct mg_window *window, struct mg_loans *loans)
{
    TAILQ_REMOVE(&window->loans, loans, link);
    window->loan_count--;
    mg_loans_drop(loans);
}

/* Under the lock. Drops the loans that their requests have ended. A call with a result is then over
   at its target too. */
static void catch_up_with_requests(struct mg_window *window)
{
    if (!window->has_requests)
        return;
    for (struct mg_loans *loans = TAILQ_FIRST(&window->loans), *next; loans; loans = next) {
        next = TAILQ_NEXT(loans, link);
        if (loans->is_active)
            continue;
        if (loans->count > 0 && loans->items[loans->count - 1].is_written)
            complete_matching(window,
                              &(struct mg_completion){ loans->target, true, loans->serial });
        drop_loans(window, loans);
    }
    window->has_requests = !TAILQ_EMPTY(&window->loans);
}

static bool has_room_for_loans(struct mg_window *window)
{
    MG_TABLES_LOCKED;

    catch_up_with_requests(window);
    return window->loan_count < MOST_PENDING;
}

static bool lend(struct mg_checked_call *call, int target)
{
    struct mg_loans *loans = call->loans = call->loans ? call->loans : mg_loans_make(call);
    MG_TABLES_LOCKED;

    if (!loans)
        return false;
    loans->target = target;
    loans->serial = ++serials;
    loans->holds++;
    mg_loans_begin(loans);
    TAILQ_INSERT_TAIL(&call->window->loans, loans, link);
    call->window->loan_count++;
    call->window->has_requests |= !mg_call_is_blocking(call);
    return true;
}

int mg_accesses_run(struct mg_checked_call *call, int target, enum mg_epoch epoch,
                    const struct mg_region *far_end)
{
    bool is_followed = epoch != MG_EPOCH_NONE && !call->is_invalid && mg_region_has_data(far_end);
    bool lends = is_followed && has_room_for_loans(call->window);

    if (lends && mg_call_has(call, MG_ROLE_RECVBUF))
        mg_loans_offer_shadow(call);
    int result = mg_call_forward(call);

    if (result != MPI_SUCCESS)
        return result;
    mg_contacts.one_sided++;
    if (is_followed) {
        struct mg_own_access own = describe(call, target, epoch, far_end);

        mg_region_prepare(far_end);
        add(&own, far_end);
        if (epoch == MG_EPOCH_FENCE)
            add_own_end(call, &own);
    }
    mg_contacts.fetches += mg_call_has(call, MG_ROLE_RECVBUF);

    /* Without loans, nothing shows when a request ends the call. So it counts as over at once. */
    if (!(lends && lend(call, target)) && !mg_call_is_blocking(call) &&
        mg_call_has(call, MG_ROLE_RECVBUF)) {
        MG_TABLES_LOCKED;
        complete_matching(call->window, &(struct mg_completion){ target, true, serials });
    }
    if (!mg_call_is_blocking(call))
        mg_pending_adopt(call, &(struct mg_posting){ 0 });
    return result;
}

static bool is_completed_by(const struct mg_loans *loans, const struct mg_completion *completion)
{
    return loans->serial <= completion->serial &&
           (completion->target < 0 || loans->target == completion->target);
}

static void announce_active(struct mg_window *window, enum mg_epoch epoch)
{
    const struct mg_own_access *own;

    TAILQ_FOREACH(own, &window->accesses, link)
    {
        if (own->epoch == epoch)
            mg_conflicts_announce(&own->access,
                                  epoch == MG_EPOCH_FENCE
                                      ? mg_epoch_id(window, epoch, window->fences)
                                      : mg_epoch_id_of_start(window, window->comm->comm_rank,
                                                             window->members[own->target].starts),
                                  target_world_rank(own));
    }
}

/* Buffers are verified before the call, because afterwards the next epoch may write those that lie
   in a window. */
void mg_accesses_prepare(const struct mg_checked_call *call, struct mg_completion *completion)
{
    struct mg_window *window = call->window;
    struct mg_loans *loans;
    MG_TABLES_LOCKED;

    catch_up_with_requests(window);
    completion->serial = serials;
    TAILQ_FOREACH(loans, &window->loans, link)
    {
        if (is_completed_by(loans, completion))
            mg_loans_verify(loans, call->place);
    }
    if (window->id && call->family == MG_CALL_Win_fence)
        announce_active(window, MG_EPOCH_FENCE);
}

/* After MPI_Win_complete, the target has most likely posted, and can translate the epoch. */
void mg_accesses_complete(const struct mg_checked_call *call,
                          const struct mg_completion *completion)
{
    struct mg_window *window = call->window;
    MG_TABLES_LOCKED;

    for (struct mg_loans *loans = TAILQ_FIRST(&window->loans), *next; loans; loans = next) {
        next = TAILQ_NEXT(loans, link);
        if (is_completed_by(loans, completion)) {
            mg_loans_end(loans, MG_ALL_BYTES, call->place);
            drop_loans(window, loans);
        }
    }
    if (window->id && call->family == MG_CALL_Win_complete && !window->has_lost_count)
        announce_active(window, MG_EPOCH_START);
    complete_matching(window, completion);
}

/* An access that is still pending goes on into the next epoch, and is the first thing there. */
void mg_accesses_announce_locked(struct mg_window *window)
{
    uint64_t epoch = mg_epoch_id(window, MG_EPOCH_SHARED, window->barriers++);
    bool can_tell = window->id && !window->has_missed_barrier && !mg_contacts_are_unknown;
    struct mg_own_access *own;

    catch_up_with_requests(window);
    TAILQ_FOREACH(own, &window->accesses, link)
    {
        if (own->epoch == MG_EPOCH_SHARED && can_tell)
            mg_conflicts_announce(&own->access, epoch, target_world_rank(own));
        own->access.flags &= (uint8_t)~MG_RMA_HAS_HEARD;
    }
    own = TAILQ_FIRST(&completed);
    for (struct mg_own_access *next; own; own = next) {
        next = TAILQ_NEXT(own, link);
        if (own->window != window)
            continue;

        /* The barrier itself has been counted already. */
        own->access.flags |= own->completed_at + 1 != mg_contacts_messages() ? MG_RMA_HAS_TOLD : 0;
        if (can_tell)
            mg_conflicts_announce(&own->access, epoch, target_world_rank(own));
        forget_completed(own);
    }
}

void mg_accesses_forget(struct mg_window *window)
{
    complete_matching(window, &(struct mg_completion){ -1, false, UINT64_MAX });
    window->id = 0;
    mg_accesses_announce_locked(window);
    while (!TAILQ_EMPTY(&window->loans)) {
        TAILQ_FIRST(&window->loans)->is_excused = true;
        mg_loans_end(TAILQ_FIRST(&window->loans), 0, window->handle.freed);
        drop_loans(window, TAILQ_FIRST(&window->loans));
    }
}
