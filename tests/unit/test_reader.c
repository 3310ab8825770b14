/* The record reader, on records that are whole, changing and scribbled over. */
#include "record_builder.h"
#include "unit.h"

#include "calls/calls.h"
#include "rank/loader/modules.h"
#include "snapshot/reader/address_map.h"
#include "snapshot/reader/reader.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static struct mg_record *record;
static struct mg_job job;
static struct mg_rank rank;

static int set_up(void **state)
{
    (void)state;
    record = mg_test_record_new(1, 4);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    free(record);
    mg_arena_free(&job.arena);
    job = (struct mg_job){ 0 };
    rank = (struct mg_rank){ 0 };
    return 0;
}

static bool read_rank(void)
{
    return mg_reader_read_rank(&job, &rank, record, NULL, 0);
}

static void make_allreduces(int count)
{
    struct mg_op op = mg_test_record_op(MG_OP_COLL_ALL, MG_CALL_Allreduce, 0x100);

    op.bytes = 8;
    for (int i = 0; i < count; i++) {
        mg_test_record_enter(record, op);
        mg_test_record_leave(record);
    }
}

TEST(reads_the_call_in_progress_and_its_place)
{
    struct mg_thread_sample samples[MG_RECORD_THREADS] = { { .progress = 7, .still_ms = 1500 } };

    make_allreduces(3);
    mg_test_record_enter(record, mg_test_record_op(MG_OP_RECV, MG_CALL_Recv, 0x200));
    assert_true(mg_reader_read_rank(&job, &rank, record, samples, 0));

    const struct mg_thread *thread = &rank.threads.items[0];
    assert_int_equal(rank.gaps, 0);
    assert_int_equal(rank.still_ms, 1500);
    assert_int_equal(thread->activity, MG_ACTIVITY_IN_CALL);
    assert_int_equal(thread->call.call, MG_CALL_Recv);
    assert_int_equal(thread->recent.count, 4);
    assert_int_equal(thread->recent.items[2].seq, 3);
    assert_int_equal(rank.site_totals.items[0].count, 3);
    assert_string_equal(job.mpi_library, "Test MPI 1.0");
    assert_string_equal(rank.process.program, MG_TEST_MODULE_PATH);
    assert_string_equal(mg_locations_phrase(&job.arena, &job.locations, thread->call.site),
                        "solver+0x1ff");
    assert_string_equal(mg_locations_find(&job.locations, thread->call.site)->build_id, "ab01");
}

TEST(a_call_that_only_posts_waits_for_no_peer)
{
    mg_test_record_enter(record, mg_test_record_op(MG_OP_RECV, MG_CALL_Irecv, 0x200));
    assert_true(read_rank());
    assert_int_equal(rank.threads.items[0].call.kind, MG_OP_OTHER);
}

TEST(a_sample_of_an_earlier_state_does_not_apply)
{
    struct mg_thread_sample samples[MG_RECORD_THREADS] = { { 2, 1500, .polling = true } };

    make_allreduces(2);
    mg_reader_read_rank(&job, &rank, record, samples, 0);
    assert_int_equal(rank.still_ms, 0);
    assert_int_equal(rank.threads.items[0].activity, MG_ACTIVITY_OUTSIDE);
}

TEST(one_line_has_one_id_wherever_its_module_is_loaded)
{
    make_allreduces(1);
    read_rank();
    uint64_t site = rank.threads.items[0].call.site;

    record->modules.entries[0].start += 0x7000000;
    record->modules.entries[0].end += 0x7000000;
    record->modules.entries[0].bias += 0x7000000;
    record->modules.paths[1] = 'O';
    record->threads[0].ring[1].site += 0x7000000;
    read_rank();
    assert_int_equal(rank.threads.items[0].call.site, site);

    record->threads[0].ring[1].call = MG_CALL_Barrier;
    read_rank();
    assert_int_not_equal(rank.threads.items[0].call.site, site);
    assert_true(mg_locations_same_address(&job.locations, rank.threads.items[0].call.site, site));
}

TEST(a_misuse_keeps_its_location_when_the_rank_moves_on)
{
    struct mg_op send = mg_test_record_op(MG_OP_SEND, MG_CALL_Send, 0x200);

    record->usage.used = 1;
    record->usage.entries[0] =
        (struct mg_usage_entry){ .site = send.site, .check = MG_USAGE_TAG, .call = send.call };
    mg_test_record_enter(record, send);
    read_rank();
    uint64_t site = rank.threads.items[0].call.site;
    assert_int_equal(rank.usage->entries[0].site, site);

    mg_test_record_leave(record);
    read_rank();
    assert_int_equal(rank.usage->entries[0].site, site);
}

TEST(requests_and_polls_count_only_for_the_present_progress)
{
    struct mg_op recv = mg_test_record_op(MG_OP_RECV, MG_CALL_Irecv, 0x300);

    make_allreduces(2);
    record->mpi.requests_used = 3;
    record->requests[0] = (struct mg_request_record){ recv, mg_await_token(0, 2), 1, 0 };
    record->requests[2] = (struct mg_request_record){ recv, mg_await_token(0, 4), 2, 0 };
    record->threads[0].missed[0] = record->threads[0].missed[1] = recv;
    record->threads[0].missed[0].order = 2;
    record->threads[0].missed[1].order = 4;
    read_rank();
    assert_int_equal(rank.requests.count, 2);
    assert_int_equal(rank.requests.items[0].awaited_by, -1);
    assert_int_equal(rank.requests.items[1].awaited_by, 0);
    assert_int_equal(rank.threads.items[0].missed.count, 1);
}

