/* Fuzzes the snapshot reader and all that follows it. The input is a file, whose length and
   checksum are then put right, since no mutation would get past them. */
#include "exercise.h"

#include "record/snapshot_format.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    struct mg_job job = { 0 };
    struct mg_stored_header header;
    const char *refusal = mg_snapshot_merge(&job, data, bytes);

    if (refusal && bytes >= sizeof header) {
        char *mended = mg_arena_copy(&job.arena, data, bytes);

        memcpy(&header, data, sizeof header);
        header.body_bytes = bytes - sizeof header;
        header.checksum = mg_snapshot_checksum(data + sizeof header, header.body_bytes);
        memcpy(mended, &header, sizeof header);
        refusal = mg_snapshot_merge(&job, mended, bytes);
    }
    if (refusal) {
        mg_fuzz_require(!job.id && job.hosts.count + job.ranks.count + job.locations.all.count == 0,
                        "a refused file changed the job");
    } else {
        mg_snapshot_finish(&job);
        mg_fuzz_exercise(&job);
    }
    mg_arena_free(&job.arena);
    return 0;
}
