/* Builds the list of findings. Monitor or offline. */
#include "findings/findings.h"

#include <string.h>

struct mg_finding *mg_findings_add(struct mg_findings *findings, enum mg_finding_kind kind,
                                   const char *summary_format, ...)
{
    va_list values;
    va_start(values, summary_format);
    const char *summary = mg_arena_vprintf(&findings->arena, summary_format, values);
    va_end(values);

    struct mg_finding *finding = MG_PUSH(&findings->arena, findings->all);
    finding->kind = kind;
    finding->severity = MG_SEVERITY_ERROR;
    finding->summary = summary;
    return finding;
}

static bool differ_only_in_ranks(const struct mg_site *a, const struct mg_site *b)
{
    return a->role == b->role && a->call == b->call && a->location == b->location &&
           strcmp(a->state ? a->state : "", b->state ? b->state : "") == 0;
}

void mg_findings_add_site(struct mg_findings *findings, struct mg_finding *finding,
                          const struct mg_site *site)
{
    struct mg_arena *arena = &findings->arena;
    MG_EACH (known, finding->sites) {
        if (differ_only_in_ranks(known, site)) {
            mg_rankset_add_all(arena, &known->ranks, &site->ranks);
            return;
        }
    }
    if (finding->sites.count >= MG_FINDING_MOST_SITES)
        return;

    /* The ranks are copied because a later merge must not change the caller's set. */
    struct mg_site copy = { .role = site->role, .call = site->call, .location = site->location };
    mg_rankset_add_all(arena, &copy.ranks, &site->ranks);
    if (site->state)
        copy.state = mg_arena_printf(arena, "%s", site->state);
    *MG_PUSH(arena, finding->sites) = copy;
}

void mg_findings_add_note(struct mg_findings *findings, struct mg_finding *finding,
                          const char *format, ...)
{
    va_list values;
    va_start(values, format);
    const char *note = mg_arena_vprintf(&findings->arena, format, values);
    va_end(values);
    *MG_PUSH(&findings->arena, finding->notes) = note;
}

const char *mg_findings_kind_name(enum mg_finding_kind kind)
{
    static const char *const names[MG_FINDING_KINDS] = {
        [MG_FINDING_DEADLOCK] = "deadlock",           [MG_FINDING_STALL] = "stall",
        [MG_FINDING_MISMATCH] = "mismatch",           [MG_FINDING_CRASH] = "crash",
        [MG_FINDING_OUT_OF_MEMORY] = "out_of_memory", [MG_FINDING_KILLED] = "killed",
        [MG_FINDING_EARLY_EXIT] = "early_exit",       [MG_FINDING_MPI_ERROR] = "mpi_error",
        [MG_FINDING_TERMINATED] = "terminated",       [MG_FINDING_USAGE] = "usage",
    };
    return (unsigned)kind < MG_FINDING_KINDS ? names[kind] : "unknown";
}

bool mg_findings_have_unresolved_error(const struct mg_findings *findings)
{
    for (size_t i = 0; i < findings->all.count; i++) {
        const struct mg_finding *finding = &findings->all.items[i];
        if (finding->severity == MG_SEVERITY_ERROR && !finding->resolved)
            return true;
    }
    return false;
}
