/* Rebuilds a job's report from the files that it has left. Offline. */
#include "archive/archive.h"

#include "archive/compose.h"
#include "archive/round.h"
#include "pace/straggler.h"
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
    struct mg_finding_log log;
    const char *round; /* that was merged; null unless this is a report folder */
};

struct loading {
    struct mg_report *report;
    const struct mg_archive_source *source;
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

/* Merges by way of the snapshot format, because only its reader can add hosts to a job. */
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
        mg_watch_capture(&watch, &job, MG_DETAIL_PACE, loading->inspector);
        refusal = job.ranks.count ? merge_job(&loading->report->job, &job)
                                  : "holds no record that this version of mpiguard can read";
    }
    mg_watch_close(&watch);
    mg_arena_free(&job.arena);
    return !refusal || refuse(loading, path, refusal);
}

/* The snapshots that hosts wrote as they were killed are the newest, but a final verdict in the
   finding log is better. */
static const char *choose_round(const struct mg_finding_log *log, const struct mg_names *names)
{
    if (!mg_finding_log_is_decided(log) && mg_names_have(names, MG_ROUND_LAST))
        return MG_ROUND_LAST;
    if (!log->round && mg_names_have(names, MG_ROUND_SUMMARY))
        return MG_ROUND_SUMMARY;
    const char *round = log->round ? log->round : first_with_prefix(names, MG_ROUND_PREFIX);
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

    error = mg_finding_log_read(&part->log, &part->store);
    if (error && error != ENOENT)
        refuse(loading, mg_store_path(&loading->arena, &part->store, MG_FINDING_LOG_FILE),
               "is damaged or from a newer mpiguard, so earlier findings may be missing");
    part->round = choose_round(&part->log, &names);
    struct mg_job *job = &loading->report->job;
    if (!mg_round_merge(job, &part->store, part->round, loading->source))
        return refuse(loading, path, "holds no usable snapshot");

    /* No monitor was left to mark the hosts that wrote no last snapshot, so do it here. */
    struct mg_names host_list, answers;
    if (!strcmp(part->round, MG_ROUND_LAST) &&
        mg_store_list(&part->store, MG_HOST_LIST, &loading->arena, &host_list) == 0 &&
        mg_store_list(&part->store, part->round, &loading->arena, &answers) == 0)
        mg_round_add_silent(job, &host_list, &answers);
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
    struct mg_store file = mg_store_of(path);
    part->store = mg_store_offline(file.directory);
    return mg_round_merge_file(&loading->report->job, &part->store, file.name, loading->source);
}

static bool all_resolved(const struct part *part)
{
    MG_EACH (entry, part->log.entries)
        if (!strcmp(entry->round, part->round) && !entry->resolved)
            return false;
    return part->log.round && !strcmp(part->log.round, part->round);
}

/* For hosts that shared no folder. Their finding logs each show one host and cannot be merged.
   Their snapshots were taken at different times, so they prove nothing if any host went on
   afterwards. */
static void conclude_apart(struct mg_report *report, const struct part *parts, size_t count)
{
    bool went_on = false;
    for (size_t i = 0; i < count; i++)
        went_on |= parts[i].round && all_resolved(&parts[i]);
    MG_EACH (rank, report->job.ranks)
        rank->steady &= !went_on;
    mg_verdict_find(&report->job, &report->findings);
    MG_EACH (finding, report->findings.all)
        finding->resolved |= went_on && mg_finding_is(finding, MG_KIND_MAY_CLEAR);
    mg_verdict_describe(&report->job, &report->findings);
}

bool mg_archive_load(struct mg_report *report, const struct mg_archive_source *source)
{
    struct loading loading = { report, source, mg_inspect_open(source->debug_dir), { 0 } };
    struct part *parts = MG_NEW(&loading.arena, struct part, source->path_count);
    bool loaded = false;
    for (size_t i = 0; i < source->path_count; i++)
        loaded |= load_part(&loading, &parts[i], source->paths[i]);
    if (loaded) {
        mg_snapshot_finish(&report->job);
        mg_inspect_symbols(loading.inspector, &report->job);
    }
    if (loaded && source->path_count == 1 && parts->round) {
        mg_verdict_find(&report->job, &report->findings);
        if (!strcmp(parts->round, MG_ROUND_SUMMARY))
            mg_straggler_find(&report->job, &report->findings);
        mg_verdict_describe(&report->job, &report->findings);
        mg_compose_history(report, parts->round, &parts->log, &parts->store, loading.inspector);
    } else if (loaded) {
        conclude_apart(report, parts, source->path_count);
    }
    for (size_t i = 0; i < source->path_count; i++)
        mg_arena_free(&parts[i].log.arena);
    mg_inspect_close(loading.inspector);
    mg_arena_free(&loading.arena);
    return loaded;
}

int mg_archive_save(struct mg_report *report, const char *folder)
{
    /* The job chose this path, not the user, so the owner is checked and no link is followed. */
    struct mg_arena scratch = { 0 };
    struct mg_store store = mg_store_of(folder);
    const char *host_name = report->job.hosts.count ? report->job.hosts.items[0].name : "";
    const char *author = mg_round_author(&scratch, host_name, "recovered");
    int error = mg_round_write(&store, MG_ROUND_LAST, author, &report->job,
                               MG_STORE_MAKE_FOLDERS | MG_STORE_DURABLE);

    /* A verdict that the monitor wrote before it died has stacks, so it is kept. */
    struct mg_finding_log log = { 0 };
    mg_finding_log_read(&log, &store);
    if (!error && !mg_finding_log_is_decided(&log))
        error = mg_compose_write(report, &store);
    mg_arena_free(&log.arena);
    mg_arena_free(&scratch);
    return error;
}
