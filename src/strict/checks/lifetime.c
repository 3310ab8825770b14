/* Checks the time and the thread of each call, and starts and ends strict mode. Application
   thread. */
#include "strict/checks/lifetime.h"

#include "interpose/handlers/handlers.h"
#include "strict/checks/arguments.h"
#include "strict/checks/collective_compare.h"
#include "strict/checks/collectives.h"
#include "strict/checks/messages.h"
#include "strict/checks/races.h"
#include "strict/tracking/contacts.h"
#include "strict/tracking/freed_receives.h"
#include "strict/tracking/objects.h"
#include "strict/tracking/pending.h"
#include "strict/tracking/suppress.h"

#include <stdlib.h>
#include <unistd.h>

/* MPICH deletes the attributes of MPI_COMM_WORLD after those of MPI_COMM_SELF, and their callbacks
   may still communicate. Each list goes newest first, so ours runs after all the program's. */
#if defined(OPEN_MPI) || defined(MG_ABI_STANDARD)
#define LAST_TO_GO MPI_COMM_SELF
#else
#define LAST_TO_GO MPI_COMM_WORLD
#endif

MG_THREAD_LOCAL struct mg_contacts mg_contacts;
_Atomic bool mg_contacts_are_unknown;

static bool is_running, has_used_sessions;
static struct mg_fault_place started, ended;
static pid_t finalized_in;
static int thread_level = MPI_THREAD_MULTIPLE;
static MG_THREAD_LOCAL bool is_main_thread, is_counted;

/* Under MPI_THREAD_SERIALIZED: the thread that is in MPI, as the address of its flag. */
static const bool *thread_inside;
static struct mg_fault_place call_inside;

static MG_NOINLINE void check_thread(const struct mg_checked_call *call)
{
    struct mg_fault fault = { .check = MG_USAGE_THREAD_LEVEL, .at = call->place, .other = started };

    if (call->traits->bits & (MG_TRAIT_ANY_TIME | MG_TRAIT_ANY_THREAD))
        return;
    if (thread_level != MPI_THREAD_SERIALIZED) {
        mg_fault_report(
            &fault, "is called outside the main thread, but the thread level is only %s",
            thread_level == MPI_THREAD_SINGLE ? "MPI_THREAD_SINGLE" : "MPI_THREAD_FUNNELED");
        return;
    }
    const bool *other = __atomic_exchange_n(&thread_inside, &is_main_thread, __ATOMIC_ACQ_REL);

    fault.other = call_inside;
    call_inside = call->place;
    if (other && other != &is_main_thread)
        mg_fault_report(&fault, "is called while another thread is in MPI, but the thread level is "
                                "only MPI_THREAD_SERIALIZED");
}

/* The record forgets a thread that has ended. A silenced fault therefore tells the analysis that a
   second thread has used MPI. */
static MG_COLD void count_thread(void)
{
    static uint32_t threads;

    is_counted = true;
    if (__atomic_add_fetch(&threads, 1, __ATOMIC_RELAXED) != 2)
        return;
    mg_contacts_are_unknown = true;
    mg_fault_report(
        &(struct mg_fault){ .check = MG_USAGE_THREAD_LEVEL, .flags = MG_USAGE_SILENCED },
        "is called by a second thread");
}

bool mg_lifetime_enter(const struct mg_checked_call *call)
{
    if (MG_UNLIKELY(!is_counted) && mg_record)
        count_thread();
    if (MG_UNLIKELY(!is_running))
        return has_used_sessions && mg_record && mg_record->mpi.phase == MG_PHASE_RUNNING;
    if (MG_LIKELY(is_main_thread && thread_level != MPI_THREAD_SERIALIZED) ||
        thread_level == MPI_THREAD_MULTIPLE)
        return true;
    if (!is_main_thread && !mg_tables_need_lock())
        mg_tables_share();
    check_thread(call);
    return true;
}

void mg_lifetime_leave(void)
{
    const bool *own = &is_main_thread;

    if (MG_UNLIKELY(thread_level == MPI_THREAD_SERIALIZED))
        __atomic_compare_exchange_n(&thread_inside, &own, NULL, false, __ATOMIC_ACQ_REL,
                                    __ATOMIC_RELAXED);
}

/* Alone in a communicator, a rank has nobody to disagree with. Below MPI_THREAD_MULTIPLE any two
   calls at once are a fault already. */
bool mg_lifetime_enter_collective(const struct mg_checked_call *call)
{
    struct mg_communicator *comm = call->comm;
    struct mg_fault fault = { .check = MG_USAGE_CONCURRENT_COLLECTIVES, .at = call->place };

    if (!comm || comm->members == 1 || thread_level != MPI_THREAD_MULTIPLE)
        return false;
    MG_TABLES_LOCKED;
    if (!comm->collective_thread) {
        comm->collective_thread = &is_main_thread;
        comm->collective_place = call->place;
        return mg_handles_hold(comm);
    }
    fault.other = comm->collective_place;
    if (comm->collective_thread != &is_main_thread)
        mg_fault_report(&fault, "is called while another thread is in %s on the same communicator",
                        mg_call_name(fault.other.call));
    return false;
}

