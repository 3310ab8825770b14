/* Folding stacks, and merging them into a tree. */
#include "unit.h"

#include "calls/calls.h"
#include "job_builder.h"
#include "report/stack_tree.h"
#include "stack_builder.h"

#define RUNTIME(name) build_symbol(job, MG_OWNER_RUNTIME, name, 1)
#define GUARD(name) build_symbol(job, MG_OWNER_GUARD, name, 1)
#define LIBRARY(name) build_symbol(job, MG_OWNER_LIBRARY, name, 1)
#define MPI(name) build_symbol(job, MG_OWNER_MPI, name, 1)
#define APP(name, line) build_line(job, name, "/src/solver.c", line)

static struct mg_thread *thread_of(struct mg_job *job, int32_t world_rank)
{
    return build_rank(job, world_rank)->threads.items;
}

static const char *spell_frames(struct mg_job *job, const struct mg_frames *frames)
{
    const char *text = "";
    MG_EACH (frame, frames->all) {
        text = mg_arena_printf(&job->arena, "%s%s%s %s", text, *text ? " > " : "",
                               frame->source.function ? frame->source.function : "?",
                               mg_frame_place(&job->arena, frame));
    }
    return text;
}

static const char *folded(struct mg_job *job, uint16_t call)
{
    struct mg_frames frames =
        mg_frames_fold(&job->arena, &job->locations, thread_of(job, 0)->stack, call);
    return spell_frames(job, &frames);
}

static struct mg_stack_tree merged(struct mg_job *job, int32_t culprit)
{
    struct mg_findings findings = { 0 };
    mg_findings_add(&findings, MG_FINDING_STALL, "late")->culprits =
        mg_rankset_of(&job->arena, culprit);
    struct mg_report report = { .job = *job, .findings = findings };
    struct mg_stack_tree tree = mg_stack_tree_merge(&job->arena, &report);
    mg_arena_free(&findings.arena);
    return tree;
}

static void assert_branch(struct mg_job *job, const struct mg_branch *branch, const char *ranks,
                          const char *frames)
{
    assert_string_equal(mg_rankset_format(&job->arena, &branch->ranks), ranks);
    assert_string_equal(spell_frames(job, &branch->frames), frames);
}

TEST(all_that_runs_inside_mpi_folds_into_the_call)
{
    struct mg_job *job = build_job(1);
    BUILD_STACK(job, thread_of(job, 0), RUNTIME("_start"), APP("main", 20), LIBRARY("H5Dwrite"),
                GUARD("wrap"), MPI("progress"), LIBRARY("ucp_poll"), RUNTIME("sched_yield"));
    assert_string_equal(folded(job, MG_CALL_Allreduce),
                        "main solver.c:20 > H5Dwrite libhdf5.so+0x1 > MPI_Allreduce (inside MPI)");
    build_free(job);
}

TEST(a_callback_from_mpi_stays_in_sight)
{
    struct mg_job *job = build_job(1);
    BUILD_STACK(job, thread_of(job, 0), APP("main", 20), GUARD("wrap"), MPI("PMPI_Finalize"),
                APP("on_delete", 5), RUNTIME("sleep"), RUNTIME("nanosleep"));
    assert_string_equal(folded(job, 0), "main solver.c:20 > MPI_Finalize (inside MPI) > "
                                        "on_delete solver.c:5 > sleep (inside the runtime)");
    build_free(job);
}

TEST(the_way_through_a_runtime_or_binding_joins_the_fold)
{
    struct mg_job *job = build_job(1);
    uint64_t generated = build_line(job, "main", "/src/heat.f90", 30);
    uint64_t program = build_line(job, "heat", "/src/heat.f90", 12);
    BUILD_STACK(job, thread_of(job, 0), generated, program, RUNTIME("glue"), MPI("mpi_send_f08_"));
    assert_string_equal(folded(job, 0), "heat heat.f90:12 > MPI_Send (inside MPI)");
    BUILD_STACK(job, thread_of(job, 0), program, RUNTIME("exit"), GUARD("note_exit"));
    assert_string_equal(folded(job, 0), "heat heat.f90:12 > exit (inside the runtime)");
    BUILD_STACK(job, thread_of(job, 0), program, RUNTIME("__restore_rt"), GUARD("entry"));
    assert_string_equal(folded(job, 0), "heat heat.f90:12 > signal handler (inside mpiguard)");
    build_free(job);
}

