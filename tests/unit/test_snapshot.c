/* The snapshot file: what goes in comes out, and what is wrong with a file is said. */
#include "record_builder.h"
#include "unit.h"

#include "calls/calls.h"
#include "snapshot/file/sections.h"
#include "snapshot/reader/reader.h"

#include <stdlib.h>

enum { SAMPLES_TAG = 9, COMMS_TAG = 10, RUNS_TAG = 11 };

struct file {
    char *contents;
    size_t bytes;
};

static struct mg_job written, loaded;

static int tear_down(void **state)
{
    (void)state;
    mg_arena_free(&written.arena);
    mg_arena_free(&loaded.arena);
    written = loaded = (struct mg_job){ 0 };
    return 0;
}

static struct mg_rank *add_rank(int32_t world_rank, unsigned last_call)
{
    struct mg_record *record = mg_test_record_new(world_rank, written.world_size);
    struct mg_rank *rank = MG_PUSH(&written.arena, written.ranks);

    for (int i = 0; i < 10; i++) {
        mg_test_record_enter(record, mg_test_record_op(MG_OP_COLL_ALL, MG_CALL_Barrier, 0x100));
        mg_test_record_leave(record);
    }
    mg_test_record_enter(record, mg_test_record_op(MG_OP_COLL_ALL, last_call, 0x200));
    rank->world_rank = world_rank;
    mg_reader_read_rank(&written, rank, record, NULL, 0);
    free(record);
    return rank;
}

/* Starts the job of one host's monitor. Earlier files stay valid. */
static struct mg_host *begin_host(const char *name, int32_t world_size)
{
    written = (struct mg_job){ .arena = written.arena, .id = "17", .world_size = world_size };
    MG_PUSH(&written.arena, written.hosts)->name = name;
    return written.hosts.items;
}

static struct file store(const struct mg_job *job)
{
    struct file file;
    FILE *stream = open_memstream(&file.contents, &file.bytes);

    assert_true(mg_snapshot_write(stream, job));
    fclose(stream);

    struct file kept = { mg_arena_copy(&written.arena, file.contents, file.bytes), file.bytes };
    free(file.contents);
    return kept;
}

static const char *merge(struct file file)
{
    return mg_snapshot_merge(&loaded, file.contents, file.bytes);
}

static struct file seal(struct mg_section_writer *writer)
{
    size_t bytes = writer->body.count;
    struct mg_stored_header header = { .format = MG_SNAPSHOT_FORMAT,
                                       .body_bytes = bytes,
                                       .checksum =
                                           mg_snapshot_checksum(writer->body.items, bytes) };
    struct file file = { MG_NEW(&written.arena, char, sizeof header + bytes),
                         sizeof header + bytes };

    memcpy(header.magic, MG_SNAPSHOT_MAGIC, sizeof header.magic);
    memcpy(file.contents, &header, sizeof header);
    memcpy(file.contents + sizeof header, writer->body.items, bytes);
    mg_arena_free(&writer->arena);
    return file;
}

static void put_raw(struct mg_section_writer *writer, const char *bytes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        *MG_PUSH(&writer->arena, writer->body) = (uint8_t)bytes[i];
}

static void put_job(struct mg_section_writer *writer)
{
    mg_section_write(writer, MG_STORED_JOB, &(struct mg_stored_job){ .world_size = 1 }, 1,
                     sizeof(struct mg_stored_job));
    mg_section_write(writer, MG_STORED_HOST, &(struct mg_stored_host){ 0 }, 1,
                     sizeof(struct mg_stored_host));
}

