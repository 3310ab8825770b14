/* Notes where each window's memory came from, and whether it is still there. Application thread. */
#include "strict/checks/window_memory.h"

#include "malloc_guard/heap_blocks.h"
#include "rank/frames.h"
#include "strict/checks/buffers.h"
#include "strict/tracking/contacts.h"

#include <inttypes.h>

/* A dynamic window may have thousands of exposures. Each call checks the next few. */
enum { CHECKED_PER_CALL = 8 };

struct mg_exposure {
    struct mg_span_node span;
    TAILQ_ENTRY(mg_exposure) link;
    struct mg_window *window;
    struct mg_fault_place place;
    uint64_t block_serial; /* of its heap block, or 0 */
    uint64_t cfa, caller;  /* of its frame, or 0 */
    const void *thread;    /* on whose stack that is */
};

static struct mg_span_node *exposures;

static bool is_allocated_by_mpi(const struct mg_checked_call *call)
{
    return call->family == MG_CALL_Win_allocate || call->family == MG_CALL_Win_allocate_shared;
}

static int base_parameter(const struct mg_checked_call *call)
{
    return call->family == MG_CALL_Win_attach;
}

static bool lies_below_caller(uint64_t address)
{
    struct mg_stack_frame caller;

    return mg_buffers_is_main_stack(address) && mg_frames_find(mg_context.frame->site, &caller) &&
           mg_buffers_is_main_stack(caller.start) && address < caller.start;
}

/* A window at MPI_BOTTOM is one of absolute addresses, if it reaches as far as any data. */
void mg_window_memory_check_arguments(struct mg_checked_call *call)
{
    int64_t bytes = MG_ARG(call, AINT, int64_t);
    uint64_t base = call->args[base_parameter(call)];

    call->is_repeatable = false;
    if (bytes < 0)
        MG_INVALID(call, MG_USAGE_COUNT, "passes %" PRId64 " as 'size'", bytes);
    else if (mg_call_has(call, MG_ROLE_BIGINT) && MG_ARG(call, BIGINT, int64_t) < (bytes > 0))
        MG_INVALID(call, MG_USAGE_ARGUMENT,
                   "passes %" PRId64 " as 'disp_unit', which must be positive",
                   MG_ARG(call, BIGINT, int64_t));
    else if (bytes == 0 || is_allocated_by_mpi(call))
        return;
    else if (lies_below_caller(base))
        MG_FAULT(MG_USAGE_WINDOW_MEMORY, call->place,
                 "exposes %" PRId64 " bytes on the stack of a function that has returned", bytes);
    else if (mg_malloc_was_just_freed(base, (size_t)bytes))
        MG_FAULT(MG_USAGE_WINDOW_MEMORY, call->place,
                 "exposes %" PRId64 " bytes that have been freed", bytes);
    else if (base)
        mg_buffers_check_exposed(
            call, &(struct mg_region){ base, bytes, mg_datatypes_describe(MPI_BYTE) },
            base_parameter(call));
    else if ((uint64_t)bytes <= mg_buffers_static_data().start)
        MG_INVALID(call, MG_USAGE_WINDOW_MEMORY, "exposes %" PRId64 " bytes at a null pointer",
                   bytes);
}

struct mg_bounds mg_window_memory_add(const struct mg_checked_call *call, struct mg_window *window)
{
    bool is_given = !is_allocated_by_mpi(call);
    int64_t bytes = mg_call_has(call, MG_ROLE_AINT) ? MG_ARG(call, AINT, int64_t) : 0;
    struct mg_exposure *exposure = bytes > 0 ? mg_pool_alloc(sizeof *exposure) : NULL;
    struct mg_stack_frame frame;

    if (!exposure)
        return MG_NOWHERE;
    uint64_t start =
        is_given ? call->args[base_parameter(call)] : *MG_ARG(call, OUT, const uintptr_t *);

    *exposure = (struct mg_exposure){ .span = { .start = start, .end = start + (uint64_t)bytes },
                                      .window = window,
                                      .place = call->place,
                                      .block_serial = is_given ? mg_buffers_block_serial(start) : 0,
                                      .thread = &mg_contacts };
    if (exposure->block_serial) {
        mg_malloc_watch_block(start);
    } else if (is_given && !lies_below_caller(start) && mg_frames_find(start, &frame)) {
        exposure->cfa = frame.cfa;
        exposure->caller = frame.caller;
    }
    MG_TABLES_LOCKED;
    exposures = mg_spans_add(exposures, &exposure->span);
    TAILQ_INSERT_TAIL(&window->exposures, exposure, link);
    return (struct mg_bounds){ start, exposure->span.end };
}

static void remove_exposure(struct mg_exposure *exposure)
{
    exposures = mg_spans_remove(exposures, &exposure->span);
    TAILQ_REMOVE(&exposure->window->exposures, exposure, link);
    mg_pool_free(exposure);
}

struct search {
    const struct mg_window *window;
    uint64_t start;
    struct mg_exposure *found;
};

static bool find_attached(const struct mg_span_node *node, void *context)
{
    struct search *search = context;

    search->found = (struct mg_exposure *)node;
    return search->found->window == search->window && node->start == search->start;
}

void mg_window_memory_detach(struct mg_window *window, uint64_t address)
{
    struct search search = { window, address, NULL };
    MG_TABLES_LOCKED;

    if (mg_spans_search(exposures, address, address + 1, find_attached, &search))
        remove_exposure(search.found);
}

void mg_window_memory_forget(struct mg_window *window)
{
    while (!TAILQ_EMPTY(&window->exposures))
        remove_exposure(TAILQ_FIRST(&window->exposures));
}

bool mg_window_memory_overlaps(struct mg_bounds bounds)
{
    return mg_spans_search(exposures, bounds.start, bounds.end, NULL, NULL);
}

/* A call that repeats comes from the same frames as before. */
static bool has_returned(const struct mg_checked_call *call, const struct mg_exposure *exposure)
{
    uint64_t start = exposure->span.start, here = (uintptr_t)__builtin_frame_address(0);
    struct mg_stack_frame frame;

    if (!exposure->cfa || call->is_repeat || exposure->thread != &mg_contacts)
        return false;
    if (start < here)
        return mg_buffers_is_main_stack(here) && mg_buffers_is_main_stack(exposure->cfa);
    return mg_frames_find(start, &frame) &&
           (frame.cfa != exposure->cfa || frame.caller != exposure->caller);
}

void mg_window_memory_check_alive(const struct mg_checked_call *call, struct mg_window *window)
{
    struct mg_exposure *exposure, *first = NULL;

    for (int i = 0; i < CHECKED_PER_CALL && (exposure = TAILQ_FIRST(&window->exposures)) != first;
         i++) {
        bool is_freed = exposure->block_serial &&
                        mg_buffers_block_serial(exposure->span.start) != exposure->block_serial;

        first = first ? first : exposure;
        TAILQ_REMOVE(&window->exposures, exposure, link);
        TAILQ_INSERT_TAIL(&window->exposures, exposure, link);
        if (!is_freed && !has_returned(call, exposure))
            continue;
        mg_fault_report(
            &(struct mg_fault){
                .check = MG_USAGE_WINDOW_MEMORY,
                .at = exposure->place,
                .other = { is_freed ? mg_malloc_find_free(exposure->block_serial) : 0, 0 } },
            "exposes %" PRIu64 " bytes %s before %s", exposure->span.end - exposure->span.start,
            is_freed ? "that were freed" : "on the stack of a function that returned",
            mg_call_name(call->number));
        exposure->block_serial = exposure->cfa = 0;
    }
}
