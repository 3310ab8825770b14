/* Builds the list of findings. Monitor or offline. */
#include "findings/findings.h"

#include <string.h>

#define KIND_ROW(constant, ...) { __VA_ARGS__ },
const struct mg_kind mg_kinds[MG_FINDING_KINDS] = { MG_KIND_TABLE(KIND_ROW) };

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
           a->frame == b->frame && strcmp(a->state ? a->state : "", b->state ? b->state : "") == 0;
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
    struct mg_site copy = *site;
    copy.ranks = (struct mg_rankset){ 0 };
    mg_rankset_add_all(arena, &copy.ranks, &site->ranks);
    copy.state = mg_arena_text(arena, site->state);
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

const struct mg_label *mg_findings_label(const struct mg_labels *labels, const char *name)
{
    MG_EACH (label, labels->all)
        if (strcmp(label->name, name) == 0)
            return label;
    return NULL;
}

static void add_labels(struct mg_arena *arena, struct mg_labels *labels,
                       const struct mg_labels *more)
{
    MG_EACH (label, more->all)
        if (!mg_findings_label(labels, label->name))
            *MG_PUSH(arena, labels->all) = *label;
}

struct mg_labels mg_findings_all_labels(struct mg_arena *arena, const struct mg_findings *findings)
{
    struct mg_labels labels = { 0 };

    MG_EACH (finding, findings->all)
        add_labels(arena, &labels, &finding->labels);
    add_labels(arena, &labels, &findings->labels);
    return labels;
}

void mg_findings_sort(struct mg_findings *findings, int (*place)(const struct mg_finding *))
{
    struct mg_finding *all = findings->all.items;
    for (size_t i = 1; i < findings->all.count; i++) {
        struct mg_finding moving = all[i];
        size_t to = i;
        for (; to > 0 && place(&all[to - 1]) > place(&moving); to--)
            all[to] = all[to - 1];
        all[to] = moving;
    }
}

bool mg_finding_is(const struct mg_finding *finding, unsigned traits)
{
    if (finding->severity != MG_SEVERITY_ERROR)
        traits &= ~(unsigned)MG_KIND_DEATH_TRAITS;
    return mg_kinds[finding->kind].traits & traits;
}

bool mg_findings_have(const struct mg_findings *findings, unsigned traits)
{
    MG_EACH (finding, findings->all)
        if (mg_finding_is(finding, traits))
            return true;
    return false;
}

bool mg_findings_have_unresolved_error(const struct mg_findings *findings)
{
    MG_EACH (finding, findings->all)
        if (mg_finding_is_open_error(finding))
            return true;
    return false;
}
