/* The words for a fault, and the arguments that are pointed out. */
#include "unit.h"

#include "calls/calls.h"
#include "death_builder.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>

static struct mg_job *job;
static struct mg_death *death;

#define assert_says(part) assert_contains(verdict_text(job), part)
#define assert_does_not_say(part) assert_null(strstr(verdict_text(job), part))

/* Rank 1 of 2 has crashed. */
static int begin(void **state)
{
    (void)state;
    job = build_job(2);
    death = build_crash(job, 1, 0, build_line(job, "solve", "solver.c", 24));
    death->address = 0x500000;
    return 0;
}

static int end(void **state)
{
    (void)state;
    build_free(job);
    return 0;
}

static void call(uint16_t number)
{
    death->call = number;
    death->call_site = death->frames[0];
    death->argument_count = (uint32_t)mg_call_params(number).count;
    memset(death->arguments, 0, sizeof death->arguments);
    snprintf(death->arguments[death->argument_count - 1].constant,
             sizeof death->arguments[0].constant, "MPI_COMM_WORLD");
}

static struct mg_death_argument *argument(const char *name)
{
    struct mg_params params = mg_call_params(death->call);
    size_t i = 0;
    while (strcmp(params.items[i].name, name) != 0)
        i++;
    return &death->arguments[i];
}

static void in_place(uint16_t number, const char *buffer)
{
    call(number);
    snprintf(argument(buffer)->constant, sizeof death->arguments[0].constant, "MPI_IN_PLACE");
}

TEST(an_address_is_placed_by_the_nearer_usable_mapping)
{
    assert_says("not mapped, and far from any usable memory");
    death->below = (struct mg_death_mapping){ 0x400000, 0x4ffff0, "rw-p", "[heap]" };
    death->above = (struct mg_death_mapping){ 0x500020, 0x600000, "r--p", "/data/mesh" };
    assert_says("16 bytes past the end of the heap");
    death->address += 0x18;
    assert_says("8 bytes before the start of /data/mesh");
    death->above.permissions[0] = '-';
    assert_says("40 bytes past the end of the heap");
}

TEST(a_fault_without_an_address_is_no_null_pointer)
{
    death->address = 0;
    assert_says("(null pointer)");
    death->code = SI_KERNEL;
    assert_does_not_say("null");
    death->code = SI_TKILL;
    assert_says("raised the signal itself");
}

TEST(an_overflow_gives_the_limit_and_its_setting)
{
    death->flags |= MG_DEATH_STACK_OVERFLOW;
    death->stack_used_bytes = 64000000;
    death->stack_limit_bytes = 8 << 20;
    assert_says("it needed 64000000 bytes");
    assert_says("8388608 bytes (8.0 MiB) (ulimit -s)");
    death->flags &= ~(uint32_t)MG_DEATH_MAIN_THREAD;
    assert_says("OMP_STACKSIZE");
}

TEST(ierror_is_suspected_only_of_a_store_in_the_binding)
{
    death->call = MG_CALL_Send;
    death->call_site = death->frames[0];
    death->flags |= MG_DEATH_FORTRAN | MG_DEATH_AFTER_C_CALL;
    death->access = MG_ACCESS_WRITE;
    assert_does_not_say("ierror"); /* the program's own callback */

    death->frames[0] = 77;
    mg_locations_intern(&job->arena, &job->locations, 77)->owner = MG_OWNER_MPI;
    assert_says("(ierror is probably missing) in MPI_Send at solver.c:24");
    death->access = MG_ACCESS_READ;
    assert_does_not_say("ierror");
}

TEST(a_negative_count_matters_only_where_mpi_reads_it)
{
    call(MG_CALL_Gather);
    argument("recvcount")->value = (uint64_t)-5;
    assert_says("recvcount=-5");
    assert_does_not_say("negative");
    argument("root")->value = 1;
    assert_says("recvcount is negative: -5");

    in_place(MG_CALL_Allgather, "sendbuf");
    argument("sendcount")->value = (uint64_t)-1;
    assert_does_not_say("negative");

    in_place(MG_CALL_Iallreduce, "sendbuf");
    argument("count")->value = (uint64_t)-1294967296;
    assert_says("what 3000000000 becomes in a 32-bit integer");
}

TEST(in_place_is_held_to_each_calls_rule)
{
    in_place(MG_CALL_Reduce, "sendbuf");
    assert_says("only the root may pass it");
    argument("root")->value = 1;
    assert_does_not_say("misplaced");

    in_place(MG_CALL_Reduce, "recvbuf");
    assert_does_not_say("misplaced");
    in_place(MG_CALL_Scatter, "sendbuf");
    argument("root")->value = 1;
    assert_says("it may only stand for the root's recvbuf");
    in_place(MG_CALL_Bcast, "buffer");
    assert_says("this call does not take it");
}

TEST(a_scribbled_slot_is_safe_to_read)
{
    for (int fill = 1; fill < 256; fill++) {
        for (uint32_t kind = MG_DEATH_SIGNAL; kind < MG_DEATH_KINDS; kind++) {
            memset(death, fill, sizeof *death);
            death->kind = kind;
            death->flags = (death->flags | MG_DEATH_COMPLETE) &
                           ~(uint32_t)(MG_DEATH_HANDLERS_OFF | MG_DEATH_IF_AWAITED);
            mg_death_sanitize(death);
            assert_true(death->frame_count <= MG_DEATH_FRAMES);
            assert_says(" [1] ");
        }
    }
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, begin, end)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(an_address_is_placed_by_the_nearer_usable_mapping),
        CASE(a_fault_without_an_address_is_no_null_pointer),
        CASE(an_overflow_gives_the_limit_and_its_setting),
        CASE(ierror_is_suspected_only_of_a_store_in_the_binding),
        CASE(a_negative_count_matters_only_where_mpi_reads_it),
        CASE(in_place_is_held_to_each_calls_rule),
        CASE(a_scribbled_slot_is_safe_to_read),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
