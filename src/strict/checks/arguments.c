/* Finds invalid handles, ranks, tags, counts and buffers. Application thread. */
#include "strict/checks/arguments.h"

#include "strict/checks/windows.h"
#include "strict/tracking/objects.h"

#include <inttypes.h>
#include <limits.h>

/* Nothing is mapped below this, so a datatype that starts there does not hold absolute
   addresses. */
enum { LOWEST_ADDRESS = 4096 };

static int64_t largest_tag = INT_MAX;

void mg_arguments_learn_limits(void)
{
    int *value = NULL, found = 0;

    MG_REAL(Comm_get_attr)(MPI_COMM_WORLD, MPI_TAG_UB, &value, &found);
    if (found)
        largest_tag = *value;
}

static MG_COLD void report_null(struct mg_checked_call *call, int index, enum mg_handle_kind kind,
                                uint64_t value)
{
    if (!(call->prototype->may_be_null >> index & 1))
        MG_INVALID(call, MG_USAGE_NULL_HANDLE, "passes %s as '%s'",
                   value || kind == MG_HANDLE_FILE ? mg_handles_null_name(kind) : "a zeroed handle",
                   mg_call_param_name(call, index));
}

/* Returns the object if it is known and alive. */
MG_INLINE void *check_handle(struct mg_checked_call *call, int index, enum mg_handle_kind kind,
                             uint64_t value)
{
    MG_TABLES_LOCKED;
    struct mg_handle *handle = mg_handles_find(kind, value);

    if (MG_LIKELY(handle && !mg_handles_is_freed(handle)))
        return handle;
    call->is_repeatable &= !handle;
    if (handle && !call->in_callback && kind != MG_HANDLE_ERRHANDLER) {
        call->is_invalid |=
            mg_objects_report_freed(handle, call->place, mg_call_param_name(call, index));
    } else if (!handle && mg_handles_is_null(kind, value)) {
        report_null(call, index, kind, value);
    }
    return NULL;
}

MG_INLINE bool check_pointer(struct mg_checked_call *call, int index)
{
    if (!call->args[index])
        MG_INVALID(call, MG_USAGE_NULL_BUFFER, "passes a null pointer as '%s'",
                   mg_call_param_name(call, index));
    return call->args[index] != 0;
}

static void check_handles(struct mg_checked_call *call)
{
    const struct mg_prototype *prototype = call->prototype;

    for (unsigned n = 0; n < prototype->handle_count; n++) {
        struct mg_handle_param role = prototype->handles[n];
        int i = role.index;
        uint64_t value = call->args[i];

        if (role.passing != MG_BY_VALUE && (!check_pointer(call, i) || role.passing == MG_MADE))
            continue;
        call->is_repeatable &= role.passing == MG_BY_VALUE && role.kind != MG_HANDLE_REQUEST;
        if (role.passing == MG_BY_REFERENCE)
            value = mg_handles_read(role.kind, (const void *)value);
        void *object = check_handle(call, i, role.kind, value);

        if (role.kind == MG_HANDLE_COMM && !call->comm)
            call->comm = object;
        if (role.kind == MG_HANDLE_WIN && (call->window = object))
            call->comm = call->window->comm;
    }
}

MG_INLINE void check_rank(struct mg_checked_call *call, enum mg_role role, bool is_special)
{
    int8_t index = call->prototype->first[role];
    int64_t comm_rank = (int64_t)call->args[index];

    if (is_special || (comm_rank >= 0 && (!call->comm || comm_rank < call->comm->peers)))
        return;
    if (call->comm)
        MG_INVALID(call, MG_USAGE_RANK,
                   "passes %" PRId64 " as '%s', but the ranks of %s run from 0 to %" PRId32,
                   comm_rank, mg_call_param_name(call, index),
                   call->window           ? "its window"
                   : call->comm->is_inter ? "the remote group"
                                          : "its communicator",
                   call->comm->peers - 1);
    else
        MG_INVALID(call, MG_USAGE_RANK, "passes %" PRId64 " as '%s', which is no rank", comm_rank,
                   mg_call_param_name(call, index));
}

MG_INLINE void check_tag(struct mg_checked_call *call, enum mg_role role)
{
    int8_t index = call->prototype->first[role];

    if (index == MG_ABSENT)
        return;
    int64_t tag = (int64_t)call->args[index];

    if ((uint64_t)tag > (uint64_t)largest_tag && !(role == MG_ROLE_RECVTAG && tag == MPI_ANY_TAG))
        MG_INVALID(call, MG_USAGE_TAG,
                   "passes %" PRId64 " as '%s', but tags run from 0 to %" PRId64, tag,
                   mg_call_param_name(call, index), largest_tag);
}

