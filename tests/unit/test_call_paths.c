/* Call paths outside the rank: how they are read, stored, compared and shown. */
#include "hang_check.h"

#include "record_builder.h"
#include "report/document.h"
#include "snapshot/file/file.h"
#include "snapshot/model/path.h"
#include "snapshot/reader/reader.h"

#include <stdlib.h>

#define PATH(...)                                                                                  \
    path_of((const uint64_t[]){ __VA_ARGS__ }, sizeof((uint64_t[]){ __VA_ARGS__ }) / 8)

enum { STEPS = 100, FAULTY_STEP = 7 };

static uint64_t path_of(const uint64_t *frames, size_t count)
{
    return mg_locations_add_site(&job->arena, &job->locations, frames, count);
}

static uint64_t in(const char *function, uint32_t number)
{
    return build_line(job, function, "app.c", number);
}

/* A frame without a line. `function` may be null. */
static uint64_t compiled(const char *module, uint64_t offset, const char *function)
{
    struct mg_source source = { .function = function };
    struct mg_location location = { .id = offset << 1 | 1,
                                    .module = module,
                                    .offset = offset,
                                    .owner = mg_locations_module_owner(module, NULL),
                                    .sources = { &source, function != NULL, 0 } };

    mg_locations_merge(&job->arena, &job->locations, &location);
    return location.id;
}

static uint64_t mass(void)
{
    return PATH(in("reduce", 9), in("total_mass", 14), line(29));
}

static uint64_t energy(void)
{
    return PATH(in("reduce", 9), in("total_energy", 15), line(30));
}

static uint64_t norm(void)
{
    return PATH(in("reduce", 9), in("debug_norm", 16), line(28));
}

static const char *phrase(uint64_t id, uint64_t other)
{
    return mg_path_phrase(&job->arena, &job->locations, id, other);
}

static bool write_verdict(FILE *out, const struct mg_report *report)
{
    return mg_report_write_verdict(out, report, report->findings.all.items);
}

static const char *written_by(bool (*write)(FILE *, const struct mg_report *))
{
    char *text;
    size_t bytes;
    FILE *out = open_memstream(&text, &bytes);

    assert_true(write(out, &(struct mg_report){ .job = *job, .findings = findings }));
    fclose(out);
    const char *copy = mg_arena_text(&job->arena, text);
    free(text);
    return copy;
}

static void sum(int32_t world_rank, uint64_t site)
{
    build_call(job, world_rank, allreduce_op(WORLD, site));
}

/* The ranks that have made the fewest collectives finalize, and the others hang in their next. */
static void hang_at_the_end(void)
{
    uint64_t least = UINT64_MAX;

    MG_EACH (rank, job->ranks)
        if (rank->comms.items->digest.seq < least)
            least = rank->comms.items->digest.seq;
    MG_EACH (rank, job->ranks) {
        if (rank->comms.items->digest.seq == least)
            build_finalize(job, rank->world_rank, line(32));
        else
            rank->threads.items->activity = MG_ACTIVITY_IN_CALL;
    }
}

TEST(a_record_gives_paths_and_a_damaged_one_ends)
{
    struct mg_record *record = mg_test_record_new(0, 1);
    struct mg_op op = mg_test_record_op(MG_OP_COLL_ALL, MG_CALL_Allreduce, 0);
    struct mg_paths *paths = &record->paths;

    for (uint16_t i = MG_PATH_FIRST_FRAME; i < 200; i++) {
        paths->addresses[i] = MG_TEST_MODULE_START + 0x101 + i;
        paths->callers[i] = i - 1;
    }
    paths->callers[6] = 6;
    static const struct {
        uint64_t frame, callers;
    } cases[] = { { 4, 2 }, { 7, 1 }, { 199, MG_PATH_DEPTH - 1 } };

    for (size_t i = 0; i < MG_LENGTH(cases); i++) {
        start_job(1);
        op.site = MG_SITE_PATH + cases[i].frame;
        mg_test_record_enter(record, op);
        struct mg_rank *rank = build_rank(job, 0);
        mg_reader_read_rank(job, rank, record, NULL, 0);
        mg_test_record_leave(record);

        const struct mg_location *site =
            mg_locations_find(&job->locations, rank->threads.items->call.site);
        assert_int_equal(site->offset, 0x100 + cases[i].frame);
        assert_int_equal(site->callers.frames.count, cases[i].callers);
        assert_int_equal(mg_locations_find(&job->locations, *site->callers.frames.items)->offset,
                         site->offset - 1);
    }
    free(record);
}

