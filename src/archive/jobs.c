/* Finds the user's guarded jobs, and asks their monitors where the ranks are now. Offline. */
#include "archive/jobs.h"

#include "archive/question.h"
#include "archive/round.h"
#include "base/clock.h"
#include "pace/straggler.h"
#include "sampler/watch.h"
#include "snapshot/file/file.h"
#include "verdict/verdict.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

enum {
    LIST_MS = 3000,  /* the monitors of all but huge jobs look every 2 s */
    LOCAL_MS = 6000, /* a monitor may be busy with a report */
    REMOTE_MS = 9000,
    STACKS_MS = 30000,
    STALE_QUESTION_S = 600,
};

/* A question that awaits its answers. Signals that would end the command stay blocked until its
   folder has been removed. */
struct question {
    struct mg_arena arena;
    struct mg_store folder;
    const char *name;
    uint64_t asked_ms;
    sigset_t endings, mask;
};

static void remove_stale_questions(struct question *question)
{
    struct mg_names names;
    mg_store_list(&question->folder, "", &question->arena, &names);
    MG_EACH (name, names.all)
        if (strtoll(*name, NULL, 10) < time(NULL) - STALE_QUESTION_S)
            mg_store_remove(&question->folder, *name);
}

static int ask(struct question *question, const char *directory, const char *topic,
               const char *job_id)
{
    *question =
        (struct question){ .folder = mg_question_folder(directory), .asked_ms = mg_clock_ms() };
    sigemptyset(&question->endings);
    sigaddset(&question->endings, SIGINT);
    sigaddset(&question->endings, SIGTERM);
    sigaddset(&question->endings, SIGHUP);
    sigprocmask(SIG_BLOCK, &question->endings, &question->mask);
    question->name =
        mg_arena_printf(&question->arena, "%lld-%08x.%s%s%s", (long long)time(NULL),
                        (uint32_t)mg_identity_token(), topic, *job_id ? "." : "", job_id);
    if (access(directory, W_OK) != 0)
        return errno;
    remove_stale_questions(question);
    return mg_store_make(&question->folder, question->name);
}

/* Pauses, and returns false once it is time to give up. */
static bool keep_waiting(struct question *question, uint64_t patience_ms)
{
    uint64_t waited_ms = mg_clock_ms() - question->asked_ms;
    if (waited_ms >= patience_ms)
        return false;
    struct timespec pause = { 0, (long)mg_clamp(waited_ms / 8, 5, 250) * 1000000 };
    int signal_number = sigtimedwait(&question->endings, NULL, &pause);
    if (signal_number > 0)
        raise(signal_number);
    return signal_number <= 0;
}

static void withdraw(struct question *question)
{
    mg_store_remove(&question->folder, question->name);
    mg_store_prune(&question->folder, "");
    mg_arena_free(&question->arena);
    sigprocmask(SIG_SETMASK, &question->mask, NULL);
}

static struct mg_job_entry *add_entry(struct mg_arena *arena, struct mg_job_entries *entries,
                                      const struct mg_job_info *job_info, const char *directory)
{
    struct mg_job_entry *entry = MG_PUSH(arena, entries->all);
    *entry = (struct mg_job_entry){
        .id = mg_arena_printf(arena, "%s", job_info->job_id),
        .program = mg_arena_printf(arena, "%s", job_info->program),
        .folder = mg_arena_printf(arena, "%s/" MG_FOLDER_PREFIX "%s", directory, job_info->job_id),
        .user = geteuid(),
        .world_size = job_info->world_size,
        .age_ms = job_info->age_ms,
        .spans_hosts = job_info->spans_hosts,
    };
    return entry;
}

static void list_here(struct mg_arena *arena, struct mg_job_entries *entries)
{
    struct mg_segments segments = mg_watch_list_segments(arena);
    MG_EACH (path, segments.paths) {
        struct mg_watch watch = { 0 };
        if (mg_watch_open_abandoned(&watch, *path)) {
            struct mg_job_entry *entry =
                add_entry(arena, entries, watch.job_info, watch.job_info->directory);
            entry->path = *path;
            entry->hosts = 1;
            entry->abandoned = !mg_segment_has_monitor(*path);
        }
        mg_watch_close(&watch);
    }
}

static struct mg_job_entry *entry_for(struct mg_arena *arena, struct mg_job_entries *entries,
                                      const struct mg_job_info *job_info, const char *directory)
{
    MG_EACH (entry, entries->all)
        if (!strcmp(entry->id, job_info->job_id))
            return entry;
    return add_entry(arena, entries, job_info, directory);
}