TEST(a_communicator_left_in_mid_update_keeps_its_identity_and_marks)
{
    make_allreduces(70);
    record->comms[0].digest.seq |= UINT64_C(1) << 63;
    record->comms[0].size_balance = 5;
    record->comms[0].marks[1].operation = 9; /* begun, but its seq is not there yet */
    assert_true(read_rank());

    const struct mg_comm *comm = &rank.comms.items[0];
    assert_int_equal(rank.gaps, MG_GAP_DAMAGED);
    assert_int_equal(comm->id, MG_COMM_ID_WORLD);
    assert_int_equal(comm->members.count, 1);
    assert_memory_equal(&comm->digest, &(struct mg_digest){ 0 }, sizeof comm->digest);
    assert_int_equal(comm->size_balance, 0);
    assert_int_equal(comm->marks[0].size, 64 * 8);
    assert_int_equal(comm->marks[1].operation, 0);
    assert_int_equal(rank.site_totals.count, 0);
}

TEST(deferred_collectives_count_up_to_the_published_number)
{
    const struct mg_terms terms = { 3, 5, 0 };
    uint64_t weights = 0;

    make_allreduces(2);
    struct mg_digest expected = record->comms[0].digest;
    uint64_t share = record->site_totals[0].digest;
    struct mg_deferral *deferral = &record->deferrals[0][MG_DEFERRALS - 1];

    *deferral = (struct mg_deferral){ .terms = terms, .latest = { 24, 1, MG_CALL_Allreduce } };
    for (uint64_t seq = 3; seq <= 201; seq++) {
        deferral->mask[seq / 64] |= UINT64_C(1) << seq % 64;
        weights += seq <= 200 ? mg_digest_weight(seq) : 0;
    }
    expected.seq = record->comms[0].digest.seq = 200;
    expected.operation += 3 * weights;
    expected.size += 5 * weights;
    expected.untyped += weights;
    read_rank();

    const struct mg_site_total *total = &rank.site_totals.items[0];
    assert_memory_equal(&rank.comms.items[0].digest, &expected, sizeof expected);
    assert_int_equal(total->count, 200);
    assert_int_equal(total->last_seq, 200);
    assert_int_equal(total->last_bytes, 24);
    assert_int_equal(total->digest, share + 8 * weights);
}

TEST(a_send_in_progress_is_listed_if_its_rank_has_not_done_that)
{
    struct mg_op send = mg_test_record_op(MG_OP_SEND, MG_CALL_Send, 0x200);

    send.peer = 2, send.tag = 9, send.seq = 2, send.bytes = 800, send.is_unlisted = true;
    record->mpi.channels_used = 2;
    for (int i = 0; i < 2; i++)
        record->channels[i] = (struct mg_channel){
            .comm_id = MG_COMM_ID_WORLD, .peer = 2, .tag = 8 + i, .count = 2, .last_bytes = 4
        };
    mg_trail_add(&record->trail, &(struct mg_step){ .tag = 1 });
    mg_test_record_enter(record, send);
    read_rank();
    assert_int_equal(rank.trail.count, 2);
    assert_int_equal(rank.trail.items[1].bytes, 800);
    assert_int_equal(rank.trail.items[1].site, rank.threads.items[0].call.site);
    assert_int_equal(rank.channels.items[0].last_bytes, 4);
    assert_int_equal(rank.channels.items[1].last_bytes, 800);
    assert_false(rank.threads.items[0].call.is_unlisted);

    mg_test_record_leave(record);
    read_rank();
    assert_int_equal(rank.trail.count, 1);
}

TEST(a_ring_entry_left_half_replaced_is_dropped)
{
    make_allreduces(40);
    record->threads[0].ring[41 % MG_RECORD_RING].bytes = 999; /* still has the order of call 9 */
    read_rank();
    assert_int_equal(rank.threads.items[0].recent.count, MG_RECORD_RING - 1);
    MG_EACH (op, rank.threads.items[0].recent)
        assert_int_equal(op->bytes, 8);
}

static atomic_bool stop_writing;

static void *keep_writing(void *unused)
{
    for (uint64_t seq = 1; !stop_writing; seq++) {
        struct mg_op op = mg_test_record_op(MG_OP_COLL_ALL, MG_CALL_Allreduce, 0x100 + seq % 3);
        op.bytes = seq;
        op.elements = (uint32_t)seq;
        mg_test_record_enter(record, op);
        mg_test_record_leave(record);
    }
    return unused;
}

static void assert_digest_fits_its_number(const struct mg_digest *digest)
{
    assert_int_equal(digest->operation, digest->seq * MG_CALL_Allreduce);
    assert_int_equal(digest->size, digest->seq * (digest->seq + 1) / 2);
}

