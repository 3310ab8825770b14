/* Keeps the set of active loans, and checks each when its operation completes. Application thread.
 */
#include "strict/tracking/loans.h"

#include "strict/checks/buffers.h"
#include "strict/checks/window_memory.h"
#include "strict/tracking/pending.h"
#include "strict/tracking/shadows.h"
#include "strict/tracking/sites.h"

#include <inttypes.h>
#include <stdatomic.h>

enum { MOST_LOANS_PER_CALL = 1024 };

/* Interleaved receives all overlap in their bounds, and comparing every pair would be quadratic. */
enum { MOST_COMPARISONS = 256 };

/* A shadow costs copies. So a line gets one for its first calls, and then for a sample. The period
   is prime, so that it does not keep step with a loop over neighbours. */
enum { FIRST_CALLS = 256, SAMPLE_PERIOD = 61, LARGE_BYTES = 60 << 10, FIRST_LARGE_CALLS = 8 };

struct search {
    const struct mg_region *region;
    struct mg_fault_place place;
    bool is_written, has_found;
    int comparisons;
};

_Atomic bool mg_loans_are_active;

static struct mg_span_node *active[2]; /* by `is_written` */

/* The blocks of a v form mostly follow each other. */
static bool extend(struct mg_loan *last, const struct mg_region *region, bool is_written)
{
    bool follows = last->is_written == is_written && last->region.type == region->type &&
                   last->region.address + (uint64_t)(last->region.count * region->type->extent) ==
                       region->address;

    last->region.count += follows ? region->count : 0;
    return follows;
}

static void add_buffer(struct mg_loans *loans, const struct mg_checked_call *call,
                       const struct mg_buffer *buffer)
{
    for (int32_t i = 0; i < mg_buffer_stretches(buffer) && loans->count < MOST_LOANS_PER_CALL;
         i++) {
        struct mg_region region = mg_buffer_stretch(call, buffer, i);
        struct mg_loan *loan = &loans->items[loans->count];

        if (!mg_region_has_data(&region))
            continue;
        mg_region_prepare(&region);
        if (i > 0 && loans->count > 0 && mg_region_is_dense(&region) &&
            region.type->extent == region.type->bytes &&
            extend(loan - 1, &region, buffer->is_written))
            continue;
        loan->region = region;
        loan->all = loans;
        loan->is_written = buffer->is_written;
        loans->count++;
        MG_TABLES_LOCKED;
        mg_handles_hold(region.type);
    }
}

static bool is_lent(const struct mg_buffer *buffer)
{
    return buffer->moves_data && !buffer->overruns && buffer->params->address != MG_ABSENT;
}

struct mg_loans *mg_loans_make(const struct mg_checked_call *call)
{
    const struct mg_buffer *end = call->buffers + call->prototype->buffer_count;
    size_t most = 0;

    for (const struct mg_buffer *buffer = call->buffers; buffer < end; buffer++)
        most += is_lent(buffer) ? (size_t)mg_buffer_stretches(buffer) : 0;
    struct mg_loans *loans =
        most ? mg_pool_alloc(sizeof *loans +
                             mg_clamp(most, 0, MOST_LOANS_PER_CALL) * sizeof *loans->items)
             : NULL;

    if (!loans)
        return NULL;
    loans->place = call->place;
    loans->shadow = NULL;
    loans->count = 0;
    loans->holds = 1;
    loans->is_active = loans->is_excused = false;
    for (const struct mg_buffer *buffer = call->buffers; buffer < end; buffer++)
        if (is_lent(buffer))
            add_buffer(loans, call, buffer);
    return loans;
}

/* Empty unless every written byte is known. */
static struct mg_bounds written_bounds(struct mg_loans *loans)
{
    struct mg_bounds all = MG_NOWHERE;
    struct mg_region_walk walk;

    for (struct mg_loan *loan = loans->items; loan < loans->items + loans->count; loan++) {
        if (loan->is_written &&
            (loans->count == MOST_LOANS_PER_CALL || !mg_region_walk_begin(&walk, &loan->region)))
            return MG_NOWHERE;
        if (loan->is_written)
            all = mg_bounds_join(all, mg_region_bounds(&loan->region));
    }
    return all;
}

/* The buffer that the call writes, if a shadow may stand for it. In place, MPI_Igather leaves
   the root's own block to the program. */
