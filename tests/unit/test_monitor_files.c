/* The monitor's dealings with files: control groups, the finding log, and the ranks' records. */
#include "unit.h"

#include "archive/finding_log.h"
#include "base/proc.h"
#include "record/parts.h"
#include "sampler/watch.h"

#include <errno.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static struct mg_arena arena;
static char top[64];

static int make_top(void **state __attribute__((unused)))
{
    strcpy(top, "/tmp/mpiguard-0-7-XXXXXX");
    return mkdtemp(top) ? 0 : -1;
}

static int remove_one(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status, (void)type, (void)place;
    return remove(path);
}

static int remove_top(void **state __attribute__((unused)))
{
    mg_arena_free(&arena);
    return nftw(top, remove_one, 8, FTW_DEPTH | FTW_PHYS);
}

static const char *at(const char *path)
{
    return mg_arena_printf(&arena, "%s/%s", top, path);
}

static void put_bytes(const char *folder, const char *name, void *data, size_t count)
{
    struct mg_store store = mg_store_offline(at(folder));
    assert_int_equal(
        mg_store_write(&store, name, (struct mg_bytes){ data, count }, MG_STORE_MAKE_FOLDERS), 0);
}

static void put(const char *folder, const char *name, const char *text)
{
    put_bytes(folder, name, mg_arena_printf(&arena, "%s", text), strlen(text));
}

static void mount_groups(const char *root, const char *type_and_options)
{
    put("proc/self", "mountinfo",
        mg_arena_printf(&arena, "1 0 0:1 / / rw - ext4 /dev/a rw\n2 1 0:2 %s %s rw shared:4 - %s\n",
                        root, at("groups"), type_and_options));
}

TEST(version_2_counts_kills_in_the_nearest_group_with_a_controller)
{
    struct mg_cgroups cgroups = { .proc = at("proc") };
    mount_groups("/", "cgroup2 cgroup2 rw");
    put("proc/11", "cgroup", "0::/job/step/task_0\n");
    put("proc/12", "cgroup", "0::/job/step/task_1\n");
    put("groups/job", "memory.max", "4096000\n");
    put("groups/job", "memory.events", "oom_kill 50\n");
    put("groups/job/step", "memory.max", "max\n");
    put("groups/job/step", "memory.events", "oom 9\noom_kill 3\noom_group_kill 0\n");
    put("groups/job/step/task_1", "cgroup.events", "populated 1\nfrozen 1\n");
    mg_cgroups_add(&cgroups, 11);
    mg_cgroups_add(&cgroups, 12);
    assert_int_equal(mg_cgroups_oom_kills(&cgroups), 0);
    assert_int_equal(cgroups.limit_bytes, 4096000);

    put("groups/job/step", "memory.events", "oom 9\noom_kill 4\n");
    assert_int_equal(mg_cgroups_oom_kills(&cgroups), 1);
    unlink(at("groups/job/step/memory.events"));
    assert_int_equal(mg_cgroups_oom_kills(&cgroups), 1);
    assert_false(mg_cgroups_is_frozen(&cgroups, 11));
    assert_true(mg_cgroups_is_frozen(&cgroups, 12));
    mg_arena_free(&cgroups.arena);
}

TEST(version_1_adds_up_the_ranks_groups_inside_a_container)
{
    struct mg_cgroups cgroups = { .proc = at("proc") };
    mount_groups("/box", "cgroup cgroup rw,memory");
    put("proc/11", "cgroup", "5:cpu,cpuacct:/other\n4:memory:/box/a\n0::/\n");
    put("proc/12", "cgroup", "4:memory:/box/b\n");
    put("groups", "memory.limit_in_bytes", "9223372036854771712\n");
    put("groups/a", "memory.oom_control", "oom_kill_disable 0\nunder_oom 0\noom_kill 0\n");
    put("groups/b", "memory.oom_control", "oom_kill_disable 0\nunder_oom 0\noom_kill 7\n");
    mg_cgroups_add(&cgroups, 11);
    mg_cgroups_add(&cgroups, 12);
    put("groups/a", "memory.oom_control", "oom_kill_disable 0\nunder_oom 0\noom_kill 1\n");
    put("groups/b", "memory.oom_control", "oom_kill_disable 0\nunder_oom 0\noom_kill 9\n");
    assert_int_equal(mg_cgroups_oom_kills(&cgroups), 3);
    assert_int_equal(cgroups.limit_bytes, 0);
    mg_arena_free(&cgroups.arena);
}

