/* Groups a call's parameters into buffers with their counts and types. Application thread. */
#include "strict/tracking/use.h"

typedef int words_fn(uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t,
                     uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t);

_Static_assert(MG_MOST_PARAMS == 13, "words_fn takes the longest parameter list");

#include "prototypes.inc"

const struct mg_form *mg_prototype_of(unsigned number)
{
    return &prototypes[prototype_of_call[number]];
}

void mg_use_list_parts(struct mg_use *use)
{
    const uint64_t *args = use->args;
    const struct mg_part_form *form = use->form->parts, *end = form + use->form->part_count;

    for (struct mg_part *part = use->parts; form < end; form++, part++) {
        uint64_t address = form->buffer != MG_ABSENT ? args[form->buffer] : 0;

        *part = (struct mg_part){
            .form = form,
            .region = { address, form->count != MG_ABSENT ? (int64_t)args[form->count] : 1, NULL },
            .blocks = 1,
            .is_split = form->counts != MG_ABSENT,
            .is_significant = true,
            .is_written = form->is_written,
            .is_in_place = address == MG_WORD(MPI_IN_PLACE),
        };
    }
}

/* Every parameter of MPI is an integer or a pointer, so surplus words do no harm. */
int mg_use_forward(const struct mg_use *use)
{
    const uintptr_t *w = use->words;

    return ((words_fn *)use->next)(w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7], w[8], w[9],
                                   w[10], w[11], w[12]);
}

bool mg_use_was_refused(const struct mg_use *use, int result)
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
    return use->is_invalid && error_class != MPI_ERR_TRUNCATE;
}

static int64_t displacement_at(const struct mg_use *use, int parameter, int32_t index)
{
    const void *displs = (const void *)use->args[parameter];

    return use->call & MG_FORM_LARGE || use->params.items[parameter].role == MG_ROLE_AINTS
               ? ((const MPI_Aint *)displs)[index]
               : ((const int *)displs)[index];
}

struct mg_region mg_part_block(const struct mg_use *use, const struct mg_part *part, int32_t index)
{
    const struct mg_part_form *form = part->form;
    struct mg_region block = part->region;
    int64_t unit = block.type ? block.type->extent : 0;

    if (mg_part_skips(part, index))
        return (struct mg_region){ 0 };
    if (!mg_part_varies(part)) {
        block.address += (uint64_t)(index * block.count * unit);
        return block;
    }
    block.count = mg_arguments_count_at(use->call, (const void *)use->args[form->counts], index);
    if (form->types != MG_ABSENT && block.count > 0) {
        block.type = mg_datatypes_describe(((const MPI_Datatype *)use->args[form->types])[index]);
        unit = 1;
    }
    if (form->displs != MG_ABSENT)
        block.address += (uint64_t)(displacement_at(use, form->displs, index) * unit);
    return block;
}