static const struct mg_buffer *find_output(const struct mg_checked_call *call)
{
    const struct mg_buffer *output = NULL;

    for (const struct mg_buffer *buffer = call->buffers;
         buffer < call->buffers + call->prototype->buffer_count; buffer++) {
        if (buffer->is_in_place && !mg_call_has(call, MG_ROLE_OP) &&
            call->traits->flow != MG_FLOW_AMONG_ALL)
            return NULL;
        if (buffer->is_written && is_lent(buffer) && buffer->region.address)
            output = buffer;
    }
    return output;
}

/* Other ranks may access a window's memory as soon as MPI has written it. A request that completes
   where no wrapper sees it would never get its data. */
void mg_loans_offer_shadow(struct mg_checked_call *call)
{
    struct mg_call_site *site = mg_sites_find(call->place.site);
    uint64_t calls = __atomic_load_n(&site->shadow_offers, __ATOMIC_RELAXED);

    __atomic_store_n(&site->shadow_offers, calls + 1, __ATOMIC_RELAXED);
    if (calls >= FIRST_CALLS && calls % SAMPLE_PERIOD != 0)
        return;
    const struct mg_buffer *output = find_output(call);

    if (!output || call->is_invalid || call->has_conflict ||
        mg_sites_silence(site, MG_USAGE_RECEIVE_BUFFER_CHANGED) || mg_sites_may_bypass() ||
        !(call->loans = mg_loans_make(call)))
        return;
    struct mg_bounds bounds = written_bounds(call->loans);
    bool may_be_large = calls < FIRST_LARGE_CALLS && !(call->number & MG_FORM_PERSISTENT);

    /* The request will need its state too. */
    mg_pool_free(mg_pool_alloc(sizeof(struct mg_pending)));
    MG_TABLES_LOCKED;

    if (bounds.start >= bounds.end || mg_tables_are_incomplete ||
        (!may_be_large && bounds.end - bounds.start > LARGE_BYTES) ||
        !mg_buffers_is_plain_memory(bounds) || mg_window_memory_overlaps(bounds) ||
        !(call->loans->shadow = mg_shadows_make(bounds)))
        return;
    call->words[output->params->address] =
        mg_shadows_translate(call->loans->shadow, output->region.address);
    mg_loans_fill_shadow(call->loans);
}

void mg_loans_fill_shadow(struct mg_loans *loans)
{
    if (loans && loans->shadow)
        for (struct mg_loan *loan = loans->items; loan < loans->items + loans->count; loan++)
            if (loan->is_written)
                mg_shadows_fill(loans->shadow, &loan->region);
}

static bool report_if_shared(const struct mg_span_node *node, void *context)
{
    const struct mg_loan *loan = (const struct mg_loan *)node;
    struct search *search = context;
    uint64_t shared = mg_region_find_overlap(search->region, &loan->region);
    bool both_write = search->is_written && loan->is_written;

    if (!shared)
        return ++search->comparisons == MOST_COMPARISONS;
    mg_fault_report(&(struct mg_fault){ .check = both_write ? MG_USAGE_OVERLAPPING_RECEIVES
                                                            : MG_USAGE_BUFFER_IN_USE,
                                        .at = search->place,
                                        .other = loan->all->place },
                    "%s memory that a pending %s %s, from byte %" PRIu64 " of its buffer",
                    search->is_written ? "receives into" : "sends from",
                    mg_call_name(loan->all->place.call),
                    both_write         ? "also writes"
                    : loan->is_written ? "has yet to write"
                                       : "may still read",
                    shared - mg_region_bounds(search->region).start);
    loan->all->is_excused |= search->is_written;
    return search->has_found = true;
}

MG_INLINE bool search_active(struct search *search,
                             bool (*accept)(const struct mg_span_node *node, void *context))
{
    struct mg_bounds bounds = mg_region_bounds(search->region);
    MG_TABLES_LOCKED;

    return mg_spans_search(active[true], bounds.start, bounds.end, accept, search) ||
           (search->is_written &&
            mg_spans_search(active[false], bounds.start, bounds.end, accept, search));
}

bool mg_loans_check_use(const struct mg_region *region, bool is_written,
                        struct mg_fault_place place)
{
    struct search search = { .region = region, .place = place, .is_written = is_written };

