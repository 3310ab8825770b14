/* Notes the handles that each call makes or frees, and reports leaks. Application thread. */
#include "strict/tracking/objects.h"

#include "strict/checks/windows.h"
#include "strict/tracking/pending.h"
#include "strict/tracking/sites.h"

bool mg_objects_report_freed(struct mg_handle *handle, struct mg_fault_place place,
                             const char *parameter)
{
    if (mg_sites_may_bypass()) {
        mg_handles_forget(handle);
        return false;
    }
    mg_fault_report(
        &(struct mg_fault){ .check = MG_USAGE_FREED_HANDLE, .at = place, .other = handle->freed },
        "uses the %s in '%s' after %s has freed it", mg_handles_noun(handle->kind), parameter,
        mg_call_name(handle->freed.call));
    return true;
}

/* MPI may hand out one value several times, to be freed as often. Returns false for a new one. */
static bool count_copy(enum mg_handle_kind kind, uint64_t value)
{
    struct mg_handle *handle = mg_handles_find(kind, value);

    if (!handle || mg_handles_is_freed(handle))
        return false;
    handle->copies++;
    return true;
}

/* Returns whether the type is predefined. MPI makes some predefined types on demand, perhaps with
   the value of a freed type, which must then be forgotten. */
static bool adopt_if_predefined(MPI_Datatype value)
{
    if (!mg_datatypes_is_predefined(value))
        return false;
    MG_TABLES_LOCKED;
    struct mg_handle *known = mg_handles_find(MG_HANDLE_TYPE, MG_WORD(value));

    if (known && !known->permanent)
        mg_handles_forget(known);
    return true;
}

/* For a type that MPI returns as part of something else. Whether it is committed is not defined. */
static void adopt_returned_type(MPI_Datatype value, struct mg_fault_place place)
{
    if (value == MPI_DATATYPE_NULL || adopt_if_predefined(value))
        return;
    MG_TABLES_LOCKED;
    struct mg_datatype *type =
        count_copy(MG_HANDLE_TYPE, MG_WORD(value)) ? NULL : mg_datatypes_add(value, place);

    if (type)
        type->committed = type->irregular = true;
}

static void adopt_type(const struct mg_checked_call *call, MPI_Datatype value)
{
    if (adopt_if_predefined(value))
        return;
    MG_TABLES_LOCKED;
    const struct mg_datatype *old =
        mg_call_has(call, MG_ROLE_TYPE)
            ? mg_handles_find(MG_HANDLE_TYPE, MG_ARG(call, TYPE, uint64_t))
            : NULL;
    bool committed = call->family == MG_CALL_Type_dup && (!old || old->committed);
    bool irregular = !(call->traits->bits & MG_TRAIT_REGULAR) || (old && old->irregular);
    struct mg_datatype *type = mg_datatypes_add(value, call->place);

    if (type) {
        type->committed = committed;
        type->irregular = irregular;
    }
}

static void adopt_comm(const struct mg_checked_call *call, MPI_Comm value)
{
    if (call->traits->bits & MG_TRAIT_MEETS_OUTSIDERS)
        mg_added_wait_note_outsiders();
    mg_communicators_note_new(value, call->comm, call->number);
    MG_TABLES_LOCKED;
    mg_handles_forget(mg_handles_find(MG_HANDLE_COMM, MG_WORD(value)));
}

static void adopt_plain(const struct mg_checked_call *call, enum mg_handle_kind kind,
                        uint64_t value)
{
    MG_TABLES_LOCKED;
    bool may_repeat = kind == MG_HANDLE_GROUP || kind == MG_HANDLE_ERRHANDLER;

    /* A handler that is read back is often a predefined one, which nobody frees. */
    bool is_read_back = kind == MG_HANDLE_ERRHANDLER && !mg_call_has(call, MG_ROLE_CALLBACK);

    /* Libraries differ in whether such an object is the program's to free. */
    if (call->traits->bits & MG_TRAIT_DESCRIBES_MPI)
        mg_handles_forget(mg_handles_find(kind, value));
    else if (!(may_repeat && count_copy(kind, value)) && !is_read_back &&
             !(kind == MG_HANDLE_GROUP && value == MG_WORD(MPI_GROUP_EMPTY)))
        mg_handles_add(kind, value, sizeof(struct mg_handle), call->place);
}

