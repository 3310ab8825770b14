/* Fuzzes the record reader and all that follows it. The input is a list of scribbles over the
   records of a small hung job: random bytes alone would never look like a record. */
#include "exercise.h"
#include "record_builder.h"

#include "calls/calls.h"
#include "snapshot/reader/reader.h"

#include <signal.h>
#include <string.h>

enum { RANKS = 3, MOST_SCRIBBLES = 64, STILL_MS = 10000 };

struct scribble {
    uint8_t ranks; /* a bit for each */
    uint8_t part, bytes;
    uint8_t offset[2];
    uint8_t data[8];
};

/* The stretches of a record that are in use, or soon would be. */
#define PART(field, items)                                                                         \
    {                                                                                              \
        offsetof(struct mg_record, field), (items) * sizeof(((struct mg_record *)0)->field)        \
    }

static const struct {
    size_t offset, bytes;
} parts[] = {
    PART(mpi, 1),
    PART(threads[0].progress, 3),
    PART(threads[0].second, 1 + MG_RECORD_POLLS),
    PART(threads[0].ring[1], 4),
    PART(threads[0].ring[MG_RECORD_RING + 3], 1),
    PART(threads[1], 1),
    PART(comms[0], 2),
    PART(runs[0], 3),
    PART(site_totals[0], 2),
    PART(deferrals[0][0], 2),
    PART(channels[0], 2),
    PART(requests[0], 2),
    PART(origins[0], 1),
    PART(paths.addresses[0], 8),
    PART(paths.callers[0], 8),
    PART(modules.version, 24),
    PART(modules.paths[0], 32),
    PART(death.kind, 16),
    PART(death, 1),
    PART(memory, 1),
    PART(memory.refusals[0], 1),
    PART(usage.used, 256),
};

/* Rank 0 waits for a message that rank 1 sent with another tag, and the others wait for rank 0. */
static struct mg_record *build_record(int32_t world_rank)
{
    struct mg_record *record = mg_test_record_new(world_rank, RANKS);
    struct mg_op allreduce = mg_test_record_op(MG_OP_COLL_ALL, MG_CALL_Allreduce, 0x100);
    struct mg_op recv = mg_test_record_op(MG_OP_RECV, MG_CALL_Irecv, 0x200);
    struct mg_op wait = mg_test_record_op(MG_OP_WAIT_ALL, MG_CALL_Wait, 0x300);

    for (unsigned frame = MG_PATH_FIRST_FRAME; frame <= 4; frame++) {
        record->paths.addresses[frame] = allreduce.site + 0x10 * (uint64_t)frame;
        record->paths.callers[frame] = (uint16_t)(frame - 1);
    }
    allreduce.site = MG_SITE_PATH + 4;
    for (int i = 0; i < 3; i++) {
        mg_test_record_enter(record, allreduce);
        mg_test_record_leave(record);
    }
    mg_test_record_enter(record, world_rank == 0 ? wait : allreduce);
    record->comms[1] = record->comms[0];
    record->comms[1].id++;
    record->mpi.comms_used = record->mpi.channels_used = record->mpi.requests_used = 2;
    record->mpi.origins_used = 1;
    recv.peer = 1;
    if (world_rank == 0)
        record->requests[0] =
            (struct mg_request_record){ recv, mg_await_token(0, record->threads[0].progress), 1,
                                        0 };
    if (world_rank == 1)
        record->channels[0] = (struct mg_channel){ MG_COMM_ID_WORLD, .tag = 7, .count = 1 };
    return record;
}

/* The parts of a record that a hung rank leaves blank, and that scribbles would hardly fill. */
enum mishap {
    MISHAP_NONE,
    MISHAP_REFUSAL = MG_DEATH_KINDS,
    MISHAP_FATAL_REFUSAL,
    MISHAP_MISUSE,
    MISHAPS
};

