/* The verdict and the three formats, on findings made by hand. */
#include "unit.h"

#include "calls/calls.h"
#include "job_builder.h"
#include "report/document.h"
#include "report/plain.h"
#include "stack_builder.h"

#include <stdlib.h>
#include <string.h>

#define SUMMARY "rank 2 is missing from MPI_Allreduce #15 on MPI_COMM_WORLD"
#define HOSTILE "\"a\\\033[2J\n\xff</script><b>\xc3\xa9"
#define HOSTILE_AS_SHOWN "\"a\\\\x1b[2J\\x0a\\xff</script><b>\xc3\xa9"

enum { SCREEN_LINES = 13 };

struct analysis {
    struct mg_job *job;
    struct mg_findings findings;
    struct mg_finding *finding;
    bool colour;
};

static struct analysis analysis;

#define STAGED_REPORT                                                                              \
    (struct mg_report)                                                                             \
    {                                                                                              \
        .job = *analysis.job, .findings = analysis.findings, .colour = analysis.colour             \
    }

static void add_site(struct mg_rankset ranks, uint16_t call, const char *state, uint64_t location)
{
    struct mg_site site = { ranks, MG_SITE_WAITING, call, location, .state = state };
    mg_findings_add_site(&analysis.findings, analysis.finding, &site);
}

/* Rank 2 is in the wrong collective. With `stride` 2 the victims make a list that cannot be short.
 */
static void stage(int32_t world_size, int32_t stride)
{
    analysis = (struct analysis){ .job = build_job(world_size) };
    struct mg_arena *arena = &analysis.findings.arena;
    struct mg_finding *finding = mg_findings_add(&analysis.findings, MG_FINDING_DEADLOCK, SUMMARY);
    analysis.finding = finding;
    finding->waited_ms = 2300;
    finding->culprits = mg_rankset_of(arena, 2);
    for (int32_t world_rank = 0; world_rank < world_size; world_rank += stride) {
        if (world_rank != 2)
            mg_rankset_add(arena, &finding->victims, world_rank);
    }
    add_site(finding->culprits, MG_CALL_Barrier, "in MPI_Barrier #15",
             build_line(analysis.job, "main", "/src/solver.c", 24));
    add_site(finding->victims, MG_CALL_Allreduce, "in MPI_Allreduce #15",
             build_line(analysis.job, "global_mass", "/src/solver.c", 12));
    mg_findings_add_note(&analysis.findings, finding,
                         "last call made by all: MPI_Barrier #14 at solver.c:24");
}

static int clear_stage(void **state)
{
    (void)state;
    mg_arena_free(&analysis.findings.arena);
    build_free(analysis.job);
    return 0;
}

static bool write_verdict(FILE *out, const struct mg_report *report)
{
    return mg_report_write_verdict(out, report, analysis.finding);
}

static const char *written_by(bool (*write)(FILE *, const struct mg_report *))
{
    char *text = NULL;
    size_t bytes = 0;
    FILE *out = open_memstream(&text, &bytes);
    assert_true(write(out, &STAGED_REPORT));
    fclose(out);
    const char *kept = mg_arena_copy(&analysis.job->arena, text, bytes + 1);
    free(text);
    return kept;
}

static size_t count_in(const char *text, const char *part)
{
    size_t count = 0;
    for (; (text = strstr(text, part)); text++)
        count++;
    return count;
}

static const char *field_of_finding(const char *name)
{
    json_t *root = json_loads(written_by(mg_report_write_json), 0, NULL);
    json_t *field = json_object_get(json_array_get(json_object_get(root, "findings"), 0), name);
    assert_true(json_is_string(field));
    const char *text = mg_arena_printf(&analysis.job->arena, "%s", json_string_value(field));
    json_decref(root);
    return text;
}

TEST(the_verdict_reads_as_documented)
{
    stage(4, 1);
    assert_string_equal(
        written_by(write_verdict),
        "mpiguard: DEADLOCK (proven) in job 81723: 4 ranks on 1 host, no progress for 2 s\n"
        "mpiguard: " SUMMARY "\n"
        "  rank 2       in MPI_Barrier #15    main         solver.c:24  node07 pid 4411\n"
        "  ranks 0-1,3  in MPI_Allreduce #15  global_mass  solver.c:12\n"
        "  last call made by all: MPI_Barrier #14 at solver.c:24\n");
}

TEST(a_resolved_stall_does_not_repeat_its_summary)
{
    stage(4, 1);
    analysis.finding->kind = MG_FINDING_STALL;
    analysis.finding->resolved = true;
    const char *verdict = written_by(write_verdict);
    assert_contains(verdict, "resolved");
    assert_int_equal(count_in(verdict, SUMMARY), 0);
    assert_int_equal(count_in(verdict, "\n"), 1);
    assert_contains(written_by(mg_report_write_text), "STALL (resolved)");
}

TEST(a_notice_takes_two_lines)
{
    stage(4, 1);
    analysis.finding->severity = MG_SEVERITY_NOTICE;
    const char *verdict = written_by(write_verdict);
    assert_int_equal(count_in(verdict, SUMMARY), 1);
    assert_int_equal(count_in(verdict, "\n"), 2);
    assert_contains(verdict, "solver.c:24");
}

