/* How one rank ended, from its own last words or else from what its monitor saw. Monitor or
   offline. */
#include "postmortem/fate.h"

#include <signal.h>
#include <sys/wait.h>

#define NAMED(name) [name] = #name

const char *mg_fate_signal_name(struct mg_arena *arena, int signal_number)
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

bool mg_fate_is_request_to_end(int signal_number)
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

const struct mg_thread *mg_fate_thread(const struct mg_rank *rank)
{
    MG_EACH (thread, rank->threads)
        if (rank->death && thread->tid == rank->death->tid)
            return thread;
    return NULL;
}

static bool is_applications(const struct mg_job *job, uint64_t id)
{
    const struct mg_location *location = mg_locations_find(&job->locations, id);
    return location && location->owner == MG_OWNER_APPLICATION;
}

static uint64_t failure_location(const struct mg_job *job, const struct mg_fate *fate)
{
    const struct mg_death *death = fate->death;
    uint64_t own = mg_locations_pick(&job->locations, death->frames, death->frame_count, 0);

    /* Only the call's own site tells tail calls apart, and a damaged stack may not reach it. */
    if (death->call && (mg_locations_same_address(&job->locations, own, death->call_site) ||
                        (!is_applications(job, own) && is_applications(job, death->call_site))))
        return death->call_site;
    if (is_applications(job, own))
        return own;

    /* The monitor's view has the lines of an interpreted program, and may go deeper. */
    const struct mg_thread *thread = mg_fate_thread(fate->rank);
    uint64_t seen = thread ? mg_locations_pick(&job->locations, thread->stack.frames.items,
                                               thread->stack.frames.count, 0)
                           : 0;
    if (is_applications(job, seen) || (seen && !own))
        return seen;
    if (own || death->call_site)
        return own ? own : death->call_site;
    return death->kind == MG_DEATH_SIGNAL && death->frame_count ? death->frames[0] : 0;
}

/* An exit inside an MPI call is the library's, unless it came from a callback or a handler. */
static bool is_librarys_exit(const struct mg_job *job, const struct mg_death *death)
{
    uint64_t own = mg_locations_pick(&job->locations, death->frames, death->frame_count, 0);
    return death->call && !death->signal &&
           (!is_applications(job, own) ||
            mg_locations_same_address(&job->locations, own, death->call_site));
}

static void read_last_words(const struct mg_job *job, struct mg_fate *fate)
{
    const struct mg_death *death = fate->death;
    fate->recorded = true;
    fate->at_ns = death->at_ns;
    fate->signal = death->signal;
    fate->location = failure_location(job, fate);
    if (death->kind == MG_DEATH_SIGNAL) {
        fate->kind = MG_FATE_CRASH;
    } else if (mg_fate_is_request_to_end(death->signal)) {
        fate->kind = MG_FATE_SIGNALLED;
    } else if (death->kind == MG_DEATH_EXIT) {
        fate->kind = is_librarys_exit(job, death) ? MG_FATE_MPI_ERROR : MG_FATE_EXIT;
        fate->status = death->code;
    } else {
        fate->kind = death->kind == MG_DEATH_MPI_ABORT ? MG_FATE_MPI_ABORT : MG_FATE_MPI_ERROR;
    }
}

static void read_wait_status(struct mg_fate *fate)
{
    int status = fate->rank->process.wait_status;
    if (status == -1 && fate->death->dying_status)
        status = fate->death->dying_status;
    fate->at_ns = fate->death->dying_at_ns;
    if (status == -1) {
        fate->kind = MG_FATE_KILLED;
    } else if (WIFSIGNALED(status)) {
        fate->signal = WTERMSIG(status);
        fate->kind = fate->signal == SIGKILL         ? MG_FATE_KILLED
                     : is_crash_signal(fate->signal) ? MG_FATE_CRASH
                                                     : MG_FATE_SIGNALLED;
    } else {
        fate->kind = MG_FATE_EXIT;
        fate->status = WEXITSTATUS(status);
    }
}

struct mg_fate mg_fate_of(const struct mg_job *job, const struct mg_rank *rank)
{
    static const struct mg_death no_death;
    struct mg_fate fate = { .rank = rank, .death = rank->death ? rank->death : &no_death };
    bool gone = rank->life == MG_LIFE_GONE;
    bool open = rank->phase != MG_PHASE_BEFORE_INIT && rank->phase != MG_PHASE_FINALIZED;

    /* A living rank that is still writing will call again when it has finished. */
    if (fate.death->kind != MG_DEATH_NONE && (gone || (fate.death->flags & MG_DEATH_COMPLETE)))
        read_last_words(job, &fate);
    else if (!open || fate.death->replaced)
        fate.kind = MG_FATE_FINISHED;
    else if (gone || fate.death->dying_status)
        read_wait_status(&fate);
    return fate;
}
