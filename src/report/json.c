/* The report as JSON. Monitor or offline.

   Scripts rely on every name here: see docs/report-format.md before changing one, and add a new one
   to schema/report.schema.json. A field whose value is unknown is left out, never null. */
#include "base/options.h"
#include "calls/calls.h"
#include "report/document.h"
#include "report/overview.h"
#include "report/pace.h"
#include "report/plain.h"
#include "report/provenance.h"
#include "report/spots.h"
#include "report/stack_tree.h"

#include <inttypes.h>

struct builder {
    const struct mg_report *report;
    const struct mg_job *job;
    struct mg_arena arena;
    bool failed; /* jansson ran out of memory, and a report with holes would mislead */
};

/* These take over `value`, and return it for filling. */
static json_t *put(struct builder *builder, json_t *object, const char *name, json_t *value)
{
    bool stored = json_object_set_new(object, name, value) == 0;
    builder->failed |= !stored;
    return stored ? value : NULL;
}

static json_t *append(struct builder *builder, json_t *array, json_t *value)
{
    bool stored = json_array_append_new(array, value) == 0;
    builder->failed |= !stored;
    return stored ? value : NULL;
}

static json_t *text_value(struct builder *builder, const char *text)
{
    return json_string(mg_plain_text(&builder->arena, text));
}

static void put_text(struct builder *builder, json_t *object, const char *name, const char *text)
{
    if (text)
        put(builder, object, name, text_value(builder, text));
}

static void put_count(struct builder *builder, json_t *object, const char *name, uint64_t count)
{
    put(builder, object, name, json_integer(count > INT64_MAX ? INT64_MAX : (json_int_t)count));
}

static void put_nonzero(struct builder *builder, json_t *object, const char *name, uint64_t count)
{
    if (count > 0)
        put_count(builder, object, name, count);
}

static void put_flag(struct builder *builder, json_t *object, const char *name, bool flag)
{
    put(builder, object, name, json_boolean(flag));
}

static void put_ranks(struct builder *builder, json_t *object, const char *name,
                      const struct mg_rankset *ranks)
{
    /* A set can run to megabytes, so its text is not kept twice. */
    struct mg_arena arena = { 0 };
    put(builder, object, name, json_string_nocheck(mg_rankset_format(&arena, ranks)));
    mg_arena_free(&arena);
}

static void put_texts(struct builder *builder, json_t *object, const char *name,
                      const char *const *texts, size_t count)
{
    json_t *array = put(builder, object, name, json_array());
    for (size_t i = 0; i < count; i++)
        append(builder, array, text_value(builder, texts[i]));
}

static void put_call(struct builder *builder, json_t *object, uint16_t call)
{
    if (call != 0)
        put_text(builder, object, "call", mg_call_name(call));
}

static void put_code(struct builder *builder, json_t *object, const struct mg_source *source,
                     const struct mg_location *location)
{
    put_text(builder, object, "function", source->function);
    if (source->file && source->line > 0) {
        put_text(builder, object, "file", source->file);
        put_count(builder, object, "line", source->line);
    }
    if (location && location->module) {
        put_text(builder, object, "module", location->module);
        put_text(builder, object, "offset",
                 mg_arena_printf(&builder->arena, "0x%" PRIx64, location->offset));
        put_text(builder, object, "build_id", location->build_id);
    }
}

static void put_owner(struct builder *builder, json_t *object, enum mg_owner owner)
{
    static const char *const owners[MG_OWNERS] = { [MG_OWNER_APPLICATION] = "application",
                                                   [MG_OWNER_LIBRARY] = "library",
                                                   [MG_OWNER_RUNTIME] = "runtime",
                                                   [MG_OWNER_MPI] = "mpi",
                                                   [MG_OWNER_GUARD] = "mpiguard" };
    put_text(builder, object, "owner", owners[owner]);
}

