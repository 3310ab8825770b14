/* How one rank ended: from what it wrote into its record, or else from what its monitor saw.
   Monitor or offline. */
#include "postmortem/ending.h"

#include <signal.h>
#include <sys/wait.h>

#define NAMED(name) [name] = #name

const char *mg_ending_signal_name(struct mg_arena *arena, int signal_number)
{
    static const char *const names[] = {
        NAMED(SIGHUP),  NAMED(SIGINT),  NAMED(SIGQUIT), NAMED(SIGILL),    NAMED(SIGTRAP),
        NAMED(SIGABRT), NAMED(SIGBUS),  NAMED(SIGFPE),  NAMED(SIGKILL),   NAMED(SIGUSR1),
        NAMED(SIGSEGV), NAMED(SIGUSR2), NAMED(SIGPIPE), NAMED(SIGALRM),   NAMED(SIGTERM),
        NAMED(SIGXCPU), NAMED(SIGXFSZ), NAMED(SIGPROF), NAMED(SIGVTALRM), NAMED(SIGSYS),
    };
    if ((size_t)signal_number < MG_LENGTH(names) && names[signal_number])
        return names[signal_number];
    return mg_arena_printf(arena, "signal %d", signal_number);
}

bool mg_ending_is_request_to_end(int signal_number)
{
    return signal_number == SIGTERM || signal_number == SIGINT || signal_number == SIGHUP ||
           signal_number == SIGQUIT;
}

static bool is_crash_signal(int signal_number)
{
    static const int signals[] = { SIGSEGV, SIGBUS,  SIGFPE,  SIGILL,  SIGABRT,
                                   SIGSYS,  SIGXCPU, SIGPIPE, SIGTRAP, SIGXFSZ };
    for (size_t i = 0; i < MG_LENGTH(signals); i++)
        if (signals[i] == signal_number)
            return true;
    return false;
}

const struct mg_thread *mg_ending_thread(const struct mg_rank *rank)
{
    MG_EACH (thread, rank->threads)
        if (rank->death && thread->tid == rank->death->tid)
            return thread;
    return NULL;
}

static uint64_t failure_location(const struct mg_job *job, const struct mg_ending *ending)
{
    const struct mg_death *death = ending->death;
    uint64_t own = mg_locations_pick(&job->locations, death->frames, death->frame_count, 0);

    /* Only the call's own site tells tail calls apart, and a damaged stack may not reach it. */
    if (death->call && (mg_locations_same_address(&job->locations, own, death->call_site) ||
                        (!mg_locations_is_application(&job->locations, own) &&
                         mg_locations_is_application(&job->locations, death->call_site))))
        return death->call_site;
    if (mg_locations_is_application(&job->locations, own))
        return own;

    /* The monitor's view has the lines of an interpreted program, and may go deeper. */
    const struct mg_thread *thread = mg_ending_thread(ending->rank);
    uint64_t seen = thread ? mg_locations_pick(&job->locations, thread->stack.frames.items,
                                               thread->stack.frames.count, 0)
                           : 0;
    if (mg_locations_is_application(&job->locations, seen) || (seen && !own))
        return seen;
    if (own || death->call_site)
        return own ? own : death->call_site;
    return death->kind == MG_DEATH_SIGNAL && death->frame_count ? death->frames[0] : 0;
}

/* An exit inside an MPI call is the library's, unless it came from a callback or a handler. */
static bool is_exit_by_mpi(const struct mg_job *job, const struct mg_death *death)
{
    uint64_t own = mg_locations_pick(&job->locations, death->frames, death->frame_count, 0);
    return death->call && !death->signal &&
           (!mg_locations_is_application(&job->locations, own) ||
            mg_locations_same_address(&job->locations, own, death->call_site));
}

static void read_recorded_death(const struct mg_job *job, struct mg_ending *ending)
{
    const struct mg_death *death = ending->death;
    ending->recorded = true;
    ending->at_ns = death->at_ns;
    ending->signal = death->signal;
    ending->location = failure_location(job, ending);
    if (death->kind == MG_DEATH_SIGNAL) {
        ending->kind = MG_ENDING_CRASH;
    } else if (mg_ending_is_request_to_end(death->signal)) {
        ending->kind = MG_ENDING_SIGNALLED;
    } else if (death->kind == MG_DEATH_EXIT) {
        ending->kind = is_exit_by_mpi(job, death) ? MG_ENDING_MPI_ERROR : MG_ENDING_EXIT;
        ending->status = death->code;
    } else {
        ending->kind =
            death->kind == MG_DEATH_MPI_ABORT ? MG_ENDING_MPI_ABORT : MG_ENDING_MPI_ERROR;
    }
}

static void read_wait_status(struct mg_ending *ending)
{
    int status = ending->rank->process.wait_status;
    if (status == -1 && ending->death->dying_status)
        status = ending->death->dying_status;
    ending->at_ns = ending->death->dying_at_ns;
    if (status == -1) {
        ending->kind = MG_ENDING_KILLED;
    } else if (WIFSIGNALED(status)) {
        ending->signal = WTERMSIG(status);
        ending->kind = ending->signal == SIGKILL         ? MG_ENDING_KILLED
                       : is_crash_signal(ending->signal) ? MG_ENDING_CRASH
                                                         : MG_ENDING_SIGNALLED;
    } else {
        ending->kind = MG_ENDING_EXIT;
        ending->status = WEXITSTATUS(status);
    }
}

static bool is_anyone_in_init(const struct mg_job *job)
{
    MG_EACH (rank, job->ranks)
        if (rank->phase == MG_PHASE_IN_INIT && !rank->uses_sessions)
            return true;
    return false;
}

struct mg_ending mg_ending_of(const struct mg_job *job, const struct mg_rank *rank)
{
    static const struct mg_death no_death;
    struct mg_ending ending = { .rank = rank, .death = rank->death ? rank->death : &no_death };
    bool gone = rank->life == MG_LIFE_GONE;
    bool open = rank->phase != MG_PHASE_BEFORE_INIT && rank->phase != MG_PHASE_FINALIZED;

    if ((ending.death->flags & MG_DEATH_IF_AWAITED) && !is_anyone_in_init(job)) {
        ending.kind = MG_ENDING_FINISHED;
        return ending;
    }

    /* A living rank that is still writing its death will notify the monitor when it has
       finished. */
    if (ending.death->kind != MG_DEATH_NONE && (gone || (ending.death->flags & MG_DEATH_COMPLETE)))
        read_recorded_death(job, &ending);
    else if (!open || ending.death->replaced)
        ending.kind = MG_ENDING_FINISHED;
    else if (gone || ending.death->dying_status)
        read_wait_status(&ending);
    return ending;
}
