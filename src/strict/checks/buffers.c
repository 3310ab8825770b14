/* Aliased, overlapping and overrun buffers. Application thread. */
#include "strict/checks/buffers.h"

#include "malloc_guard/heap_blocks.h"
#include "strict/checks/declared.h"
#include "strict/tracking/loans.h"

#include <inttypes.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>

enum { SURELY_STACK_BYTES = 1 << 20, HEAP_GAP_BYTES = 4096 };

/* Blocks of one call that are not in rising order are compared pair by pair, up to this many. */
enum { MOST_UNSORTED_BLOCKS = 256 };

/* What a region does not fit in. */
struct overrun {
    struct mg_variable holder; /* empty if a wrong type has been reported in its place */
    uint64_t bytes, site;
    bool is_before;
};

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

MG_INLINE bool holds(struct mg_bounds bounds, uint64_t address)
{
    return address >= bounds.start && address < bounds.end;
}

MG_INLINE bool may_be_on_heap(uint64_t address)
{
    return !holds(off_heap[0], address) && !holds(off_heap[1], address);
}

MG_INLINE bool find_block(uint64_t address, struct mg_heap_block *block)
{
    return may_be_on_heap(address) && mg_malloc_find_block((const void *)address, block);
}

bool mg_buffers_is_main_stack(uint64_t address)
{
    return holds(off_heap[1], address);
}

struct mg_bounds mg_buffers_static_data(void)
{
    return off_heap[0];
}

uint64_t mg_buffers_block_serial(uint64_t address)
{
    struct mg_heap_block block;

    return find_block(address, &block) ? block.serial : 0;
}

bool mg_buffers_is_plain_memory(struct mg_bounds bounds)
{
    struct mg_heap_block block;

    for (size_t i = 0; i < MG_LENGTH(off_heap); i++)
        if (holds(off_heap[i], bounds.start))
            return bounds.end <= off_heap[i].end;
    return find_block(bounds.start, &block) && bounds.end <= block.start + block.bytes;
}