static void add_level(struct builder *builder, json_t *array, const struct mg_path_level *frame)
{
    json_t *object = append(builder, array, json_object());
    put_owner(builder, object, frame->location->owner);
    put_code(builder, object, frame->source, frame->location);
}

/* The frame `base` of a path, and those on both sides of it, the nearest first. */
static void put_path(struct builder *builder, json_t *object, const struct mg_path *path,
                     size_t base)
{
    if (path->count == 0)
        return;
    put_code(builder, object, path->frames[base].source, path->frames[base].location);

    json_t *array = base + 1 < path->count ? put(builder, object, "callers", json_array()) : NULL;
    for (size_t i = base + 1; i < path->count; i++)
        add_level(builder, array, &path->frames[i]);
    array = base > 0 ? put(builder, object, "callees", json_array()) : NULL;
    for (size_t i = base; i-- > 0;)
        add_level(builder, array, &path->frames[i]);
}

static void put_spot(struct builder *builder, json_t *object, const struct mg_spot *spot)
{
    put_path(builder, object, &spot->path, spot->base);
    put_text(builder, object, "where", mg_spot_phrase(&builder->arena, spot));
}

static void put_location(struct builder *builder, json_t *object, uint64_t id)
{
    struct mg_path path;
    mg_path_read(&builder->job->locations, id, &path);
    put_path(builder, object, &path, path.home);
}

static void add_frame(struct builder *builder, json_t *array, const struct mg_shown_frame *frame)
{
    json_t *object = append(builder, array, json_object());
    put_owner(builder, object, frame->owner);
    put_code(builder, object, &frame->source, frame->location);
    if (frame->inlined)
        put_flag(builder, object, "inlined", true);
    if (frame->repeats > 1)
        put_count(builder, object, "repeats", frame->repeats);
    if (frame->folded.frames.count == 0)
        return;

    json_t *folded = put(builder, object, "folded", json_array());
    for (size_t i = frame->folded.frames.count; i-- > 0;)
        put_location(builder, append(builder, folded, json_object()),
                     frame->folded.frames.items[i]);
}

static void put_frames(struct builder *builder, json_t *object, const char *name,
                       const struct mg_frames *frames)
{
    json_t *array = put(builder, object, name, json_array());
    MG_EACH (frame, frames->all)
        add_frame(builder, array, frame);
}

static void put_process(struct builder *builder, json_t *object, const struct mg_rank *rank)
{
    put_text(builder, object, "host", builder->job->hosts.items[rank->host].name);
    if (rank->process.pid > 0)
        put_count(builder, object, "pid", (uint64_t)rank->process.pid);
}

static json_t *add_site(struct builder *builder, json_t *array, const struct mg_site *site,
                        const struct mg_spot *spot)
{
    static const char *const roles[] = {
        [MG_SITE_WAITING] = "waiting", [MG_SITE_ELSEWHERE] = "elsewhere",
        [MG_SITE_FAILED] = "failed",   [MG_SITE_ORIGIN] = "origin",
        [MG_SITE_PARTING] = "origin",  [MG_SITE_SHIFT] = "origin"
    };
    json_t *object = append(builder, array, json_object());
    put_ranks(builder, object, "ranks", &site->ranks);
    put_text(builder, object, "role", roles[site->role]);
    put_call(builder, object, site->call);
    put_text(builder, object, "state", site->state);
    put_spot(builder, object, spot);
    if (mg_rankset_count(&site->ranks) == 1) {
        const struct mg_rank *rank = mg_job_rank(builder->job, site->ranks.spans.items[0].first);
        if (rank)
            put_process(builder, object, rank);
    }
    return object;
}

