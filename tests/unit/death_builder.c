/* Gives the ranks of a built job their deaths. */
#include "death_builder.h"

#include "verdict/verdict.h"

#include <signal.h>

static uint64_t clock_ns(uint64_t at_ms)
{
    return (at_ms + 1000000) * 1000000;
}

struct mg_death *build_death(struct mg_job *job, int32_t world_rank, enum mg_death_kind kind,
                             uint64_t at_ms, uint64_t location)
{
    struct mg_rank *rank = build_rank(job, world_rank);
    rank->death = MG_NEW(&job->arena, struct mg_death, 1);
    *rank->death = (struct mg_death){ .kind = kind,
                                      .flags = MG_DEATH_COMPLETE | MG_DEATH_MAIN_THREAD,
                                      .at_ns = clock_ns(at_ms),
                                      .tid = rank->threads.items[0].tid,
                                      .frame_count = 1,
                                      .frames = { location } };
    return rank->death;
}

struct mg_death *build_crash(struct mg_job *job, int32_t world_rank, uint64_t at_ms,
                             uint64_t location)
{
    struct mg_death *death = build_death(job, world_rank, MG_DEATH_SIGNAL, at_ms, location);
    death->signal = SIGSEGV;
    death->code = SEGV_MAPERR;
    return death;
}

void build_release(struct mg_job *job, int32_t world_rank, uint64_t at_ms)
{
    struct mg_rank *rank = build_rank(job, world_rank);
    rank->death->released_at_ns = clock_ns(at_ms);
    rank->life = MG_LIFE_GONE;
}

void build_kill(struct mg_job *job, int32_t world_rank, int signal_number, uint64_t at_ms,
                enum mg_wave wave)
{
    struct mg_rank *rank = build_rank(job, world_rank);
    rank->life = MG_LIFE_GONE;
    rank->process.wait_status = signal_number ? signal_number : -1;
    rank->process.gone_at_ms = at_ms;
    rank->death = MG_NEW(&job->arena, struct mg_death, 1);
    rank->death->dying_at_ns = clock_ns(at_ms);
    rank->death->wave = (uint16_t)wave;
}

struct mg_host *build_host(struct mg_job *job, const char *name, int32_t first)
{
    MG_EACH (rank, job->ranks)
        if (rank->world_rank >= first)
            rank->host = (uint32_t)job->hosts.count;
    struct mg_host *host = MG_PUSH(&job->arena, job->hosts);
    host->name = name;
    return host;
}

const char *verdict_text(struct mg_job *job)
{
    struct mg_arena *arena = &job->arena;
    struct mg_findings findings = { 0 };
    mg_verdict_find(job, &findings);
    const char *text = "";
    MG_EACH (finding, findings.all) {
        text = mg_arena_printf(arena, "%s%s%s [%s] %s", text, *text ? "\n" : "",
                               mg_kinds[finding->kind].name,
                               mg_rankset_format(arena, &finding->culprits), finding->summary);
        MG_EACH (note, finding->notes)
            text = mg_arena_printf(arena, "%s | %s", text, *note);
    }
    mg_arena_free(&findings.arena);
    return text;
}
