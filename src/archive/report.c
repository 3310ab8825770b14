/* Rebuilds a job's account from what it left behind. Offline. */
#include "archive/report.h"

#include "archive/compose.h"
#include "archive/round.h"
#include "sampler/watch.h"
#include "snapshot/file/file.h"
#include "verdict/verdict.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { OBSERVATION_STEP_MS = 200, OBSERVATION_STEPS = 9 };

/* One of the paths that the user named. */
struct part {
    struct mg_store store;
    struct mg_finding_log finding_log;
    const char *round; /* that was merged; null unless this is a report folder */
};

struct loading {
    struct mg_account *account;
    const struct mg_account_source *source;
    struct mg_inspector *inspector;
    struct mg_arena arena;
};

static bool refuse(const struct loading *loading, const char *path, const char *why)
{
    if (loading->source->refused)
        loading->source->refused(path, why, loading->source->context);
    return false;
}

static const char *first_with_prefix(const struct mg_names *names, const char *prefix)
{
    MG_EACH (name, names->all)
        if (!strncmp(*name, prefix, strlen(prefix)))
            return *name;
    return NULL;
}

/* Through the stored form, which is how one job takes in another's hosts. */
static const char *merge_job(struct mg_job *job, const struct mg_job *part)
{
    struct mg_bytes contents = mg_round_encode(part);
    const char *refusal = contents.data ? mg_snapshot_merge(job, contents.data, contents.count)
                                        : "does not fit in memory";
    free(contents.data);
    return refusal;
}

static bool load_records(struct loading *loading, const char *path)
{
    struct mg_watch watch = { 0 };
    struct mg_job job = { 0 };
    const char *refusal = NULL;
    if (!mg_watch_open_abandoned(&watch, path)) {
        refusal = mg_arena_printf(&loading->arena, "cannot be recovered: %s", strerror(errno));
    } else {
        /* Ranks that have outlived their monitor must be watched for a while before any proof. */
        mg_watch_adopt(&watch);
        for (int step = 0; step < OBSERVATION_STEPS && !mg_watch_all_gone(&watch); step++) {
            poll(NULL, 0, OBSERVATION_STEP_MS);
            mg_watch_sample(&watch, true);
        }
        mg_watch_capture(&watch, &job, loading->inspector);
        refusal = job.ranks.count ? merge_job(&loading->account->job, &job)
                                  : "holds no record that this version of mpiguard can read";
    }
    mg_watch_close(&watch);
    mg_arena_free(&job.arena);
    return !refusal || refuse(loading, path, refusal);
}

/* What the hosts left as they were killed is newer than the ledger, unless that was final. */
static const char *choose_round(const struct mg_finding_log *finding_log,
                                const struct mg_names *names)
{
    if (!mg_finding_log_is_decided(finding_log) && mg_names_have(names, MG_ROUND_LAST))
        return MG_ROUND_LAST;
    const char *round =
        finding_log->round ? finding_log->round : first_with_prefix(names, MG_ROUND_PREFIX);
    return round ? round : "";
}

static bool load_folder(struct loading *loading, struct part *part, const char *path)
{
    struct mg_names names;
    part->store = mg_store_offline(path);
    int error = mg_store_list(&part->store, "", &loading->arena, &names);
    if (error)
        return refuse(loading, path,
                      mg_arena_printf(&loading->arena, "cannot be read: %s", strerror(error)));
    if (first_with_prefix(&names, MG_SEGMENT_RECORD))
        return load_records(loading, path);

    error = mg_finding_log_read(&part->finding_log, &part->store);
    if (error && error != ENOENT)
        refuse(loading, mg_store_path(&loading->arena, &part->store, MG_FINDING_LOG_FILE),
               "is damaged or from a newer mpiguard, so earlier findings may be missing");
    part->round = choose_round(&part->finding_log, &names);
    struct mg_job *job = &loading->account->job;
    if (!mg_round_merge(job, &part->store, part->round, loading->source))
        return refuse(loading, path, "holds no usable snapshot");

    /* Nobody was left to note which hosts had not got as far as this. */
    struct mg_names roster, answers;
    if (!strcmp(part->round, MG_ROUND_LAST) &&
        mg_store_list(&part->store, MG_ROSTER, &loading->arena, &roster) == 0 &&
        mg_store_list(&part->store, part->round, &loading->arena, &answers) == 0)
        mg_round_add_silent(job, &roster, &answers);
    return true;
}