static void add_finding(struct builder *builder, json_t *array, const struct mg_finding *finding)
{
    static const char *const severities[] = { [MG_SEVERITY_ERROR] = "error",
                                              [MG_SEVERITY_WARNING] = "warning",
                                              [MG_SEVERITY_NOTICE] = "notice" };
    json_t *object = append(builder, array, json_object());
    put_text(builder, object, "kind", mg_kinds[finding->kind].name);
    put_text(builder, object, "severity", severities[finding->severity]);
    put_flag(builder, object, "resolved", finding->resolved);
    put_text(builder, object, "summary", finding->summary);
    put_ranks(builder, object, "culprits", &finding->culprits);
    struct mg_host_names hosts =
        mg_provenance_hosts_of(&builder->arena, builder->job, &finding->culprits);
    put_texts(builder, object, "culprit_hosts", hosts.all.items, hosts.all.count);
    put_ranks(builder, object, "victims", &finding->victims);
    put_text(builder, object, "check", finding->check);
    put_nonzero(builder, object, "count", finding->count);
    put_nonzero(builder, object, "waited_ms", finding->waited_ms);

    json_t *sites = put(builder, object, "sites", json_array());
    const struct mg_spot *spot = mg_spots_of_finding(&builder->arena, builder->job, finding);
    MG_EACH (site, finding->sites)
        add_site(builder, sites, site, spot++);
    put_texts(builder, object, "notes", finding->notes.items, finding->notes.count);
    if (finding->backtrace.count > 0) {
        struct mg_frames frames = mg_frames_of_finding(&builder->arena, builder->job, finding);
        put_frames(builder, object, "backtrace", &frames);
    }
}

static void put_job(struct builder *builder, json_t *root)
{
    static const char *const checks[] = {
        [MG_CHECK_BASIC] = "basic", [MG_CHECK_STRICT] = "strict", [MG_CHECK_OFF] = "off"
    };
    const struct mg_job *job = builder->job;
    json_t *object = put(builder, root, "job", json_object());
    put_text(builder, object, "id", job->id ? job->id : "");
    put_count(builder, object, "ranks", job->world_size > 0 ? (uint64_t)job->world_size : 0);
    put_count(builder, object, "ranks_seen", job->ranks.count);
    put_text(builder, object, "program", mg_overview_program(job));
    struct mg_provenance provenance = mg_provenance_of(job);
    put_text(builder, object, "script", provenance.script);
    put_text(builder, object, "interpreter", provenance.interpreter);
    put_text(builder, object, "time", provenance.time);
    put_text(builder, object, "user", provenance.user);
    put_text(builder, object, "mpi_library", mg_overview_mpi_library(&builder->arena, job));
    if (job->timeout_ms != MG_TIMEOUT_OFF)
        put_count(builder, object, "timeout_ms", job->timeout_ms);
    if (job->check < MG_LENGTH(checks))
        put_text(builder, object, "check", checks[job->check]);
}

static void put_wait_graph(struct builder *builder, json_t *root)
{
    json_t *groups = put(builder, root, "groups", json_array());
    const struct mg_spot *spot = mg_spots_of_groups(&builder->arena, builder->report);
    MG_EACH (group, builder->report->findings.groups) {
        struct mg_load load = mg_overview_load(builder->job, &group->site.ranks);
        json_t *object = add_site(builder, groups, &group->site, spot++);
        put_flag(builder, object, "culprit", group->culprit);
        put_flag(builder, object, "waits_for_any", group->waits_for_any);
        put_count(builder, object, "still_ms", group->still_ms);
        put_count(builder, object, "mean_calls_per_s", load.mean_calls_per_s);
        put_nonzero(builder, object, "max_resident_bytes", load.most_resident_bytes);
    }

    json_t *waits = put(builder, root, "waits", json_array());
    MG_EACH (edge, builder->report->findings.edges) {
        json_t *object = append(builder, waits, json_object());
        put_count(builder, object, "from", edge->from);
        put_count(builder, object, "to", edge->to);
        put_ranks(builder, object, "waiters", &edge->waiters);
        put_ranks(builder, object, "awaited", &edge->awaited);
        put_text(builder, object, "reason", edge->reason);
    }
}

