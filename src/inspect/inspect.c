/* Puts the questions to the inspector's child, and its answers into the job. Monitor or offline. */
#include "inspect/inspect.h"

#include "base/clock.h"
#include "inspect/child.h"
#include "inspect/clues/survey.h"
#include "inspect/stacks/futex.h"
#include "inspect/stacks/threads.h"
#include "inspect/symbols/symbols.h"
#include "snapshot/model/clues.h"

#include <stdlib.h>
#include <string.h>

/* The topics before these are those of enum mg_threads_scope. */
enum { TOPIC_NAMES = MG_THREADS_SCOPES, TOPIC_LINES, TOPIC_CLUES };

/* For one rank or one binary, when the caller has set no earlier deadline. */
static const uint64_t timeout_ms[] = {
    [MG_THREADS_STATES] = 1000, [MG_THREADS_STACKS] = 5000, [MG_THREADS_HALTS] = 5000,
    [MG_THREADS_LISTED] = 2000, [MG_THREADS_CENSUS] = 5000, [TOPIC_NAMES] = 10000,
    [TOPIC_LINES] = 30000,      [TOPIC_CLUES] = 2000,
};

struct mg_inspector {
    struct mg_child child;
    struct mg_binaries binaries; /* used in the child, and here only if there can be none */
    uint64_t deadline_ms;
    bool may_halt;
};

static bool answer(uint32_t topic, struct mg_job *job, void *context)
{
    struct mg_binaries *binaries = context;

    if (topic < TOPIC_NAMES)
        return mg_threads_inspect(binaries, topic, job);
    if (topic == TOPIC_CLUES)
        mg_survey(job);
    else
        mg_symbols_add(binaries, job, topic == TOPIC_LINES);
    return true;
}

struct mg_inspector *mg_inspect_open(const char *debug_dir)
{
    struct mg_arena arena = { 0 };
    struct mg_inspector *inspector = MG_NEW(&arena, struct mg_inspector, 1);

    inspector->child = (struct mg_child){ .answer = answer, .context = &inspector->binaries };
    inspector->deadline_ms = UINT64_MAX;
    inspector->binaries.debug_dir = debug_dir ? mg_arena_printf(&arena, "%s", debug_dir) : NULL;
    inspector->binaries.arena = arena;
    return inspector;
}

void mg_inspect_close(struct mg_inspector *inspector)
{
    if (!inspector)
        return;
    mg_child_stop(&inspector->child);
    mg_binaries_close(&inspector->binaries);

    struct mg_arena arena = inspector->binaries.arena; /* which holds the inspector itself */
    mg_arena_free(&arena);
}

void mg_inspect_set_deadline(struct mg_inspector *inspector, uint64_t budget_ms)
{
    inspector->deadline_ms = budget_ms ? mg_clock_ms() + budget_ms : UINT64_MAX;
}

void mg_inspect_allow_halts(struct mg_inspector *inspector)
{
    inspector->may_halt = true;
}

bool mg_inspect_has_estimates(const struct mg_job *job)
{
    MG_EACH (rank, job->ranks)
        MG_EACH (thread, rank->threads)
            if (thread->doing && strcmp(thread->doing, MG_DOING_ESTIMATED) == 0)
                return true;
    return false;
}

/* A job of one rank, which stands for the process `pid`. */
static struct mg_job question_about(int32_t pid)
{
    struct mg_job question = { .world_size = 1 };

    MG_PUSH(&question.arena, question.hosts)->name = "";
    MG_PUSH(&question.arena, question.ranks)->process.pid = pid;
    return question;
}

/* Replaces the question with its answer, if there is one, and adds the answer's locations to `job`.
 */
static enum mg_child_result ask(struct mg_inspector *inspector, uint32_t topic,
                                struct mg_job *question, struct mg_job *job)
{
    uint64_t deadline_ms = mg_clock_ms() + timeout_ms[topic];
    struct mg_job reply = { 0 };
    enum mg_child_result result =
        mg_child_ask(&inspector->child, topic, question, &reply,
                     deadline_ms < inspector->deadline_ms ? deadline_ms : inspector->deadline_ms);

    if (result == MG_CHILD_ANSWERED) {
        mg_arena_free(&question->arena);
        *question = reply;
    } else {
        mg_arena_free(&reply.arena);
    }

    /* If no child can be started, do the work in this process, except for stacks. Reading another
       process's memory can block for ever. */
    if (result == MG_CHILD_CANNOT_START && (topic == MG_THREADS_STATES || topic >= TOPIC_NAMES)) {
        answer(topic, question, &inspector->binaries);
        result = MG_CHILD_ANSWERED;
    }
    if (result == MG_CHILD_ANSWERED)
        MG_EACH (location, question->locations.all)
            mg_locations_merge(&job->arena, &job->locations, location);
    return result;
}

