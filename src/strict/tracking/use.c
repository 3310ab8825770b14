/* Groups a call's parameters into buffers with their counts and types. Application thread. */
#include "strict/tracking/use.h"

#include "strict/tracking/objects.h"

#include <string.h>

typedef int words_fn(uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t,
                     uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t);

_Static_assert(MG_MOST_PARAMS == 13, "words_fn takes the longest parameter list");

const struct mg_form *mg_use_forms[MG_CALLS];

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
    form->part_count = 0;
    for (int16_t i = 0; i < (int16_t)form->params.count; i++) {
        int16_t *first = &form->first[form->params.items[i].role];

        if (*first == MG_ABSENT)
            *first = i;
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

static void list_handles(struct mg_form *form, unsigned call)
{
    form->handle_count = 0;
    for (size_t i = 0; i < form->params.count; i++) {
        struct mg_handle_role role = mg_objects_role(form->params.items[i].role);
        bool is_for_leader =
            role.kind == MG_HANDLE_COMM && i > 0 && call == MG_CALL_Intercomm_create;
        bool is_for_part = role.kind == MG_HANDLE_TYPE && form->part_count > 0;

        if (role.kind != MG_HANDLE_NONE && !is_for_leader && !is_for_part)
            form->handles[form->handle_count++] =
                (struct mg_handle_form){ (uint8_t)i, role.kind, role.passing };
    }
}

bool mg_use_learn_form(unsigned call)
{
    struct mg_form *form = mg_strict_alloc(sizeof *form);

    if (!form)
        return false;
    describe_form(form, call);
    list_handles(form, call);
    form->has_bare_counts = form->part_count == 0 && (form->first[MG_ROLE_COUNT] != MG_ABSENT ||
                                                      form->first[MG_ROLE_LENGTH] != MG_ABSENT);
    for (struct mg_part_form *part = form->parts; part < form->parts + form->part_count; part++)
        part->is_written =
            part->buffer != MG_ABSENT && form->params.items[part->buffer].role != MG_ROLE_SENDBUF;
    __atomic_store_n(&mg_use_forms[call], form, __ATOMIC_RELEASE);
    return true;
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

    return use->call & MG_FORM_LARGE || use->form->params.items[parameter].role == MG_ROLE_AINTS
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