static void list_elsewhere(struct mg_arena *arena, const char *directory,
                           struct mg_job_entries *entries)
{
    struct question question;
    struct mg_names answers = { 0 };
    if (ask(&question, directory, MG_QUESTION_LIST, "") == 0) {
        while (keep_waiting(&question, LIST_MS))
            continue;
        mg_store_list(&question.folder, question.name, &question.arena, &answers);
    }
    MG_EACH (entry, entries->all)
        entry->hosts = 0; /* this host answers too */
    MG_EACH (name, answers.all) {
        struct mg_bytes job_info;
        const char *path = mg_arena_printf(&question.arena, "%s/%s", question.name, *name);
        if (mg_store_read(&question.folder, path, &job_info) == 0 &&
            job_info.count == sizeof(struct mg_job_info) &&
            mg_job_info_sanitize((void *)job_info.data))
            entry_for(arena, entries, (void *)job_info.data, directory)->hosts++;
        free(job_info.data);
    }
    MG_EACH (entry, entries->all)
        entry->hosts += !entry->hosts;
    withdraw(&question);
}

static int compare_ages(const void *a, const void *b)
{
    const struct mg_job_entry *first = a, *second = b;
    return (first->age_ms > second->age_ms) - (first->age_ms < second->age_ms);
}

void mg_jobs_list(struct mg_arena *arena, const char *directory, struct mg_job_entries *entries)
{
    list_here(arena, entries);
    if (directory)
        list_elsewhere(arena, *directory ? directory : ".", entries);
    if (entries->all.count)
        qsort(entries->all.items, entries->all.count, sizeof *entries->all.items, compare_ages);
}

/* With `here`, asks this host's monitor through /dev/shm; otherwise all, through the directory. */
static const char *collect(struct mg_job *job, const struct mg_job_entry *entry, bool here,
                           bool stacks)
{
    struct mg_store reports = mg_store_of(entry->folder);
    const char *directory = reports.directory;
    struct question question;
    int error = ask(&question, here ? MG_SEGMENT_ROOT : directory,
                    stacks ? MG_QUESTION_STACKS : MG_QUESTION_LOOK, entry->id);
    if (here)
        mg_segment_ring(entry->path, MG_RING_QUESTION);

    struct mg_names host_list = { 0 }, answers = { 0 };
    uint64_t patience_ms = stacks ? STACKS_MS : here ? LOCAL_MS : REMOTE_MS;
    while (!error && !mg_round_is_complete(&host_list, &answers) &&
           keep_waiting(&question, patience_ms) && (!here || mg_segment_has_monitor(entry->path))) {
        if (!here)
            mg_store_list(&reports, MG_HOST_LIST, &question.arena, &host_list);
        mg_store_list(&question.folder, question.name, &question.arena, &answers);
    }
    bool answered = mg_round_merge(job, &question.folder, question.name, NULL) > 0;
    if (answered)
        mg_round_add_silent(job, &host_list, &answers);
    withdraw(&question);
    if (error)
        return mg_arena_printf(&job->arena, "cannot be asked through %s: %s",
                               here ? MG_SEGMENT_ROOT : directory, strerror(error));
    return answered                                       ? NULL
           : here && !mg_segment_has_monitor(entry->path) ? "has ended"
                                                          : "has ended, or does not answer";
}

const char *mg_jobs_collect(struct mg_report *report, const struct mg_job_entry *entry, bool stacks)
{
    if (entry->abandoned)
        return "has lost its monitor";
    struct mg_job *job = &report->job;
    bool here = entry->path && !entry->spans_hosts;
    const char *failure = collect(job, entry, here, stacks);
    if (failure && !here && entry->path)
        failure = collect(job, entry, true, stacks);
    if (failure)
        return failure;
    mg_snapshot_finish(job);

    /* One round does not show that the hosts stood still at the same time. */
    MG_EACH (rank, job->ranks)
        rank->steady &= job->hosts.count == 1 || rank->still_ms >= (stacks ? STACKS_MS : REMOTE_MS);
    struct mg_inspector *inspector = mg_inspect_open(NULL);
    mg_inspect_symbols(inspector, job);
    mg_inspect_close(inspector);
    mg_verdict_find(job, &report->findings);
    mg_straggler_find(job, &report->findings);
    mg_verdict_describe(job, &report->findings);
    return NULL;
}