static void fill_every_field(struct mg_host *host, struct mg_rank *rank)
{
    struct mg_arena *arena = &written.arena;
    struct mg_thread *thread = rank->threads.items;

    *host = (struct mg_host){ "n\"1\n\xff", true, true,  15,   21,
                              22,           23,   "now", "me", .executable = "/opt/app" };
    (void)MG_PUSH(arena, host->intervals);
    *MG_PUSH(arena, host->remarks) = "ptrace is denied";
    *MG_PUSH(arena, host->remarks) = "";
    rank->life = MG_LIFE_STOPPED;
    rank->steady = rank->uses_sessions = true;
    rank->still_ms = 31;
    rank->gaps = MG_GAP_SITE_TOTALS;
    rank->thread_level = MG_THREAD_MULTIPLE;
    rank->process =
        (struct mg_process){ 41, 42, 43, 44, 45, 46, UINT64_MAX, .program = "/opt/app" };
    rank->process.pace = MG_NEW(arena, struct mg_rank_pace, 1);
    rank->process.sightings = MG_NEW(arena, struct mg_sightings, 1);
    (void)MG_PUSH(arena, rank->process.shares);
    (void)MG_PUSH(arena, rank->clues);
    (void)MG_PUSH(arena, rank->trail);
    *MG_PUSH(arena, rank->process.samples) = (struct mg_memory_sample){ 51, 52, 53 };
    *MG_PUSH(arena, rank->requests) = (struct mg_request){ thread->call, 61, 0 };
    MG_PUSH(arena, rank->channels)->count = 62;
    MG_PUSH(arena, rank->origins)->live = 63;
    rank->memory = MG_NEW(arena, struct mg_memory, 1);
    rank->memory->heap_bytes = 64;
    rank->death = MG_NEW(arena, struct mg_death, 1);
    rank->usage = MG_NEW(arena, struct mg_usage, 1);
    written.mpi_library = "MPICH";
    thread->still_ms = 71;
    thread->sched = MG_SCHED_STOPPED;
    thread->hold = MG_HOLD_LOCK;
    thread->doing = "stopped";
    thread->second = *MG_PUSH(arena, thread->missed) = thread->call;
    *MG_PUSH(arena, thread->stack.frames) = thread->call.site;

    struct mg_location *location =
        mg_locations_intern(arena, &written.locations, thread->call.site);
    location->module = "/opt/app";
    location->build_id = "c0de";
    location->file_stamp = 81;
    location->inner_distance = -84;
    *MG_PUSH(arena, location->callers.frames) = 83;
    location->owner = MG_OWNER_LIBRARY;
    *MG_PUSH(arena, location->sources) = (struct mg_source){ "inner", "/src/a.h", 82 };
    *MG_PUSH(arena, location->sources) = (struct mg_source){ "outer", NULL, 0 };
}

TEST(everything_survives_the_round_trip)
{
    struct mg_host *host = begin_host("", 4);

    written.timeout_ms = 11;
    written.check = 1;
    add_rank(0, MG_CALL_Allreduce);
    fill_every_field(host, add_rank(2, MG_CALL_Bcast));
    add_rank(3, MG_CALL_Allreduce);
    struct file file = store(&written);
    assert_null(merge(file));
    mg_snapshot_finish(&loaded);

    /* The second file would differ if the loader had dropped anything that the writer stores. */
    struct file again = store(&loaded);
    assert_int_equal(again.bytes, file.bytes);
    assert_memory_equal(again.contents, file.contents, file.bytes);

    const struct mg_rank *rank = mg_job_rank(&loaded, 2), *original = &written.ranks.items[1];
    const struct mg_thread *thread = rank->threads.items;
    assert_null(mg_job_rank(&loaded, 1));
    assert_int_equal(loaded.timeout_ms, 11);
    assert_string_equal(loaded.hosts.items[0].name, "n\"1\n\xff");
    assert_int_equal(loaded.hosts.items[0].cgroup_limit_bytes, 23);
    assert_string_equal(loaded.hosts.items[0].remarks.items[1], "");
    assert_memory_equal(&rank->process, &original->process, offsetof(struct mg_process, samples));
    assert_memory_equal(rank->comms.items, original->comms.items, sizeof(struct mg_comm));
    assert_memory_equal(&thread->second, &thread->call, sizeof thread->call);
    assert_int_equal(rank->requests.items[0].posted + rank->channels.items[0].count +
                         rank->origins.items[0].live + rank->memory->heap_bytes,
                     61 + 62 + 63 + 64);
    assert_int_equal(thread->recent.count, 11);
    assert_string_equal(thread->doing, "stopped");
    assert_string_equal(
        mg_locations_phrase(&loaded.arena, &loaded.locations, thread->stack.frames.items[0]),
        "a.h:82");
    assert_int_equal(mg_locations_find(&loaded.locations, thread->call.site)->inner_distance, -84);
    assert_null(mg_job_rank(&loaded, 3)->memory);
    assert_null(mg_job_rank(&loaded, 3)->threads.items[0].doing);
}

