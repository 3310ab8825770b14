/* Which job a process takes itself to belong to, by its launcher's variables. */
#include "unit.h"

#include "record/identity.h"

#include <stdlib.h>
#include <string.h>

#define ALLOCATION "SLURM_JOB_ID=81723 "
#define STEP ALLOCATION "SLURM_STEP_ID=2 SLURM_PROCID=300 SLURM_STEP_NUM_TASKS=512 "
#define SHELL ALLOCATION "SLURM_STEP_ID=0 SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1"
#define FLUX "FLUX_TASK_RANK=0 FLUX_JOB_SIZE=2 FLUX_JOB_ID=f1 "
#define OPEN_MPI "OMPI_COMM_WORLD_RANK=5 OMPI_COMM_WORLD_SIZE=8 OMPI_COMM_WORLD_LOCAL_SIZE=4 "

static struct mg_identity under(const char *variables)
{
    char *copy = strdup(variables), *rest = copy;
    clearenv();
    for (char *value; (value = strsep(&rest, " ")) && *value;) {
        const char *name = strsep(&value, "=");
        setenv(name, value, 1);
    }
    free(copy);
    struct mg_identity identity;
    mg_identity_find(&identity);
    return identity;
}

static bool same_job(const char *one, const char *other)
{
    struct mg_identity first = under(one), second = under(other);
    return !strcmp(first.job_id, second.job_id);
}

TEST(a_slurm_step_is_named_by_job_and_step)
{
    struct mg_identity identity = under(STEP "PMIX_RANK=300 PMIX_NAMESPACE=slurm.pmix.81723.2");
    assert_string_equal(identity.job_id, "81723.2");
    assert_int_equal(identity.world_rank, 300);
    assert_int_equal(identity.world_size, 512);
    assert_false(same_job(STEP, STEP "SLURM_RESTART_COUNT=1"));
}

TEST(an_mpirun_in_an_allocation_has_one_name_with_or_without_a_step)
{
    struct mg_identity identity = under(STEP OPEN_MPI "PMIX_NAMESPACE=1");
    assert_contains(identity.job_id, "81723-");
    assert_int_equal(identity.world_rank, 5);
    assert_int_equal(identity.host_size, 4);
    assert_true(same_job(STEP OPEN_MPI "PMIX_NAMESPACE=1", ALLOCATION OPEN_MPI "PMIX_NAMESPACE=1"));
}

TEST(a_namespace_that_comes_round_again_is_another_job)
{
    assert_false(same_job(OPEN_MPI "PMIX_NAMESPACE=1 OMPI_MCA_orte_precondition_transports=a",
                          OPEN_MPI "PMIX_NAMESPACE=1 OMPI_MCA_orte_precondition_transports=b"));
    assert_false(same_job(OPEN_MPI "PMIX_NAMESPACE=1 " MG_LAUNCH_VARIABLE "=a",
                          OPEN_MPI "PMIX_NAMESPACE=1 " MG_LAUNCH_VARIABLE "=b"));
}

TEST(programs_of_one_rank_never_share_a_name)
{
    assert_true(under("").alone);
    assert_false(same_job("", ""));
    assert_false(same_job(SHELL, SHELL));
}

TEST(flux_instances_with_one_job_id_are_two_jobs)
{
    assert_false(same_job(FLUX "FLUX_JOB_ID_PATH=/fA/f1", FLUX "FLUX_JOB_ID_PATH=/fB/f1"));
    assert_false(same_job(FLUX "FLUX_JOB_ID_PATH=/f1 FLUX_JOB_NNODES=1 FLUX_URI=local:///a",
                          FLUX "FLUX_JOB_ID_PATH=/f1 FLUX_JOB_NNODES=1 FLUX_URI=local:///b"));
    assert_true(same_job(FLUX "FLUX_JOB_ID_PATH=/f1 FLUX_JOB_NNODES=2 FLUX_URI=local:///0",
                         FLUX "FLUX_JOB_ID_PATH=/f1 FLUX_JOB_NNODES=2 FLUX_URI=local:///1"));
}

TEST(slurm_names_a_step_that_has_the_variables_of_pals_too)
{
    struct mg_identity identity = under(STEP "PALS_APID=7 PALS_RANKID=300");
    assert_string_equal(identity.job_id, "81723.2");
    assert_int_equal(identity.world_size, 512);
    assert_int_equal(under(SHELL " PALS_APID=7 PALS_RANKID=3").world_rank, 3);
}

TEST(nothing_from_the_environment_gets_into_a_file_name)
{
    struct mg_identity identity = under("SLURM_JOB_ID=../../etc PMIX_RANK=1 PMIX_NAMESPACE=../x");
    assert_int_equal(strspn(identity.job_id, "0123456789abcdef"), strlen(identity.job_id));
    assert_true(under("PMIX_RANK=99999999999 PMIX_NAMESPACE=x").alone);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_slurm_step_is_named_by_job_and_step),
        cmocka_unit_test(an_mpirun_in_an_allocation_has_one_name_with_or_without_a_step),
        cmocka_unit_test(a_namespace_that_comes_round_again_is_another_job),
        cmocka_unit_test(programs_of_one_rank_never_share_a_name),
        cmocka_unit_test(flux_instances_with_one_job_id_are_two_jobs),
        cmocka_unit_test(slurm_names_a_step_that_has_the_variables_of_pals_too),
        cmocka_unit_test(nothing_from_the_environment_gets_into_a_file_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