TEST(a_path_survives_storing_and_being_carried_to_another_job)
{
    struct mg_job loaded = { 0 }, other = { 0 };
    char *contents;
    size_t bytes;

    start_job(1);
    uint64_t site = mass();
    FILE *out = open_memstream(&contents, &bytes);
    assert_true(mg_snapshot_write(out, job));
    fclose(out);
    assert_null(mg_snapshot_merge(&loaded, contents, bytes));
    free(contents);
    mg_locations_import(&other.arena, &other.locations, &loaded.locations, site);
    mg_arena_free(&loaded.arena);
    assert_int_equal(mg_path_key(&other.locations, site), mg_path_key(&job->locations, site));
    assert_string_equal(mg_path_phrase(&other.arena, &other.locations, site, 0),
                        "app.c:9 from app.c:14 (total_mass)");
    mg_arena_free(&other.arena);
}

TEST(a_site_is_named_by_the_frames_that_say_most)
{
    static const char library[] = "/usr/lib/libscalapack.so.2";

    start_job(1);
    assert_string_equal(phrase(mass(), energy()), "app.c:9 via total_mass from app.c:29");
    assert_string_equal(phrase(mass(), line(32)), "app.c:9 via total_mass from app.c:29");
    assert_string_equal(phrase(line(32), mass()), "app.c:32");

    uint64_t region = PATH(in("reduce", 9), in("dot", 16), in("step", 47), in("step", 44), line(5));
    assert_string_equal(phrase(region, PATH(in("halo", 19), in("step", 49), line(5))),
                        "app.c:9 via dot from app.c:47");

    uint64_t blacs = compiled(library, 0x10, NULL), solver = compiled(library, 0x20, "pdlarfb");
    assert_string_equal(phrase(PATH(blacs, solver, line(5)), 0), "app.c:5 through pdlarfb");
    assert_string_equal(phrase(PATH(blacs, solver, compiled("/opt/xdqr", 0xb7dd, NULL)), 0),
                        "pdlarfb");
    assert_string_equal(phrase(PATH(blacs, solver, line(5)),
                               PATH(blacs, compiled(library, 0x28, "pdlarfb"), line(5))),
                        "app.c:5 through pdlarfb (libscalapack.so.2+0x20)");

    uint64_t binding = compiled("/usr/lib/python3/dist-packages/mpi4py/MPI.so", 0x30, NULL);
    assert_int_equal(PATH(binding, line(5)), line(5));
    assert_string_equal(phrase(PATH(binding), 0), "an unknown line of Python");
}

TEST(a_skipped_call_in_a_helper_is_told_from_the_helpers_other_calls)
{
    start_job(2);
    for (int step = 0; step <= STEPS; step++) {
        for (int32_t world_rank = 0; world_rank < 2; world_rank++) {
            build_call(job, world_rank, send_op(WORLD, !world_rank, 0, line(3)));
            build_call(job, !world_rank, recv_op(WORLD, world_rank, 0, line(4)));
        }
        for (int32_t world_rank = 0; world_rank < 2; world_rank++) {
            build_call(job, world_rank, allreduce_op(WORLD, mass()));
            if (step < STEPS)
                build_call(job, world_rank, allreduce_op(WORLD, energy()));
        }
    }
    build_enter(job, 0, allreduce_op(WORLD, energy()));
    build_call(job, 1, send_op(WORLD, 0, 0, line(3)));
    build_enter(job, 1, recv_op(WORLD, 0, 0, line(4)));
    verdict();
    mg_history_blame(job, NULL, &findings);
    assert_contains(findings.all.items[0].summary,
                    "rank 1 skipped the MPI_Allreduce at app.c:9 via total_energy from app.c:30,");
}

