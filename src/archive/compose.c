/* Builds a report from a round's findings and the finding log. Monitor or offline. */
#include "archive/compose.h"

#include "archive/round.h"
#include "snapshot/file/file.h"
#include "verdict/verdict.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

bool mg_compose_round(struct mg_report *report, struct mg_store *store, const char *round,
                      struct mg_inspector *inspector)
{
    if (!mg_round_merge(&report->job, store, round, NULL))
        return false;
    mg_snapshot_finish(&report->job);
    if (inspector)
        mg_inspect_symbols(inspector, &report->job);
    mg_verdict_find(&report->job, &report->findings);
    return true;
}

bool mg_compose_knows_all_ranks(const struct mg_finding_log *log, struct mg_store *store)
{
    struct mg_report reported = { 0 };
    bool knows = log->round && mg_compose_round(&reported, store, log->round, NULL) &&
                 reported.job.ranks.count == (size_t)reported.job.world_size;
    mg_report_free(&reported);
    return knows;
}

struct mg_finding *mg_compose_find(const struct mg_findings *findings, uint64_t key)
{
    MG_EACH (finding, findings->all)
        if (mg_finding_key(finding) == key)
            return finding;
    return NULL;
}

void mg_compose_apply(struct mg_findings *findings, struct mg_finding *finding,
                      const struct mg_finding_log_entry *entry)
{
    finding->resolved = entry->resolved;
    finding->waited_ms += entry->lasted_ms;
    finding->summary = mg_arena_printf(&findings->arena, "%s", entry->summary);
}

static void carry_finding(struct mg_report *report, const struct mg_finding_log_entry *entry,
                          struct mg_store *store, struct mg_inspector *inspector)
{
    /* The earlier findings are made in the report's arena, so this one needs no copying. */
    struct mg_report earlier = { .findings.arena = report->findings.arena };
    if (mg_compose_round(&earlier, store, entry->round, inspector))
        mg_verdict_describe(&earlier.job, &earlier.findings); /* which explains their labels */
    report->findings.arena = earlier.findings.arena;
    struct mg_finding *finding = mg_compose_find(&earlier.findings, entry->key);
    if (finding) {
        mg_compose_apply(&report->findings, finding, entry);
        *MG_PUSH(&report->findings.arena, report->findings.all) = *finding;
        MG_EACH (site, finding->sites)
            mg_locations_import(&report->job.arena, &report->job.locations, &earlier.job.locations,
                                site->location);
        MG_EACH (frame, finding->backtrace)
            mg_locations_import(&report->job.arena, &report->job.locations, &earlier.job.locations,
                                *frame);
    }
    mg_arena_free(&earlier.job.arena);
}

/* An end from outside keeps its place among the warnings, some of which explain it. */
static int open_errors_first(const struct mg_finding *finding)
{
    if (finding->resolved)
        return 2;
    return !mg_finding_is_open_error(finding) || mg_finding_is(finding, MG_KIND_NOT_A_CAUSE);
}

static bool is_replaced_by_deadlock(const struct mg_finding_log_entry *entry,
                                    const struct mg_findings *findings)
{
    return (mg_kinds[entry->kind].traits & MG_KIND_MAY_DEADLOCK) &&
           mg_findings_have(findings, MG_KIND_PROVEN);
}

void mg_compose_history(struct mg_report *report, const char *round,
                        const struct mg_finding_log *log, struct mg_store *store,
                        struct mg_inspector *inspector)
{
    struct mg_findings *findings = &report->findings;
    MG_EACH (entry, log->entries) {
        bool current = !strcmp(entry->round, round);
        struct mg_finding *finding = mg_compose_find(findings, entry->key);
        if (finding && (current || !entry->resolved))
            mg_compose_apply(findings, finding, entry);
        else if (!current && !is_replaced_by_deadlock(entry, findings))
            carry_finding(report, entry, store, inspector);
    }
    mg_findings_sort(findings, open_errors_first);
}

int mg_compose_render(const struct mg_report *report, struct mg_store *store, const char *name,
                      bool (*render)(FILE *, const struct mg_report *))
{
    struct mg_bytes contents = { 0 };
    FILE *out = open_memstream(&contents.data, &contents.count);
    bool rendered = out && render(out, report);
    rendered = out && fclose(out) == 0 && rendered;
    int error = rendered ? mg_store_write(store, name, contents, MG_STORE_MAKE_FOLDERS) : ENOMEM;
    free(contents.data);
    return error;
}

int mg_compose_write(struct mg_report *report, struct mg_store *store)
{
    mg_report_add_profile(report);
    int error = mg_compose_render(report, store, "report.txt", mg_report_write_text);
    return error ? error : mg_compose_render(report, store, "report.json", mg_report_write_json);
}
