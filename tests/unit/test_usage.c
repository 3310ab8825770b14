/* Strict mode's parts that need no MPI: findings from entries, rules, and the set of ranges. */
#include "calls/calls.h"
#include "job_builder.h"
#include "record/usage_rules.h"
#include "strict/tracking/spans.h"
#include "unit.h"
#include "verdict/usage.h"

#include <stdio.h>
#include <string.h>

static struct mg_usage *usage_of(struct mg_job *job, int32_t world_rank)
{
    struct mg_rank *rank = build_rank(job, world_rank);

    if (!rank->usage)
        rank->usage = MG_NEW(&job->arena, struct mg_usage, 1);
    return rank->usage;
}

static struct mg_usage_entry *add_entry(struct mg_job *job, int32_t world_rank, unsigned check,
                                        uint64_t site, uint64_t at_ns)
{
    struct mg_usage *usage = usage_of(job, world_rank);
    struct mg_usage_entry *entry = &usage->entries[usage->used++];

    *entry = (struct mg_usage_entry){ .site = site,
                                      .count = 5,
                                      .at_ns = at_ns,
                                      .check = check,
                                      .peer_world_rank = -1,
                                      .call = MG_CALL_Send };
    (void)snprintf(entry->text, sizeof entry->text, "as seen by %d", world_rank);
    return entry;
}

TEST(one_finding_for_each_line_and_errors_first)
{
    struct mg_job *job = build_job(4);
    uint64_t early = build_line(job, "main", "a.c", 1), late = build_line(job, "main", "a.c", 2);
    struct mg_findings findings = { 0 };

    add_entry(job, 0, MG_USAGE_HANDLE_LEAK, early, 10);
    add_entry(job, 1, MG_USAGE_TAG, late, 40);
    add_entry(job, 3, MG_USAGE_TAG, late, 30);
    add_entry(job, 2, MG_USAGE_COLLECTIVE_MISMATCH, early, 5)->flags = MG_USAGE_SILENCED;
    usage_of(job, 2)->lost = 7;
    mg_usage_find(job, &findings);

    const struct mg_finding *error = &findings.all.items[0];
    assert_int_equal(findings.all.count, 2);
    assert_string_equal(error->summary, "MPI_Send at a.c:2 as seen by 3");
    assert_string_equal(mg_rankset_format(&job->arena, &error->culprits), "1,3");
    assert_int_equal(error->count, 10);
    assert_int_equal(findings.all.items[1].severity, MG_SEVERITY_WARNING);
    assert_contains(findings.unknowns.items[0], ": 7");
    mg_arena_free(&findings.arena);
    build_free(job);
}

TEST(scribbled_entries_are_survived)
{
    struct mg_job *job = build_job(2);
    struct mg_usage *usage = usage_of(job, 1);
    struct mg_findings findings = { 0 };

    memset(usage, 0x43, sizeof *usage); /* without the flags that hide an entry */
    for (unsigned check = 1; check < MG_USAGE_CHECKS; check++)
        usage->entries[2 * check].check = check;
    mg_usage_sanitize(usage);
    mg_usage_find(job, &findings);
    assert_int_equal(findings.all.count, MG_USAGE_CHECKS - 1);
    MG_EACH (finding, findings.all)
        assert_string_equal(mg_rankset_format(&job->arena, &finding->culprits), "1");
    mg_arena_free(&findings.arena);
    build_free(job);
}

/* Rank 0 is the culprit but is not held. Rank 1 is on its cycle, and rank 2 only waits for it. */
TEST(releases_stay_on_the_cycle)
{
    struct mg_job *job = build_job(3);
    struct mg_findings findings = { 0 };
    struct mg_arena *arena = &findings.arena;

    mg_findings_add(&findings, MG_FINDING_DEADLOCK, "a cycle")->culprits = mg_rankset_of(arena, 0);
    for (int32_t world_rank = 0; world_rank < 3; world_rank++) {
        *MG_PUSH(arena, findings.groups) =
            (struct mg_group){ .site.ranks = mg_rankset_of(arena, world_rank),
                               .culprit = world_rank == 0 };
        *MG_PUSH(arena, findings.edges) =
            (struct mg_wait_edge){ .from = (uint32_t)world_rank, .to = world_rank == 0 };
        usage_of(job, world_rank)->held = world_rank > 0;
    }
    struct mg_rankset chosen = mg_usage_choose_releases(job, &findings, MG_KIND_PROVEN);
    assert_string_equal(mg_rankset_format(arena, &chosen), "1");
    mg_arena_free(arena);
    build_free(job);
}

static void keep_sentence(const char *sentence, void *context)
{
    (void)snprintf(context, 256, "%s", sentence);
}

TEST(rules_are_read_and_mistakes_named)
{
    const char *text = " Handle_Leak@lib*,,all ";
    struct mg_usage_rule rule;
    char sentence[256], too_long[600] = "epoch@";

    assert_true(mg_usage_next_rule(&text, &rule));
    assert_int_equal(rule.checks, 1U << MG_USAGE_HANDLE_LEAK);
    assert_string_equal(rule.place, "lib*");
    assert_true(mg_usage_next_rule(&text, &rule) && !rule.has_place);
    assert_false(mg_usage_next_rule(&text, &rule));

    assert_int_equal(mg_usage_check_rules("epoch truncaton@f", keep_sentence, sentence), 1);
    assert_contains(sentence, "the nearest is 'truncation'");
    memset(too_long + strlen(too_long), 'x', MG_USAGE_PLACE_BYTES);
    assert_int_equal(mg_usage_check_rules(too_long, keep_sentence, sentence), 1);
    assert_contains(sentence, "must follow the '@'");
}

static bool count_node(const struct mg_span_node *node, void *context)
{
    (void)node;
    ++*(int *)context;
    return false;
}

TEST(ranges_are_found_as_a_scan_finds_them)
{
    enum { NODES = 200 };
    struct mg_span_node nodes[NODES], *root = NULL;
    bool is_in[NODES] = { false };

    for (uint64_t round = 0; round < 20000; round++) {
        uint64_t dice = mg_hash_word(round + 1), index = dice % NODES;
        uint64_t start = (dice >> 16) % 1000, end = start + 1 + (dice >> 32) % 60;
        int found = 0, expected = 0;

        for (int i = 0; i < NODES; i++)
            expected += is_in[i] && nodes[i].start < end && nodes[i].end > start;
        mg_spans_search(root, start, end, count_node, &found);
        assert_int_equal(found, expected);
        if (is_in[index]) {
            root = mg_spans_remove(root, &nodes[index]);
        } else {
            nodes[index] = (struct mg_span_node){ .start = start, .end = end };
            root = mg_spans_add(root, &nodes[index]);
        }
        is_in[index] = !is_in[index];
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_finding_for_each_line_and_errors_first),
        cmocka_unit_test(scribbled_entries_are_survived),
        cmocka_unit_test(releases_stay_on_the_cycle),
        cmocka_unit_test(rules_are_read_and_mistakes_named),
        cmocka_unit_test(ranges_are_found_as_a_scan_finds_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