    if (search_active(&search, NULL) && !mg_tables_are_incomplete) {
        mg_region_prepare(region);
        search_active(&search, report_if_shared);
    }
    return !search.has_found;
}

void mg_loans_begin(struct mg_loans *loans)
{
    if (!loans || loans->is_active)
        return;
    loans->is_active = true;
    loans->is_excused = false;
    for (struct mg_loan *loan = loans->items; loan < loans->items + loans->count; loan++) {
        struct mg_bounds bounds = mg_region_bounds(&loan->region);

        loan->span.start = bounds.start;
        loan->span.end = bounds.end;
        loan->block_serial = mg_buffers_block_serial(bounds.start);
        loan->is_hashed =
            !loan->is_written &&
            !mg_sites_silence(mg_sites_find(loans->place.site), MG_USAGE_SEND_BUFFER_CHANGED) &&
            mg_buffers_can_read(&loan->region) && mg_region_hash(&loan->region, &loan->hash);
        active[loan->is_written] = mg_spans_add(active[loan->is_written], &loan->span);
    }
    atomic_store_explicit(&mg_loans_are_active, true, memory_order_relaxed);
}

/* A freed block may no longer be mapped. */
static bool is_freed(const struct mg_loan *loan)
{
    return loan->block_serial && mg_buffers_block_serial(loan->span.start) != loan->block_serial;
}

static MG_COLD void report_change(const struct mg_loan *loan, const char *change,
                                  struct mg_fault_place completed)
{
    mg_fault_report(&(struct mg_fault){ .check = loan->is_written ? MG_USAGE_RECEIVE_BUFFER_CHANGED
                                                                  : MG_USAGE_SEND_BUFFER_CHANGED,
                                        .at = loan->all->place,
                                        .other = completed },
                    "had its %s buffer of %s %s while the operation was pending",
                    loan->is_written ? "receive" : "send",
                    mg_amount_text(mg_region_amount(&loan->region)).text, change);
    loan->all->is_excused = true;
}

void mg_loans_verify(struct mg_loans *loans, struct mg_fault_place completed)
{
    uint64_t hash = 0;

    if (!loans || !loans->is_active)
        return;
    for (struct mg_loan *loan = loans->items; loan < loans->items + loans->count; loan++) {
        if (loans->is_excused)
            return;
        if (is_freed(loan))
            report_change(loan, "freed", completed);
        else if (loan->is_hashed && mg_region_hash(&loan->region, &hash) && hash != loan->hash)
            report_change(loan, "changed", completed);
        loan->is_hashed = false;
    }
}

void mg_loans_deliver(struct mg_loans *loans, uint64_t written_bytes)
{
    for (struct mg_loan *loan = loans->items; loan < loans->items + loans->count; loan++)
        if (loan->is_written && !is_freed(loan))
            mg_shadows_deliver(loans->shadow, &loan->region, written_bytes);
}

void mg_loans_end(struct mg_loans *loans, uint64_t written_bytes, struct mg_fault_place completed)
{
    if (!loans || !loans->is_active)
        return;
    mg_loans_verify(loans, completed);
    if (loans->shadow) {
        for (struct mg_loan *loan = loans->items; loan < loans->items + loans->count; loan++)
            if (loan->is_written && !loans->is_excused &&
                mg_shadows_find_change(loans->shadow, &loan->region, written_bytes))
                report_change(loan, "changed", completed);
        mg_loans_deliver(loans, written_bytes);
    }
    mg_loans_abandon(loans);
}

void mg_loans_abandon(struct mg_loans *loans)
{
    if (!loans || !loans->is_active)
        return;
    loans->is_active = false;
    for (struct mg_loan *loan = loans->items; loan < loans->items + loans->count; loan++)
        active[loan->is_written] = mg_spans_remove(active[loan->is_written], &loan->span);
    atomic_store_explicit(&mg_loans_are_active, active[false] || active[true],
                          memory_order_relaxed);
}

/* MPI may still write the shadow of an operation that has not ended, so that stays. */
void mg_loans_drop(struct mg_loans *loans)
{
    if (!loans || --loans->holds > 0)
        return;
    if (loans->shadow && !loans->is_active)
        mg_shadows_free(loans->shadow);
    mg_loans_abandon(loans);
    for (struct mg_loan *loan = loans->items; loan < loans->items + loans->count; loan++)
        mg_handles_drop(loan->region.type);
    mg_pool_free(loans);
}
