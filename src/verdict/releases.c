/* Chooses which ranks give up a wait that strict mode added, so that the job gets past a latent
   deadlock. Monitor or offline.

   A rank that is released from a deadlock reports its own call as an error. So ranks that only wait
   for the deadlocked ones are not released: their waits end when the cycle is broken. A release
   from a stall reports nothing, so it applies to every rank in the stall. */
#include "verdict/usage.h"

static void add_held(const struct mg_job *job, const struct mg_rankset *candidates,
                     struct mg_arena *arena, struct mg_rankset *chosen)
{
    MG_EACH (rank, job->ranks)
        if (rank->usage && rank->usage->held && mg_rankset_has(candidates, rank->world_rank))
            mg_rankset_add(arena, chosen, rank->world_rank);
}

/* Adds the groups that the culprits wait for, directly or not. */
static void add_awaited(const struct mg_job *job, struct mg_findings *findings,
                        struct mg_rankset *chosen)
{
    bool *reached = MG_NEW(&findings->arena, bool, findings->groups.count + 1);

    for (bool grew = true; grew;) {
        grew = false;
        MG_EACH (edge, findings->edges) {
            const struct mg_group *groups = findings->groups.items;

            if (reached[edge->to] || !(reached[edge->from] || groups[edge->from].culprit))
                continue;
            grew = reached[edge->to] = true;
            add_held(job, &groups[edge->to].site.ranks, &findings->arena, chosen);
        }
    }
}

struct mg_rankset mg_usage_choose_releases(const struct mg_job *job, struct mg_findings *findings,
                                           enum mg_kind_trait trait)
{
    struct mg_rankset chosen = { 0 };

    MG_EACH (finding, findings->all) {
        if (!mg_finding_is(finding, trait))
            continue;
        add_held(job, &finding->culprits, &findings->arena, &chosen);
        if (trait == MG_KIND_MAY_CLEAR)
            add_held(job, &finding->victims, &findings->arena, &chosen);
    }
    if (mg_findings_have(findings, trait) && chosen.spans.count == 0)
        add_awaited(job, findings, &chosen);
    return chosen;
}

bool mg_usage_is_threaded(const struct mg_rank *rank)
{
    for (uint32_t i = 0; rank->usage && i < rank->usage->used; i++)
        if (rank->usage->entries[i].check == MG_USAGE_THREAD_LEVEL)
            return true;
    return rank->usage && rank->usage->lost > 0;
}
