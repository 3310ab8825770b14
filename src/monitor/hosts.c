/* Rounds of snapshots among the monitors of one job. Monitor only. */
#include "monitor/hosts.h"

#include "archive/round.h"
#include "base/clock.h"
#include "monitor/events.h"
#include "monitor/look.h"
#include "monitor/publish.h"
#include "monitor/release.h"
#include "sampler/background_work.h"
#include "snapshot/file/file.h"

#include <stdlib.h>
#include <string.h>

#define REQUEST "request"

enum {
    IDLE_MS_PER_HOST = 4,
    SHORTEST_IDLE_MS = 2000,
    LONGEST_IDLE_MS = 6000,
    SHORTEST_POLL_MS = 250,
    BUSY_POLLS_PER_IDLE = 20,
    BUSY_MS = 3000,
    ANSWER_MS = 3000,         /* for a host to answer once it has seen the request */
    STACKS_ANSWER_MS = 20000, /* the same with stacks, for a host that is known to be awake */
    ALL_JOINED_MS = 5000,     /* by this age all monitors of a job have joined */
    LATECOMER_MS = 1500,
    DEAD_LEADER_MS = 60000,
    DYING_JOB_LEADER_MS = 15000,
};

struct request {
    char round[MG_ROUND_BYTES], previous[MG_ROUND_BYTES];
    unsigned depth, occasion;
};

static const char *own_file(struct mg_monitor *monitor)
{
    return mg_arena_printf(&monitor->arena, MG_HOST_LIST "/%s", monitor->author);
}

void mg_hosts_join(struct mg_monitor *monitor)
{
    monitor->hosts.joined = true;
    mg_publish_read_earlier_log(monitor);
    mg_store_write(&monitor->folder, own_file(monitor), (struct mg_bytes){ 0 },
                   MG_STORE_MAKE_FOLDERS | MG_STORE_EXCLUSIVE);
}

bool mg_hosts_leave(struct mg_monitor *monitor)
{
    monitor->hosts.joined = false;
    mg_store_remove(&monitor->folder, own_file(monitor));
    return mg_store_prune(&monitor->folder, MG_HOST_LIST) == 0;
}

static uint64_t idle_for_size_ms(const struct mg_monitor *monitor)
{
    size_t ranks_here = monitor->watch.processes.count ? monitor->watch.processes.count : 1;
    uint64_t hosts = (uint64_t)monitor->watch.job_info->world_size / ranks_here;
    return mg_clamp(hosts * IDLE_MS_PER_HOST, SHORTEST_IDLE_MS, LONGEST_IDLE_MS);
}

uint64_t mg_hosts_idle_ms(const struct mg_monitor *monitor)
{
    return mg_clamp(mg_monitor_timeout_ms(monitor) / 2, SHORTEST_POLL_MS,
                    idle_for_size_ms(monitor));
}

static uint64_t busy_poll_ms(const struct mg_monitor *monitor)
{
    return idle_for_size_ms(monitor) / BUSY_POLLS_PER_IDLE;
}

uint64_t mg_hosts_due_in_ms(const struct mg_monitor *monitor)
{
    /* When a rank fails, the others soon wait for it. So poll often when a wait has just begun. */
    uint64_t now_ms = mg_monitor_now_ms(monitor), wait_ms = mg_events_longest_wait_ms(monitor);
    uint64_t quiet_ms = wait_ms >= SHORTEST_POLL_MS ? wait_ms : now_ms;
    uint64_t interval_ms = mg_clamp(quiet_ms / 4, SHORTEST_POLL_MS, mg_hosts_idle_ms(monitor));
    if (now_ms < monitor->hosts.busy_until_ms || monitor->first_death_ms != MG_NEVER)
        interval_ms = busy_poll_ms(monitor);
    uint64_t due_ms = monitor->hosts.polled_ms + interval_ms;
    return due_ms > now_ms ? due_ms - now_ms : 0;
}

/* A dead rank cannot change, so it needs no second round. Once the log is closed, rounds only
   decide whether the survivors may be ended, so their work outside MPI counts as a change too. */
static void confirm_steady(struct mg_monitor *monitor, struct mg_job *job, bool follows)
{
    MG_EACH_RANK (process, &monitor->watch) {
        uint64_t state = mg_process_state(process);
        if (monitor->log.closed && !process->gone)
            state = mg_hash_extend(state, mg_background_work_hash(process));
        const struct mg_rank *rank = mg_job_rank(job, process->world_rank);
        if (rank && !process->gone && !(follows && state == process->answered_state))
            job->ranks.items[rank - job->ranks.items].steady = false;
        process->answered_state = state;
    }
}

