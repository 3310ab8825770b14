/* The handlers that begin and end a rank's use of MPI. Application thread. */
#include "crash/crash.h"
#include "interpose/cache/sole_thread.h"
#include "interpose/handlers/handlers.h"
#include "interpose/handlers/point_to_point.h"
#include "interpose/objects/members.h"
#include "rank/ptrace_grant.h"
#include "rank/rank.h"

#include <stdio.h>
#include <string.h>

/* The largest MPI_MAX_LIBRARY_VERSION_STRING of any ABI. */
enum { VERSION_BYTES = 8192 };

static void add_predefined(MPI_Comm handle, const char *name, struct mg_comm description)
{
    mg_comm_set_name(&description, name);
    MG_TABLES_LOCKED;
    mg_comm_bind(mg_comm_add(&description), MG_WORD(handle));
}

static void note_library(void)
{
    char version[VERSION_BYTES] = "";
    int length = 0;

    MG_REAL(Get_library_version)(version, &length);
    version[strcspn(version, "\n,")] = '\0';
    for (char *tab = version; (tab = strchr(tab, '\t'));)
        *tab = ' ';
    snprintf(mg_record->mpi.library, sizeof mg_record->mpi.library, "%.127s", version);
}

static void raise_thread_level(enum mg_thread_level level)
{
    if (level > mg_record->mpi.thread_level)
        mg_record->mpi.thread_level = level;
    if (level == MG_THREAD_MULTIPLE) {
        mg_tables_share();
        mg_sole_thread_allow_overlap();
    }
}

void mg_init_before(struct mg_active *active, struct mg_arguments *given)
{
    if (mg_record->mpi.phase != MG_PHASE_RUNNING) {
        mg_record_set_phase(MG_PHASE_IN_INIT);
        mg_rank_note_modules();
        mg_crash_before_mpi_init();
    }
    mg_active_prepare(active, given, MG_OP_INIT);
    mg_recorder_enter(active->recorder);
}

/* Returns false if MPI will not say which rank this is. */
static bool finish_start(int32_t *world_rank, int32_t *world_size)
{
    bool identified = mg_members_identify(world_rank, world_size);

    if (identified)
        mg_rank_identify(*world_rank, *world_size);
    note_library();
    mg_ptrace_grant_renew();
    mg_rank_note_modules();
    mg_crash_after_mpi_init();
    mg_record_set_phase(MG_PHASE_RUNNING);
    return identified;
}

/* MPI_Finalize deletes MPI_COMM_SELF's attributes newest first, so this runs after all the
   program's callbacks. */
static int pass_callbacks(MPI_Comm comm, int keyval, void *value, void *state)
{
    (void)comm, (void)keyval, (void)value, (void)state;
    if (mg_record->mpi.phase == MG_PHASE_FINALIZE_CALLBACKS && !mg_record->mpi.uses_sessions)
        mg_record_set_phase(MG_PHASE_FINALIZING);
    return MPI_SUCCESS;
}

static int copy_nothing(MPI_Comm comm, int keyval, void *state, void *value, void *copy, int *flag)
{
    (void)comm, (void)keyval, (void)state, (void)value, (void)copy;
    *flag = false;
    return MPI_SUCCESS;
}

void mg_call_at_finalize(MPI_Comm comm, MPI_Comm_delete_attr_function *function)
{
    int keyval = 0;

    if (MG_REAL(Comm_create_keyval)(copy_nothing, function, &keyval, NULL) != MPI_SUCCESS)
        return;
    MG_REAL(Comm_set_attr)(comm, keyval, NULL);
    MG_REAL(Comm_free_keyval)(&keyval);
}

