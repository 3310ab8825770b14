/* Whose code a frame is, what it is called, and which frame a report shows. */
#include "unit.h"

#include "inspect/symbols/symbol_name.h"
#include "inspect/symbols/symbols.h"

TEST(modules_have_owners)
{
    static const struct {
        const char *module, *program;
        enum mg_owner owner;
    } cases[] = {
        { "/home/a/app", "/home/a/app", MG_OWNER_APPLICATION },
        { "/home/a/libmpi_helpers.so", "/home/a/app", MG_OWNER_APPLICATION },
        { "/home/a/mpiguard/python_like", NULL, MG_OWNER_APPLICATION },
        { "/usr/bin/lmp", "/usr/bin/lmp", MG_OWNER_APPLICATION },
        { "/usr/lib/x86_64-linux-gnu/liblammps.so.0", "/usr/bin/lmp", MG_OWNER_APPLICATION },
        { "/usr/lib/x86_64-linux-gnu/liblammps.so.0", "/home/a/app", MG_OWNER_LIBRARY },
        { "/usr/lib/x86_64-linux-gnu/liblammps.so.0", "/usr/bin/python3.11", MG_OWNER_LIBRARY },
        { "/usr/lib/libscalapack-openmpi.so.2.2", "/usr/bin/pw.x", MG_OWNER_LIBRARY },
        { "/sw/hdf5-1.14/lib/libhdf5.so.310", "/home/a/app", MG_OWNER_LIBRARY },
        { "/env/lib/python3.12/site-packages/h5py/h5f.so", NULL, MG_OWNER_LIBRARY },
        { "/usr/lib/python3/dist-packages/mpi4py/MPI.so", NULL, MG_OWNER_MPI },
        { "/sw/ompi/lib/openmpi/mca_pml_ob1.so", NULL, MG_OWNER_MPI },
        { "/env/lib/libmpi.so.12", NULL, MG_OWNER_MPI },
        { "/env/bin/python3.13", NULL, MG_OWNER_RUNTIME },
        { "/sw/gcc/lib64/libgfortran.so.5", NULL, MG_OWNER_RUNTIME },
        { "[vdso]", NULL, MG_OWNER_RUNTIME },
        { "/opt/lib/libmpiguard.so", NULL, MG_OWNER_GUARD },
    };

    for (size_t i = 0; i < MG_LENGTH(cases); i++)
        if (mg_locations_module_owner(cases[i].module, cases[i].program) != cases[i].owner)
            fail_msg("wrong owner for case %zu, %s", i, cases[i].module);
}

static enum mg_owner owner_with(const char *function, const char *file)
{
    struct mg_source source = { function, file, 1 };

    return mg_symbols_owner(
        &(struct mg_location){ .module = "/app", .sources = { .items = &source, .count = 1 } });
}

TEST(code_that_was_compiled_or_linked_into_the_program_is_not_the_users)
{
    assert_int_equal(owner_with("solve", "/home/a/solve.c"), MG_OWNER_APPLICATION);
    assert_int_equal(owner_with("_gfortran_st_read", NULL), MG_OWNER_RUNTIME);
    assert_int_equal(owner_with("lock", "/usr/include/c++/12/mutex"), MG_OWNER_LIBRARY);
    assert_int_equal(owner_with("MPI_Send", "/home/a/tracer.c"), MG_OWNER_MPI);
    assert_int_equal(owner_with("mpi_send_", NULL), MG_OWNER_MPI);
    assert_int_equal(owner_with("MPI_Send_halo", "/home/a/halo.c"), MG_OWNER_APPLICATION);
    assert_int_equal(owner_with("H5Dwrite", NULL), MG_OWNER_LIBRARY);
    assert_int_equal(owner_with("H5Dump", "/home/a/dump.c"), MG_OWNER_APPLICATION);
}

TEST(names_are_demangled)
{
    static const char *const cases[][2] = {
        { "_ZN4mesh4GridIdE8exchangeEi", "mesh::Grid<double>::exchange" },
        { "_ZL5relaxd.constprop.0.cold", "relax" },
        { "__solver_MOD_relax", "solver::relax" },
        { "solver_mp_relax_", "solver::relax" },
        { "_QMsolverPrelax", "solver::relax" },
        { "halo_swap_", "halo_swap" },
        { "MAIN__", "MAIN__" },
        { "main._omp_fn.0", "main._omp_fn.0" },
        { "nanosleep@@GLIBC_2.2.5", "nanosleep" },
        { "_Z", "_Z" },
    };
    struct mg_arena arena = { 0 };

    for (size_t i = 0; i < MG_LENGTH(cases); i++)
        assert_string_equal(mg_symbol_name(&arena, cases[i][0], true), cases[i][1]);
    assert_string_equal(mg_symbol_name(&arena, "plain_c_", false), "plain_c_");
    mg_arena_free(&arena);
}

TEST(the_frame_to_show_is_the_innermost_of_the_application)
{
    static const enum mg_owner owners[] = { MG_OWNER_RUNTIME,    MG_OWNER_MPI,
                                            MG_OWNER_GUARD,      MG_OWNER_LIBRARY,
                                            MG_OWNER_LIBRARY,    MG_OWNER_APPLICATION,
                                            MG_OWNER_APPLICATION };
    const uint64_t frames[] = { 1, 2, 3, 4, 5, 6, 7 };
    struct mg_arena arena = { 0 };
    struct mg_locations table = { 0 };

    for (uint64_t id = 1; id <= 1000; id++)
        mg_locations_intern(&arena, &table, id)->owner = owners[(id - 1) % MG_LENGTH(owners)];
    assert_int_equal(mg_locations_pick(&table, frames, 7, 99), 6);
    assert_int_equal(mg_locations_pick(&table, frames, 5, 99), 4);
    assert_int_equal(mg_locations_pick(&table, frames, 3, 99), 99);
    assert_null(mg_locations_find(&table, 1001));

    struct mg_location *location = mg_locations_intern(&arena, &table, 6);
    assert_string_equal(mg_locations_phrase(&arena, &table, 6), "an unknown place");
    *MG_PUSH(&arena, location->sources) = (struct mg_source){ "read", "/usr/include/unistd.h", 38 };
    *MG_PUSH(&arena, location->sources) = (struct mg_source){ "load", "/src/input.c", 12 };
    *MG_PUSH(&arena, location->sources) = (struct mg_source){ "main", "/src/main.c", 5 };
    assert_string_equal(mg_locations_phrase(&arena, &table, 6), "input.c:12");
    mg_arena_free(&arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(modules_have_owners),
        cmocka_unit_test(code_that_was_compiled_or_linked_into_the_program_is_not_the_users),
        cmocka_unit_test(names_are_demangled),
        cmocka_unit_test(the_frame_to_show_is_the_innermost_of_the_application),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
