/* The list of findings. */
#include "unit.h"

#include "findings/findings.h"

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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sites_that_differ_only_in_ranks_merge),
        cmocka_unit_test(a_full_list_of_sites_drops_new_ones_but_still_merges),
        cmocka_unit_test(only_an_unresolved_error_counts_as_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