TEST(every_truncation_and_every_changed_byte_is_refused)
{
    begin_host("a", 2);
    add_rank(0, MG_CALL_Barrier);
    struct file file = store(&written);

    assert_string_equal(merge((struct file){ file.contents, 0 }), "is empty");
    for (size_t bytes = 1; bytes < file.bytes; bytes++)
        assert_string_equal(merge((struct file){ file.contents, bytes }), "is truncated");
    for (size_t at = 0; at < file.bytes; at++) {
        file.contents[at] ^= 1;
        assert_non_null(merge(file));
        file.contents[at] ^= 1;
    }
    assert_true(!loaded.id && !loaded.hosts.count && !loaded.ranks.count &&
                !loaded.locations.all.count);
    assert_null(merge(file));
}

TEST(foreign_and_newer_files_are_named_as_such)
{
    begin_host("a", 2);
    struct file file = store(&written);

    assert_null(merge(file));
    assert_string_equal(merge((struct file){ "#!/bin/sh\n", 10 }), "is not an mpiguard snapshot");
    file.contents[offsetof(struct mg_stored_header, format)] = 2;
    assert_contains(merge(file), "format 2, from a newer mpiguard");
    begin_host("b", 3);
    assert_string_equal(merge(store(&written)), "belongs to a job of 3 ranks, not 2");
    written.id = "18";
    assert_string_equal(merge(store(&written)), "belongs to job 18");
    assert_int_equal(loaded.hosts.count, 1);
}

TEST(impossible_values_are_refused_under_a_good_checksum)
{
    for (int fault = 0; fault < 7; fault++) {
        begin_host("a", 2);
        struct mg_rank *rank = add_rank(1, MG_CALL_Barrier);

        rank->world_rank += fault == 0;
        rank->host += fault == 1;
        rank->comms.items[0].members.count += fault == 2;
        rank->threads.items[0].recent.items[0].kind = fault == 3 ? MG_OP_KINDS : MG_OP_RECV;
        rank->runs.items[0].stride = fault == 4 ? INT32_MAX : 1;
        MG_PUSH(&written.arena, rank->requests)->awaited_by = fault == 5;
        if (fault == 6)
            memset(rank->comms.items[0].name, 'x', MG_COMM_NAME_BYTES);
        assert_string_equal(merge(store(&written)), "is damaged: it holds an impossible value");
    }
    assert_int_equal(loaded.ranks.count, 0);
}

TEST(a_small_file_cannot_claim_much_memory)
{
    struct mg_section_writer writer = { 0 };
    const char huge[] = { COMMS_TAG, '\xff', '\xff', '\xff', 0x7f, 0x40, 0 };

    put_job(&writer);
    put_raw(&writer, huge, sizeof huge);
    assert_contains(merge(seal(&writer)), "exceeds the format's limits");

    writer = (struct mg_section_writer){ 0 };
    put_job(&writer);
    for (int i = 0; i < 100; i++) {
        mg_section_write(&writer, MG_STORED_RANK,
                         &(struct mg_stored_rank){ .thread_count = MG_SNAPSHOT_MOST_ITEMS }, 1,
                         sizeof(struct mg_stored_rank));
        mg_section_write(&writer, MG_STORED_THREAD, &(struct mg_stored_thread){ 0 }, 1,
                         sizeof(struct mg_stored_thread));
    }
    assert_contains(merge(seal(&writer)), "more than 1 GiB");
}

/* The next two go by the table, so they cover a new section too. */
static void put_zeroed(struct mg_section_writer *writer, unsigned tag)
{
    mg_section_write(writer, tag, &(uint64_t){ 0 }, 1, sizeof(uint64_t));
}

TEST(a_section_without_its_owner_is_refused)
{
    for (unsigned tag = MG_STORED_JOB + 1; tag < mg_section_count; tag++) {
        struct mg_section_writer writer = { 0 };

        if (!mg_sections[tag].shape)
            continue;
        assert_in_range(mg_sections[tag].owner, MG_STORED_JOB, tag - 1);
        assert_int_equal(mg_sections[mg_sections[tag].owner].shape, MG_SHAPE_OBJECTS);
        if (mg_sections[tag].owner != MG_STORED_JOB)
            put_zeroed(&writer, MG_STORED_JOB);
        put_zeroed(&writer, tag);
        assert_contains(merge(seal(&writer)), "out of order");
    }
}

