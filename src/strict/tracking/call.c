/* Finds a call's prototype and the blocks of its buffers, and forwards it. Application thread. */
#include "strict/tracking/call.h"

typedef int words_fn(uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t,
                     uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t);

_Static_assert(MG_MOST_PARAMS == 13, "words_fn takes the longest parameter list");

#include "prototypes.inc"

const struct mg_prototype *mg_prototype_of(unsigned number)
{
    return &prototypes[prototype_of_call[number]];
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

    if (MG_LIKELY(result == MPI_SUCCESS))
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
