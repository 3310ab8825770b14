/* Groups a call's parameters into buffers with their counts and types. Application thread. */
#include "usage_check/use.h"

#include "usage_check/objects.h"

#include <string.h>

typedef int words_fn(uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t,
                     uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t);

_Static_assert(MG_MOST_PARAMS == 13, "words_fn takes the longest parameter list");

static const struct mg_form *forms[MG_CALLS];

static struct mg_part_form *open_part(struct mg_form *form)
{
    return &form->parts[form->part_count++];
}

/* A buffer opens a part. So does a further count after a type: that is a one-sided call's target,
   which has no buffer here. */
static void place_parameter(struct mg_form *form, int16_t index)
{
    unsigned role = form->params.items[index].role;
    struct mg_part_form *part = form->part_count ? &form->parts[form->part_count - 1] : NULL;

    if (role == MG_ROLE_SENDBUF || role == MG_ROLE_RECVBUF || role == MG_ROLE_BUFFER)
        open_part(form)->buffer = index;
    else if (!part)
        return;
    else if (role == MG_ROLE_COUNT || role == MG_ROLE_BIGCOUNT)
        (part->type == MG_ABSENT ? part : open_part(form))->count = index;
    else if (role == MG_ROLE_COUNTS)
        part->counts = index;
    else if (role == MG_ROLE_DISPLS || role == MG_ROLE_AINTS)
        part->displs = index;
    else if (role == MG_ROLE_TYPE)
        part->type = index;
    else if (role == MG_ROLE_TYPES)
        part->types = index;
}

static bool is_bare(const struct mg_part_form *part)
{
    return part->count == MG_ABSENT && part->counts == MG_ABSENT && part->type == MG_ABSENT;
}

static void describe_form(struct mg_form *form, unsigned call)
{
    memset(form, MG_ABSENT, sizeof *form);
    form->params = mg_call_params(call);
    form->part_count = form->handles = 0;
    for (int16_t i = 0; i < (int16_t)form->params.count; i++) {
        int16_t *first = &form->first[form->params.items[i].role];

        if (*first == MG_ABSENT)
            *first = i;
        if (mg_objects_role(form->params.items[i].role).kind != MG_HANDLE_NONE)
            form->handles |= 1U << i;
        place_parameter(form, i);
    }

    /* The buffers of a reduction share the count and type that follow the last of them. */
    for (int i = form->part_count - 2; i >= 0 && form->parts[i + 1].type != MG_ABSENT; i--) {
        int16_t buffer = form->parts[i].buffer;

        if (is_bare(&form->parts[i]) && form->parts[i + 1].buffer == buffer + 1) {
            form->parts[i] = form->parts[i + 1];
            form->parts[i].buffer = buffer;
        }
    }
}

const struct mg_form *mg_use_form(unsigned call)
{
    const struct mg_form *known = __atomic_load_n(&forms[call], __ATOMIC_ACQUIRE);
    struct mg_form *form;

    if (MG_LIKELY(known) || !(form = mg_strict_alloc(sizeof *form)))
        return known;
    describe_form(form, call);
    __atomic_store_n(&forms[call], form, __ATOMIC_RELEASE);
    return form;
}

void mg_use_list_parts(struct mg_use *use)
{
    for (unsigned i = 0; i < use->form->part_count; i++) {
        const struct mg_part_form *form = &use->form->parts[i];
        bool has_buffer = form->buffer != MG_ABSENT;

        use->parts[i] = (struct mg_part){
            .form = form,
            .region = { .address = has_buffer ? use->args[form->buffer] : 0,
                        .count = form->count != MG_ABSENT ? (int64_t)use->args[form->count] : 1 },
            .blocks = 1,
            .is_significant = true,
            .is_written =
                has_buffer && use->form->params.items[form->buffer].role != MG_ROLE_SENDBUF,
            .is_in_place = has_buffer && use->args[form->buffer] == MG_WORD(MPI_IN_PLACE),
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

static int64_t displacement_at(const struct mg_use *use, int parameter, int32_t index)
{
    const void *displs = (const void *)use->args[parameter];

    return use->call & MG_FORM_LARGE || use->form->params.items[parameter].role == MG_ROLE_AINTS
               ? ((const MPI_Aint *)displs)[index]
               : ((const int *)displs)[index];
}

struct mg_region mg_part_block(const struct mg_use *use, const struct mg_part *part, int32_t index)
{
    const struct mg_part_form *form = part->form;
    struct mg_region block = part->region;
    int64_t unit = block.type ? block.type->extent : 0;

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