static void add_death(struct mg_death *death, enum mg_death_kind kind)
{
    *death = (struct mg_death){ .kind = kind,
                                .flags = MG_DEATH_COMPLETE,
                                .at_ns = 1,
                                .signal = kind == MG_DEATH_SIGNAL ? SIGSEGV : 0,
                                .call_site = MG_TEST_MODULE_START + 0x100,
                                .call = MG_CALL_Allreduce,
                                .argument_count = 6,
                                .frame_count = 2,
                                .frames = { 0x1000, MG_TEST_MODULE_START + 0x100 },
                                .text = "Invalid count, error stack:\nnegative count" };
}

static void add_refusal(struct mg_memory *memory)
{
    enum { GIB = 1 << 30 };

    memory->refused = 1;
    memory->at_death = (struct mg_memory_stock){
        .at_ms = 1, .virtual_bytes = GIB, .heap_bytes = GIB / 2, .address_limit_bytes = GIB
    };
    memory->refusals[0] = (struct mg_refusal){ .number = 1,
                                               .items = 1,
                                               .item_bytes = GIB,
                                               .stock = memory->at_death,
                                               .frames = { MG_TEST_MODULE_START + 0x400 },
                                               .limit = MG_LIMIT_ADDRESS };
    memory->holders[0] =
        (struct mg_holder){ GIB / 2, 1, .frames = { MG_TEST_MODULE_START + 0x500 } };
}

static void add_mishap(struct mg_record *record, unsigned mishap)
{
    if (mishap != MISHAP_NONE && mishap < MG_DEATH_KINDS)
        add_death(&record->death, (enum mg_death_kind)mishap);
    if (mishap == MISHAP_FATAL_REFUSAL)
        add_death(&record->death, MG_DEATH_SIGNAL);
    if (mishap == MISHAP_REFUSAL || mishap == MISHAP_FATAL_REFUSAL)
        add_refusal(&record->memory);
    if (mishap == MISHAP_MISUSE)
        record->usage.entries[record->usage.used++] =
            (struct mg_usage_entry){ .site = MG_TEST_MODULE_START + 0x200,
                                     .count = 1,
                                     .check = MG_USAGE_TYPE_MISMATCH,
                                     .peer_world_rank = 1,
                                     .call = MG_CALL_Irecv,
                                     .text = "expects another type" };
}

static void read_rank(struct mg_job *job, struct mg_record *record, int32_t world_rank,
                      const struct scribble *scribbles, size_t count, enum mg_life life)
{
    struct mg_thread_sample samples[MG_RECORD_THREADS] = { 0 };
    struct mg_rank *rank = MG_PUSH(&job->arena, job->ranks);

    for (const struct scribble *each = scribbles; each < scribbles + count; each++) {
        size_t part = each->part % MG_LENGTH(parts), bytes = 1 + each->bytes % sizeof each->data;
        size_t offset = (each->offset[0] + 256U * each->offset[1]) % parts[part].bytes;

        if (each->ranks >> world_rank & 1)
            memcpy((char *)record + parts[part].offset + offset, each->data, bytes);
    }
    for (size_t i = 0; i < 2; i++)
        samples[i] = (struct mg_thread_sample){ record->threads[i].progress, STILL_MS, true };
    *rank = (struct mg_rank){ .world_rank = world_rank, .life = life, .process.wait_status = -1 };
    rank->steady = mg_reader_read_rank(job, rank, record, samples, 0) && life == MG_LIFE_ALIVE;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    static struct mg_record *originals[RANKS], scratch;
    struct mg_job job = { .id = "fuzz", .world_size = RANKS, .timeout_ms = STILL_MS / 2 };

    if (bytes < RANKS || bytes > RANKS + MOST_SCRIBBLES * sizeof(struct scribble))
        return 0;
    MG_PUSH(&job.arena, job.hosts)->name = "node";
    for (int32_t world_rank = 0; world_rank < RANKS; world_rank++) {
        if (!originals[world_rank])
            originals[world_rank] = build_record(world_rank);
        scratch = *originals[world_rank];
        add_mishap(&scratch, data[world_rank] / MG_LIVES % MISHAPS);
        read_rank(&job, &scratch, world_rank, (const struct scribble *)(data + RANKS),
                  (bytes - RANKS) / sizeof(struct scribble), data[world_rank] % MG_LIVES);
    }
    mg_fuzz_exercise(&job);
    mg_arena_free(&job.arena);
    return 0;
}
