/* Aliased, overlapping, overrun and changed buffers. Application thread. */
#include "strict/checks/buffers.h"

#include "malloc_guard/malloc_guard.h"

#include <inttypes.h>
#include <link.h>
#include <string.h>
#include <sys/auxv.h>

/* Interleaved receives all overlap in their bounds, and comparing every pair would be quadratic. */
enum { MOST_COMPARISONS = 256 };

enum { SURELY_STACK_BYTES = 1 << 20, HEAP_GAP_BYTES = 4096 };

#define NOWHERE ((struct mg_bounds){ UINT64_MAX, 0 })

struct search {
    const struct mg_region *region;
    struct mg_fault_place place;
    int comparisons;
};

static struct mg_span_node *claims;
static bool has_devices;

/* The program's static data and the top of the main stack. Addresses in them need no look-up in the
   allocator's guard, which takes a lock. */
static struct mg_bounds off_heap[2];

static int is_device_library(struct dl_phdr_info *module, size_t bytes, void *context)
{
    static const char *const names[] = { "/libcuda.", "/libamdhip64.", "/libhsa-runtime64.",
                                         "/libze_loader." };

    (void)bytes, (void)context;
    for (size_t i = 0; i < MG_LENGTH(names); i++)
        if (strstr(module->dlpi_name, names[i]))
            return true;
    return false;
}

/* The program comes first among the modules, and its data last among its segments. */
static int note_static_data(struct dl_phdr_info *module, size_t bytes, void *context)
{
    (void)bytes;
    for (unsigned i = 0; i < module->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &module->dlpi_phdr[i];
        uint64_t start = module->dlpi_addr + segment->p_vaddr;

        if (segment->p_type == PT_LOAD)
            *(struct mg_bounds *)context = (struct mg_bounds){ start, start + segment->p_memsz };
    }
    return true;
}

void mg_buffers_survey_memory(void)
{
    /* The kernel puts these bytes above the first frame. */
    uint64_t stack_top = getauxval(AT_RANDOM);

    dl_iterate_phdr(note_static_data, &off_heap[0]);
    off_heap[1] = (struct mg_bounds){ stack_top - SURELY_STACK_BYTES, stack_top };
    has_devices = dl_iterate_phdr(is_device_library, NULL);
}

MG_INLINE bool may_be_on_heap(uint64_t address)
{
    return (address < off_heap[0].start || address >= off_heap[0].end) &&
           (address < off_heap[1].start || address >= off_heap[1].end);
}

static bool find_block(const struct mg_region *region, struct mg_heap_block *block)
{
    uint64_t start = mg_region_bounds(region).start;

    return may_be_on_heap(start) && mg_malloc_find_block((const void *)start, block);
}

bool mg_buffers_can_read(const struct mg_region *region)
{
    struct mg_heap_block block;

    return !has_devices || (find_block(region, &block) &&
                            mg_region_bounds(region).end <= block.start + block.bytes);
}

/* An irregular type may lead from one block into another, unless one item of it stays inside. */
static bool overruns(const struct mg_region *region, const struct mg_heap_block *block)
{
    struct mg_region first = { region->address, 1, region->type };
    uint64_t end = block->start + block->bytes;

    return mg_region_bounds(region).end > end &&
           (!region->type->irregular || mg_region_is_dense(region) ||
            mg_region_bounds(&first).end <= end);
}

/* A displacement may lead from the buffer's heap block into another variable, but not into the gap
   just after the block. The w forms are not checked, since their displacements often lead
   elsewhere. */
static bool find_block_left_behind(const struct mg_buffer *buffer, const struct mg_region *region,
                                   struct mg_heap_block *block)
{
    return buffer->is_split && buffer->params->types == MG_ABSENT &&
           mg_malloc_find_block((const void *)buffer->region.address, block) &&
           mg_region_bounds(region).start - (block->start + block->bytes) < HEAP_GAP_BYTES;
}