static void put_branches(struct builder *builder, json_t *object, const struct mg_branch *parent)
{
    json_t *array = put(builder, object, "branches", json_array());
    MG_EACH (child, parent->children) {
        json_t *branch = append(builder, array, json_object());
        put_ranks(builder, branch, "ranks", &(*child)->ranks);
        put_count(builder, branch, "threads", (*child)->threads);
        put_frames(builder, branch, "frames", &(*child)->frames);
        put_branches(builder, branch, *child);
    }
}

static void put_stacks(struct builder *builder, json_t *root)
{
    struct mg_stack_tree tree = mg_stack_tree_merge(&builder->arena, builder->report);
    json_t *object = put(builder, root, "stacks", json_object());
    put_branches(builder, object, &tree.root);
    put_count(builder, object, "threads_left_out", tree.threads_left_out);
    put_ranks(builder, object, "ranks_without_stack", &tree.ranks_without_stack);
}

static void put_histories(struct builder *builder, json_t *root)
{
    json_t *histories = put(builder, root, "recent_calls", json_array());
    const struct mg_spot *spot = mg_spots_of_histories(&builder->arena, builder->report);
    MG_EACH (history, builder->report->findings.histories) {
        json_t *object = append(builder, histories, json_object());
        put_ranks(builder, object, "ranks", &history->ranks);
        put_ranks(builder, object, "ranks_not_shown", &history->others);
        json_t *calls = put(builder, object, "calls", json_array());
        MG_EACH (call, history->calls) {
            json_t *entry = append(builder, calls, json_object());
            put_text(builder, entry, "text", call->text ? call->text : "");
            put_flag(builder, entry, "diverges", call->diverges);
            put_spot(builder, entry, spot++);
        }
    }
}

/* A wildcard is the word "any"; other values that are no real peer or tag are unknown. */
static void put_selector(struct builder *builder, json_t *object, const char *name, int32_t value,
                         int32_t wildcard)
{
    if (value == wildcard)
        put_text(builder, object, name, "any");
    else if (value >= 0)
        put_count(builder, object, name, (uint64_t)value);
}

static void put_messages(struct builder *builder, json_t *root)
{
    static const char *const states[] = { [MG_MESSAGE_PENDING_SEND] = "pending_send",
                                          [MG_MESSAGE_PENDING_RECV] = "pending_receive",
                                          [MG_MESSAGE_UNRECEIVED] = "unreceived" };
    json_t *messages = put(builder, root, "messages", json_array());
    const struct mg_spot *spot = mg_spots_of_messages(&builder->arena, builder->report);
    MG_EACH (message, builder->report->findings.messages) {
        json_t *object = append(builder, messages, json_object());
        put_text(builder, object, "state", states[message->state]);
        put_count(builder, object, "rank", (uint64_t)message->world_rank);
        put_selector(builder, object, "peer", message->peer_world_rank, MG_PEER_ANY);
        put_selector(builder, object, "tag", message->tag, MG_TAG_ANY);
        put_count(builder, object, "count", message->count);
        put_count(builder, object, "bytes", message->bytes);
        put_text(builder, object, "communicator", message->comm);
        put_call(builder, object, message->call);
        put_spot(builder, object, spot++);
    }
}

static void put_labels(struct builder *builder, json_t *root)
{
    struct mg_labels labels = mg_findings_all_labels(&builder->arena, &builder->report->findings);
    json_t *object = labels.all.count ? put(builder, root, "labels", json_object()) : NULL;
    MG_EACH (label, labels.all)
        put_text(builder, object, label->name, label->meaning);
}

static void put_limit(struct builder *builder, json_t *object, const char *name, uint64_t bytes)
{
    if (mg_overview_is_limit(bytes))
        put_count(builder, object, name, bytes);
}