/* The record knows which MPI call was made from a frame, and the stack alone does not. */
static uint64_t as_recorded(const struct mg_job *job, const struct mg_thread *thread,
                            uint64_t frame)
{
    if (thread->activity == MG_ACTIVITY_IN_CALL &&
        mg_locations_same_address(&job->locations, frame, thread->call.site))
        return thread->call.site;
    MG_EACH (op, thread->missed)
        if (mg_locations_same_address(&job->locations, frame, op->site))
            return op->site;
    return frame;
}

static struct mg_thread *thread_of(struct mg_job *job, struct mg_rank *rank, uint32_t tid)
{
    MG_EACH (thread, rank->threads)
        if (thread->tid == tid)
            return thread;

    struct mg_thread *added = MG_PUSH(&job->arena, rank->threads);
    added->tid = tid;
    return added;
}

static void take_thread(struct mg_job *job, struct mg_rank *rank, const struct mg_thread *seen)
{
    struct mg_thread *thread = thread_of(job, rank, seen->tid);
    size_t frame_count = seen->stack.frames.count;

    thread->sched = seen->sched;
    thread->doing = seen->doing ? mg_arena_printf(&job->arena, "%s", seen->doing) : NULL;
    if (thread->sched == MG_SCHED_RUNNING && thread->activity != MG_ACTIVITY_OUTSIDE)
        thread->doing = "spinning";

    /* The threads of a frozen cgroup look as if they slept. */
    if (rank->life == MG_LIFE_STOPPED && thread->sched == MG_SCHED_BLOCKED) {
        thread->sched = MG_SCHED_STOPPED;
        thread->doing = "stopped";
    }
    thread->stack = (struct mg_stack){ 0 };
    thread->stack.frames.items = MG_NEW(&job->arena, uint64_t, frame_count);
    thread->stack.frames.count = frame_count;
    for (size_t i = 0; i < frame_count; i++)
        thread->stack.frames.items[i] = as_recorded(job, thread, seen->stack.frames.items[i]);
}

const char *mg_inspect_rank(struct mg_inspector *inspector, struct mg_job *job,
                            struct mg_rank *rank)
{
    static const char *const remarks[] = {
        [MG_CHILD_ANSWERED] = NULL,
        [MG_CHILD_CANNOT_START] = "no process or descriptor was left to take stacks with",
        [MG_CHILD_LATE] = "time ran out, so some stacks are missing",
        [MG_CHILD_DIED] = "the process that takes stacks died, so some are missing",
    };

    if (rank->life == MG_LIFE_GONE || rank->process.pid <= 0)
        return NULL;

    struct mg_job seen = question_about(rank->process.pid);
    enum mg_child_result result =
        ask(inspector, inspector->may_halt ? MG_THREADS_HALTS : MG_THREADS_STACKS, &seen, job);
    const char *remark = remarks[result];
    if (result != MG_CHILD_ANSWERED)
        ask(inspector, MG_THREADS_STATES, &seen, job);

    MG_EACH (thread, seen.ranks.items[0].threads)
        take_thread(job, rank, thread);
    if (seen.hosts.items[0].remarks.count > 0)
        remark = mg_arena_printf(&job->arena, "%s", seen.hosts.items[0].remarks.items[0]);
    mg_arena_free(&seen.arena);
    return remark;
}

void mg_inspect_thread(struct mg_inspector *inspector, struct mg_job *job, struct mg_rank *rank,
                       uint32_t tid)
{
    struct mg_job seen = question_about(rank->process.pid);

    thread_of(&seen, seen.ranks.items, tid);
    if (ask(inspector, MG_THREADS_LISTED, &seen, job) == MG_CHILD_ANSWERED)
        MG_EACH (thread, seen.ranks.items[0].threads)
            take_thread(job, rank, thread);
    mg_arena_free(&seen.arena);
}

/* In a correct job the usual answer is a thread that has called MPI before and is at work. Finding
   that one needs no child. */
static bool find_working_thread(struct mg_rank *rank)
{
    struct mg_task task;

    MG_EACH (thread, rank->threads) {
        if (thread->activity != MG_ACTIVITY_IN_CALL && thread->progress &&
            mg_task_read(&task, rank->process.pid, (int32_t)thread->tid) &&
            !mg_futex_is_endless(&task)) {
            thread->hold = MG_HOLD_NONE;
            return true;
        }
    }
    return false;
}

void mg_inspect_census(struct mg_inspector *inspector, struct mg_job *job, struct mg_rank *rank)
{
    if (find_working_thread(rank))
        return;

    struct mg_job seen = question_about(rank->process.pid);
    MG_EACH (thread, rank->threads)
        if (thread->activity == MG_ACTIVITY_IN_CALL)
            thread_of(&seen, seen.ranks.items, thread->tid);
    if (ask(inspector, MG_THREADS_CENSUS, &seen, job) == MG_CHILD_ANSWERED)
        MG_EACH (thread, seen.ranks.items[0].threads)
            thread_of(job, rank, thread->tid)->hold = thread->hold;
    mg_arena_free(&seen.arena);
}

