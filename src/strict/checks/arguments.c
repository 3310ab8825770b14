/* Finds invalid handles, ranks, tags, counts and buffers. Application thread. */
#include "strict/checks/arguments.h"

#include "strict/checks/windows.h"
#include "strict/tracking/objects.h"

#include <inttypes.h>
#include <limits.h>

/* Nothing is mapped here, so a datatype that leads below it has no absolute addresses. */
enum { LOWEST_ADDRESS = 4096 };

static int64_t largest_tag = INT_MAX;

void mg_arguments_learn_limits(void)
{
    int *value = NULL, found = 0;

    MG_REAL(Comm_get_attr)(MPI_COMM_WORLD, MPI_TAG_UB, &value, &found);
    if (found)
        largest_tag = *value;
}

static MG_COLD void report_null(struct mg_use *use, int index, enum mg_handle_kind kind,
                                uint64_t value)
{
    if (!(use->form->may_be_null >> index & 1))
        MG_INVALID(use, MG_USAGE_NULL_HANDLE, "passes %s as '%s'",
                   value || kind == MG_HANDLE_FILE ? mg_handles_null_name(kind) : "a zeroed handle",
                   mg_use_name(use, index));
}

/* Returns the object if it is known and alive. */
MG_INLINE void *check_handle(struct mg_use *use, int index, enum mg_handle_kind kind,
                             uint64_t value, bool in_callback)
{
    MG_STRICT_LOCKED;
    struct mg_handle *handle = mg_handles_find(kind, value);

    if (MG_LIKELY(handle && !mg_handles_is_freed(handle)))
        return handle;
    if (handle && !in_callback && kind != MG_HANDLE_ERRHANDLER) {
        use->is_invalid |= mg_objects_report_freed(handle, use->place, mg_use_name(use, index));
    } else if (!handle && mg_handles_is_null(kind, value)) {
        report_null(use, index, kind, value);
    }
    return NULL;
}

MG_INLINE bool check_pointer(struct mg_use *use, int index)
{
    if (!use->args[index])
        MG_INVALID(use, MG_USAGE_NULL_BUFFER, "passes a null pointer as '%s'",
                   mg_use_name(use, index));
    return use->args[index] != 0;
}

static void check_handles(struct mg_use *use, bool in_callback)
{
    const struct mg_form *form = use->form;

    for (unsigned n = 0; n < form->handle_count; n++) {
        struct mg_handle_form role = form->handles[n];
        int i = role.index;
        uint64_t value = use->args[i];

        if (role.passing != MG_BY_VALUE && (!check_pointer(use, i) || role.passing == MG_MADE))
            continue;
        if (role.passing == MG_BY_REFERENCE)
            value = mg_handles_read(role.kind, (const void *)value);
        void *object = check_handle(use, i, role.kind, value, in_callback);

        if (role.kind == MG_HANDLE_COMM && !use->team)
            use->team = object;
        if (role.kind == MG_HANDLE_WIN && (use->window = object))
            use->team = use->window->team;
    }
}

MG_INLINE void check_rank(struct mg_use *use, enum mg_role role, bool is_special)
{
    int index = use->form->first[role];
    int64_t comm_rank = (int64_t)use->args[index];

    if (is_special || (comm_rank >= 0 && (!use->team || comm_rank < use->team->peers)))
        return;
    if (use->team)
        MG_INVALID(use, MG_USAGE_RANK,
                   "passes %" PRId64 " as '%s', but the ranks of %s run from 0 to %" PRId32,
                   comm_rank, mg_use_name(use, index),
                   use->window           ? "its window"
                   : use->team->is_inter ? "the remote group"
                                         : "its communicator",
                   use->team->peers - 1);
    else
        MG_INVALID(use, MG_USAGE_RANK, "passes %" PRId64 " as '%s', which is no rank", comm_rank,
                   mg_use_name(use, index));
}

