/* The target's side: keeps the latest announced accesses, and compares each new one with those of
   its epoch. An access that is forgotten can only hide a conflict. Application thread. */
#include "strict/checks/conflicts.h"

#include "calls/predefined.h"
#include "strict/tracking/sites.h"

#include <inttypes.h>
#include <stdio.h>

enum { KEPT_ACCESSES = 8192, KEPT_STARTS = 4096, MOST_COMPARISONS = 256, BLAMED_RANKS = 8 };

struct kept {
    struct mg_span_node span;
    struct mg_rma_access access; /* its site is portable */
    uint64_t epoch;
};

struct search {
    const struct kept *latest;
    int comparisons;
};

static struct kept *kept;
static uint64_t kept_count;
static struct mg_span_node *root;

static struct {
    uint64_t origins_epoch, own_epoch;
} * starts;

static bool writes(const struct mg_rma_access *access)
{
    return access->kind == MG_RMA_WRITE ||
           (access->kind == MG_RMA_ATOMIC && access->reduction != MG_REDUCTION_NO_OP);
}

static bool have_same_elements(const struct mg_rma_access *a, const struct mg_rma_access *b)
{
    uint32_t bytes = mg_unit_bytes(a->unit);

    return a->unit == b->unit && (bytes == 0 || a->bytes.start % bytes == b->bytes.start % bytes);
}

/* One origin's atomic calls are ordered. Different origins' are atomic only with the same
   reduction, though libraries allow more, and locks that are built of such calls rely on that. Two
   buffers at the origin are left to the checks of pending buffers. */
bool mg_conflicts_between(const struct mg_rma_access *a, const struct mg_rma_access *b,
                          unsigned *fault_flags)
{
    *fault_flags = 0;
    if ((!writes(a) && !writes(b)) || a->flags & b->flags & MG_RMA_AT_ORIGIN)
        return false;
    if (a->kind != MG_RMA_ATOMIC || b->kind != MG_RMA_ATOMIC || !have_same_elements(a, b))
        return true;
    *fault_flags = MG_USAGE_TOLERATED;
    return a->origin_world_rank != b->origin_world_rank && !(a->flags & MG_RMA_LOCKED) &&
           writes(a) && writes(b) && a->reduction && b->reduction && a->reduction != b->reduction;
}

struct deed {
    char text[64];
};

static struct deed describe(const struct mg_rma_access *access, const struct mg_rma_access *other)
{
    struct deed deed = { "" };
    const char *type = mg_basic_type_name(access->basic_type);

    if (access->kind == MG_RMA_ATOMIC && other->kind == MG_RMA_ATOMIC)
        (void)snprintf(deed.text, sizeof deed.text, " with %s",
                       have_same_elements(access, other) ? mg_reduction_name(access->reduction)
                       : type                            ? type
                                                         : "a pair type");
    return deed;
}

void mg_conflicts_report(struct mg_fault *fault, const struct mg_rma_access *a,
                         const struct mg_rma_access *b, int32_t target_world_rank)
{
    uint64_t start = a->bytes.start > b->bytes.start ? a->bytes.start : b->bytes.start;
    uint64_t end = a->bytes.end < b->bytes.end ? a->bytes.end : b->bytes.end;

    fault->check = MG_USAGE_ACCESS_CONFLICT;
    mg_fault_report(fault,
                    "%s bytes %" PRIu64 " to %" PRIu64 " of rank %" PRId32
                    "'s window%s, and %s on rank %" PRId32
                    " %s them%s with no synchronisation in between",
                    writes(a) ? "writes" : "reads", start, end - 1, target_world_rank,
                    describe(a, b).text, mg_call_name(b->place.call), b->origin_world_rank,
                    writes(b) ? "writes" : "reads", describe(b, a).text);
}

static struct mg_fault fault_between(const struct mg_rma_access *a, const struct mg_rma_access *b,
                                     bool for_second)
{
    int32_t world_rank = (for_second ? b : a)->origin_world_rank;

    return (struct mg_fault){ .at = { mg_sites_localise(a->place.site), a->place.call },
                              .other = { mg_sites_localise(b->place.site), b->place.call },
                              .silenced_by_peer =
                                  mg_sites_silenced_by_peer(a->place.site | b->place.site),
                              .flags = for_second ? MG_USAGE_SECOND_PEER : MG_USAGE_AT_PEER,
                              .has_peer = true,
                              .peer_world_rank = world_rank,
                              .variant = (uint64_t)(world_rank % BLAMED_RANKS) * 2 + for_second };
}

static void report_assertion(struct mg_fault *fault, const struct mg_rma_access *a,
                             const struct mg_rma_access *b)
{
    fault->check = MG_USAGE_FALSE_ASSERTION;
    if (a->kind == MG_RMA_NO_PUT)
        mg_fault_report(fault,
                        "asserts MPI_MODE_NOPUT, but %s on rank %" PRId32
                        " writes the window in that epoch",
                        mg_call_name(b->place.call), b->origin_world_rank);
    else
        mg_fault_report(fault,
                        "asserts %s, but rank %" PRId32 " does not; all members must, or none",
                        a->reduction & ~b->reduction & MG_ASSERTS_NO_PRECEDE ? "MPI_MODE_NOPRECEDE"
                                                                             : "MPI_MODE_NOSUCCEED",
                        b->origin_world_rank);
}