/* The thread that is dying; or else the main thread, and those that call MPI. */
static void ask_about_threads(struct mg_job *question, const struct mg_rank *rank,
                              int64_t errno_offset)
{
    struct mg_rank *asked = MG_PUSH(&question->arena, question->ranks);
    bool dying = rank->death && rank->death->kind != MG_DEATH_NONE;

    asked->world_rank = rank->world_rank;
    asked->process.pid = rank->process.pid;
    asked->death = dying ? rank->death : NULL;
    mg_clues_add(question, asked, MG_CLUE_LIMIT, 0, "", NULL)->progress = (uint64_t)errno_offset;
    MG_EACH (thread, rank->threads)
        if (dying ? thread->tid == rank->death->tid
                  : thread->progress || thread->tid == (uint32_t)rank->process.pid)
            thread_of(question, asked, thread->tid)->activity = thread->activity;
}

void mg_inspect_clues(struct mg_inspector *inspector, struct mg_job *job,
                      const int64_t *errno_offsets)
{
    struct mg_job seen = { .world_size = job->world_size };

    MG_PUSH(&seen.arena, seen.hosts)->name = "";
    MG_EACH (rank, job->ranks)
        if (rank->life != MG_LIFE_GONE)
            ask_about_threads(&seen, rank, errno_offsets[rank - job->ranks.items]);
    if (ask(inspector, TOPIC_CLUES, &seen, job) == MG_CHILD_ANSWERED) {
        MG_EACH (rank, job->ranks) {
            const struct mg_rank *answered = mg_job_rank(&seen, rank->world_rank);
            for (size_t i = 0; answered && i < answered->clues.count; i++)
                *MG_PUSH(&job->arena, rank->clues) = answered->clues.items[i];
        }
    }
    mg_arena_free(&seen.arena);
}

/* Lines inside libc or MPI help nobody, and their debug files are the largest. */
static bool lacks_answer(const struct mg_location *location, uint32_t topic)
{
    if (!location->module)
        return false;
    if (topic == TOPIC_NAMES)
        return location->sources.count == 0;
    return location->owner <= MG_OWNER_LIBRARY &&
           (location->sources.count == 0 || !location->sources.items[0].file);
}

static int by_owner_and_module(const void *a, const void *b)
{
    const struct mg_location *first = a, *second = b;

    if (first->owner != second->owner)
        return first->owner < second->owner ? -1 : 1;
    return strcmp(first->module, second->module);
}

/* A process that still runs a program keeps it readable after the file has been rebuilt. */
static int32_t pid_running(const struct mg_job *job, const char *module)
{
    enum { MOST_TRIED = 64 };

    for (size_t i = 0; i < job->ranks.count && i < MOST_TRIED; i++) {
        const struct mg_rank *rank = &job->ranks.items[i];
        if (rank->life != MG_LIFE_GONE && rank->process.program &&
            strcmp(rank->process.program, module) == 0)
            return rank->process.pid;
    }
    return 0;
}

/* One question for each module, so that a bad one costs only its own symbols. */
static void ask_of_modules(struct mg_inspector *inspector, struct mg_job *job, uint32_t topic)
{
    struct mg_arena scratch = { 0 };
    MG_LIST(struct mg_location) wanting = { 0 };

    MG_EACH (location, job->locations.all)
        if (lacks_answer(location, topic))
            *MG_PUSH(&scratch, wanting) = *location;
    if (wanting.count > 0)
        qsort(wanting.items, wanting.count, sizeof *wanting.items, by_owner_and_module);

    for (size_t next = 0; next < wanting.count;) {
        const struct mg_location *first = &wanting.items[next];
        struct mg_job question = question_about(pid_running(job, first->module));

        while (next < wanting.count && by_owner_and_module(first, &wanting.items[next]) == 0)
            mg_locations_merge(&question.arena, &question.locations, &wanting.items[next++]);
        ask(inspector, topic, &question, job);
        mg_arena_free(&question.arena);
    }
    mg_arena_free(&scratch);
}

void mg_inspect_symbols(struct mg_inspector *inspector, struct mg_job *job)
{
    /* Names are cheap, so all of them come before any debug information is opened. */
    ask_of_modules(inspector, job, TOPIC_NAMES);
    ask_of_modules(inspector, job, TOPIC_LINES);
    MG_EACH (location, job->locations.all)
        location->owner = mg_symbols_owner(location);
    mg_locations_unify_modules(&job->locations);
}