static bool load_part(struct loading *loading, struct part *part, const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return refuse(loading, path,
                      mg_arena_printf(&loading->arena, "cannot be read: %s", strerror(errno)));
    if (S_ISDIR(status.st_mode))
        return load_folder(loading, part, path);
    const char *slash = strrchr(path, '/');
    part->store = mg_store_offline(
        slash ? mg_arena_printf(&loading->arena, "%.*s", (int)(slash + 1 - path), path) : ".");
    return mg_round_merge_file(&loading->account->job, &part->store, slash ? slash + 1 : path,
                               loading->source);
}

static bool all_resolved(const struct part *part)
{
    MG_EACH (entry, part->finding_log.entries)
        if (!strcmp(entry->round, part->round) && !entry->resolved)
            return false;
    return part->finding_log.round && !strcmp(part->finding_log.round, part->round);
}

/* Folders that were not shared have each a ledger of one host's view, and those add up to nothing.
   Their snapshots are from different moments: if any host went on afterwards, there is no proof. */
static void conclude_apart(struct mg_account *account, const struct part *parts, size_t count)
{
    bool went_on = false;
    for (size_t i = 0; i < count; i++)
        went_on |= parts[i].round && all_resolved(&parts[i]);
    MG_EACH (rank, account->job.ranks)
        rank->steady &= !went_on;
    mg_verdict_find(&account->job, &account->findings);
    MG_EACH (finding, account->findings.all)
        finding->resolved |= went_on && mg_finding_is(finding, MG_KIND_MAY_CLEAR);
    mg_verdict_describe(&account->job, &account->findings);
}

bool mg_account_load(struct mg_account *account, const struct mg_account_source *source)
{
    struct loading loading = { account, source, mg_inspect_open(source->debug_dir), { 0 } };
    struct part *parts = MG_NEW(&loading.arena, struct part, source->path_count);
    bool loaded = false;
    for (size_t i = 0; i < source->path_count; i++)
        loaded |= load_part(&loading, &parts[i], source->paths[i]);
    if (loaded) {
        mg_snapshot_finish(&account->job);
        mg_inspect_symbols(loading.inspector, &account->job);
    }
    if (loaded && source->path_count == 1 && parts->round) {
        mg_verdict_find(&account->job, &account->findings);
        mg_verdict_describe(&account->job, &account->findings);
        mg_compose_history(account, parts->round, &parts->finding_log, &parts->store,
                           loading.inspector);
    } else if (loaded) {
        conclude_apart(account, parts, source->path_count);
    }
    for (size_t i = 0; i < source->path_count; i++)
        mg_arena_free(&parts[i].finding_log.arena);
    mg_inspect_close(loading.inspector);
    mg_arena_free(&loading.arena);
    return loaded;
}

int mg_account_write_reports(const struct mg_account *account, const char *folder)
{
    struct mg_store store = mg_store_offline(folder);
    return mg_compose_write(account, &store);
}

int mg_account_save(const struct mg_account *account, const char *folder)
{
    /* The name was chosen by the job and not by the user, so it gets the monitor's precautions. */
    struct mg_arena scratch = { 0 };
    const char *slash = strrchr(folder, '/');
    struct mg_store store =
        slash ? mg_store_at(mg_arena_printf(&scratch, "%.*s", (int)(slash + 1 - folder), folder),
                            slash + 1)
              : mg_store_at(".", folder);
    const char *host_name = account->job.hosts.count ? account->job.hosts.items[0].name : "";
    const char *author = mg_round_author(&scratch, host_name, "recovered");
    int error = mg_round_write(&store, MG_ROUND_LAST, author, &account->job,
                               MG_STORE_MAKE_FOLDERS | MG_STORE_DURABLE);

    /* A verdict that the monitor did get out has stacks, and is the better one. */
    struct mg_finding_log finding_log = { 0 };
    mg_finding_log_read(&finding_log, &store);
    if (!error && !mg_finding_log_is_decided(&finding_log))
        error = mg_compose_write(account, &store);
    mg_arena_free(&finding_log.arena);
    mg_arena_free(&scratch);
    return error;
}

void mg_account_free(struct mg_account *account)
{
    mg_arena_free(&account->job.arena);
    mg_arena_free(&account->findings.arena);
    *account = (struct mg_account){ 0 };
}