TEST(an_idle_worker_is_not_shown_at_its_last_call)
{
    start_job(2);
    for (int32_t world_rank = 0; world_rank < 2; world_rank++) {
        build_rank(job, world_rank)->thread_level = MG_THREAD_MULTIPLE;
        build_call(job, world_rank, allreduce_op(WORLD, line(77)));
        build_rank(job, world_rank)->threads.items[0].hold = MG_HOLD_POOL;
        build_thread(job, world_rank)->hold = MG_HOLD_IN_CALL;
        build_enter(job, world_rank, recv_op(WORLD, !world_rank, 0, line(4)));
    }
    assert_verdict("deadlock culprits=0-1");
    assert_null(strstr(verdict(), "app.c:77"));
}

TEST(a_library_has_one_name)
{
    static const char *const modules[] = { "/lib/libfoo.so.2", "/usr/lib/libfoo.so.2.1" };

    start_job(1);
    for (uint64_t i = 0; i < MG_LENGTH(modules); i++)
        mg_locations_merge(&job->arena, &job->locations,
                           &(struct mg_location){ .id = i + 1, modules[i], "c0de" });
    mg_locations_merge(&job->arena, &job->locations,
                       &(struct mg_location){ .id = 3, modules[1], "beef" });
    mg_locations_unify_modules(&job->locations);
    assert_string_equal(phrase(2, 0), "libfoo.so.2+0x0");
    assert_string_equal(phrase(3, 0), "libfoo.so.2.1+0x0");
}

static void play_loop(bool extra, bool skips)
{
    start_job(3);
    for (int32_t step = 0; step < STEPS; step++) {
        for (int32_t world_rank = 0; world_rank < 3; world_rank++) {
            bool faulty = world_rank == 1 && step == FAULTY_STEP;
            if (faulty && extra)
                sum(world_rank, norm());
            if (!faulty || !skips)
                sum(world_rank, mass());
            sum(world_rank, energy());
        }
    }
    hang_at_the_end();
}

TEST(an_extra_call_is_traced_to_its_caller_in_every_format)
{
    play_loop(true, false);
    assert_verdict("at #15: rank 1 called MPI_Allreduce at app.c:9 via debug_norm from app.c:28");

    const char *text = written_by(write_verdict);
    assert_contains(text, "via debug_norm from app.c:28");
    assert_null(strstr(text, "first differed"));
    assert_contains(written_by(mg_report_write_text), "app.c:28  through debug_norm");
    assert_contains(text, "reduce  app.c:9   via total_energy from app.c:30");
    assert_contains(written_by(mg_report_write_text), "app.c:9 via total_mass from app.c:29");
    assert_contains(written_by(mg_report_write_status), "via total_energy from app.c:30");

    json_t *root = mg_document_build(&(struct mg_report){ .job = *job, .findings = findings });
    int own, caller, outermost, origin;
    const char *callee;
    assert_int_equal(json_unpack(root, "{s[{s[{si s[{si}{si}]} {si s[{ss}]}]}]}", "findings",
                                 "sites", "line", &own, "callers", "line", &caller, "line",
                                 &outermost, "line", &origin, "callees", "function", &callee),
                     0);
    assert_true(own == 9 && caller == 15 && outermost == 30 && origin == 28);
    assert_string_equal(callee, "debug_norm");
    json_decref(root);
}