MG_INLINE void check_tag(struct mg_use *use, enum mg_role role)
{
    int index = use->form->first[role];

    if (index == MG_ABSENT)
        return;
    int64_t tag = (int64_t)use->args[index];

    if ((uint64_t)tag > (uint64_t)largest_tag && !(role == MG_ROLE_RECVTAG && tag == MPI_ANY_TAG))
        MG_INVALID(use, MG_USAGE_TAG, "passes %" PRId64 " as '%s', but tags run from 0 to %" PRId64,
                   tag, mg_use_name(use, index), largest_tag);
}

void mg_arguments_check_addressing(struct mg_use *use, bool in_callback)
{
    check_handles(use, in_callback);
    if (mg_use_has(use, MG_ROLE_DEST))
        check_rank(use, MG_ROLE_DEST, MG_ARG(use, DEST, int) == MPI_PROC_NULL);
    if (mg_use_has(use, MG_ROLE_TARGET))
        check_rank(use, MG_ROLE_TARGET, MG_ARG(use, TARGET, int) == MPI_PROC_NULL);
    if (mg_use_has(use, MG_ROLE_SOURCE))
        check_rank(use, MG_ROLE_SOURCE,
                   MG_ARG(use, SOURCE, int) == MPI_PROC_NULL ||
                       MG_ARG(use, SOURCE, int) == MPI_ANY_SOURCE);
    if (mg_use_has(use, MG_ROLE_ROOT))
        check_rank(
            use, MG_ROLE_ROOT,
            (!use->team || use->team->is_inter) &&
                (MG_ARG(use, ROOT, int) == MPI_ROOT || MG_ARG(use, ROOT, int) == MPI_PROC_NULL));
    check_tag(use, MG_ROLE_TAG);
    check_tag(use, MG_ROLE_RECVTAG);
}

MG_INLINE bool check_count(struct mg_use *use, int index)
{
    if ((int64_t)use->args[index] < 0)
        MG_INVALID(use, MG_USAGE_COUNT, "passes %" PRId64 " as '%s'", (int64_t)use->args[index],
                   mg_use_name(use, index));
    return (int64_t)use->args[index] >= 0;
}

static bool check_counts(struct mg_use *use, int index, int64_t length)
{
    if (length > 0 && !check_pointer(use, index))
        return false;
    for (int64_t i = 0; i < length; i++) {
        int64_t count = mg_arguments_count_at(use->call, (const void *)use->args[index], i);

        if (count < 0) {
            MG_INVALID(use, MG_USAGE_COUNT, "passes %" PRId64 " as '%s[%" PRId64 "]'", count,
                       mg_use_name(use, index), i);
            return false;
        }
    }
    return true;
}

/* The constructors of datatypes, and the like. */
static MG_NOINLINE void check_counts_without_data(struct mg_use *use, bool in_callback)
{
    for (int i = 0; i < (int)use->params.count; i++) {
        unsigned role = use->params.items[i].role;

        if ((role == MG_ROLE_COUNT || role == MG_ROLE_LENGTH) && !check_count(use, i))
            return;
        if (role == MG_ROLE_COUNTS && !check_counts(use, i, MG_ARG(use, COUNT, int64_t)))
            return;
        for (int64_t j = 0; role == MG_ROLE_TYPES && j < MG_ARG(use, COUNT, int64_t); j++)
            if (mg_arguments_count_at(use->call, MG_ARG(use, COUNTS, const void *), j) > 0 &&
                check_pointer(use, i))
                check_handle(use, i, MG_HANDLE_TYPE,
                             MG_WORD(((const MPI_Datatype *)use->args[i])[j]), in_callback);
    }
}

/* Null if nothing can be said of it. */
MG_INLINE struct mg_datatype *check_data_type(struct mg_use *use, int index, MPI_Datatype value,
                                              bool in_callback)
{
    struct mg_datatype *type = mg_datatypes_describe(value);

    if (MG_UNLIKELY(!type)) {
        check_handle(use, index, MG_HANDLE_TYPE, MG_WORD(value), in_callback);
    } else if (MG_UNLIKELY(!type->committed)) {
        use->is_invalid = true;
        mg_fault_report(
            &(struct mg_fault){
                .check = MG_USAGE_UNCOMMITTED_TYPE, .at = use->place, .other = type->handle.made },
            "passes a datatype as '%s' that has not been committed", mg_use_name(use, index));
    }
    return type;
}