/* Returns false, after reporting it, if the region overruns its heap block. */
static MG_NOINLINE bool check_heap_block(struct mg_checked_call *call,
                                         const struct mg_buffer *buffer,
                                         const struct mg_region *region)
{
    struct mg_heap_block block;

    if (find_block(region, &block) ? !overruns(region, &block)
                                   : !find_block_left_behind(buffer, region, &block))
        return true;
    struct mg_bounds bounds = mg_region_bounds(region);

    mg_fault_report(
        &(struct mg_fault){
            .check = MG_USAGE_BUFFER_OVERRUN, .at = call->place, .other = { block.site, 0 } },
        "%s %s in '%s', which ends %" PRIu64 " bytes past a heap block of %zu bytes",
        buffer->is_written ? "may write" : "reads", mg_amount_text(mg_region_amount(region)).text,
        mg_call_param_name(call, buffer->params->address), bounds.end - block.start - block.bytes,
        block.bytes);
    return false;
}

static bool report_if_shared(const struct mg_span_node *node, void *context)
{
    const struct mg_claim *claim = (const struct mg_claim *)node;
    struct search *search = context;
    uint64_t shared = mg_region_find_overlap(search->region, &claim->region);

    if (shared)
        mg_fault_report(&(struct mg_fault){ .check = MG_USAGE_OVERLAPPING_RECEIVES,
                                            .at = search->place,
                                            .other = claim->place },
                        "receives into memory that a pending %s also writes, from byte %" PRIu64
                        " of its buffer",
                        mg_call_name(claim->place.call),
                        shared - mg_region_bounds(search->region).start);
    return shared || ++search->comparisons == MOST_COMPARISONS;
}

static bool accept_any(const struct mg_span_node *node, void *context)
{
    (void)node, (void)context;
    return true;
}

static bool search_claims(struct search *search,
                          bool (*accept)(const struct mg_span_node *node, void *context))
{
    struct mg_bounds bounds = mg_region_bounds(search->region);
    MG_TABLES_LOCKED;

    return mg_spans_search(claims, bounds.start, bounds.end, accept, search);
}

void mg_buffers_check_unclaimed(const struct mg_region *region, struct mg_fault_place place)
{
    struct search search = { region, place, 0 };

    if (!mg_tables_are_incomplete && search_claims(&search, accept_any)) {
        mg_region_prepare(region);
        search_claims(&search, report_if_shared);
    }
}

/* A split buffer has one stretch of memory for each block. Any other buffer is a single stretch. */
static int32_t count_stretches(const struct mg_buffer *buffer)
{
    return buffer->is_split ? buffer->blocks : 1;
}

static struct mg_region stretch_at(const struct mg_checked_call *call,
                                   const struct mg_buffer *buffer, int32_t index)
{
    return buffer->is_split ? mg_buffer_block(call, buffer, index) : mg_buffer_whole(buffer);
}

static bool share_bytes(const struct mg_region *a, const struct mg_region *b)
{
    if (!mg_region_has_data(a) || !mg_region_has_data(b))
        return false;
    struct mg_bounds of_a = mg_region_bounds(a), of_b = mg_region_bounds(b);

    if (MG_LIKELY(of_a.end <= of_b.start || of_b.end <= of_a.start))
        return false;
    mg_region_prepare(a);
    mg_region_prepare(b);
    MG_TABLES_LOCKED;
    return mg_region_find_overlap(a, b) != 0;
}

/* Where both are split, only the blocks of the same peer are compared, to keep it linear. */
static MG_NOINLINE void check_aliasing(struct mg_checked_call *call, const struct mg_buffer *read,
                                       const struct mg_buffer *written)
{
    int32_t reads = count_stretches(read), writes = count_stretches(written);

    for (int32_t i = 0; i < reads || i < writes; i++) {
        struct mg_region from = stretch_at(call, read, i < reads ? i : reads - 1);
        struct mg_region into = stretch_at(call, written, i < writes ? i : writes - 1);

        if (share_bytes(&from, &into)) {
            MG_INVALID(call, MG_USAGE_ALIASED_BUFFERS, "passes %s as '%s' and '%s'",
                       read->region.address == written->region.address ? "the same buffer"
                                                                       : "overlapping memory",
                       mg_call_param_name(call, read->params->address),
                       mg_call_param_name(call, written->params->address));
            return;
        }
    }
}

static bool receives_now(const struct mg_checked_call *call)
{
    return call->family == MG_CALL_Mrecv ||
           (mg_call_has(call, MG_ROLE_COMM) && !(call->number & MG_FORM_PERSISTENT) &&
            call->family != MG_CALL_Precv_init);
}