/* The fault is that of two other ranks, and each gets an entry. */
static MG_COLD void report_pair(const struct mg_rma_access *a, const struct mg_rma_access *b,
                                unsigned flags)
{
    for (int for_second = 0; for_second < 2; for_second++) {
        struct mg_fault fault = fault_between(a, b, for_second);

        fault.flags |= flags;
        if (a->kind >= MG_RMA_NO_PUT)
            report_assertion(&fault, a, b);
        else
            mg_conflicts_report(&fault, a, b, mg_announcements.world_rank);
    }
}

static bool may_precede(const struct mg_rma_access *a, const struct mg_rma_access *b)
{
    return a->flags & MG_RMA_HAS_TOLD && b->flags & MG_RMA_HAS_HEARD;
}

/* The one that a finding is about: an assertion, or else always the same line of the two. */
static bool comes_first(const struct mg_rma_access *a, const struct mg_rma_access *b)
{
    if (a->kind == MG_RMA_ASSERTIONS)
        return a->reduction & ~b->reduction;
    if (a->kind == MG_RMA_NO_PUT || b->kind == MG_RMA_NO_PUT)
        return a->kind == MG_RMA_NO_PUT;
    return a->place.site != b->place.site ? a->place.site > b->place.site
                                          : a->origin_world_rank < b->origin_world_rank;
}

static bool compare(const struct mg_span_node *node, void *context)
{
    const struct kept *earlier = (const struct kept *)node;
    struct search *search = context;
    const struct mg_rma_access *a = &earlier->access, *b = &search->latest->access;
    unsigned flags = 0;

    if (earlier->epoch != search->latest->epoch)
        return false;
    if (!comes_first(a, b)) {
        a = b;
        b = &earlier->access;
    }
    bool is_fault = a->kind == MG_RMA_ASSERTIONS ? a->reduction != b->reduction
                    : a->kind == MG_RMA_NO_PUT
                        ? writes(b) && !(b->flags & MG_RMA_AT_ORIGIN)
                        : a->origin_world_rank != b->origin_world_rank && !may_precede(a, b) &&
                              !may_precede(b, a) && mg_conflicts_between(a, b, &flags);

    if (is_fault)
        report_pair(a, b, flags);
    return is_fault || ++search->comparisons == MOST_COMPARISONS;
}

void mg_conflicts_announce(const struct mg_rma_access *access, uint64_t epoch,
                           int32_t target_world_rank)
{
    mg_announcements_queue(
        target_world_rank,
        &(struct mg_announcement){
            .kind = MG_ANNOUNCEMENT_ACCESS,
            .comm_id = epoch,
            .site = mg_sites_find(access->place.site)->portable,
            .call = (uint16_t)access->place.call,
            .world_rank = access->origin_world_rank,
            .amount = { .signature = access->unit, .basic_type = access->basic_type },
            .step = access->kind,
            .reduction = access->reduction,
            .flags = access->flags,
            .has_balances = true,
            .size_balance = access->bytes.start,
            .type_balance = access->bytes.end });
}

void mg_conflicts_expect(uint64_t origins_epoch, uint64_t own_epoch)
{
    if (!starts && !(starts = mg_tables_alloc(KEPT_STARTS * sizeof *starts)))
        return;
    starts[origins_epoch % KEPT_STARTS].origins_epoch = origins_epoch;
    starts[origins_epoch % KEPT_STARTS].own_epoch = own_epoch;
}

void mg_conflicts_take_announcement(const struct mg_announcement *announcement)
{
    uint64_t epoch = announcement->comm_id;

    if (announcement->flags & MG_RMA_STARTED) {
        if (!starts || starts[epoch % KEPT_STARTS].origins_epoch != epoch)
            return;
        epoch = starts[epoch % KEPT_STARTS].own_epoch;
    }
    if (!kept && !(kept = mg_pool_alloc(KEPT_ACCESSES * sizeof *kept)))
        return;
    struct kept *latest = &kept[kept_count % KEPT_ACCESSES];

    if (kept_count++ >= KEPT_ACCESSES)
        root = mg_spans_remove(root, &latest->span);
    latest->epoch = epoch;
    latest->access =
        (struct mg_rma_access){ .bytes = { announcement->size_balance, announcement->type_balance },
                                .place = { announcement->site, announcement->call },
                                .origin_world_rank = announcement->world_rank,
                                .unit = announcement->amount.signature,
                                .kind = announcement->step,
                                .flags = announcement->flags,
                                .reduction = announcement->reduction,
                                .basic_type = announcement->amount.basic_type };
    latest->span = mg_conflicts_span(latest->access.bytes, epoch);
    mg_spans_search(root, latest->span.start, latest->span.end, compare,
                    &(struct search){ .latest = latest });
    root = mg_spans_add(root, &latest->span);
}
