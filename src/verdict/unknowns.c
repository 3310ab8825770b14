/* What a report cannot know, in sentences. Monitor or offline. */
#include "verdict/unknowns.h"

#include <string.h>

enum { MOST_HOSTS_NAMED = 4, MOST_REMARKS = 8 };

#define ADD(findings, ...)                                                                         \
    (*MG_PUSH(&(findings)->arena, (findings)->unknowns) =                                          \
         mg_arena_printf(&(findings)->arena, __VA_ARGS__))

struct hosts {
    const char *names;
    size_t count;
};

static void add_host(struct mg_arena *arena, struct hosts *hosts, const char *name)
{
    if (hosts->count++ < MOST_HOSTS_NAMED)
        hosts->names = hosts->names ? mg_arena_printf(arena, "%s, %s", hosts->names, name) : name;
}

static const char *hosts_phrase(struct mg_arena *arena, const struct hosts *hosts)
{
    if (hosts->count > MOST_HOSTS_NAMED)
        return mg_arena_printf(arena, "hosts %s and %zu more", hosts->names,
                               hosts->count - MOST_HOSTS_NAMED);
    return mg_arena_printf(arena, "%s %s", hosts->count > 1 ? "hosts" : "host", hosts->names);
}

static struct mg_rankset absent_ranks(struct mg_arena *arena, const struct mg_job *job)
{
    struct mg_rankset absent = { 0 };
    int32_t next = 0;
    MG_EACH (rank, job->ranks) {
        if (rank->world_rank > next)
            mg_rankset_add_span(arena, &absent, next, rank->world_rank - 1);
        next = rank->world_rank + 1;
    }
    if (next < job->world_size)
        mg_rankset_add_span(arena, &absent, next, job->world_size - 1);
    return absent;
}

static bool has_anyone_started(const struct mg_job *job)
{
    MG_EACH (rank, job->ranks)
        if (rank->phase > MG_PHASE_IN_INIT)
            return true;
    return false;
}

static void list_absent(const struct mg_job *job, struct mg_findings *findings)
{
    struct mg_arena *arena = &findings->arena;
    struct hosts silent = { 0 }, recovered = { 0 };
    MG_EACH (host, job->hosts) {
        if (host->silent)
            add_host(arena, &silent, host->name);
        if (host->recovered)
            add_host(arena, &recovered, host->name);
    }
    if (silent.count)
        ADD(findings, "%s stayed silent", hosts_phrase(arena, &silent));

    struct mg_rankset absent = absent_ranks(arena, job);
    const char *why = silent.count              ? "on a silent host, or unguarded"
                      : has_anyone_started(job) ? "unguarded, or on a host that has not answered"
                                                : "not yet in MPI_Init, or unguarded";
    if (absent.spans.count)
        ADD(findings, "nothing is known of %s: %s", mg_rankset_phrase(arena, &absent), why);
    if (recovered.count)
        ADD(findings, "the monitor on %s died too, so there are records but no stacks or timings",
            hosts_phrase(arena, &recovered));
}

static void list_gaps(const struct mg_job *job, struct mg_findings *findings)
{
    static const struct {
        uint32_t gap;
        const char *text;
    } gaps[] = {
        { MG_GAP_DAMAGED, "the record is damaged, perhaps by a stray write, and partly ignored" },
        { MG_GAP_CALLS, "some calls went by unrecorded" },
        { MG_GAP_THREADS, "the table of threads overflowed, so some are not shown" },
        { MG_GAP_COMMS, "the table of communicators overflowed, so some are not checked" },
        { MG_GAP_REQUESTS, "the table of requests overflowed, so some pending ones are not shown" },
        { MG_GAP_CHANNELS, "some message counts are incomplete" },
        { MG_GAP_SITE_TOTALS, "the table of collectives' lines overflowed" },
        { MG_GAP_EVICTED, "the history of some freed communicators has been dropped" },
    };
    struct mg_arena *arena = &findings->arena;
    for (size_t i = 0; i < MG_LENGTH(gaps); i++) {
        struct mg_rankset ranks = { 0 };
        MG_EACH (rank, job->ranks)
            if (rank->gaps & gaps[i].gap)
                mg_rankset_add(arena, &ranks, rank->world_rank);
        if (ranks.spans.count)
            ADD(findings, "%s: %s", mg_rankset_phrase(arena, &ranks), gaps[i].text);
    }
}

/* Most hosts make the same remarks, so each remark is listed once, with its hosts. */
static void list_remarks(const struct mg_job *job, struct mg_findings *findings)
{
    struct {
        const char *text;
        struct hosts hosts;
    } remarks[MOST_REMARKS] = { 0 };
    size_t count = 0, left_out = 0;
    MG_EACH (host, job->hosts) {
        MG_EACH (remark, host->remarks) {
            size_t i = 0;
            while (i < count && strcmp(remarks[i].text, *remark) != 0)
                i++;
            if (i == count && count < MOST_REMARKS)
                remarks[count++].text = *remark;
            if (i < count)
                add_host(&findings->arena, &remarks[i].hosts, host->name);
            else
                left_out++;
        }
    }
    for (size_t i = 0; i < count; i++)
        ADD(findings, "%s: %s", hosts_phrase(&findings->arena, &remarks[i].hosts), remarks[i].text);
    if (left_out)
        ADD(findings, "%zu more remarks of hosts are left out", left_out);
}

void mg_unknowns_list(const struct mg_job *job, struct mg_findings *findings)
{
    list_absent(job, findings);
    list_gaps(job, findings);
    list_remarks(job, findings);
}
