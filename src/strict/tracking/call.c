/* Describes a call and the blocks of its buffers, and forwards it. Application thread. */
#include "strict/tracking/call.h"

#include "calls/predefined.h"

#include <string.h>

typedef int words_fn(uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t,
                     uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t);

_Static_assert(MG_MOST_PARAMS == 13, "words_fn takes the longest parameter list");

#include "prototypes.inc"

enum { REMEMBERED_BITS = 8 };

static MG_THREAD_LOCAL struct mg_checked_call *remembered;

void mg_call_start_remembering(void)
{
    remembered = mg_tables_alloc(sizeof *remembered << REMEMBERED_BITS);
}

/* MPI_Win_sync shows what other ranks have stored in shared memory. */
static bool is_contact(const struct mg_checked_call *call)
{
    enum mg_class call_class = call->traits->call_class;

    return call->family == MG_CALL_Win_sync ||
           (call_class != MG_CLASS_LOCAL && call_class != MG_CLASS_TYPE_NEW &&
            call_class != MG_CLASS_TYPE_FREE && call_class != MG_CLASS_RENAME);
}

static MG_NOINLINE void describe(struct mg_checked_call *call, const struct mg_frame *frame)
{
    call->number = frame->call;
    call->family = mg_call_family(frame->call);
    call->place = mg_place_of(frame);
    call->traits = mg_call_traits(frame->call);
    call->prototype = &prototypes[prototype_of_call[frame->call]];
    call->params = mg_call_params(frame->call);
    call->is_contact = is_contact(call);
    call->is_repeatable = false;
    call->loans = NULL;
}

/* Whether the call's buffers have this one count, and a count at least as large has passed. */
static bool take_count(struct mg_checked_call *call, int index, int64_t count)
{
    unsigned buffers = call->prototype->buffer_count;

    if (buffers == 0 || call->buffers[0].params->count != index ||
        call->buffers[buffers - 1].params->count != index || count <= 0 ||
        count > call->checked_count)
        return false;
    call->args[index] = (uint64_t)count;
    for (struct mg_buffer *buffer = call->buffers; buffer < call->buffers + buffers; buffer++) {
        buffer->region.count = count;
        if (buffer->region.type)
            call->share = mg_region_amount(&buffer->region);
    }
    return true;
}

/* Returns whether the call is a repeat. */
static bool take_arguments(struct mg_checked_call *call, const uint64_t *args)
{
    uint64_t generation = __atomic_load_n(&mg_handles_generation, __ATOMIC_RELAXED);
    int count = (int)call->params.count, i = 0;

    if (call->is_repeatable && call->generation == generation) {
        while (i < count &&
               (MG_LIKELY(call->args[i] == args[i]) || take_count(call, i, (int64_t)args[i])))
            i++;
        if (i == count)
            return true;
    }
    memcpy(call->args, args, call->params.count * sizeof *args);
    call->generation = generation;
    call->summands = NULL;
    call->comm = NULL;
    call->window = NULL;
    call->reduction = MG_REDUCTION_NONE;
    call->is_invalid = call->uses_heap = false;
    return false;
}

/* A line in a loop over neighbours has another buffer for each, which is its first argument. */
struct mg_checked_call *mg_call_begin(const struct mg_frame *frame, struct mg_checked_call *room)
{
    uint64_t hash = (frame->path * MG_HASH_MULTIPLIER + frame->args[0]) * MG_HASH_MULTIPLIER;
    struct mg_checked_call *call = remembered ? &remembered[hash >> (64 - REMEMBERED_BITS)] : room;

    if (call == room || call->is_in_use)
        describe(call = room, frame);
    else if (call->place.site != frame->path || call->number != frame->call)
        describe(call, frame);
    call->is_in_use = true;
    call->is_repeat = take_arguments(call, frame->args);
    return call;
}

void mg_call_list_buffers(struct mg_checked_call *call)
{
    const uint64_t *args = call->args;
    const struct mg_buffer_params *params = call->prototype->buffers,
                                  *end = params + call->prototype->buffer_count;

    for (struct mg_buffer *buffer = call->buffers; params < end; params++, buffer++) {
        uint64_t address = params->address != MG_ABSENT ? args[params->address] : 0;

        *buffer = (struct mg_buffer){
            .params = params,
            .region = { address, params->count != MG_ABSENT ? (int64_t)args[params->count] : 1,
                        NULL },
            .blocks = 1,
            .is_split = params->counts != MG_ABSENT,
            .is_significant = true,
            .is_written = params->is_written,
            .is_in_place = address == MG_WORD(MPI_IN_PLACE),
        };
        call->checked_count = buffer->region.count;
    }
}

/* Every MPI parameter is an integer or a pointer, so it does no harm to pass too many words. */
int mg_call_forward(const struct mg_checked_call *call)
{
    const uintptr_t *w = call->words;

    return ((words_fn *)call->next)(w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7], w[8], w[9],
                                    w[10], w[11], w[12]);
}

bool mg_call_was_refused(const struct mg_checked_call *call, int result)
{
    static const int refusals[] = { MPI_ERR_ARG,  MPI_ERR_BUFFER, MPI_ERR_COMM, MPI_ERR_COUNT,
                                    MPI_ERR_INFO, MPI_ERR_OP,     MPI_ERR_ROOT, MPI_ERR_TYPE };
    int error_class = result;

    if (result == MPI_SUCCESS)
        return false;
    MG_REAL(Error_class)(result, &error_class);
    for (size_t i = 0; i < MG_LENGTH(refusals); i++)
        if (error_class == refusals[i])
            return true;
    return call->is_invalid && error_class != MPI_ERR_TRUNCATE;
}

static int64_t displacement_at(const struct mg_checked_call *call, int parameter, int32_t index)
{
    const void *displs = (const void *)call->args[parameter];

    return call->number & MG_FORM_LARGE || call->params.items[parameter].role == MG_ROLE_AINTS
               ? ((const MPI_Aint *)displs)[index]
               : ((const int *)displs)[index];
}

struct mg_region mg_buffer_block(const struct mg_checked_call *call, const struct mg_buffer *buffer,
                                 int32_t index)
{
    const struct mg_buffer_params *params = buffer->params;
    struct mg_region block = buffer->region;
    int64_t unit = block.type ? block.type->extent : 0;

    if (mg_buffer_skips(buffer, index))
        return (struct mg_region){ 0 };
    if (!mg_buffer_varies(buffer)) {
        block.address += (uint64_t)(index * block.count * unit);
        return block;
    }
    block.count =
        mg_arguments_count_at(call->number, (const void *)call->args[params->counts], index);
    if (params->types != MG_ABSENT && block.count > 0) {
        block.type =
            mg_datatypes_describe(((const MPI_Datatype *)call->args[params->types])[index]);
        unit = 1;
    }
    if (params->displs != MG_ABSENT)
        block.address += (uint64_t)(displacement_at(call, params->displs, index) * unit);
    return block;
}
