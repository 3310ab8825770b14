/* Writes the snapshot of a job too large to run, for the tests of the report page.

   Usage: write_large_job RANKS FILE. Rank RANKS * 2 / 3 computes for ever and leaks memory, its two
   neighbours wait for a message from it, and all other ranks wait for them in MPI_Allreduce. */
#include "job_builder.h"
#include "snapshot/file/file.h"
#include "stack_builder.h"

#include <stdlib.h>

enum { RANKS_PER_HOST = 128, HALO_TAG = 7, MINUTE_MS = 60000 };

static void place_on_host(struct mg_job *job, struct mg_rank *rank)
{
    rank->host = (uint32_t)rank->world_rank / RANKS_PER_HOST;
    if (rank->host == job->hosts.count)
        MG_PUSH(&job->arena, job->hosts)->name =
            mg_arena_printf(&job->arena, "node%04u", rank->host);
}

static void sample_memory(struct mg_job *job, struct mg_rank *rank, bool leaks)
{
    for (uint64_t minute = 0; minute <= 60; minute += leaks ? 5 : 60) {
        uint64_t mib = 400 + (uint64_t)rank->world_rank % 97 + (leaks ? minute * 20 : 0);
        *MG_PUSH(&job->arena, rank->process.samples) =
            (struct mg_memory_sample){ minute * MINUTE_MS, mib << 20, (mib + 900) << 20 };
    }
}

static void play(struct mg_job *job, int32_t world_rank, int32_t culprit)
{
    uint64_t start = build_symbol(job, MG_OWNER_RUNTIME, "_start", 0x10);
    uint64_t step = build_line(job, "main", "/src/solver.c", 40);
    uint64_t spin = build_symbol(job, MG_OWNER_MPI, "opal_progress", 0x100 + world_rank % 50);
    struct mg_thread *thread = build_rank(job, world_rank)->threads.items;

    build_call(job, world_rank,
               barrier_op(MG_COMM_ID_WORLD, build_line(job, "main", "/src/solver.c", 35)));
    if (world_rank == culprit) {
        BUILD_STACK(job, thread, start, step, build_line(job, "relax", "/src/solver.c", 18));
        thread->sched = MG_SCHED_RUNNING;
        thread->doing = "computing";
    } else if (abs(world_rank - culprit) == 1) {
        uint64_t line = build_line(job, "exchange_halo", "/src/solver.c", 27);
        build_enter(job, world_rank, recv_op(MG_COMM_ID_WORLD, culprit, HALO_TAG, line));
        BUILD_STACK(job, thread, start, step, line, spin);
    } else {
        uint64_t line = build_line(job, "global_mass", "/src/solver.c", 12);
        build_enter(job, world_rank, allreduce_op(MG_COMM_ID_WORLD, line));
        BUILD_STACK(job, thread, start, build_line(job, "main", "/src/solver.c", 41), line, spin);
    }
}

int main(int argc, char **argv)
{
    FILE *out = argc == 3 ? fopen(argv[2], "w") : NULL;
    if (!out)
        return EXIT_FAILURE;

    struct mg_job *job = build_job(atoi(argv[1]));
    int32_t culprit = job->world_size * 2 / 3;
    job->hosts.items[0].name = "node0000";
    MG_EACH (rank, job->ranks) {
        place_on_host(job, rank);
        sample_memory(job, rank, rank->world_rank == culprit);
        play(job, rank->world_rank, culprit);
    }
    bool written = mg_snapshot_write(out, job) && fclose(out) == 0;
    build_free(job);
    return written ? EXIT_SUCCESS : EXIT_FAILURE;
}