static int answer(struct mg_monitor *monitor, const struct request *request)
{
    struct mg_hosts *hosts = &monitor->hosts;
    bool follows = !strcmp(request->previous, hosts->answered);
    struct mg_job job = { 0 };
    mg_look_capture(monitor, &job, request->depth, request->occasion);
    confirm_steady(monitor, &job, follows);
    if (follows && monitor->ask_ms <= hosts->answered_ms)
        monitor->ask_ms = MG_NEVER; /* these two rounds have served its purpose */
    memcpy(hosts->answered, request->round, sizeof hosts->answered);
    hosts->answered_ms = mg_monitor_now_ms(monitor);

    /* The round's folder is not created here: if it has gone, the answer is too late. */
    int error = mg_round_write(&monitor->folder, request->round, monitor->author, &job,
                               request->depth <= MG_DEPTH_CENSUS ? 0 : MG_STORE_DURABLE);
    mg_arena_free(&job.arena);
    return error;
}

static bool parse_request(const char *text, struct request *request)
{
    char *cursor;
    request->depth = (unsigned)strtoul(text, &cursor, 10);
    request->occasion = (unsigned)strtoul(cursor, &cursor, 10);
    return sscanf(cursor, " %31[a-z0-9-] %31[a-z0-9-]", request->round, request->previous) == 2 &&
           request->depth <= MG_DEPTH_HALTS && request->occasion <= MG_OCCASION_END;
}

static void follow_request(struct mg_monitor *monitor, const struct mg_bytes *text)
{
    struct mg_hosts *hosts = &monitor->hosts;
    uint64_t now_ms = mg_monitor_now_ms(monitor), hash = mg_hash_bytes(1, text->data, text->count);
    struct request request;
    if (hash != hosts->request_hash) {
        hosts->request_hash = hash;
        hosts->request_since_ms = now_ms;
        if (parse_request(text->data, &request) && strcmp(request.round, hosts->answered) != 0)
            answer(monitor, &request);
        mg_watch_advance(&monitor->watch);
        hosts->busy_until_ms = mg_monitor_now_ms(monitor) + BUSY_MS;
    } else if (now_ms - hosts->request_since_ms >=
               (monitor->first_death_ms == MG_NEVER ? DEAD_LEADER_MS : DYING_JOB_LEADER_MS)) {
        mg_store_remove(&monitor->folder, REQUEST);
    }
}

void mg_hosts_poll(struct mg_monitor *monitor)
{
    mg_release_poll(monitor);
    struct mg_bytes text;
    int error = mg_store_read(&monitor->folder, REQUEST, &text);
    if (!error)
        follow_request(monitor, &text);
    else
        monitor->hosts.request_hash = 0;
    free(text.data);
    mg_finding_log_read(&monitor->log, &monitor->folder);
    monitor->hosts.polled_ms = mg_monitor_now_ms(monitor);
}

int mg_hosts_lead(struct mg_monitor *monitor)
{
    char token[MG_ROUND_BYTES];
    int length = snprintf(token, sizeof token, "# %llx\n", (unsigned long long)mg_identity_token());
    int error =
        mg_store_write(&monitor->folder, REQUEST, (struct mg_bytes){ token, (size_t)length },
                       MG_STORE_MAKE_FOLDERS | MG_STORE_EXCLUSIVE);
    if (!error)
        mg_finding_log_read(&monitor->log, &monitor->folder);
    return error;
}

void mg_hosts_remove_rounds(struct mg_monitor *monitor)
{
    struct mg_arena scratch = { 0 };
    struct mg_names names;
    mg_store_list(&monitor->folder, "", &scratch, &names);
    MG_EACH (name, names.all) {
        bool is_round = !strncmp(*name, MG_ROUND_PREFIX, strlen(MG_ROUND_PREFIX)) ||
                        (monitor->log.closed && !strcmp(*name, MG_ROUND_LAST));
        if (is_round && !mg_finding_log_uses_round(&monitor->log, *name))
            mg_store_remove(&monitor->folder, *name);
    }
    mg_arena_free(&scratch);
}

void mg_hosts_end_lead(struct mg_monitor *monitor)
{
    mg_hosts_remove_rounds(monitor);
    mg_store_remove(&monitor->folder, REQUEST);
}

void mg_hosts_name_round(char round[MG_ROUND_BYTES])
{
    snprintf(round, MG_ROUND_BYTES, MG_ROUND_PREFIX "%08x", (uint32_t)mg_identity_token());
}

static int ask(struct mg_monitor *monitor, const struct request *request)
{
    char text[3 * MG_ROUND_BYTES];
    int length = snprintf(text, sizeof text, "%u %u %s %s\n", request->depth, request->occasion,
                          request->round, request->previous);
    int error = mg_store_make(&monitor->folder, request->round);
    if (!error)
        error =
            mg_store_write(&monitor->folder, REQUEST, (struct mg_bytes){ text, (size_t)length }, 0);
    return error ? error : answer(monitor, request);
}

/* Who has answered a round so far, and who should. */
struct progress {
    struct mg_arena arena;
    struct mg_names host_list, answers, earlier_answers;
    bool follows;
};