TEST(a_skipped_call_is_traced_although_its_path_is_still_in_use)
{
    play_loop(false, true);
    assert_verdict("rank 1 called MPI_Allreduce at app.c:9 via total_mass from app.c:29 99 times, "
                   "and rank 0 did 100 times");
    assert_contains(written_by(mg_report_write_text), "app.c:29  through total_mass");
}

TEST(a_call_that_is_skipped_the_only_time_is_traced)
{
    start_job(3);
    for (uint32_t number = 20; number < 25; number++)
        for (int32_t world_rank = 0; world_rank < 3; world_rank++)
            if (world_rank != 1 || number != 21)
                sum(world_rank, PATH(in("reduce", 9), line(number)));
    hang_at_the_end();
    assert_verdict("at #2: rank 1 called MPI_Allreduce at app.c:9 from app.c:22, and rank 0 called "
                   "MPI_Allreduce at app.c:9 from app.c:21");
}

TEST(a_mismatch_is_traced_to_the_extra_call_before_it)
{
    start_job(3);
    sum(1, norm());
    for (int32_t world_rank = 0; world_rank < 3; world_rank++) {
        for (int32_t step = 0; step < 3; step++)
            sum(world_rank, mass());
        struct mg_op wider = allreduce_op(WORLD, energy());
        wider.bytes *= 2;
        for (int32_t step = world_rank == 1; step < 2; step++)
            build_call(job, world_rank, wider);
    }
    assert_verdict("mismatch culprits=1 ");
    assert_verdict("at #1: rank 1 called MPI_Allreduce at app.c:9 via debug_norm from app.c:28");
}

TEST(copies_of_one_call_are_one_path)
{
    start_job(3);
    struct mg_source source = { "main", "app.c", 29 };
    struct mg_location copy = { .id = 77, .module = "/opt/app", .sources = { &source, 1, 0 } };
    mg_locations_merge(&job->arena, &job->locations, &copy);

    for (int32_t step = 0; step < STEPS; step++) {
        sum(0, mass());
        sum(1, step < 3 ? mass() : PATH(in("reduce", 9), in("total_mass", 14), copy.id));
        sum(2, mass());
        if (step == FAULTY_STEP)
            sum(1, norm());
    }
    hang_at_the_end();
    assert_verdict("via debug_norm from app.c:28");
}

/* The workers come by one path. The master comes by another, or by one for each command. */
static void play_commands(bool many, int32_t extra_by)
{
    start_job(4);
    for (int32_t step = 0; step < STEPS; step++) {
        sum(0, PATH(in("reduce", 9), in("command", 40),
                    line(!many       ? 51
                         : step == 3 ? 50
                                     : 51 + step % 2)));
        for (int32_t world_rank = 1; world_rank < 4; world_rank++)
            sum(world_rank, PATH(in("reduce", 9), in("serve", 60), line(55)));
        if (step == FAULTY_STEP && extra_by >= 0)
            sum(extra_by, norm());
    }
}

TEST(a_master_and_its_workers_are_no_suspects)
{
    play_commands(true, -1);
    sum(0, PATH(in("reduce", 9), in("command", 40), line(51)));
    hang_at_the_end();
    assert_verdict("deadlock culprits=0 ");
    assert_null(strstr(verdict(), "may lie earlier"));

    for (int32_t extra_by = 0; extra_by < 3; extra_by += 2) {
        play_commands(extra_by != 0, extra_by);
        hang_at_the_end();
        assert_verdict("at #9: ");
        assert_verdict("via debug_norm from app.c:28, which rank 1 never did");
    }
}

TEST(a_root_that_changes_is_no_suspect)
{
    start_job(4);
    for (int32_t step = 0; step < STEPS + 2; step++) {
        for (int32_t world_rank = 0; world_rank < 4; world_rank++) {
            uint64_t site = PATH(in("share", 9), line(world_rank == step % 4 ? 20 : 22));
            build_call(job, world_rank, bcast_op(WORLD, step % 4, site));
        }
    }
    sum(3, mass());
    hang_at_the_end();
    assert_verdict("deadlock culprits=3 ");
    assert_null(strstr(verdict(), "may lie earlier"));
}