static void add_rank_memory(struct builder *builder, json_t *array, const struct mg_rank *rank)
{
    json_t *object = append(builder, array, json_object());
    put_count(builder, object, "rank", (uint64_t)rank->world_rank);
    put_process(builder, object, rank);
    put_limit(builder, object, "address_limit_bytes", rank->process.address_limit_bytes);
    put_limit(builder, object, "data_limit_bytes", rank->process.data_limit_bytes);
    put_limit(builder, object, "stack_limit_bytes", rank->process.stack_limit_bytes);

    json_t *samples = put(builder, object, "samples", json_array());
    MG_EACH (sample, rank->process.samples) {
        json_t *entry = append(builder, samples, json_object());
        put_count(builder, entry, "at_ms", sample->at_ms);
        put_count(builder, entry, "resident_bytes", sample->resident_bytes);
        put_count(builder, entry, "virtual_bytes", sample->virtual_bytes);
    }
}

static void put_memory(struct builder *builder, json_t *root)
{
    struct mg_memory_overview memory = mg_overview_memory(&builder->arena, builder->report);
    json_t *object = put(builder, root, "memory", json_object());
    put_count(builder, object, "ranks_measured", memory.ranks_measured);
    put_nonzero(builder, object, "total_resident_bytes", memory.total_bytes);
    put_nonzero(builder, object, "min_resident_bytes", memory.least_bytes);
    put_nonzero(builder, object, "median_resident_bytes", memory.median_bytes);
    put_nonzero(builder, object, "max_resident_bytes", memory.most_bytes);
    json_t *notable = put(builder, object, "notable", json_array());
    MG_EACH (rank, memory.notable)
        add_rank_memory(builder, notable, *rank);
}

static void put_hosts(struct builder *builder, json_t *root)
{
    struct mg_rankset *ranks = mg_overview_host_ranks(&builder->arena, builder->job);
    json_t *hosts = put(builder, root, "hosts", json_array());
    MG_EACH (host, builder->job->hosts) {
        json_t *object = append(builder, hosts, json_object());
        put_text(builder, object, "name", host->name ? host->name : "");
        put_ranks(builder, object, "ranks", ranks++);
        put_flag(builder, object, "silent", host->silent);
        put_flag(builder, object, "recovered", host->recovered);
        put_nonzero(builder, object, "cgroup_limit_bytes", host->cgroup_limit_bytes);
        put_nonzero(builder, object, "oom_kills", host->oom_kills);
        put_texts(builder, object, "remarks", host->remarks.items, host->remarks.count);
    }
}

static void put_pace_location(void *builder, json_t *object, uint64_t id)
{
    put_location(builder, object, id);
}

json_t *mg_document_build(const struct mg_report *report)
{
    const struct mg_findings *findings = &report->findings;
    struct builder builder = { .report = report, .job = &report->job };
    json_t *root = json_object();
    put_count(&builder, root, "format", MG_DOCUMENT_FORMAT);
    put_text(&builder, root, "mpiguard_version", MG_VERSION);
    put_job(&builder, root);

    json_t *array = put(&builder, root, "findings", json_array());
    MG_EACH (finding, findings->all)
        add_finding(&builder, array, finding);
    put_texts(&builder, root, "unknowns", findings->unknowns.items, findings->unknowns.count);
    put_labels(&builder, root);
    put_wait_graph(&builder, root);
    put_stacks(&builder, root);
    put_histories(&builder, root);
    put_messages(&builder, root);
    put_memory(&builder, root);
    builder.failed |= !mg_document_add_pace(root, report, put_pace_location, &builder);
    put_hosts(&builder, root);

    mg_arena_free(&builder.arena);
    if (!builder.failed)
        return root;
    json_decref(root);
    return NULL;
}

bool mg_report_write_json(FILE *out, const struct mg_report *report)
{
    json_t *root = mg_document_build(report);
    bool written = root && json_dumpf(root, out, JSON_INDENT(2)) == 0 && fputc('\n', out) != EOF;
    json_decref(root);
    return written && fflush(out) == 0;
}
