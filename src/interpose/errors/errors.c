/* Reports fatal MPI errors and MPI_Abort before the library ends the job. Application thread. */
#include "interpose/errors/errors.h"

#include "calls/predefined.h"
#include "crash/crash.h"
#include "interpose/entry/entry.h"
#include "interpose/entry/hooks.h"

#include <stdio.h>

struct constant {
    uint8_t role;
    uint64_t value;
    const char *name;
};

/* Filled beforehand, since Open MPI's handles have to be looked up and a signal handler cannot. */
static struct constant constants[MG_BASIC_LIMIT + MG_REDUCTION_LIMIT + 24];
static size_t constant_count;

static mg_fn_Abort *next_abort;

static __thread void (*postponed_action)(void);

static void add_constant(enum mg_role role, uint64_t value, const char *name)
{
    if (constant_count < MG_LENGTH(constants))
        constants[constant_count++] = (struct constant){ (uint8_t)role, value, name };
}

#define ADD(role, constant) add_constant(MG_ROLE_##role, MG_WORD(constant), #constant);
#define ADD_TYPE(name, reading) add_constant(MG_ROLE_TYPE, MG_WORD(MPI_##name), "MPI_" #name);
#define ADD_REDUCTION(name) add_constant(MG_ROLE_OP, MG_WORD(MPI_##name), "MPI_" #name);

/* A type that this library lacks equals MPI_DATATYPE_NULL, which therefore comes first. */
static void list_constants(void)
{
    /* clang-format off */
    ADD(BUFFER, MPI_IN_PLACE)
    ADD(COMM, MPI_COMM_WORLD) ADD(COMM, MPI_COMM_SELF) ADD(COMM, MPI_COMM_NULL)
    ADD(SOURCE, MPI_ANY_SOURCE) ADD(SOURCE, MPI_PROC_NULL) ADD(DEST, MPI_PROC_NULL)
    ADD(ROOT, MPI_ROOT) ADD(RECVTAG, MPI_ANY_TAG)
    ADD(STATUS, MPI_STATUS_IGNORE) ADD(STATUSES, MPI_STATUSES_IGNORE)
    ADD(INFO, MPI_INFO_NULL) ADD(WIN, MPI_WIN_NULL) ADD(FILE, MPI_FILE_NULL)
    ADD(GROUP, MPI_GROUP_NULL) ADD(OP, MPI_OP_NULL) ADD(TYPE, MPI_DATATYPE_NULL)
    MG_BASIC_TYPES(ADD_TYPE)
    MG_REDUCTIONS(ADD_REDUCTION)
    /* clang-format on */
}

static const char *name_constant(unsigned role, uint64_t value)
{
    if (role == MG_ROLE_SENDBUF || role == MG_ROLE_RECVBUF)
        role = MG_ROLE_BUFFER;
    for (size_t i = 0; i < constant_count; i++)
        if (constants[i].role == role && constants[i].value == value)
            return constants[i].name;
    return NULL;
}

bool mg_errors_is_refusal(int error_class)
{
    static const int classes[] = { MPI_ERR_BUFFER, MPI_ERR_COUNT, MPI_ERR_TYPE,     MPI_ERR_TAG,
                                   MPI_ERR_COMM,   MPI_ERR_RANK,  MPI_ERR_REQUEST,  MPI_ERR_ROOT,
                                   MPI_ERR_GROUP,  MPI_ERR_OP,    MPI_ERR_TOPOLOGY, MPI_ERR_DIMS,
                                   MPI_ERR_ARG,    MPI_ERR_WIN,   MPI_ERR_DISP,     MPI_ERR_FILE,
                                   MPI_ERR_INFO };
    for (size_t i = 0; i < MG_LENGTH(classes); i++)
        if (classes[i] == error_class)
            return true;
    return false;
}

void mg_errors_report(int code, bool valid)
{
    char text[MG_ERRORS_TEXT_BYTES];
    int error_class = code, length = 0;
    if (!valid || MG_REAL(Error_class)(code, &error_class) != MPI_SUCCESS ||
        MG_REAL(Error_string)(code, text, &length) != MPI_SUCCESS || length == 0)
        snprintf(text, sizeof text, "error code %d", code);
    uint32_t flags = mg_errors_is_refusal(error_class) ? MG_DEATH_BAD_ARGUMENT : 0;
    if (error_class == MPI_ERR_TRUNCATE) {
        flags = MG_DEATH_TRUNCATED;
        mg_hooks.explain_truncation();
    }
    mg_crash_report_mpi(MG_DEATH_MPI_ERROR, error_class, flags, text);
}

void mg_errors_doubt_call(const struct mg_op *op)
{
    /* A file that cannot be opened is routine, and all members learn of it together. */
    if (!op->comm_id || op->call == MG_CALL_File_open)
        return;
    MG_TABLES_LOCKED;
    for (struct mg_comm *comm = mg_record->comms; comm < mg_record->comms + MG_RECORD_COMMS; comm++)
        if (comm->id == op->comm_id)
            comm->flags |= mg_op_is_collective(op->kind) || mg_call_traits(op->call)->flow
                               ? MG_COMM_UNSURE_ID
                               : MG_COMM_UNCOUNTED;
}

void mg_errors_before_handler(const struct mg_op *op, int code)
{
    if (!mg_call_traits(op->call)->flow || mg_errors_judge_collective(code) != MG_FAILURE_COUNTED)
        mg_errors_doubt_call(op);
}

bool mg_errors_postpone(void (*action)(void))
{
    if (!mg_context.frame)
        return false;
    mg_context.frame->duties |= MG_FRAME_RAISE_ERROR;
    postponed_action = action;
    return true;
}

void mg_errors_run_postponed(void)
{
    void (*action)(void) = postponed_action;

    postponed_action = NULL;
    if (action)
        action();
}

static int report_abort(MPI_Comm comm, int code)
{
    mg_crash_report_mpi(MG_DEATH_MPI_ABORT, code, 0, NULL);
    return next_abort(comm, code);
}

void mg_errors_install(void)
{
    list_constants();
    mg_crash_name_constants_by(name_constant);
    next_abort = MG_LAYER(Abort, report_abort);
    mg_errors_intercept();
}