bool mg_buffers_can_read(const struct mg_region *region)
{
    return !has_devices || mg_buffers_is_plain_memory(mg_region_bounds(region));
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

static bool describe_overrun(const struct mg_heap_block *block, struct mg_bounds bounds,
                             struct overrun *overrun)
{
    overrun->is_before = bounds.start < block->start;
    overrun->bytes =
        overrun->is_before ? block->start - bounds.start : bounds.end - block->start - block->bytes;
    overrun->site = block->site;
    (void)snprintf(overrun->holder.text, sizeof overrun->holder.text, "a heap block of %zu bytes",
                   block->bytes);
    return true;
}

/* `buffer` may be null. A repeated call can have gone wrong only on the heap. */
static bool find_overrun(struct mg_checked_call *call, const struct mg_buffer *buffer,
                         const struct mg_region *region, int parameter, struct overrun *overrun)
{
    struct mg_bounds bounds = mg_region_bounds(region);
    struct mg_heap_block block;
    bool is_on_heap = find_block(bounds.start, &block);

    call->uses_heap |= is_on_heap;
    if (is_on_heap && overruns(region, &block))
        return describe_overrun(&block, bounds, overrun);
    if (call->is_repeat)
        return false;
    if (!is_on_heap && may_be_on_heap(bounds.start) &&
        ((buffer && find_block_left_behind(buffer, region, &block)) ||
         (!region->type->irregular && mg_region_is_dense(region) &&
          mg_malloc_find_neighbour(bounds.start, bounds.end, &block))))
        return describe_overrun(&block, bounds, overrun);
    overrun->is_before = false;
    overrun->site = 0;
    overrun->bytes = mg_declared_check(call, region, parameter, is_on_heap, &overrun->holder);
    return overrun->bytes > 0;
}

static MG_NOINLINE void check_bounds(struct mg_checked_call *call, struct mg_buffer *buffer,
                                     const struct mg_region *region)
{
    struct overrun overrun;

    if (buffer->overruns || !find_overrun(call, buffer, region, buffer->params->address, &overrun))
        return;
    buffer->overruns = true;
    call->is_repeatable = false;
    if (overrun.holder.text[0])
        mg_fault_report(&(struct mg_fault){ .check = MG_USAGE_BUFFER_OVERRUN,
                                            .at = call->place,
                                            .other = { overrun.site, 0 } },
                        "%s %s in '%s', which %s %" PRIu64 " bytes %s %s",
                        buffer->is_written ? "may write" : "reads",
                        mg_amount_text(mg_region_amount(region)).text,
                        mg_call_param_name(call, buffer->params->address),
                        overrun.is_before ? "starts" : "ends", overrun.bytes,
                        overrun.is_before ? "before" : "past", overrun.holder.text);
}

void mg_buffers_check_exposed(struct mg_checked_call *call, const struct mg_region *region,
                              int parameter)
{
    struct overrun overrun;

    if (region->type && find_overrun(call, NULL, region, parameter, &overrun))
        MG_FAULT(MG_USAGE_WINDOW_MEMORY, call->place,
                 "exposes %" PRId64 " bytes, which %s %" PRIu64 " bytes %s %s", region->count,
                 overrun.is_before ? "start" : "end", overrun.bytes,
                 overrun.is_before ? "before" : "past", overrun.holder.text);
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
    int32_t reads = mg_buffer_stretches(read), writes = mg_buffer_stretches(written);

    for (int32_t i = 0; i < reads || i < writes; i++) {
        struct mg_region from = mg_buffer_stretch(call, read, i < reads ? i : reads - 1);
        struct mg_region into = mg_buffer_stretch(call, written, i < writes ? i : writes - 1);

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

static MG_COLD void report_self_overlap(struct mg_checked_call *call,
                                        const struct mg_buffer *buffer,
                                        const struct mg_region *region)
{
    call->is_repeatable = false;
    call->has_conflict = true;
    struct mg_fault fault = { .check = MG_USAGE_OVERLAPPING_TYPE, .at = call->place };
    if (region)
        fault.other = region->type->handle.made;
    mg_fault_report(&fault, "writes some bytes of %s%s%s twice, because %s overlap",
                    buffer->params->address == MG_ABSENT ? "the window" : "'",
                    buffer->params->address == MG_ABSENT
                        ? ""
                        : mg_call_param_name(call, buffer->params->address),
                    buffer->params->address == MG_ABSENT ? "" : "'",
                    region ? "entries of the datatype" : "its blocks");
}

static bool blocks_overlap(const struct mg_checked_call *call, const struct mg_buffer *buffer)
{
    for (int32_t i = 0; i < buffer->blocks && i < MOST_UNSORTED_BLOCKS; i++) {
        struct mg_region block = mg_buffer_block(call, buffer, i);

        for (int32_t j = 0; j < i && mg_region_has_data(&block); j++) {
            struct mg_region other = mg_buffer_block(call, buffer, j);

            if (share_bytes(&block, &other))
                return true;
        }
    }
    return false;
}

static bool uses_buffers_now(const struct mg_checked_call *call)
{
    return !(call->number & MG_FORM_PERSISTENT) && call->traits->call_class != MG_CLASS_PARTITIONED;
}

MG_INLINE void check_stretch(struct mg_checked_call *call, struct mg_buffer *buffer,
                             const struct mg_region *region)
{
    if (!call->is_repeat || call->uses_heap)
        check_bounds(call, buffer, region);
    if (buffer->overruns)
        return;
    if (!call->is_repeat && buffer->is_written && !region->type->handle.permanent &&
        mg_region_overlaps_itself(region))
        report_self_overlap(call, buffer, region);
    if (mg_loans_are_active && uses_buffers_now(call))
        call->has_conflict |= !mg_loans_check_use(region, buffer->is_written, call->place);
}

/* A block of a v form may lie wholly in the next variable. So if the blocks are close together,
   they are first checked as one. Returns the bounds of them all. */
static MG_NOINLINE struct mg_bounds check_stretches(struct mg_checked_call *call,
                                                    struct mg_buffer *buffer)
{
    struct mg_region hull = { UINT64_MAX, 0, buffer->region.type };
    struct mg_bounds all = MG_NOWHERE;
    uint64_t last = 0, items = 0;
    bool is_sorted = true;

    for (int32_t i = 0; i < buffer->blocks; i++) {
        struct mg_region block = mg_buffer_block(call, buffer, i);

        if (!mg_region_has_data(&block))
            continue;
        uint64_t end = block.address + (uint64_t)(block.count * block.type->extent);

        is_sorted = is_sorted && mg_region_bounds(&block).start >= all.end;
        all = mg_bounds_join(all, mg_region_bounds(&block));
        hull.address = block.address < hull.address ? block.address : hull.address;
        last = end > last ? end : last;
        items += (uint64_t)block.count;
    }
    hull.count = items && hull.type && hull.type->extent > 0
                     ? (int64_t)(last - hull.address) / hull.type->extent
                     : 0;
    if (hull.count > 0 && (uint64_t)hull.count <= 2 * items && !mg_buffers_block_serial(all.start))
        check_bounds(call, buffer, &hull);
    for (int32_t i = 0; i < buffer->blocks; i++) {
        struct mg_region block = mg_buffer_block(call, buffer, i);

        if (mg_region_has_data(&block))
            check_stretch(call, buffer, &block);
    }
    if (!is_sorted && buffer->is_written && blocks_overlap(call, buffer))
        report_self_overlap(call, buffer, NULL);
    return all;
}

/* The target of a one-sided call has no address, and is written if the call has an input. */
static struct mg_bounds check_buffer(struct mg_checked_call *call, struct mg_buffer *buffer)
{
    struct mg_region whole = mg_buffer_whole(buffer);

    if (buffer->moves_data && buffer->is_split)
        return check_stretches(call, buffer);
    if (!buffer->moves_data || !mg_region_has_data(&whole))
        return MG_NOWHERE;
    if (buffer->params->address != MG_ABSENT) {
        check_stretch(call, buffer, &whole);
        return mg_region_bounds(&whole);
    }
    whole.address = HEAP_GAP_BYTES;
    if (!call->is_repeat && !call->buffers[0].is_written && call->buffers[0].is_significant &&
        mg_region_overlaps_itself(&whole))
        report_self_overlap(call, buffer, &whole);
    return MG_NOWHERE;
}

void mg_buffers_check(struct mg_checked_call *call)
{
    struct mg_bounds bounds[MG_MOST_BUFFERS];

    call->has_conflict = false;
    for (unsigned i = 0; i < call->prototype->buffer_count; i++) {
        struct mg_buffer *buffer = &call->buffers[i];

        bounds[i] = check_buffer(call, buffer);
        for (unsigned j = 0; j < i; j++)
            if (bounds[j].start < bounds[i].end && bounds[i].start < bounds[j].end &&
                buffer->is_written && !call->buffers[j].is_written && !call->buffers[j].overruns &&
                !buffer->overruns)
                check_aliasing(call, &call->buffers[j], buffer);
    }
}

void mg_buffers_check_again(struct mg_checked_call *call)
{
    if (call->uses_heap || call->has_conflict ||
        (mg_loans_are_active && call->prototype->buffer_count > 0))
        mg_buffers_check(call);
}
