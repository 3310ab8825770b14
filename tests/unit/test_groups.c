/* What a report says of several ranks is true of each, however they differ in detail. */
#include "hang_check.h"

#include "death_builder.h"
#include "report/report.h"
#include "verdict/verdict.h"

#include <jansson.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

enum { UPPER = 10, LOWER };

static const char *rendered(bool (*write)(FILE *, const struct mg_report *))
{
    char *text = NULL;
    size_t bytes = 0;
    FILE *out = open_memstream(&text, &bytes);

    mg_arena_free(&findings.arena);
    findings = (struct mg_findings){ 0 };
    mg_verdict_find(job, &findings);
    mg_verdict_describe(job, &findings);
    assert_true(write(out, &(struct mg_report){ .job = *job, .findings = findings }));
    fclose(out);
    const char *kept = mg_arena_printf(&job->arena, "%s", text);
    free(text);
    return kept;
}

/* With single spaces between the columns. */
static const char *report(void)
{
    char *text = (char *)rendered(mg_report_write_text), *out = text;

    for (const char *in = text; *in; in++)
        if (in[0] != ' ' || in[1] != ' ')
            *out++ = *in;
    *out = '\0';
    return text;
}

/* "first|second first|second " for two fields of each object in a list of the JSON. */
static const char *fields(const char *list, const char *first, const char *second)
{
    json_t *root = json_loads(rendered(mg_report_write_json), 0, NULL), *object;
    const char *text = "";
    size_t index;

    json_array_foreach(json_object_get(root, list), index, object) text = mg_arena_printf(
        &job->arena, "%s%s|%s ", text, json_string_value(json_object_get(object, first)),
        json_string_value(json_object_get(object, second)));
    json_decref(root);
    return text;
}

#define assert_histories(expected)                                                                 \
    assert_string_equal(fields("recent_calls", "ranks", "ranks_not_shown"), expected)

static void shift(int32_t world_rank, int32_t tag)
{
    int32_t size = job->world_size;
    struct mg_op send = send_op(WORLD, (world_rank + 1) % size, tag, line(12));
    struct mg_op receive = recv_op(WORLD, (world_rank + size - 1) % size, tag, line(12));

    send.call = receive.call = MG_CALL_Sendrecv;
    build_enter(job, world_rank, send);
    build_second(job, world_rank, receive);
}

TEST(a_history_names_only_the_ranks_that_had_its_peers)
{
    start_job(4);
    for (int32_t world_rank = 1; world_rank < 4; world_rank++)
        shift(world_rank, world_rank);
    assert_contains(report(), "rank 1 app.c:12 MPI_Sendrecv to rank 2, tag 1, 4 bytes, on "
                              "MPI_COMM_WORLD\n (not shown: ranks 2-3, at the same place)\n");
    assert_histories("1|2-3 ");
}

TEST(every_argument_and_the_line_tell_histories_apart)
{
    start_job(8);
    for (int32_t world_rank = 1; world_rank < 8; world_rank++) {
        struct mg_op op = send_op(WORLD, 0, world_rank == 2, line(world_rank == 3 ? 6 : 5));
        op.bytes += world_rank == 4;
        op.call = world_rank == 5 ? MG_CALL_Rsend : op.call;
        if (world_rank != 6)
            build_call(job, world_rank, op);
        build_enter(job, world_rank, barrier_op(WORLD, line(9)));
    }
    assert_histories("1,7|2-6 ");
    assert_contains(report(), "ranks 1,7 app.c:5 MPI_Send to rank 0, tag 0, 4 bytes");
}

static void split_in_halves(void)
{
    start_job(4);
    build_comm(job, UPPER, MG_COMM_INTRA, "half", MEMBERS(0, 1));
    build_comm(job, LOWER, MG_COMM_INTRA, "half", MEMBERS(2, 3));
}

TEST(collectives_are_one_as_long_as_they_read_the_same)
{
    split_in_halves();
    build_enter(job, 1, barrier_op(UPPER, line(9)));
    build_enter(job, 3, barrier_op(LOWER, line(9)));
    assert_histories("1,3| ");
    assert_contains(report(),
                    "ranks 1,3 wait for ranks 0,2 MPI_Barrier #1 on communicator \"half\"\n");

    build_leave(job, 3);
    build_call(job, 2, barrier_op(LOWER, line(9)));
    build_enter(job, 3, barrier_op(LOWER, line(9)));
    assert_contains(fields("recent_calls", "ranks", "ranks_not_shown"), "1|3 ");
    assert_contains(report(), "ranks 1,3 in MPI_Barrier main");
}