void mg_lifetime_leave_collective(struct mg_communicator *comm)
{
    MG_TABLES_LOCKED;

    comm->collective_thread = NULL;
    mg_handles_drop(comm);
}

/* Runs inside MPI_Finalize. The last barrier comes after the reports, so that no host exits before
   they are written. While a session is open, objects and messages need not be finished yet. */
static int end_checks(MPI_Comm comm, int keyval, void *value, void *state)
{
    (void)comm, (void)keyval, (void)value, (void)state;
    if (mg_tables_are_incomplete)
        mg_announcements_spread_incompleteness();
    if (mg_announcements.is_open) {
        mg_messages_flush();
        mg_collectives_finalize(ended);
        mg_announcements_drain();
        mg_comparison_finish_all();
    }
    mg_faults_begin_batch();
    mg_copied_sends_finish_all();
    mg_freed_receives_finish_all();
    mg_races_report();
    if (!has_used_sessions) {
        mg_matching_report_unreceived();
        mg_objects_report_leaks(false);
    }
    mg_faults_end_batch();
    if (mg_announcements.is_open)
        mg_announcements_close();
    return MPI_SUCCESS;
}

static void check_at_exit(int status, void *context)
{
    (void)status, (void)context;
    mg_faults_begin_batch();
    mg_objects_report_leaks(true);
    mg_faults_end_batch();
}

/* A handler that is registered this late runs after the destructors of all modules. */
__attribute__((destructor)) static void plan_check_at_exit(void)
{
    if (finalized_in == getpid() && !has_used_sessions)
        on_exit(check_at_exit, NULL);
}

static void begin_checks(const struct mg_checked_call *call)
{
    started = call->place;
    is_main_thread = true;
    mg_call_start_remembering();
    if (!has_used_sessions)
        MG_REAL(Query_thread)(&thread_level);
    mg_suppress_warn_of_mistakes();
    mg_arguments_learn_limits();
    mg_announcements_open();
    mg_communicators_note_predefined();
    mg_call_at_finalize(LAST_TO_GO, end_checks);
    mg_tables_are_shared = thread_level >= MPI_THREAD_SERIALIZED;
    is_running = true;
}

/* MPI may have been started where no wrapper saw it. */
static bool is_really_outside(void)
{
    int initialized = 0, finalized = 0;

    MG_REAL(Initialized)(&initialized);
    MG_REAL(Finalized)(&finalized);
    return !initialized || finalized;
}

static void check_moment(const struct mg_checked_call *call)
{
    struct mg_fault fault = { .check = MG_USAGE_LIFETIME, .at = call->place, .other = ended };
    bool is_init = call->traits->call_class == MG_CLASS_INIT;

    if (is_init && started.call) {
        fault.other = started;
        mg_fault_report(&fault, "is called again, though MPI can be initialised only once");
    } else if (!is_init && !(call->traits->bits & MG_TRAIT_ANY_TIME) && !is_running &&
               !has_used_sessions && is_really_outside()) {
        mg_fault_report(&fault, "is called %s",
                        ended.call ? "after MPI_Finalize" : "before MPI_Init");
    }
}

int mg_lifetime_run(struct mg_checked_call *call)
{
    enum mg_class call_class = call->traits->call_class;

    check_moment(call);
    if (call_class == MG_CLASS_INIT)
        mg_arguments_check_outputs(call);
    if (call_class == MG_CLASS_FINALIZE && is_running && !is_main_thread &&
        thread_level >= MPI_THREAD_SERIALIZED)
        mg_fault_report(&(struct mg_fault){ .check = MG_USAGE_THREAD_LEVEL,
                                            .at = call->place,
                                            .other = started },
                        "is called outside the main thread, which is the one that called %s",
                        mg_call_name(started.call));
    if (call_class == MG_CLASS_FINALIZE && is_running)
        ended = call->place;
    if (call_class == MG_CLASS_SESSION_INIT) {
        thread_level = MPI_THREAD_MULTIPLE;
        has_used_sessions = true;
        mg_tables_share();
        mg_suppress_warn_of_mistakes();
    }

    int result =
        call->traits->bits & MG_TRAIT_ANY_TIME ? mg_objects_forward(call) : mg_call_forward(call);

    if (result == MPI_SUCCESS && call_class == MG_CLASS_INIT && !started.call)
        begin_checks(call);
    if (result == MPI_SUCCESS && mg_call_starts_mpi(call->number))
        mg_buffers_survey_memory();
    if (result == MPI_SUCCESS && call_class == MG_CLASS_FINALIZE) {
        is_running = false;
        finalized_in = getpid();
        mg_tables_share();
    }
    return result;
}
