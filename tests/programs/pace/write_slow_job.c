/* Writes the snapshot of a job too large to run, for the test of the page's timeline.

   Usage: write_slow_job RANKS FILE. After 40 minutes rank RANKS * 2 / 3 becomes slow, and after an
   hour the job meets its time limit. */
#include "pace_builder.h"
#include "snapshot/file/file.h"

#include <stdlib.h>

enum { RANKS_PER_HOST = 128, MINUTE_MS = 60000, ONSET = 40 };

int main(int argc, char **argv)
{
    FILE *out = argc == 3 ? fopen(argv[2], "w") : NULL;
    if (!out)
        return EXIT_FAILURE;

    struct mg_job *job = build_paced_job(atoi(argv[1]), RANKS_PER_HOST, MINUTE_MS, 0);
    int32_t culprit = job->world_size * 2 / 3;
    struct mg_op sum = allreduce_op(MG_COMM_ID_WORLD, build_line(job, "step", "solver.c", 40));
    for (int32_t rank = 0; rank < job->world_size; rank++) {
        build_waiting(job, rank, 0, (uint8_t)(10 + 20 * rank / job->world_size));
        build_waiting(job, rank, ONSET, rank == culprit ? 1 : 92);
        build_share(job, rank, sum);
    }
    build_sightings(job, culprit, build_line(job, "chemistry", "solver.c", 12), 10);
    build_slowdown(job, ONSET, 12);
    build_time_limit(job);
    bool written = mg_snapshot_write(out, job) && fclose(out) == 0;
    build_free(job);
    return written ? EXIT_SUCCESS : EXIT_FAILURE;
}