/* Where there are no requests, there is no place for their indices either. */
void mg_arguments_check_outputs(struct mg_checked_call *call)
{
    for (int i = 0; i < (int)call->params.count; i++) {
        if (MG_LIKELY(call->args[i]))
            continue;
        unsigned role = call->params.items[i].role;
        bool is_array = role == MG_ROLE_STATUSES ||
                        (role == MG_ROLE_INT_OUT && call->traits->mode == MG_MODE_SOME &&
                         i != call->prototype->first[role]);
        bool is_status = role == MG_ROLE_STATUS || role == MG_ROLE_STATUSES;

        if ((role == MG_ROLE_OUT || role == MG_ROLE_INT_OUT || role == MG_ROLE_MESSAGE ||
             (is_status && MG_WORD(MPI_STATUS_IGNORE) != 0)) &&
            !(is_array && MG_ARG(call, LENGTH, int) <= 0))
            MG_INVALID(call, MG_USAGE_ARGUMENT,
                       "passes a null pointer as '%s', where MPI stores a result",
                       mg_call_param_name(call, i));
    }
}

void mg_arguments_check_addressing(struct mg_checked_call *call)
{
    check_handles(call);
    if (mg_call_has(call, MG_ROLE_DEST))
        check_rank(call, MG_ROLE_DEST, MG_ARG(call, DEST, int) == MPI_PROC_NULL);
    if (mg_call_has(call, MG_ROLE_TARGET))
        check_rank(call, MG_ROLE_TARGET, MG_ARG(call, TARGET, int) == MPI_PROC_NULL);
    if (mg_call_has(call, MG_ROLE_SOURCE))
        check_rank(call, MG_ROLE_SOURCE,
                   MG_ARG(call, SOURCE, int) == MPI_PROC_NULL ||
                       MG_ARG(call, SOURCE, int) == MPI_ANY_SOURCE);
    if (mg_call_has(call, MG_ROLE_ROOT))
        check_rank(
            call, MG_ROLE_ROOT,
            (!call->comm || call->comm->is_inter) &&
                (MG_ARG(call, ROOT, int) == MPI_ROOT || MG_ARG(call, ROOT, int) == MPI_PROC_NULL));
    check_tag(call, MG_ROLE_TAG);
    check_tag(call, MG_ROLE_RECVTAG);
    mg_arguments_check_outputs(call);
    if (call->family == MG_CALL_Comm_split && MG_ARG(call, INT, int) < 0 &&
        MG_ARG(call, INT, int) != MPI_UNDEFINED)
        MG_INVALID(call, MG_USAGE_ARGUMENT,
                   "passes %d as 'color', which must be MPI_UNDEFINED if it is negative",
                   MG_ARG(call, INT, int));
}

MG_INLINE bool check_count(struct mg_checked_call *call, int index)
{
    if ((int64_t)call->args[index] < 0)
        MG_INVALID(call, MG_USAGE_COUNT, "passes %" PRId64 " as '%s'", (int64_t)call->args[index],
                   mg_call_param_name(call, index));
    return (int64_t)call->args[index] >= 0;
}

static bool check_counts(struct mg_checked_call *call, int index, int64_t length)
{
    call->is_repeatable = false;
    if (length > 0 && !check_pointer(call, index))
        return false;
    for (int64_t i = 0; i < length; i++) {
        int64_t count = mg_arguments_count_at(call->number, (const void *)call->args[index], i);

        if (count < 0) {
            MG_INVALID(call, MG_USAGE_COUNT, "passes %" PRId64 " as '%s[%" PRId64 "]'", count,
                       mg_call_param_name(call, index), i);
            return false;
        }
    }
    return true;
}

/* For calls with counts but no buffer, such as the constructors of datatypes. */
static MG_NOINLINE void check_counts_without_data(struct mg_checked_call *call)
{
    for (int i = 0; i < (int)call->params.count; i++) {
        unsigned role = call->params.items[i].role;

        if ((role == MG_ROLE_COUNT || role == MG_ROLE_LENGTH) && !check_count(call, i))
            return;
        if (role == MG_ROLE_COUNTS && !check_counts(call, i, MG_ARG(call, COUNT, int64_t)))
            return;
        for (int64_t j = 0; role == MG_ROLE_TYPES && j < MG_ARG(call, COUNT, int64_t); j++)
            if (mg_arguments_count_at(call->number, MG_ARG(call, COUNTS, const void *), j) > 0 &&
                check_pointer(call, i))
                check_handle(call, i, MG_HANDLE_TYPE,
                             MG_WORD(((const MPI_Datatype *)call->args[i])[j]));
    }
}