/* A host that missed the round before is not waited for again. */
static bool all_answered(struct mg_monitor *monitor, struct progress *progress, const char *round)
{
    mg_store_list(&monitor->folder, MG_HOST_LIST, &progress->arena, &progress->host_list);
    mg_store_list(&monitor->folder, round, &progress->arena, &progress->answers);
    const struct mg_names *host_list = &progress->host_list;
    MG_EACH (author, host_list->all)
        if (!mg_round_has_answer(&progress->answers, *author) &&
            (!progress->follows || mg_round_has_answer(&progress->earlier_answers, *author)))
            return false;
    return !progress->follows ||
           progress->answers.all.count >= progress->earlier_answers.all.count ||
           mg_names_have(host_list, monitor->author);
}

static void load_answers(struct mg_monitor *monitor, struct mg_job *job, const char *round)
{
    mg_arena_free(&job->arena);
    *job = (struct mg_job){ 0 };
    mg_round_merge(job, &monitor->folder, round, NULL);
    mg_snapshot_finish(job);
}

/* How long to wait for ranks whose host is not on the host list. Usually they are unguarded. But
   early in the job their monitor may not have joined yet, or somebody may have removed the
   folder. */
static uint64_t latecomer_ms(const struct mg_monitor *monitor, const struct progress *progress)
{
    if (progress->follows)
        return 0;
    if (!mg_names_have(&progress->host_list, monitor->author))
        return MG_NEVER;
    return mg_monitor_now_ms(monitor) < ALL_JOINED_MS ? LATECOMER_MS : 0;
}

/* Returns false if a death has made the round pointless. */
static bool await_answers(struct mg_monitor *monitor, struct mg_job *job, struct progress *progress,
                          const struct request *request)
{
    uint64_t start_ms = mg_monitor_now_ms(monitor), pause_ms = busy_poll_ms(monitor) / 4;
    uint64_t patience_ms =
        mg_hosts_idle_ms(monitor) +
        (progress->follows && request->depth > MG_DEPTH_BARE ? STACKS_ANSWER_MS : ANSWER_MS);
    for (size_t loaded = 0;;) {
        bool complete = all_answered(monitor, progress, request->round);
        uint64_t waited_ms = mg_monitor_now_ms(monitor) - start_ms;
        if ((complete || waited_ms >= patience_ms) && loaded != progress->answers.all.count) {
            load_answers(monitor, job, request->round);
            loaded = progress->answers.all.count;
        }
        if (waited_ms >= patience_ms ||
            (complete &&
             (job->ranks.count >= (size_t)job->world_size || request->occasion == MG_OCCASION_END ||
              waited_ms >= latecomer_ms(monitor, progress))))
            return true;
        if (request->occasion != MG_OCCASION_DEATH && monitor->first_death_ms != MG_NEVER)
            return false;
        for (uint64_t until_ms = mg_monitor_now_ms(monitor) + pause_ms + waited_ms / 8;
             mg_monitor_now_ms(monitor) < until_ms;)
            mg_events_wait(monitor, until_ms - mg_monitor_now_ms(monitor));
    }
}

/* Silent hosts are stored like the others, so that the command later finds the same job. */
static void note_silent_hosts(struct mg_monitor *monitor, struct mg_job *job,
                              const struct progress *progress, const char *round)
{
    struct mg_job silent = { .id = job->id,
                             .world_size = job->world_size,
                             .timeout_ms = job->timeout_ms,
                             .check = job->check };
    mg_round_add_silent(&silent, &progress->host_list, &progress->answers);
    if (silent.hosts.count && mg_round_write(&monitor->folder, round, "silent", &silent, 0) == 0)
        load_answers(monitor, job, round);
    mg_arena_free(&silent.arena);
}

bool mg_hosts_gather(struct mg_monitor *monitor, struct mg_job *job, char round[MG_ROUND_BYTES],
                     enum mg_depth depth, enum mg_occasion occasion)
{
    struct request request = { .depth = depth, .occasion = occasion };
    struct progress progress = { .follows = round[0] != '\0' };
    snprintf(request.previous, sizeof request.previous, "%s", progress.follows ? round : "none");
    if (progress.follows)
        mg_store_list(&monitor->folder, round, &progress.arena, &progress.earlier_answers);
    mg_hosts_name_round(request.round);
    memcpy(round, request.round, MG_ROUND_BYTES);

    bool asked = ask(monitor, &request) == 0;
    mg_watch_advance(&monitor->watch);
    bool waited = asked && await_answers(monitor, job, &progress, &request);
    bool gathered = waited && job->hosts.count;
    monitor->hosts.failed = !asked || (waited && !gathered);
    monitor->hosts.missed_hosts = !mg_round_is_complete(&progress.host_list, &progress.answers);
    if (gathered && depth > MG_DEPTH_BARE)
        note_silent_hosts(monitor, job, &progress, round);
    mg_arena_free(&progress.arena);
    return gathered;
}