void mg_init_after(struct mg_active *active, struct mg_arguments *given, int result)
{
    int32_t world_rank = 0, world_size = 0;
    int level = MPI_THREAD_SINGLE;

    (void)given;
    if (result == MPI_SUCCESS) {
        mg_members_use_world();
        MG_REAL(Query_thread)(&level);
        raise_thread_level(level == MPI_THREAD_SINGLE       ? MG_THREAD_SINGLE
                           : level == MPI_THREAD_FUNNELED   ? MG_THREAD_FUNNELED
                           : level == MPI_THREAD_SERIALIZED ? MG_THREAD_SERIALIZED
                                                            : MG_THREAD_MULTIPLE);
    }
    if (result == MPI_SUCCESS && finish_start(&world_rank, &world_size)) {
        add_predefined(MPI_COMM_WORLD, "MPI_COMM_WORLD",
                       (struct mg_comm){ .id = MG_COMM_ID_WORLD,
                                         .comm_rank = world_rank,
                                         .size = world_size,
                                         .members = mg_members_in_a_row(0, world_size) });
        add_predefined(MPI_COMM_SELF, "MPI_COMM_SELF",
                       (struct mg_comm){ .id = mg_hash_extend(0, (uint64_t)world_rank),
                                         .size = 1,
                                         .members = mg_members_in_a_row(world_rank, 1) });
        mg_call_at_finalize(MPI_COMM_SELF, pass_callbacks);
        mg_errors_after_init();
    }
    mg_recorder_leave(active->recorder);
}

void mg_finalize_before(struct mg_active *active, struct mg_arguments *given)
{
    mg_rank_note_modules();
    if (mg_record->mpi.phase == MG_PHASE_RUNNING)
        mg_record_set_phase(MG_PHASE_FINALIZE_CALLBACKS);
    mg_recorder_prepare(active->recorder, true, active->frame.path, given->call, MG_OP_FINALIZE);
    mg_recorder_enter(active->recorder);
}

void mg_finalize_after(struct mg_active *active, struct mg_arguments *given, int result)
{
    (void)given, (void)result;
    mg_record_set_phase(mg_members_remove_world() ? MG_PHASE_RUNNING : MG_PHASE_FINALIZED);
    mg_recorder_leave(active->recorder);
}

void mg_session_init_before(struct mg_active *active, struct mg_arguments *given)
{
    mg_record->mpi.uses_sessions = true;
    mg_init_before(active, given);
}

static enum mg_thread_level session_thread_level(MPI_Session session)
{
    char level[32] = "";
    int length = sizeof level, found = 0;
    MPI_Info info;

    if (MG_REAL(Session_get_info)(session, &info) != MPI_SUCCESS)
        return MG_THREAD_MULTIPLE;
    MG_REAL(Info_get_string)(info, "thread_level", &length, level, &found);
    MG_REAL(Info_free)(&info);
    if (strcmp(level, "MPI_THREAD_SINGLE") == 0)
        return MG_THREAD_SINGLE;
    if (strcmp(level, "MPI_THREAD_FUNNELED") == 0)
        return MG_THREAD_FUNNELED;
    return strcmp(level, "MPI_THREAD_SERIALIZED") == 0 ? MG_THREAD_SERIALIZED : MG_THREAD_MULTIPLE;
}

void mg_session_init_after(struct mg_active *active, struct mg_arguments *given, int result)
{
    int32_t world_rank = 0, world_size = 0;

    if (result == MPI_SUCCESS) {
        mg_members_add_session(*given->session_out);
        raise_thread_level(session_thread_level(*given->session_out));
        finish_start(&world_rank, &world_size);
    }
    mg_recorder_leave(active->recorder);
}

/* The call waits for the ranks that share the session's communicators. The record does not say
   which those are. */
void mg_session_finalize_before(struct mg_active *active, struct mg_arguments *given)
{
    active->ends_mpi = given->session_ref && !mg_members_remove_session(*given->session_ref);
    if (active->ends_mpi && mg_record->mpi.phase == MG_PHASE_RUNNING)
        mg_record_set_phase(MG_PHASE_FINALIZE_CALLBACKS);
    mg_active_enter_plainly(active, given);
}

void mg_session_finalize_after(struct mg_active *active, struct mg_arguments *given, int result)
{
    (void)given, (void)result;
    if (active->ends_mpi)
        mg_record_set_phase(MG_PHASE_FINALIZED);
    mg_recorder_leave(active->recorder);
}