static bool has_section(struct file file, unsigned tag)
{
    const uint8_t *start = (const uint8_t *)file.contents;
    struct mg_section_reader reader = { .at = start + sizeof(struct mg_stored_header),
                                        .end = start + file.bytes };
    struct mg_section section = { 0 };

    while (reader.at < reader.end && section.tag != tag)
        assert_null(mg_section_read(&reader, &section));
    mg_arena_free(&reader.arena);
    return section.tag == tag;
}

TEST(the_round_trip_has_every_section_of_the_table)
{
    struct mg_host *host = begin_host("", 4);

    fill_every_field(host, add_rank(2, MG_CALL_Bcast));
    assert_null(merge(store(&written)));
    struct file again = store(&loaded);
    for (unsigned tag = MG_STORED_JOB; tag < mg_section_count; tag++)
        if (mg_sections[tag].shape && !has_section(again, tag))
            fail_msg("section %u is lost, or fill_every_field does not fill it", tag);
}

TEST(a_rank_has_as_many_threads_as_it_announces)
{
    for (int threads = 0; threads < 3; threads++) {
        struct mg_section_writer writer = { 0 };

        put_job(&writer);
        mg_section_write(&writer, MG_STORED_RANK, &(struct mg_stored_rank){ .thread_count = 1 }, 1,
                         sizeof(struct mg_stored_rank));
        for (int i = 0; i < threads; i++)
            put_zeroed(&writer, MG_STORED_THREAD);
        assert_int_equal(merge(seal(&writer)) == NULL, threads == 1);
    }
}

TEST(unknown_sections_and_items_of_other_sizes_are_read)
{
    struct mg_section_writer writer = { 0 };
    const int32_t longer_runs[] = { 1, 2, 3, 99, 4, 5, 6, 99 };
    const uint64_t shorter_samples[] = { 7, 8 };

    put_job(&writer);
    mg_section_write(&writer, MG_STORED_RANK, &(uint64_t){ 500 }, 1, sizeof(uint64_t));
    put_raw(&writer, "\x7f\x01\x01\x03xyz", 7);
    mg_section_write(&writer, RUNS_TAG, longer_runs, 2, sizeof longer_runs / 2);
    mg_section_write(&writer, SAMPLES_TAG, shorter_samples, 2, sizeof *shorter_samples);
    assert_null(merge(seal(&writer)));

    const struct mg_rank *rank = loaded.ranks.items;
    assert_int_equal(rank->still_ms, 500);
    assert_int_equal(rank->runs.items[1].first, 4);
    assert_int_equal(rank->process.samples.items[1].at_ms, 8);
    assert_int_equal(rank->process.samples.items[0].resident_bytes, 0);
}

TEST(finishing_sorts_ranks_and_prefers_what_a_monitor_saw)
{
    begin_host("b", 4);
    add_rank(3, MG_CALL_Barrier);
    add_rank(1, MG_CALL_Barrier);
    *MG_PUSH(&written.arena, written.hosts) = (struct mg_host){ .name = "a", .silent = true };
    *MG_PUSH(&written.arena, written.hosts) = (struct mg_host){ .name = "c", .silent = true };
    assert_null(merge(store(&written)));
    begin_host("a", 4);
    add_rank(0, MG_CALL_Barrier);
    assert_null(merge(store(&written)));
    begin_host("b", 4)->recovered = true;
    add_rank(1, MG_CALL_Bcast);
    assert_null(merge(store(&written)));
    mg_snapshot_finish(&loaded);

    assert_int_equal(loaded.ranks.count, 3);
    assert_int_equal(loaded.ranks.items[2].world_rank, 3);
    assert_int_equal(mg_job_rank(&loaded, 1)->threads.items[0].call.call, MG_CALL_Barrier);
    assert_string_equal(loaded.hosts.items[mg_job_rank(&loaded, 0)->host].name, "a");
    MG_EACH (host, loaded.hosts)
        assert_int_equal(host->silent, strcmp(host->name, "c") == 0);
}