TEST(a_crowded_verdict_fits_a_screen_and_has_some_of_everything)
{
    stage(4, 1);
    struct mg_arena *arena = &analysis.findings.arena;
    for (uint32_t i = 0; i < 30; i++) {
        uint64_t line = build_line(analysis.job, "deep", "/src/deep.c", 100 + i);
        add_site(analysis.finding->victims, 0, "posted", line);
        mg_findings_add_note(&analysis.findings, analysis.finding, "note %u", i);
        *MG_PUSH(arena, analysis.finding->backtrace) = line;
        *MG_PUSH(arena, analysis.findings.unknowns) = "node08 is silent";
    }
    const char *verdict = written_by(write_verdict);
    assert_in_range(count_in(verdict, "\n"), 10, SCREEN_LINES);
    assert_contains(verdict, "solver.c:24");
    assert_contains(verdict, "note 0");
    assert_contains(verdict, "backtrace:");
    assert_contains(verdict, "node08 is silent");

    const char *text = written_by(mg_report_write_text);
    assert_contains(text, "note 29");
    assert_contains(text, "deep.c:129");
}

TEST(long_rank_lists_are_short_in_text_and_exact_in_json)
{
    stage(100000, 2);
    assert_in_range(strlen(written_by(write_verdict)), 1, 600);
    assert_in_range(strlen(written_by(mg_report_write_text)), 1, 2000);
    assert_contains(written_by(write_verdict), "(49999 ranks)");
    assert_int_equal(count_in(field_of_finding("victims"), ","), 49998);
}

TEST(users_text_stays_text_and_reads_the_same_everywhere)
{
    stage(4, 1);
    analysis.job->id = analysis.job->hosts.items[0].name = analysis.finding->summary = HOSTILE;
    uint64_t line = build_line(analysis.job, HOSTILE, HOSTILE, 1);
    add_site(analysis.finding->culprits, 0, HOSTILE, line);
    BUILD_STACK(analysis.job, build_rank(analysis.job, 0)->threads.items, line);
    *MG_PUSH(&analysis.findings.arena, analysis.findings.messages) =
        (struct mg_message){ .comm = HOSTILE, .location = line };

    assert_string_equal(field_of_finding("summary"), HOSTILE_AS_SHOWN);
    assert_contains(written_by(write_verdict), "mpiguard: " HOSTILE_AS_SHOWN "\n");
    const char *outputs[] = { written_by(write_verdict), written_by(mg_report_write_text),
                              written_by(mg_report_write_status), written_by(mg_report_write_json),
                              written_by(mg_report_write_html) };
    for (size_t i = 0; i < MG_LENGTH(outputs); i++)
        assert_null(strpbrk(outputs[i], "\033\xff"));
    assert_int_equal(count_in(outputs[4], "<b>"), 0);
    assert_int_equal(count_in(outputs[4], "</script>"), count_in(outputs[4], "<script"));
}

TEST(colour_comes_only_when_asked_for)
{
    stage(4, 1);
    assert_null(strchr(written_by(mg_report_write_text), '\033'));
    analysis.colour = true;
    assert_non_null(strchr(written_by(mg_report_write_text), '\033'));
    assert_int_equal(count_in(written_by(write_verdict), SUMMARY), 1);
    assert_null(strchr(written_by(mg_report_write_html), '\033'));
}

TEST(a_divergence_far_back_is_still_shown)
{
    stage(4, 1);
    struct mg_arena *arena = &analysis.findings.arena;
    struct mg_history *history = MG_PUSH(arena, analysis.findings.histories);
    history->ranks = analysis.finding->culprits;
    for (int i = 0; i < 30; i++)
        *MG_PUSH(arena, history->calls) =
            (struct mg_history_call){ mg_arena_printf(arena, "call-%02d", i), 0, i == 6 };

    const char *text = written_by(mg_report_write_text);
    assert_contains(text, "call-06  <- they part here");
    assert_contains(text, "call-29");
    assert_int_equal(count_in(text, "call-15"), 0);
}

TEST(every_writer_tells_of_a_full_disk)
{
    stage(4, 1);
    bool (*writers[])(FILE *, const struct mg_report *) = { write_verdict, mg_report_write_text,
                                                            mg_report_write_json,
                                                            mg_report_write_html };
    for (size_t i = 0; i < MG_LENGTH(writers); i++) {
        FILE *full = fopen("/dev/full", "w");
        assert_false(writers[i](full, &STAGED_REPORT));
        fclose(full);
    }
}

TEST(plain_text_keeps_letters_and_spells_out_the_rest)
{
    struct mg_arena arena = { 0 };
    assert_string_equal(mg_plain_text(&arena, "gr\xc3\xb6\xc3\x9f"), "gr\xc3\xb6\xc3\x9f");
    assert_string_equal(mg_plain_text(&arena, "cut\xc3"), "cut\\xc3");
    assert_string_equal(mg_plain_text(&arena, "\xc2\x9b"), "\\xc2\\x9b");
    assert_string_equal(mg_plain_text(&arena, (char[]){ '\xe2', '\x80', '\xae', 0 }),
                        "\\xe2\\x80\\xae");
    assert_string_equal(mg_plain_shorten(&arena, "\xc3\xa9-23456789-\xc3\xa9", 7),
                        "\xc3\xa9-...-\xc3\xa9");
    mg_arena_free(&arena);
}

#define STAGED(test) cmocka_unit_test_teardown(test, clear_stage)

int main(void)
{
    const struct CMUnitTest tests[] = {
        STAGED(the_verdict_reads_as_documented),
        STAGED(a_resolved_stall_does_not_repeat_its_summary),
        STAGED(a_notice_takes_two_lines),
        STAGED(a_crowded_verdict_fits_a_screen_and_has_some_of_everything),
        STAGED(long_rank_lists_are_short_in_text_and_exact_in_json),
        STAGED(users_text_stays_text_and_reads_the_same_everywhere),
        STAGED(colour_comes_only_when_asked_for),
        STAGED(a_divergence_far_back_is_still_shown),
        STAGED(every_writer_tells_of_a_full_disk),
        cmocka_unit_test(plain_text_keeps_letters_and_spells_out_the_rest),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