/* Returns its bounds, which are empty if it has no data. */
MG_INLINE struct mg_bounds check_stretch(struct mg_checked_call *call, struct mg_buffer *buffer,
                                         const struct mg_region *region)
{
    if (!mg_region_has_data(region))
        return NOWHERE;
    struct mg_bounds bounds = mg_region_bounds(region);

    if (may_be_on_heap(bounds.start) && !buffer->overruns) {
        buffer->overruns = !check_heap_block(call, buffer, region);
        call->is_repeatable &= !buffer->overruns;
        call->uses_heap = true;
    }
    if (claims && buffer->is_written && receives_now(call))
        mg_buffers_check_unclaimed(region, call->place);
    return bounds;
}

/* Returns the bounds of them all. */
static MG_NOINLINE struct mg_bounds check_stretches(struct mg_checked_call *call,
                                                    struct mg_buffer *buffer)
{
    struct mg_bounds all = NOWHERE;

    for (int32_t i = 0; i < buffer->blocks; i++) {
        struct mg_region region = mg_buffer_block(call, buffer, i);
        struct mg_bounds bounds = check_stretch(call, buffer, &region);

        all.start = bounds.start < all.start ? bounds.start : all.start;
        all.end = bounds.end > all.end ? bounds.end : all.end;
    }
    return all;
}

void mg_buffers_check(struct mg_checked_call *call)
{
    struct mg_bounds bounds[MG_MOST_BUFFERS];

    for (unsigned i = 0; i < call->prototype->buffer_count; i++) {
        struct mg_buffer *buffer = &call->buffers[i];
        struct mg_region whole = mg_buffer_whole(buffer);

        bounds[i] = !buffer->moves_data || buffer->params->address == MG_ABSENT ? NOWHERE
                    : buffer->is_split ? check_stretches(call, buffer)
                                       : check_stretch(call, buffer, &whole);
        for (unsigned j = 0; j < i; j++)
            if (bounds[j].start < bounds[i].end && bounds[i].start < bounds[j].end &&
                buffer->is_written && !call->buffers[j].is_written && !call->buffers[j].overruns &&
                !buffer->overruns)
                check_aliasing(call, &call->buffers[j], buffer);
    }
}

void mg_buffers_check_again(struct mg_checked_call *call)
{
    if (call->uses_heap || claims)
        mg_buffers_check(call);
}

void mg_buffers_stake(struct mg_claim *claim)
{
    if (claim->is_staked || !mg_region_has_data(&claim->region))
        return;
    struct mg_bounds bounds = mg_region_bounds(&claim->region);

    claim->span.start = bounds.start;
    claim->span.end = bounds.end;
    claim->is_staked = true;
    claims = mg_spans_add(claims, &claim->span);
}

void mg_buffers_unstake(struct mg_claim *claim)
{
    if (claim->is_staked)
        claims = mg_spans_remove(claims, &claim->span);
    claim->is_staked = false;
}

void mg_buffers_seal(struct mg_seal *seal)
{
    struct mg_heap_block block;

    seal->is_set = mg_region_has_data(&seal->region) && mg_buffers_can_read(&seal->region) &&
                   mg_region_hash(&seal->region, &seal->hash);
    seal->is_on_heap = seal->is_set && find_block(&seal->region, &block);
}

void mg_buffers_unseal(struct mg_seal *seal, struct mg_fault_place posted,
                       struct mg_fault_place completed)
{
    struct mg_fault fault = { .check = MG_USAGE_SEND_BUFFER_CHANGED,
                              .at = posted,
                              .other = completed };
    struct mg_heap_block block;
    uint64_t hash = 0;

    if (!seal->is_set)
        return;
    seal->is_set = false;

    /* A freed block may no longer be mapped. */
    bool is_freed =
        seal->is_on_heap && (!find_block(&seal->region, &block) || overruns(&seal->region, &block));

    if (is_freed || (mg_region_hash(&seal->region, &hash) && hash != seal->hash))
        mg_fault_report(&fault, "had its send buffer of %s %s while the request was pending",
                        mg_amount_text(mg_region_amount(&seal->region)).text,
                        is_freed ? "freed" : "changed");
}