static void enter(struct mg_finding_log *log, enum mg_finding_kind kind, int32_t culprit,
                  const char *summary, const char *round)
{
    struct mg_findings findings = { 0 };
    struct mg_finding *finding = mg_findings_add(&findings, kind, "%s", summary);
    finding->culprits = mg_rankset_of(&findings.arena, culprit);
    mg_rankset_add_span(&findings.arena, &finding->victims, 100, 70000);
    mg_finding_log_enter(log, &findings, round);
    mg_arena_free(&findings.arena);
}

TEST(the_finding_log_keeps_first_words_and_drops_what_is_superseded)
{
    struct mg_finding_log log = { 0 };
    enter(&log, MG_FINDING_STALL, 1, "first words", "round-1");
    enter(&log, MG_FINDING_STALL, 1, "other words", "round-2");
    enter(&log, MG_FINDING_USAGE, 1, "a notice", "round-3");
    assert_int_equal(log.entries.count, 2);
    assert_string_equal(log.entries.items[0].summary, "first words");
    assert_false(mg_finding_log_uses_round(&log, "round-1"));
    assert_true(mg_finding_log_uses_round(&log, "round-2"));

    enter(&log, MG_FINDING_DEADLOCK, 1, "proven", "round-4");
    enter(&log, MG_FINDING_CRASH, 5, "later", "round-5");
    assert_false(mg_finding_log_has_open(&log, MG_KIND_MAY_CLEAR));
    assert_true(mg_finding_log_has_open(&log, MG_KIND_PROVEN));
    assert_true(mg_finding_log_has_open(&log, MG_KIND_COUNTED));
    mg_arena_free(&log.arena);
}

TEST(a_job_that_stalls_again_and_again_keeps_few_rounds)
{
    struct mg_finding_log log = { 0 };
    for (int i = 0; i < 100; i++) {
        enter(&log, MG_FINDING_STALL, 1, "again", mg_arena_printf(&arena, "round-%d", i));
        log.entries.items[log.entries.count - 1].resolved = true;
    }
    assert_int_equal(log.entries.count, 9);
    assert_true(mg_finding_log_uses_round(&log, "round-91"));
    mg_arena_free(&log.arena);
}

TEST(the_finding_log_stores_any_text_and_refuses_a_path_for_a_round)
{
    const char *summary = "on \"caf\xc3\xa9\" \xff\x80\x1b";
    struct mg_store store = mg_store_at(top, "report");
    struct mg_finding_log log = { 0 }, loaded = { 0 };
    enter(&log, MG_FINDING_STALL, 1, summary, "round-1");
    assert_int_equal(mg_finding_log_write(&log, &store), 0);
    assert_int_equal(mg_finding_log_read(&loaded, &store), 0);
    assert_string_equal(mg_finding_log_find(&loaded, log.entries.items[0].key)->summary, summary);
    assert_string_equal(mg_rankset_format(&arena, &loaded.entries.items[0].waiters), "100-70000");

    log.round = "../elsewhere";
    assert_int_equal(mg_finding_log_write(&log, &store), 0);
    assert_int_equal(mg_finding_log_read(&loaded, &store), EBADMSG);
    put("report", MG_FINDING_LOG_FILE, "{\"format\":1,\"round\":");
    assert_int_equal(mg_finding_log_read(&loaded, &store), EBADMSG);
    assert_string_equal(loaded.round, "round-1");
    mg_arena_free(&log.arena);
    mg_arena_free(&loaded.arena);
}