TEST(one_comm_rank_can_be_two_peers)
{
    split_in_halves();
    build_enter(job, 1, recv_op(UPPER, 0, 5, line(9)));
    build_enter(job, 3, recv_op(LOWER, 0, 5, line(9)));
    assert_histories("1|3 ");
}

TEST(culprits_get_a_history_each_while_there_is_room)
{
    for (int32_t size = 6; size <= 7; size++) {
        start_job(size);
        for (int32_t world_rank = 0; world_rank < size; world_rank++)
            build_enter(job, world_rank, recv_op(WORLD, (world_rank + 1) % size, 5, line(9)));
        assert_histories(size == 6 ? "0| 1| 2| 3| 4| 5| " : "0|1-6 ");
    }
}

TEST(a_wait_names_only_the_members_at_its_two_ends)
{
    start_job(4);
    for (int32_t world_rank = 1; world_rank < 4; world_rank++)
        build_enter(job, world_rank, recv_op(WORLD, world_rank - 1, world_rank, line(9)));
    assert_string_equal(fields("waits", "waiters", "awaited"), "1|0 2-3|1-2 ");
    assert_contains(report(),
                    "rank 1 waits for rank 0 message with tag 1\n"
                    " ranks 2-3 wait for ranks 1-2 varies; for rank 2: message with tag 2\n");
}

TEST(a_rank_is_missing_only_from_its_own_collective)
{
    split_in_halves();
    build_enter(job, 1, barrier_op(UPPER, line(9)));
    build_enter(job, 3, allreduce_op(LOWER, line(8)));
    assert_verdict(
        "culprits=0,2 victims=1,3: rank 0 is missing from MPI_Barrier #1 on communicator "
        "\"half\": it is outside MPI; others wait for rank 2, also outside MPI\n");
}

TEST(ranks_in_undescribed_calls_keep_their_own_calls)
{
    start_job(3);
    build_enter(job, 0, plain_op(MG_CALL_Lookup_name, MG_OP_OTHER, line(3)));
    build_enter(job, 1, plain_op(MG_CALL_File_delete, MG_OP_OTHER, line(4)));
    assert_verdict("ranks 0-1 have not returned from MPI_Lookup_name and other calls\n");
    build_enter(job, 2, barrier_op(WORLD, line(9)));
    assert_verdict("they are busy in various MPI calls\n");
}

TEST(absentees_that_wait_in_different_calls_are_not_put_in_one)
{
    start_job(3);
    build_comm(job, UPPER, MG_COMM_INTRA, "copy", MEMBERS(0, 1, 2));
    build_enter(job, 0, barrier_op(WORLD, line(9)));
    build_enter(job, 1, barrier_op(UPPER, line(5)));
    build_finalize(job, 2, line(20));
    assert_verdict(
        "but ranks 1-2 are elsewhere (rank 1 is in MPI_Barrier #1 on communicator \"copy\")");
}

TEST(a_minority_may_disagree_within_itself)
{
    start_job(5);
    for (int32_t world_rank = 0; world_rank < 5; world_rank++) {
        build_call(job, world_rank, barrier_op(WORLD, line(world_rank == 1 ? 4 : 5)));
        build_enter(job, world_rank, bcast_op(WORLD, world_rank < 3 ? 4 : world_rank - 3, line(9)));
    }
    assert_verdict("ranks 3-4 in MPI_Bcast #2, various roots at app.c:9\n");
    assert_verdict("ranks 0-2 in MPI_Bcast #2, root 4 at app.c:9\n");
}

TEST(a_side_of_a_mismatch_has_a_site_for_each_of_its_lines)
{
    start_job(4);
    for (int32_t world_rank = 0; world_rank < 4; world_rank++) {
        struct mg_op op = allreduce_op(WORLD, line(world_rank == 0 ? 4 : 5));
        op.reduction = world_rank == 3 ? MG_REDUCTION_MAX : MG_REDUCTION_SUM;
        build_call(job, world_rank, op);
    }
    assert_verdict("rank 0 called MPI_Allreduce #1, MPI_SUM at app.c:4\n"
                   "ranks 1-2 called MPI_Allreduce #1, MPI_SUM at app.c:5\n");
}