TEST(inlined_calls_get_frames_and_recursion_gets_one)
{
    struct mg_job *job = build_job(1);
    uint64_t inner = APP("dot", 3), again = APP("descend", 9);
    *MG_PUSH(&job->arena, mg_locations_intern(&job->arena, &job->locations, inner)->sources) =
        (struct mg_source){ "descend", "/src/solver.c", 8 };
    BUILD_STACK(job, thread_of(job, 0), again, again, again, inner);
    assert_string_equal(folded(job, 0), "descend solver.c:9 (3 calls deep) > descend solver.c:8 > "
                                        "dot solver.c:3 (inlined)");
    build_free(job);
}

TEST(ranks_that_spin_in_one_call_share_a_branch_and_the_culprit_leads)
{
    struct mg_job *job = build_job(5);
    for (int32_t world_rank = 0; world_rank < 3; world_rank++) {
        build_enter(job, world_rank, allreduce_op(MG_COMM_ID_WORLD, APP("sum", 12)));
        BUILD_STACK(job, thread_of(job, world_rank), APP("main", 20), APP("sum", 12),
                    build_symbol(job, MG_OWNER_MPI, "progress", (uint64_t)world_rank));
    }
    BUILD_STACK(job, thread_of(job, 3), APP("main", 20), APP("relax", 7));
    BUILD_STACK(job, build_thread(job, 0), RUNTIME("clone"), MPI("helper"), RUNTIME("poll"));

    struct mg_stack_tree tree = merged(job, 3);
    assert_int_equal(tree.root.children.count, 2);
    const struct mg_branch *trunk = tree.root.children.items[0];
    assert_branch(job, trunk, "0-3", "main solver.c:20");
    assert_int_equal(trunk->children.count, 2);
    assert_branch(job, trunk->children.items[0], "3", "relax solver.c:7");
    assert_branch(job, trunk->children.items[1], "0-2",
                  "sum solver.c:12 > MPI_Allreduce (inside MPI)");
    assert_branch(job, tree.root.children.items[1], "0", "? (inside MPI)");
    assert_string_equal(mg_rankset_format(&job->arena, &tree.ranks_without_stack), "4");
    build_free(job);
}

TEST(a_stack_may_be_the_beginning_of_another)
{
    struct mg_job *job = build_job(2);
    BUILD_STACK(job, thread_of(job, 0), APP("main", 20));
    BUILD_STACK(job, thread_of(job, 1), APP("main", 20), APP("relax", 7));

    const struct mg_branch *trunk = merged(job, 0).root.children.items[0];
    assert_branch(job, trunk, "0-1", "main solver.c:20");
    assert_int_equal(trunk->children.count, 1);
    assert_branch(job, trunk->children.items[0], "1", "relax solver.c:7");
    build_free(job);
}

TEST(among_too_many_stacks_the_culprits_and_the_common_one_are_kept)
{
    enum { RANKS = 3000, DIFFERENT = 2000 };
    struct mg_job *job = build_job(RANKS);
    for (int32_t world_rank = 0; world_rank < RANKS; world_rank++) {
        uint32_t line = world_rank < DIFFERENT ? 100 + (uint32_t)world_rank : 7;
        BUILD_STACK(job, thread_of(job, world_rank), APP("work", line));
    }

    struct mg_stack_tree tree = merged(job, 1999);
    assert_int_equal(tree.root.children.count, MG_STACK_TREE_MOST_STACKS);
    assert_int_equal(tree.threads_left_out, DIFFERENT - (MG_STACK_TREE_MOST_STACKS - 1));
    assert_branch(job, tree.root.children.items[0], "1999", "work solver.c:2099");
    assert_branch(job, tree.root.children.items[MG_STACK_TREE_MOST_STACKS - 1], "2000-2999",
                  "work solver.c:7");
    build_free(job);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(all_that_runs_inside_mpi_folds_into_the_call),
        cmocka_unit_test(a_callback_from_mpi_stays_in_sight),
        cmocka_unit_test(the_way_through_a_runtime_or_binding_joins_the_fold),
        cmocka_unit_test(inlined_calls_get_frames_and_recursion_gets_one),
        cmocka_unit_test(ranks_that_spin_in_one_call_share_a_branch_and_the_culprit_leads),
        cmocka_unit_test(a_stack_may_be_the_beginning_of_another),
        cmocka_unit_test(among_too_many_stacks_the_culprits_and_the_common_one_are_kept),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
