/* Figures about the job as a whole. Monitor or offline. */
#include "report/overview.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_NOTABLE_CULPRITS = 4, LARGEST_SHOWN = 3, MOST_NOTABLE = 8 };

struct mg_rankset mg_overview_culprits(struct mg_arena *arena, const struct mg_findings *findings)
{
    struct mg_rankset culprits = { 0 };
    MG_EACH (finding, findings->all) {
        if (mg_finding_is_open_error(finding))
            mg_rankset_add_all(arena, &culprits, &finding->culprits);
    }
    return culprits;
}

struct mg_rankset *mg_overview_host_ranks(struct mg_arena *arena, const struct mg_job *job)
{
    struct mg_rankset *sets = MG_NEW(arena, struct mg_rankset, job->hosts.count);
    MG_EACH (rank, job->ranks)
        mg_rankset_add(arena, &sets[rank->host], rank->world_rank);
    return sets;
}

const char *mg_overview_program(const struct mg_job *job)
{
    return job->ranks.count > 0 ? job->ranks.items[0].process.program : NULL;
}

const char *mg_overview_mpi_library(struct mg_arena *arena, const struct mg_job *job)
{
    if (!job->mpi_library || !*job->mpi_library)
        return NULL;
    char *name = MG_NEW(arena, char, strlen(job->mpi_library) + 1), *end = name;
    for (const char *letter = job->mpi_library; *letter; letter++) {
        if (!isspace((unsigned char)*letter))
            *end++ = *letter;
        else if (end > name && letter[1] && !isspace((unsigned char)letter[1]))
            *end++ = ' ';
    }
    return name;
}

struct mg_memory_sample mg_overview_latest_sample(const struct mg_rank *rank)
{
    size_t count = rank->process.samples.count;
    return count > 0 ? rank->process.samples.items[count - 1] : (struct mg_memory_sample){ 0 };
}

struct measured {
    uint64_t resident_bytes;
    const struct mg_rank *rank;
};

static int largest_first(const void *left, const void *right)
{
    const struct measured *a = left, *b = right;
    if (a->resident_bytes != b->resident_bytes)
        return a->resident_bytes < b->resident_bytes ? 1 : -1;
    return a->rank->world_rank - b->rank->world_rank;
}

static void add_notable(struct mg_arena *arena, struct mg_memory_overview *memory,
                        const struct mg_rank *rank)
{
    MG_EACH (known, memory->notable) {
        if (*known == rank)
            return;
    }
    *MG_PUSH(arena, memory->notable) = rank;
}

struct mg_memory_overview mg_overview_memory(struct mg_arena *arena, const struct mg_report *report)
{
    struct mg_memory_overview memory = { 0 };
    struct measured *sorted = MG_NEW(arena, struct measured, report->job.ranks.count);
    size_t count = 0;
    MG_EACH (rank, report->job.ranks) {
        uint64_t bytes = mg_overview_latest_sample(rank).resident_bytes;
        if (bytes > 0)
            sorted[count++] = (struct measured){ bytes, rank };
        memory.total_bytes += bytes;
    }
    if (count == 0)
        return memory;

    qsort(sorted, count, sizeof *sorted, largest_first);
    memory.ranks_measured = count;
    memory.most_bytes = sorted[0].resident_bytes;
    memory.median_bytes = sorted[count / 2].resident_bytes;
    memory.least_bytes = sorted[count - 1].resident_bytes;

    struct mg_rankset culprits = mg_overview_culprits(arena, &report->findings);
    for (size_t i = 0; i < count && memory.notable.count < MOST_NOTABLE_CULPRITS; i++) {
        if (mg_rankset_has(&culprits, sorted[i].rank->world_rank))
            add_notable(arena, &memory, sorted[i].rank);
    }
    size_t room = count <= MOST_NOTABLE ? count : memory.notable.count + LARGEST_SHOWN;
    for (size_t i = 0; memory.notable.count < room; i++)
        add_notable(arena, &memory, sorted[i].rank);
    add_notable(arena, &memory, sorted[count / 2].rank);
    return memory;
}

struct mg_load mg_overview_load(const struct mg_job *job, const struct mg_rankset *ranks)
{
    struct mg_load load = { 0 };
    uint64_t known = 0, calls_per_s = 0;
    MG_EACH (span, ranks->spans) {
        for (int64_t world_rank = span->first; world_rank <= span->last; world_rank++) {
            const struct mg_rank *rank = mg_job_rank(job, (int32_t)world_rank);
            if (!rank)
                continue;
            known++;
            calls_per_s += rank->process.calls_per_s;
            uint64_t resident_bytes = mg_overview_latest_sample(rank).resident_bytes;
            if (resident_bytes > load.most_resident_bytes)
                load.most_resident_bytes = resident_bytes;
        }
    }
    load.mean_calls_per_s = known ? calls_per_s / known : 0;
    return load;
}