TEST(the_last_common_call_may_have_several_lines)
{
    start_job(4);
    for (int32_t world_rank = 0; world_rank < 4; world_rank++) {
        build_call(job, world_rank, barrier_op(WORLD, line(world_rank == 1 ? 4 : 5)));
        build_enter(job, world_rank, (world_rank == 3 ? barrier_op : allreduce_op)(WORLD, line(9)));
    }
    assert_verdict("MPI_Barrier #1 at app.c:5 on rank 0, and at other lines on others\n");
}

TEST(one_messages_size_is_not_that_of_all)
{
    start_job(2);
    for (int32_t world_rank = 0; world_rank < 2; world_rank++) {
        struct mg_op op = send_op(WORLD, !world_rank, 5, line(9));
        build_call(job, world_rank, op);
        op.bytes = 40;
        build_call(job, world_rank, op);
        op.bytes = 900 + (uint64_t)world_rank;
        build_enter(job, world_rank, op);
    }
    assert_verdict("the message has 900 bytes on rank 0:");
    assert_contains(report(), "sent, not received to rank 1 tag 5 2 messages, the latest ");
}

static void fail_all(enum mg_death_kind kind)
{
    start_job(3);
    for (int32_t world_rank = 0; world_rank < 3; world_rank++) {
        struct mg_death *death = build_death(job, world_rank, kind, (uint64_t)world_rank, line(9));
        death->code = 3 + (world_rank == 1);
        strcpy(death->text, world_rank == 1 ? "invalid tag" : "invalid rank");
    }
}

TEST(failures_at_one_line_keep_their_own_codes)
{
    fail_all(MG_DEATH_MPI_ABORT);
    assert_contains(verdict_text(job), "[0-2] ranks 0,2 called MPI_Abort with error code 3 in main "
                                       "at app.c:9; rank 1 did so with another code");
    fail_all(MG_DEATH_EXIT);
    assert_contains(report(), "ranks 0,2 exited with status 3");
    assert_contains(report(), "; rank 1 did so with another status");
    assert_contains(report(), "ranks 0-2 exited main app.c:9");
    fail_all(MG_DEATH_MPI_ERROR);
    assert_contains(verdict_text(job), "at app.c:9: invalid rank; rank 1 met another error there");
}

TEST(crashes_at_one_line_keep_their_own_causes)
{
    start_job(2);
    build_crash(job, 0, 0, line(9))->flags |= MG_DEATH_STACK_OVERFLOW;
    build_crash(job, 1, 1, line(9));
    assert_contains(verdict_text(job), "[0-1] rank 0 crashed with SIGSEGV (stack overflow) in main "
                                       "at app.c:9; rank 1 crashed too, but not alike");
    assert_contains(verdict_text(job), "these details are those of rank 0");
}

TEST(silent_crashes_were_each_last_seen_at_their_own_line)
{
    start_job(2);
    for (int32_t world_rank = 0; world_rank < 2; world_rank++) {
        build_call(job, world_rank, barrier_op(WORLD, line(4 + (uint32_t)world_rank)));
        build_kill(job, world_rank, SIGSEGV, 0, MG_WAVE_FIRST);
    }
    assert_contains(report(), "rank 0 last seen after MPI_Barrier main app.c:4");
    assert_contains(report(), "rank 1 last seen after MPI_Barrier main app.c:5");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        HANG_TEST(a_history_names_only_the_ranks_that_had_its_peers),
        HANG_TEST(every_argument_and_the_line_tell_histories_apart),
        HANG_TEST(collectives_are_one_as_long_as_they_read_the_same),
        HANG_TEST(one_comm_rank_can_be_two_peers),
        HANG_TEST(culprits_get_a_history_each_while_there_is_room),
        HANG_TEST(a_wait_names_only_the_members_at_its_two_ends),
        HANG_TEST(a_rank_is_missing_only_from_its_own_collective),
        HANG_TEST(ranks_in_undescribed_calls_keep_their_own_calls),
        HANG_TEST(absentees_that_wait_in_different_calls_are_not_put_in_one),
        HANG_TEST(a_minority_may_disagree_within_itself),
        HANG_TEST(a_side_of_a_mismatch_has_a_site_for_each_of_its_lines),
        HANG_TEST(the_last_common_call_may_have_several_lines),
        HANG_TEST(one_messages_size_is_not_that_of_all),
        HANG_TEST(failures_at_one_line_keep_their_own_codes),
        HANG_TEST(crashes_at_one_line_keep_their_own_causes),
        HANG_TEST(silent_crashes_were_each_last_seen_at_their_own_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