MG_INLINE bool check_address(struct mg_use *use, const struct mg_part *part,
                             const struct mg_region *block)
{
    if (part->region.address || part->form->buffer == MG_ABSENT || !mg_region_has_data(block) ||
        block->type->true_lb >= LOWEST_ADDRESS ||
        (part->form->types != MG_ABSENT && block->address >= LOWEST_ADDRESS))
        return true;
    MG_INVALID(use, MG_USAGE_NULL_BUFFER, "passes a null pointer as '%s' for %s",
               mg_use_name(use, part->form->buffer), mg_amount_text(mg_region_amount(block)).text);
    return false;
}

static MG_NOINLINE bool check_varying_part(struct mg_use *use, struct mg_part *part,
                                           bool in_callback)
{
    const struct mg_part_form *form = part->form;
    bool is_valid = check_counts(use, form->counts, part->blocks);

    if (!is_valid || part->blocks == 0)
        return is_valid;
    if ((form->displs != MG_ABSENT && !check_pointer(use, form->displs)) ||
        (form->types != MG_ABSENT && !check_pointer(use, form->types)))
        return false;
    for (int32_t i = 0; i < part->blocks && is_valid; i++) {
        if (mg_part_skips(part, i) ||
            mg_arguments_count_at(use->call, (const void *)use->args[form->counts], i) == 0)
            continue;
        if (form->types != MG_ABSENT)
            check_data_type(use, form->types, ((const MPI_Datatype *)use->args[form->types])[i],
                            in_callback);
        else if (!part->region.type)
            part->region.type =
                check_data_type(use, form->type, (MPI_Datatype)use->args[form->type], in_callback);
        struct mg_region block = mg_part_block(use, part, i);

        is_valid = block.type && (form->displs == MG_ABSENT || check_address(use, part, &block));
    }
    return is_valid;
}

static bool has_peer(const struct mg_use *use, const struct mg_part *part)
{
    enum mg_role role = part->is_written ? MG_ROLE_SOURCE : MG_ROLE_DEST;

    if (mg_use_has(use, MG_ROLE_TARGET))
        role = MG_ROLE_TARGET;
    return !mg_use_has(use, role) || (int)use->args[use->form->first[role]] != MPI_PROC_NULL;
}

MG_INLINE bool check_part(struct mg_use *use, struct mg_part *part, bool in_callback)
{
    const struct mg_part_form *form = part->form;

    if (part->is_in_place) {
        MG_INVALID(use, MG_USAGE_IN_PLACE, "passes MPI_IN_PLACE as '%s', where it is not allowed%s",
                   mg_use_name(use, form->buffer),
                   use->team && use->team->is_inter ? " on an intercommunicator"
                   : mg_use_has(use, MG_ROLE_ROOT)  ? " on this rank"
                                                    : "");
        return false;
    }
    if (mg_part_varies(part))
        return check_varying_part(use, part, in_callback);
    if (form->count != MG_ABSENT && !check_count(use, form->count))
        return false;
    if (form->type == MG_ABSENT || part->region.count == 0 || part->blocks == 0)
        return form->type != MG_ABSENT;
    part->region.type =
        check_data_type(use, form->type, (MPI_Datatype)use->args[form->type], in_callback);
    return has_peer(use, part) && check_address(use, part, &part->region);
}

void mg_arguments_check_data(struct mg_use *use, bool in_callback)
{
    if (use->form->has_bare_counts)
        check_counts_without_data(use, in_callback);
    for (unsigned i = 0; i < use->form->part_count; i++) {
        struct mg_part *part = &use->parts[i];

        /* A reduction's buffers share their count and type, and one fault in them is enough. */
        if (i > 0 && use->is_invalid && part->form->type == use->parts[0].form->type)
            break;
        part->moves_data = part->is_significant && check_part(use, part, in_callback);
    }
}
