/* See hang_check.h. */
#include "hang_check.h"

#include "snapshot/file/channels.h"

struct mg_job *job;
struct mg_findings findings;

static void forget_findings(void)
{
    mg_arena_free(&findings.arena);
    findings = (struct mg_findings){ 0 };
}

int hang_tear_down(void **state __attribute__((unused)))
{
    if (job)
        build_free(job);
    job = NULL;
    forget_findings();
    return 0;
}

void start_job(int32_t world_size)
{
    hang_tear_down(NULL);
    job = build_job(world_size);
}

uint64_t line(uint32_t number)
{
    return build_line(job, "main", "app.c", number);
}

/* As in a loaded job, so that an analysis that reads a channel's peer directly is found out. */
static void set_peer_bases(int32_t base)
{
    MG_EACH (rank, job->ranks) {
        mg_channels_shift(rank->channels.items, rank->channels.count, rank->peer_base - base);
        rank->peer_base = base;
    }
}

const char *verdict(void)
{
    struct mg_arena *arena = &findings.arena;
    const char *text = "";

    forget_findings();
    set_peer_bases(1000);
    mg_hang_find(job, &(struct mg_hang_query){ .timeout_ms = job->timeout_ms }, &findings);
    mg_hang_find_mismatches(job, &findings);
    mg_hang_describe(job, &findings);
    set_peer_bases(0);
    MG_EACH (finding, findings.all) {
        text = mg_arena_printf(arena, "%s%s culprits=%s victims=%s: %s\n", text,
                               mg_kinds[finding->kind].name,
                               mg_rankset_format(arena, &finding->culprits),
                               mg_rankset_format(arena, &finding->victims), finding->summary);
        MG_EACH (site, finding->sites)
            text = mg_arena_printf(arena, "%s%s %s at %s\n", text,
                                   mg_rankset_phrase(arena, &site->ranks), site->state,
                                   mg_locations_phrase(arena, &job->locations, site->location));
        MG_EACH (note, finding->notes)
            text = mg_arena_printf(arena, "%s%s\n", text, *note);
    }
    return text;
}