TEST(a_communicator_has_a_label_that_is_explained_once)
{
    start_job(4);
    build_comm(job, 70, MG_COMM_INTRA, "", MEMBERS(0, 1));
    build_comm(job, 60, MG_COMM_INTRA, "", MEMBERS(3, 2));
    for (int32_t world_rank = 2; world_rank < 4; world_rank++) {
        build_rank_comm(job, world_rank, 60)->call = MG_CALL_Comm_split;
        build_rank_comm(job, world_rank, 60)->site = PATH(in("make_grid", 3), line(4));
    }
    build_enter(job, 2, barrier_op(60, line(5)));
    build_finalize(job, 3, line(6));
    assert_verdict("MPI_Barrier #1 on comm 2");

    static const char meaning[] =
        "  comm 2 is ranks 2-3, made by MPI_Comm_split at app.c:3 from app.c:4\n";
    assert_contains(written_by(write_verdict), meaning);
    const char *text = written_by(mg_report_write_text);
    assert_contains(text, meaning);
    assert_null(strstr(strstr(text, "MPI_Comm_split") + 1, "MPI_Comm_split"));
    assert_null(strstr(text, "comm 1"));
}

TEST(no_rank_waits_for_itself)
{
    start_job(3);
    build_enter(job, 0, recv_op(WORLD, MG_PEER_ANY, 1, line(5)));
    build_enter(job, 1, barrier_op(WORLD, line(6)));
    build_enter(job, 2, allreduce_op(WORLD, line(7)));
    assert_verdict("deadlock");
    assert_true(findings.edges.count >= 3);
    MG_EACH (edge, findings.edges)
        assert_false(mg_rankset_overlaps(&edge->waiters, &edge->awaited));
}

TEST(a_backtrace_does_not_start_in_mpiguard)
{
    start_job(1);
    struct mg_finding *finding = mg_findings_add(&findings, MG_FINDING_CRASH, "it crashed");
    *MG_PUSH(&findings.arena, finding->backtrace) = compiled("/lib/libmpiguard.so", 1, "handle");
    *MG_PUSH(&findings.arena, finding->backtrace) = in("relax", 3);
    *MG_PUSH(&findings.arena, finding->backtrace) = line(8);
    assert_contains(written_by(write_verdict), "#0  relax");

    finding->brief = true;
    assert_null(strstr(written_by(write_verdict), "relax"));
    assert_contains(written_by(mg_report_write_text), "#0  relax");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        HANG_TEST(a_record_gives_paths_and_a_damaged_one_ends),
        HANG_TEST(a_path_survives_storing_and_being_carried_to_another_job),
        HANG_TEST(a_site_is_named_by_the_frames_that_say_most),
        HANG_TEST(a_skipped_call_in_a_helper_is_told_from_the_helpers_other_calls),
        HANG_TEST(an_idle_worker_is_not_shown_at_its_last_call),
        HANG_TEST(a_library_has_one_name),
        HANG_TEST(an_extra_call_is_traced_to_its_caller_in_every_format),
        HANG_TEST(a_skipped_call_is_traced_although_its_path_is_still_in_use),
        HANG_TEST(a_call_that_is_skipped_the_only_time_is_traced),
        HANG_TEST(a_mismatch_is_traced_to_the_extra_call_before_it),
        HANG_TEST(copies_of_one_call_are_one_path),
        HANG_TEST(a_master_and_its_workers_are_no_suspects),
        HANG_TEST(a_root_that_changes_is_no_suspect),
        HANG_TEST(a_communicator_has_a_label_that_is_explained_once),
        HANG_TEST(no_rank_waits_for_itself),
        HANG_TEST(a_backtrace_does_not_start_in_mpiguard),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
