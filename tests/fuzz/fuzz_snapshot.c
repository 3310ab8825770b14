/* Fuzzes the snapshot reader and all that follows it. The input is a file, whose length and
   checksum are then put right, since no mutation would get past them. Some mutations change the
   file's bytes, which tries the reader; most change the job in it, which tries the rest. */
#include "exercise.h"
#include "mutate_job.h"

#include "snapshot/file/format.h"

#include <stdlib.h>

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t bytes, size_t most_bytes, unsigned seed);

static const char *load(struct mg_job *job, const uint8_t *data, size_t bytes)
{
    struct mg_stored_header header;
    const char *refusal = mg_snapshot_merge(job, data, bytes);

    if (!refusal || bytes < sizeof header)
        return refusal;
    char *mended = mg_arena_copy(&job->arena, data, bytes);
    memcpy(&header, data, sizeof header);
    header.body_bytes = bytes - sizeof header;
    header.checksum = mg_snapshot_checksum(data + sizeof header, header.body_bytes);
    memcpy(mended, &header, sizeof header);
    return mg_snapshot_merge(job, mended, bytes);
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t bytes, size_t most_bytes, unsigned seed)
{
    struct mg_job job = { 0 };
    char *contents = NULL;
    size_t new_bytes = 0;

    if (rand_r(&seed) % 4 != 0 && !load(&job, data, bytes) && job.ranks.count) {
        FILE *out = open_memstream(&contents, &new_bytes);
        for (int changes = 1 + rand_r(&seed) % 3; changes > 0; changes--)
            mg_fuzz_mutate_job(&job, &seed);
        mg_fuzz_require(out && mg_snapshot_write(out, &job) && fclose(out) == 0, "a writer failed");
    }
    if (contents && new_bytes <= most_bytes)
        memcpy(data, contents, new_bytes);
    else
        new_bytes = LLVMFuzzerMutate(data, bytes, most_bytes);
    free(contents);
    mg_arena_free(&job.arena);
    return new_bytes;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    struct mg_job job = { 0 };

    if (load(&job, data, bytes)) {
        mg_fuzz_require(!job.id && job.hosts.count + job.ranks.count + job.locations.all.count == 0,
                        "a refused file changed the job");
    } else {
        mg_snapshot_finish(&job);
        mg_fuzz_exercise(&job);
    }
    mg_arena_free(&job.arena);
    return 0;
}