TEST(copies_of_a_running_rank_agree_with_their_sequence_numbers)
{
    pthread_t writer;

    assert_int_equal(pthread_create(&writer, NULL, keep_writing, NULL), 0);
    for (uint64_t copies = 0, changes = 0, last_seq = 0; copies < 5000 || changes < 20; copies++) {
        uint64_t tallied = 0;

        mg_arena_free(&job.arena);
        job = (struct mg_job){ 0 };
        rank = (struct mg_rank){ 0 };
        read_rank();

        const struct mg_comm *comm = &rank.comms.items[0];
        assert_digest_fits_its_number(&comm->digest);
        assert_digest_fits_its_number(&comm->marks[0]);
        MG_EACH (site_total, rank.site_totals)
            tallied += site_total->digest;
        assert_int_equal(tallied, comm->digest.operation + comm->digest.size);
        MG_EACH (op, rank.threads.items[0].recent)
            assert_true(op->bytes == op->seq && op->elements == (uint32_t)op->seq);
        changes += comm->digest.seq != last_seq;
        last_seq = comm->digest.seq;
    }
    stop_writing = true;
    pthread_join(writer, NULL);
}

TEST(an_impossible_value_marks_the_rank_and_voids_its_digests)
{
    make_allreduces(70);
    record->mpi.channels_used = 1;
    record->channels[0] = (struct mg_channel){ .comm_id = 1, .kind = MG_CHANNEL_KINDS };
    read_rank();
    assert_int_equal(rank.gaps, MG_GAP_DAMAGED);
    assert_int_equal(rank.channels.count, 0);
    assert_int_equal(rank.comms.items[0].digest.seq, 0);
    assert_int_equal(rank.comms.items[0].marks[0].seq, 0);
    assert_int_equal(rank.site_totals.count, 0);
}

TEST(members_beyond_the_runs_are_refused)
{
    record->comms[0].members = (struct mg_runs){ UINT32_MAX, 2 };
    read_rank();
    assert_int_equal(rank.gaps, MG_GAP_DAMAGED);
    assert_int_equal(rank.comms.count, 0);
}

TEST(a_record_full_of_one_byte_is_damaged)
{
    for (int byte = 0x11; byte <= 0xff; byte += 0x77) {
        memset(record, byte, sizeof *record);
        read_rank();
        assert_int_equal(rank.gaps, MG_GAP_DAMAGED);
        assert_int_equal(rank.comms.count, 0);
        assert_true(!rank.death || rank.death->kind == MG_DEATH_NONE);
        assert_null(rank.usage);
        assert_null(job.mpi_library);
    }
}

TEST(the_rank_and_the_kernel_agree_on_where_code_is)
{
    const uint64_t addresses[] = { (uintptr_t)read_rank, (uintptr_t)dlsym(RTLD_NEXT, "getppid") };
    struct mg_address_map recorded = { 0 }, live = { .live_pid = getpid() };

    mg_modules_update(&record->modules);
    mg_address_map_add_recorded(&recorded, &record->modules);
    assert_contains(recorded.program, "/test_reader");
    for (size_t i = 0; i < MG_LENGTH(addresses); i++) {
        uint64_t id = mg_address_map_locate(&recorded, &job, addresses[i], MG_CALLEE_UNKNOWN);

        assert_int_equal(id, mg_address_map_locate(&live, &job, addresses[i], MG_CALLEE_UNKNOWN));
        assert_int_equal(mg_locations_find(&job.locations, id)->owner,
                         i == 0 ? MG_OWNER_APPLICATION : MG_OWNER_RUNTIME);
    }
    mg_address_map_free(&recorded);
    mg_address_map_free(&live);

    uint32_t version = record->modules.version, count = record->modules.count;
    mg_modules_update(&record->modules);
    assert_int_equal(record->modules.version, version);

    void *library = dlopen("libresolv.so.2", RTLD_NOW);
    assert_non_null(library);
    mg_modules_update(&record->modules);
    assert_int_equal(record->modules.count, count + 1);
    dlclose(library);
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(reads_the_call_in_progress_and_its_place),
        CASE(a_call_that_only_posts_waits_for_no_peer),
        CASE(a_sample_of_an_earlier_state_does_not_apply),
        CASE(one_line_has_one_id_wherever_its_module_is_loaded),
        CASE(a_misuse_keeps_its_location_when_the_rank_moves_on),
        CASE(requests_and_polls_count_only_for_the_present_progress),
        CASE(a_communicator_left_in_mid_update_keeps_its_identity_and_marks),
        CASE(deferred_collectives_count_up_to_the_published_number),
        CASE(a_send_in_progress_is_listed_if_its_rank_has_not_done_that),
        CASE(a_ring_entry_left_half_replaced_is_dropped),
        CASE(copies_of_a_running_rank_agree_with_their_sequence_numbers),
        CASE(an_impossible_value_marks_the_rank_and_voids_its_digests),
        CASE(members_beyond_the_runs_are_refused),
        CASE(a_record_full_of_one_byte_is_damaged),
        CASE(the_rank_and_the_kernel_agree_on_where_code_is),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
