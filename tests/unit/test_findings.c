/* The list of findings, and the table of their kinds. */
#include "unit.h"

#include "findings/findings.h"

#include <jansson.h>

TEST(sites_that_differ_only_in_ranks_merge)
{
    struct mg_findings findings = { 0 };
    struct mg_finding *finding = mg_findings_add(&findings, MG_FINDING_CRASH, "rank %d died", 3);
    struct mg_site first = { .ranks = mg_rankset_of(&findings.arena, 3), .location = 9 };
    struct mg_site second = { .ranks = mg_rankset_of(&findings.arena, 4), .location = 9 };
    mg_findings_add_site(&findings, finding, &first);
    mg_findings_add_site(&findings, finding, &second);
    second.state = "stopped";
    mg_findings_add_site(&findings, finding, &second);

    assert_string_equal(finding->summary, "rank 3 died");
    assert_int_equal(finding->sites.count, 2);
    assert_string_equal(mg_rankset_format(&findings.arena, &finding->sites.items[0].ranks), "3-4");
    assert_string_equal(mg_rankset_format(&findings.arena, &first.ranks), "3");
    mg_arena_free(&findings.arena);
}

TEST(a_full_list_of_sites_drops_new_ones_but_still_merges)
{
    struct mg_findings findings = { 0 };
    struct mg_finding *finding = mg_findings_add(&findings, MG_FINDING_CRASH, "many died");
    for (int32_t world_rank = 0; world_rank <= 20; world_rank++) {
        struct mg_site site = { .ranks = mg_rankset_of(&findings.arena, world_rank),
                                .location = 1 + (uint64_t)world_rank % 20 };
        mg_findings_add_site(&findings, finding, &site);
    }
    assert_int_equal(finding->sites.count, MG_FINDING_MOST_SITES);
    assert_string_equal(mg_rankset_format(&findings.arena, &finding->sites.items[0].ranks), "0,20");
    mg_arena_free(&findings.arena);
}

TEST(only_an_unresolved_error_counts_as_one)
{
    struct mg_findings findings = { 0 };
    mg_findings_add(&findings, MG_FINDING_STALL, "late")->resolved = true;
    mg_findings_add(&findings, MG_FINDING_USAGE, "leak")->severity = MG_SEVERITY_WARNING;
    assert_false(mg_findings_have_unresolved_error(&findings));
    mg_findings_add(&findings, MG_FINDING_STALL, "late again");
    assert_true(mg_findings_have_unresolved_error(&findings));
    mg_arena_free(&findings.arena);
}

TEST(the_kinds_are_those_of_the_schema)
{
    json_t *schema = json_load_file(MG_TESTS_DIR "/../schema/report.schema.json", 0, NULL), *names;
    assert_int_equal(json_unpack(schema, "{s{s{s{s{so}}}}}", "$defs", "finding", "properties",
                                 "kind", "enum", &names),
                     0);
    assert_int_equal(json_array_size(names), MG_FINDING_KINDS);
    for (size_t kind = 0; kind < MG_FINDING_KINDS; kind++)
        assert_string_equal(mg_kinds[kind].name, json_string_value(json_array_get(names, kind)));
    json_decref(schema);
}

TEST(every_kind_has_its_own_names_and_traits_that_fit_together)
{
    for (size_t kind = 0; kind < MG_FINDING_KINDS; kind++) {
        unsigned traits = mg_kinds[kind].traits;
        assert_true(mg_kinds[kind].headline && mg_kinds[kind].headline[0]);
        for (size_t other = 0; other < kind; other++) {
            assert_string_not_equal(mg_kinds[kind].name, mg_kinds[other].name);
            assert_string_not_equal(mg_kinds[kind].headline, mg_kinds[other].headline);
        }
        if (traits & (MG_KIND_HANG | MG_KIND_PROVEN))
            assert_true((traits & MG_KIND_HANG) &&
                        !(traits & MG_KIND_PROVEN) != !(traits & MG_KIND_MAY_CLEAR));
        if (traits & (MG_KIND_FROM_OUTSIDE | MG_KIND_AFTER_MISUSE))
            assert_true(traits & MG_KIND_ENDS_JOB);
        if (traits & MG_KIND_ENDS_JOB)
            assert_false(traits & (MG_KIND_HANG | MG_KIND_MAY_CLEAR | MG_KIND_MAY_DEADLOCK));
    }
}

TEST(an_error_ends_the_job_only_if_its_kind_says_so)
{
    struct mg_findings findings = { 0 };
    mg_findings_add(&findings, MG_FINDING_USAGE, "a bad count");
    mg_findings_add(&findings, MG_FINDING_MISMATCH, "two roots");
    mg_findings_add(&findings, MG_FINDING_OUT_OF_MEMORY, "nearly")->severity = MG_SEVERITY_WARNING;
    assert_true(mg_findings_have_unresolved_error(&findings));
    assert_false(mg_findings_have(&findings, MG_KIND_ENDS_JOB | MG_KIND_NEEDS_STACKS));
    mg_findings_add(&findings, MG_FINDING_EARLY_EXIT, "rank 1 left");
    assert_true(mg_findings_have(&findings, MG_KIND_ENDS_JOB));
    mg_arena_free(&findings.arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sites_that_differ_only_in_ranks_merge),
        cmocka_unit_test(a_full_list_of_sites_drops_new_ones_but_still_merges),
        cmocka_unit_test(only_an_unresolved_error_counts_as_one),
        cmocka_unit_test(the_kinds_are_those_of_the_schema),
        cmocka_unit_test(every_kind_has_its_own_names_and_traits_that_fit_together),
        cmocka_unit_test(an_error_ends_the_job_only_if_its_kind_says_so),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
