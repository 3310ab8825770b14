/* The stored samples of each snapshot format open whole.

   The values are sought at the far end of each stored struct, where they would go missing if a
   field were inserted, moved or resized. */
#include "unit.h"

#include "base/options.h"
#include "calls/calls.h"
#include "snapshot/file/sections.h"

#include <glob.h>
#include <stdlib.h>

static struct mg_job job;
static uint8_t contents[1 << 20]; /* of the latest sample */
static size_t sample_bytes;
static size_t item_bytes_seen[MG_SNAPSHOT_MOST_TAGS];

static void note_sections(size_t bytes)
{
    struct mg_section_reader reader = { .at = contents + sizeof(struct mg_stored_header),
                                        .end = contents + bytes };
    struct mg_section section;

    while (reader.at < reader.end) {
        assert_null(mg_section_read(&reader, &section));
        assert_int_not_equal(section.tag, 0);
        item_bytes_seen[section.tag] = section.item_bytes;
    }
    mg_arena_free(&reader.arena);
}

static void load(const char *sample)
{
    glob_t found;

    mg_arena_free(&job.arena);
    job = (struct mg_job){ 0 };
    const char *pattern =
        mg_arena_printf(&job.arena, "%s/formats/%s/*/*.snapshot", MG_TESTS_DIR, sample);
    assert_int_equal(glob(pattern, 0, NULL, &found), 0);

    FILE *file = fopen(found.gl_pathv[0], "re");
    assert_non_null(file);
    size_t bytes = fread(contents, 1, sizeof contents, file);
    fclose(file);
    globfree(&found);
    assert_null(mg_snapshot_merge(&job, contents, bytes));
    sample_bytes = bytes;
    mg_snapshot_finish(&job);
    note_sections(bytes);
}

static void assert_line(uint64_t location, const char *expected)
{
    assert_string_equal(mg_locations_phrase(&job.arena, &job.locations, location), expected);
}

TEST(format_1_calls_messages_and_stacks)
{
    load("1/deadlock");
    assert_int_equal(job.world_size, 4);
    assert_int_equal(job.timeout_ms, 300000);
    assert_contains(job.mpi_library, "MPICH");
    assert_string_equal(job.hosts.items[0].name, "node07");

    const struct mg_rank *rank = mg_job_rank(&job, 2), *other = mg_job_rank(&job, 0);
    const struct mg_thread *thread = rank->threads.items;
    assert_true(rank->steady && rank->phase == MG_PHASE_RUNNING && rank->life == MG_LIFE_ALIVE);
    assert_string_equal(rank->process.program, "/opt/job/waitall_empty_send_skipped");
    assert_true(rank->process.samples.items[0].virtual_bytes >
                rank->process.samples.items[0].resident_bytes);
    assert_int_equal(thread->call.call, MG_CALL_Waitall);
    assert_int_equal(thread->call.kind, MG_OP_WAIT_ALL);
    assert_int_equal(thread->sched, MG_SCHED_RUNNING);
    assert_int_equal(thread->recent.items[0].kind, MG_OP_INIT);
    assert_line(mg_locations_pick(&job.locations, thread->stack.frames.items,
                                  thread->stack.frames.count, 0),
                "waitall_empty_send_skipped.c:24");
    assert_int_equal(rank->requests.items[0].awaited_by, 0);
    assert_int_equal(rank->requests.items[0].op.tag, 1);
    assert_string_equal(mg_basic_type_name(rank->requests.items[0].op.basic_type), "MPI_DOUBLE");
    assert_true(rank->channels.count >= 2);
    MG_EACH (channel, rank->channels)
        assert_int_equal(channel->last_call, channel->kind == MG_CHANNEL_SENT ? MG_CALL_Isend : 0);
    assert_int_equal(other->comms.items[0].digest.seq, 1);
    assert_string_equal(other->comms.items[0].name, "MPI_COMM_WORLD");
    assert_int_equal(other->runs.items[other->comms.items[0].members.start].count, 4);
    assert_int_equal(other->site_totals.items[0].call, MG_CALL_Barrier);
}

TEST(format_1_death_and_memory)
{
    uint64_t refused_bytes = 0;

    load("1/out_of_memory");
    const struct mg_rank *rank = mg_job_rank(&job, 1);
    assert_int_equal(rank->death->kind, MG_DEATH_SIGNAL);
    assert_int_equal(rank->death->access, MG_ACCESS_WRITE);
    assert_line(rank->death->frames[0], "malloc_null_under_rlimit.c:10");
    assert_string_equal(rank->death->thread_name, "malloc_null_und");
    for (size_t i = 0; i < MG_MEMORY_REFUSALS; i++) {
        const struct mg_refusal *refusal = &rank->memory->refusals[i];
        if (refusal->number == 0)
            continue;
        refused_bytes = mg_memory_refused_bytes(refusal);
        assert_int_equal(refusal->limit, MG_LIMIT_ADDRESS);
        assert_line(refusal->frames[0], "malloc_null_under_rlimit.c:22");
    }
    assert_int_equal(refused_bytes, UINT64_C(2) << 30);
}

TEST(format_1_holders_of_memory)
{
    uint64_t held_bytes = 0;

    load("1/killed");
    const struct mg_rank *rank = mg_job_rank(&job, 1);
    assert_int_equal(rank->life, MG_LIFE_GONE);
    assert_int_equal(rank->death->wave, MG_WAVE_FIRST);
    for (size_t i = 0; i < MG_MEMORY_HOLDERS; i++) {
        const struct mg_holder *holder = &rank->memory->holders[i];
        held_bytes += mg_memory_held_bytes(holder);
        assert_true(!holder->frames[0] || mg_locations_find(&job.locations, holder->frames[0]));
    }
    assert_in_range(held_bytes, 1, rank->memory->heap_bytes);
}

TEST(format_1_usage)
{
    load("1/usage");
    assert_int_equal(job.check, MG_CHECK_STRICT);

    const struct mg_usage_entry *entry = mg_job_rank(&job, 0)->usage->entries;
    assert_int_equal(entry->check, MG_USAGE_SEND_BUFFER_CHANGED);
    assert_contains(mg_locations_phrase(&job.arena, &job.locations, entry->site),
                    "send_buffer_changed.c:");
    assert_contains(entry->text, "buffer");
}

TEST(format_1_is_written_byte_for_byte)
{
    static const char *const samples[] = { "1/deadlock", "1/killed", "1/out_of_memory", "1/usage" };

    for (size_t i = 0; i < MG_LENGTH(samples); i++) {
        char *written;
        size_t bytes;
        FILE *stream = open_memstream(&written, &bytes);

        load(samples[i]);
        assert_true(mg_snapshot_write(stream, &job));
        fclose(stream);
        assert_int_equal(bytes, sample_bytes);
        assert_memory_equal(written, contents, bytes);
        free(written);
    }
}

TEST(no_stored_struct_has_shrunk)
{
    load("1/deadlock");
    load("1/out_of_memory");
    load("1/usage");
    for (size_t tag = 0; tag < mg_section_count; tag++) {
        const struct mg_section_type *type = &mg_sections[tag];

        assert_in_range(item_bytes_seen[tag], 0,
                        type->codec ? type->codec->stored_bytes : type->item_bytes);
    }
    mg_arena_free(&job.arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(format_1_calls_messages_and_stacks),
        cmocka_unit_test(format_1_death_and_memory),
        cmocka_unit_test(format_1_holders_of_memory),
        cmocka_unit_test(format_1_usage),
        cmocka_unit_test(format_1_is_written_byte_for_byte),
        cmocka_unit_test(no_stored_struct_has_shrunk),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
