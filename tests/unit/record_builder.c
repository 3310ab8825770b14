/* Writes records as a rank would: in the order that layout.h and comm.h lay down, so that another
   thread may read meanwhile. */
#include "record_builder.h"

#include <stdlib.h>
#include <string.h>

enum { MARK_PERIOD = 64 };

static void publish(uint64_t *shared, uint64_t value)
{
    __atomic_store_n(shared, value, __ATOMIC_RELEASE);
    __atomic_thread_fence(__ATOMIC_RELEASE);
}

struct mg_record *mg_test_record_new(int32_t world_rank, int32_t world_size)
{
    struct mg_record *record = aligned_alloc(_Alignof(struct mg_record), sizeof *record);

    if (!record)
        abort();
    memset(record, 0, sizeof *record);
    record->mpi = (struct mg_mpi_state){ .phase = MG_PHASE_RUNNING,
                                         .threads_used = 1,
                                         .comms_used = 1,
                                         .runs_used = 1,
                                         .library = "Test MPI 1.0" };
    record->threads[0].tid = 1000 + (uint32_t)world_rank;
    record->runs[0] = (struct mg_run){ 0, 1, world_size };
    record->comms[0] = (struct mg_comm){ .id = MG_COMM_ID_WORLD,
                                         .comm_rank = world_rank,
                                         .size = world_size,
                                         .members = { 0, 1 },
                                         .name = "MPI_COMM_WORLD" };
    record->modules.count = 1;
    record->modules.entries[0] =
        (struct mg_module){ .start = MG_TEST_MODULE_START,
                            .end = MG_TEST_MODULE_START + MG_TEST_MODULE_BYTES,
                            .bias = MG_TEST_MODULE_START,
                            .build_id_bytes = 2,
                            .build_id = { 0xab, 0x01 } };
    memcpy(record->modules.paths, MG_TEST_MODULE_PATH, sizeof MG_TEST_MODULE_PATH);
    return record;
}

struct mg_op mg_test_record_op(enum mg_op_kind kind, unsigned call, uint64_t offset)
{
    return (struct mg_op){ .site = MG_TEST_MODULE_START + offset,
                           .comm_id = MG_COMM_ID_WORLD,
                           .peer = MG_PEER_NONE,
                           .call = (uint16_t)call,
                           .kind = (uint8_t)kind };
}

static struct mg_site_total *site_total_of(struct mg_record *record, const struct mg_op *op)
{
    for (uint32_t i = 0; i < record->mpi.site_totals_used; i++)
        if (record->site_totals[i].site == op->site)
            return &record->site_totals[i];

    struct mg_site_total *site_total = &record->site_totals[record->mpi.site_totals_used++];
    *site_total = (struct mg_site_total){
        .comm_id = op->comm_id, .site = op->site, .first_seq = op->seq, .call = op->call
    };
    return site_total;
}

static void count_collective(struct mg_record *record, struct mg_op *op)
{
    struct mg_comm *comm = &record->comms[0];

    op->seq = comm->digest.seq + 1;
    publish(&comm->digest.seq, comm->digest.seq | MG_DIGEST_BUSY);
    comm->digest.operation += op->call;
    comm->digest.size += op->bytes;

    struct mg_site_total *site_total = site_total_of(record, op);
    site_total->count++;
    site_total->last_seq = op->seq;
    site_total->digest += op->call + op->bytes;
    if (op->seq % MARK_PERIOD == 0) {
        publish(&comm->marks[0].seq, 0);
        comm->marks[0].operation = comm->digest.operation;
        comm->marks[0].size = comm->digest.size;
        publish(&comm->marks[0].seq, op->seq);
    }
    publish(&comm->digest.seq, op->seq);
}

void mg_test_record_enter(struct mg_record *record, struct mg_op op)
{
    struct mg_thread_record *thread = &record->threads[0];
    uint32_t index = MG_RECORD_RING + thread->progress / 2 % MG_RECORD_RING;

    if (mg_op_is_collective(op.kind)) {
        count_collective(record, &op);
        index = op.seq % MG_RECORD_RING;
    }
    op.order = thread->progress + 1;
    thread->ring[index] = op;
    publish(&thread->progress, op.order);
}

void mg_test_record_leave(struct mg_record *record)
{
    publish(&record->threads[0].progress, record->threads[0].progress + 1);
}