TEST(a_huge_job_keeps_one_history_for_each_state)
{
    begin_host("a", MG_SNAPSHOT_FULL_RANKS + 1);
    add_rank(0, MG_CALL_Allreduce);
    add_rank(1, MG_CALL_Allreduce);
    add_rank(2, MG_CALL_Bcast);
    add_rank(3, MG_CALL_Allreduce)->life = MG_LIFE_GONE;
    assert_null(merge(store(&written)));

    MG_EACH (rank, loaded.ranks) {
        const struct mg_thread *thread = rank->threads.items;
        assert_int_equal(thread->recent.count, rank->world_rank == 1 ? 1 : 11);
        assert_int_equal(thread->recent.items[thread->recent.count - 1].seq, 11);
    }
    assert_ptr_equal(loaded.ranks.items[0].site_totals.items,
                     loaded.ranks.items[1].site_totals.items);
}

static void add_neighbours(struct mg_rank *rank, int32_t far_peer, uint64_t count)
{
    const int32_t peers[] = { rank->world_rank + 1, far_peer };

    for (size_t i = 0; i < MG_LENGTH(peers); i++)
        *MG_PUSH(&written.arena, rank->channels) =
            (struct mg_channel){ MG_COMM_ID_WORLD, peers[i], .count = count };
}

TEST(ranks_share_channels_that_differ_only_by_their_own_place)
{
    static const int32_t far_peers[] = { 100, 101, 102, INT32_MIN, 104 };
    struct file files[2];

    for (int32_t world_rank = 0; world_rank < 5; world_rank++) {
        if (world_rank % 4 == 0)
            begin_host(world_rank ? "b" : "a", 5000);
        add_neighbours(add_rank(world_rank, MG_CALL_Bcast), far_peers[world_rank],
                       7 + (world_rank == 2));
        files[world_rank / 4] = store(&written);
    }
    assert_null(merge(files[0]));
    struct file again = store(&loaded);
    assert_int_equal(again.bytes, files[0].bytes);
    assert_memory_equal(again.contents, files[0].contents, again.bytes);

    assert_null(merge(files[1]));
    MG_EACH (rank, loaded.ranks) {
        const struct mg_channel *channels = rank->channels.items;
        assert_int_equal(mg_rank_channel_peer(rank, &channels[0]), rank->world_rank + 1);
        assert_int_equal(mg_rank_channel_peer(rank, &channels[1]), far_peers[rank->world_rank]);
        assert_int_equal(channels[1].count, 7 + (rank->world_rank == 2));
        assert_int_equal(channels == loaded.ranks.items[0].channels.items,
                         rank->world_rank != 2 && rank->world_rank != 3);
    }
}

TEST(ranks_with_the_very_same_channels_keep_their_peers)
{
    begin_host("a", 3);
    for (int32_t world_rank = 1; world_rank < 3; world_rank++) {
        struct mg_rank *rank = add_rank(world_rank, MG_CALL_Bcast);
        MG_PUSH(&written.arena, rank->channels)->comm_id = MG_COMM_ID_WORLD;
    }
    assert_null(merge(store(&written)));
    MG_EACH (rank, loaded.ranks)
        assert_int_equal(mg_rank_channel_peer(rank, rank->channels.items), 0);
}

TEST(a_failing_stream_is_reported)
{
    FILE *full = fopen("/dev/full", "we");

    begin_host("a", 1);
    assert_false(mg_snapshot_write(full, &written));
    fclose(full);
}

#define CASE(name) cmocka_unit_test_teardown(name, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(everything_survives_the_round_trip),
        CASE(every_truncation_and_every_changed_byte_is_refused),
        CASE(foreign_and_newer_files_are_named_as_such),
        CASE(impossible_values_are_refused_under_a_good_checksum),
        CASE(a_small_file_cannot_claim_much_memory),
        CASE(a_section_without_its_owner_is_refused),
        CASE(the_round_trip_has_every_section_of_the_table),
        CASE(a_rank_has_as_many_threads_as_it_announces),
        CASE(unknown_sections_and_items_of_other_sizes_are_read),
        CASE(finishing_sorts_ranks_and_prefers_what_a_monitor_saw),
        CASE(a_huge_job_keeps_one_history_for_each_state),
        CASE(ranks_share_channels_that_differ_only_by_their_own_place),
        CASE(ranks_with_the_very_same_channels_keep_their_peers),
        CASE(a_failing_stream_is_reported),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