/* Returns null if the datatype is invalid or unknown. */
MG_INLINE struct mg_datatype *check_data_type(struct mg_checked_call *call, int index,
                                              MPI_Datatype value)
{
    struct mg_datatype *type = mg_datatypes_describe(value);

    if (MG_UNLIKELY(!type)) {
        check_handle(call, index, MG_HANDLE_TYPE, MG_WORD(value));
    } else if (MG_UNLIKELY(!type->committed)) {
        call->is_invalid = true;
        call->is_repeatable = false;
        mg_fault_report(&(struct mg_fault){ .check = MG_USAGE_UNCOMMITTED_TYPE,
                                            .at = call->place,
                                            .other = type->handle.made },
                        "passes a datatype as '%s' that has not been committed",
                        mg_call_param_name(call, index));
    }
    return type;
}

MG_INLINE bool check_address(struct mg_checked_call *call, const struct mg_buffer *buffer,
                             const struct mg_region *block)
{
    if (buffer->region.address || buffer->params->address == MG_ABSENT ||
        !mg_region_has_data(block) || block->type->true_lb >= LOWEST_ADDRESS ||
        (buffer->params->types != MG_ABSENT && block->address >= LOWEST_ADDRESS))
        return true;
    MG_INVALID(call, MG_USAGE_NULL_BUFFER, "passes a null pointer as '%s' for %s",
               mg_call_param_name(call, buffer->params->address),
               mg_amount_text(mg_region_amount(block)).text);
    return false;
}

static MG_NOINLINE bool check_varying_buffer(struct mg_checked_call *call, struct mg_buffer *buffer)
{
    const struct mg_buffer_params *params = buffer->params;
    bool is_valid = check_counts(call, params->counts, buffer->blocks);

    if (!is_valid || buffer->blocks == 0)
        return is_valid;
    if ((params->displs != MG_ABSENT && !check_pointer(call, params->displs)) ||
        (params->types != MG_ABSENT && !check_pointer(call, params->types)))
        return false;
    for (int32_t i = 0; i < buffer->blocks && is_valid; i++) {
        if (mg_buffer_skips(buffer, i) ||
            mg_arguments_count_at(call->number, (const void *)call->args[params->counts], i) == 0)
            continue;
        if (params->types != MG_ABSENT)
            check_data_type(call, params->types,
                            ((const MPI_Datatype *)call->args[params->types])[i]);
        else if (!buffer->region.type)
            buffer->region.type =
                check_data_type(call, params->type, (MPI_Datatype)call->args[params->type]);
        struct mg_region block = mg_buffer_block(call, buffer, i);

        is_valid =
            block.type && (params->displs == MG_ABSENT || check_address(call, buffer, &block));
    }
    return is_valid;
}

static bool has_peer(const struct mg_checked_call *call, const struct mg_buffer *buffer)
{
    enum mg_role role = buffer->is_written ? MG_ROLE_SOURCE : MG_ROLE_DEST;

    if (mg_call_has(call, MG_ROLE_TARGET))
        role = MG_ROLE_TARGET;
    return !mg_call_has(call, role) ||
           (int)call->args[call->prototype->first[role]] != MPI_PROC_NULL;
}

MG_INLINE bool check_buffer(struct mg_checked_call *call, struct mg_buffer *buffer)
{
    const struct mg_buffer_params *params = buffer->params;

    if (buffer->is_in_place) {
        MG_INVALID(call, MG_USAGE_IN_PLACE,
                   "passes MPI_IN_PLACE as '%s', where it is not allowed%s",
                   mg_call_param_name(call, params->address),
                   call->comm && call->comm->is_inter ? " on an intercommunicator"
                   : mg_call_has(call, MG_ROLE_ROOT)  ? " on this rank"
                                                      : "");
        return false;
    }
    if (mg_buffer_varies(buffer))
        return check_varying_buffer(call, buffer);
    if (params->count != MG_ABSENT && !check_count(call, params->count))
        return false;
    if (params->type == MG_ABSENT || buffer->region.count == 0 || buffer->blocks == 0)
        return params->type != MG_ABSENT;
    buffer->region.type =
        check_data_type(call, params->type, (MPI_Datatype)call->args[params->type]);
    return has_peer(call, buffer) && check_address(call, buffer, &buffer->region);
}

void mg_arguments_check_data(struct mg_checked_call *call)
{
    if (call->prototype->has_bare_counts)
        check_counts_without_data(call);
    for (unsigned i = 0; i < call->prototype->buffer_count; i++) {
        struct mg_buffer *buffer = &call->buffers[i];

        /* A reduction's buffers share their count and type, and one fault in them is enough. */
        if (i > 0 && call->is_invalid && buffer->params->type == call->buffers[0].params->type)
            break;
        buffer->moves_data = buffer->is_significant && check_buffer(call, buffer);
    }
    if (call->prototype->buffer_count > 0 && mg_call_has(call, MG_ROLE_OP))
        mg_arguments_check_reduction(call);
}