static void adopt(struct mg_checked_call *call, enum mg_handle_kind kind, const void *variable)
{
    uint64_t value = mg_handles_read(kind, variable);

    if (mg_handles_is_null(kind, value))
        return;
    if (kind == MG_HANDLE_COMM)
        adopt_comm(call, *(const MPI_Comm *)variable);
    else if (kind == MG_HANDLE_TYPE)
        adopt_type(call, *(const MPI_Datatype *)variable);
    else if (kind == MG_HANDLE_WIN)
        mg_windows_add(call, *(const MPI_Win *)variable);
    else if (kind == MG_HANDLE_REQUEST)
        mg_pending_adopt(call, &(struct mg_posting){ 0 });
    else
        adopt_plain(call, kind, value);
}

static void adopt_results(struct mg_checked_call *call)
{
    for (unsigned i = 0; i < call->prototype->handle_count; i++) {
        struct mg_handle_param param = call->prototype->handles[i];

        if (param.passing == MG_MADE)
            adopt(call, param.kind, (const void *)call->args[param.index]);
    }
    if (call->family == MG_CALL_File_get_view) {
        adopt_returned_type(*(const MPI_Datatype *)call->args[2], call->place);
        adopt_returned_type(*(const MPI_Datatype *)call->args[3], call->place);
    } else if (call->traits->call_class == MG_CLASS_TYPE_CONTENTS) {
        const MPI_Datatype *types = (const MPI_Datatype *)call->args[call->params.count - 1];

        for (int64_t i = mg_type_envelope(MG_ARG(call, TYPE, MPI_Datatype)).types; i > 0; i--)
            adopt_returned_type(types[i - 1], call->place);
    }
}

/* The object that the call frees or commits, or null. It is looked up before the call, because
   after it another thread may be given the same value. */
static struct mg_handle *hold_subject(const struct mg_checked_call *call)
{
    struct mg_handle_param param = call->prototype->handles[0];

    if (call->params.count != 1 || param.passing != MG_BY_REFERENCE || !call->args[0])
        return NULL;
    MG_TABLES_LOCKED;
    return mg_handles_hold(
        mg_handles_find(param.kind, mg_handles_read(param.kind, (const void *)call->args[0])));
}

int mg_objects_forward(struct mg_checked_call *call)
{
    struct mg_handle *subject = hold_subject(call);
    int result = mg_call_forward(call);

    if (subject) {
        MG_TABLES_LOCKED;
        if (result == MPI_SUCCESS && call->family == MG_CALL_Type_commit)
            ((struct mg_datatype *)subject)->committed = true;
        else if (result == MPI_SUCCESS)
            mg_handles_note_free(subject, call->place);
        mg_handles_drop(subject);
    }
    if (result == MPI_SUCCESS)
        adopt_results(call);
    return result;
}

void mg_objects_attach_results(void)
{
    struct mg_new_handle made = mg_handles_newest;

    if (MG_LIKELY(made.kind == MG_HANDLE_NONE))
        return;
    mg_communicators_add_noted();
    mg_handles_newest.kind = MG_HANDLE_NONE;
    MG_TABLES_LOCKED;
    struct mg_handle *handle = mg_map_find(&mg_handles, mg_handles_key(made.kind, made.value));

    if (handle && !mg_handles_is_freed(handle) && mg_handles_attach(handle, made.value) &&
        made.kind == MG_HANDLE_REQUEST)
        mg_pending_mark_tracked((struct mg_pending *)handle);
}

static bool may_outlive_mpi(const struct mg_handle *handle)
{
    return handle->kind == MG_HANDLE_INFO || handle->kind == MG_HANDLE_ERRHANDLER;
}

static void report_leak(struct mg_handle *handle, void *at_exit)
{
    if (may_outlive_mpi(handle) != *(const bool *)at_exit ||
        (handle->kind == MG_HANDLE_REQUEST && mg_pending_report_leak((struct mg_pending *)handle)))
        return;
    if (handle->kind == MG_HANDLE_MESSAGE)
        MG_FAULT(MG_USAGE_UNRECEIVED_MESSAGE, handle->made,
                 "matched a message that had not been received by MPI_Finalize");
    else
        MG_FAULT(MG_USAGE_HANDLE_LEAK, handle->made, "made %s %s that was never freed",
                 handle->kind == MG_HANDLE_INFO || handle->kind == MG_HANDLE_ERRHANDLER ? "an"
                                                                                        : "a",
                 mg_handles_noun(handle->kind));
}

void mg_objects_report_leaks(bool at_exit)
{
    MG_TABLES_LOCKED;

    if (!mg_tables_are_incomplete)
        mg_handles_visit_live(report_leak, &at_exit);
}