TEST(an_earlier_jobs_folder_is_set_aside_and_a_fresh_one_is_not)
{
    struct mg_store store = mg_store_at(top, "report");
    put("report", MG_FINDING_LOG_FILE, "{}");
    assert_int_equal(mg_store_set_aside(&store, MG_FINDING_LOG_FILE, time(NULL) - 600), 0);
    struct stat status;
    assert_int_equal(stat(at("report/" MG_FINDING_LOG_FILE), &status), 0);
    assert_int_equal(mg_store_set_aside(&store, MG_FINDING_LOG_FILE, time(NULL) + 600), 0);
    assert_int_equal(access(at("report"), F_OK), -1);
    assert_int_equal(
        access(at(mg_arena_printf(&arena, "report.%lld", (long long)status.st_mtime)), F_OK), 0);
}

/* Of a process that has ended: this one's pid, but another start. */
static void join(struct mg_watch *watch, int32_t world_rank, enum mg_phase phase,
                 uint64_t pid_namespace)
{
    static unsigned start_ticks;
    struct mg_record *record = aligned_alloc(_Alignof(struct mg_record), sizeof *record);
    memset(record, 0, sizeof *record);
    record->header = (struct mg_record_header){ .magic = MG_RECORD_MAGIC,
                                                .version = MG_RECORD_VERSION,
                                                .world_rank = world_rank,
                                                .world_size = 3,
                                                .job = mg_header_job(watch->job_info->job_id) };
    record->header.seal = mg_header_seal(&record->header);
    record->mpi.phase = phase;
    const char *name = mg_arena_printf(&arena, MG_SEGMENT_RECORD "%llu-%d-%u",
                                       (unsigned long long)pid_namespace, getpid(), ++start_ticks);
    for (int i = 0; i < MG_RECORD_PARTS; i++) {
        struct mg_part part = mg_part_of(name, i);
        put_bytes("", part.name, (char *)record + part.offset, part.bytes);
    }
    free(record);
    assert_int_equal(mg_watch_adopt(watch), 1);
}

static const char *ranks_of(struct mg_watch *watch)
{
    struct mg_job job = { 0 };
    const char *ranks = "";
    mg_watch_capture(watch, &job, MG_DETAIL_PACE, NULL);
    MG_EACH (rank, job.ranks) {
        assert_int_equal(rank->life, MG_LIFE_GONE);
        ranks = mg_arena_printf(&arena, "%s%d%s ", ranks, rank->world_rank,
                                rank->phase == MG_PHASE_FINALIZED ? "f" : "");
    }
    mg_arena_free(&job.arena);
    return ranks;
}

TEST(only_one_candidate_at_a_time_counts_as_the_rank)
{
    struct mg_watch watch = { 0 };
    uint64_t here = mg_proc_pid_namespace();
    assert_true(mg_watch_open_abandoned(&watch, top));
    join(&watch, 0, MG_PHASE_FINALIZED, here);
    join(&watch, 1, MG_PHASE_FINALIZED, here);
    assert_string_equal(ranks_of(&watch), "0f 1f ");

    /* The next program of a script, a rank's child, and a rank that cannot be observed. */
    join(&watch, 0, MG_PHASE_RUNNING, here);
    join(&watch, 0, MG_PHASE_FINALIZED, here);
    join(&watch, 2, MG_PHASE_RUNNING, here + 1);
    assert_string_equal(ranks_of(&watch), "0 ");
    mg_watch_close(&watch);
}

#define IN_FOLDER(test) cmocka_unit_test_setup_teardown(test, make_top, remove_top)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_FOLDER(version_2_counts_kills_in_the_nearest_group_with_a_controller),
        IN_FOLDER(version_1_adds_up_the_ranks_groups_inside_a_container),
        IN_FOLDER(the_finding_log_keeps_first_words_and_drops_what_is_superseded),
        IN_FOLDER(a_job_that_stalls_again_and_again_keeps_few_rounds),
        IN_FOLDER(the_finding_log_stores_any_text_and_refuses_a_path_for_a_round),
        IN_FOLDER(an_earlier_jobs_folder_is_set_aside_and_a_fresh_one_is_not),
        IN_FOLDER(only_one_candidate_at_a_time_counts_as_the_rank),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
