/* The names that are read from compilers' symbols. */
#include "unit.h"

#include "base/compiler.h"
#include "base/demangle.h"

#include <stdlib.h>
#include <string.h>

typedef bool demangle_fn(const char *symbol, char *name, size_t room);

struct example {
    const char *symbol, *name; /* the name is null if the symbol must be refused */
};

static const struct example fortran[] = {
    { "__solver_MOD_relax", "solver::relax" },
    { "__solver.fast_MOD_relax", "solver::relax" },
    { "solver_mp_relax_", "solver::relax" },
    { "solver_mp_host_IP_relax_", "solver::relax" },
    { "host_IP_relax_", "host::relax" },
    { "_QMsolverPrelax", "solver::relax" },
    { "_QMsolverSfastPrelax", "solver::relax" },
    { "_QMsolverFhostPrelax", "solver::relax" },
    { "_QFhostPrelax", "host::relax" },
    { "_QFPrelax", "relax" },
    { "relax_", NULL },
    { "solver_mp_relax", NULL },
    { "solver_mp_", NULL },
    { "__solver_MOD_", NULL },
    { "_QQmain", NULL },
    { "", NULL },
};

static const struct example cxx[] = {
    { "_Z5relaxd", "relax" },
    { "_ZL5relaxd", "relax" },
    { "_Z4nameB5cxx11v", "name" },
    { "_ZN12_GLOBAL__N_15relaxEv", "relax" },
    { "_ZN4grid4Halo4swapIiEET_S2_i", "grid::Halo::swap" },
    { "_ZNK4mesh4GridIdLi3EE8exchangeEi", "mesh::Grid::exchange" },
    { "_ZN4GridISt6vectorI3EndSaIS1_EEA10_iLN1a4KindE2EE4swapEv", "Grid::swap" },
    { "_ZN4GridIZ4mainEUliE0_E4swapEv", "Grid::swap" },
    { "_ZN4GridIdEC2Ev", "Grid::Grid" },
    { "_ZN4GridD1Ev", "Grid::~Grid" },
    { "_ZN4GridpLERKS_", "Grid::operator+=" },
    { "_ZN6ReaderrsERi", "Reader::operator>>" },
    { "_ZZN4Grid4swapEvENKUlvE_clEv", "Grid::swap" },
    { "_ZNSt6thread4joinEv", "std::thread::join" },
    { "_ZN4Grid", NULL },
    { "_Z", NULL },
    { "relax", NULL },
};

static void check(demangle_fn *demangle, struct example example)
{
    char name[64];

    assert_int_equal(demangle(example.symbol, name, sizeof name), example.name != NULL);
    if (example.name) {
        assert_string_equal(name, example.name);
        assert_true(demangle(example.symbol, name, strlen(example.name) + 1));
        assert_false(demangle(example.symbol, name, strlen(example.name)));
    }

    /* Each truncated copy has a block of its own, so that a sanitizer sees a read past its end. */
    for (size_t length = 0; length < strlen(example.symbol); length++) {
        char *truncated = strndup(example.symbol, length);

        if (demangle(truncated, name, sizeof name))
            assert_true(strlen(name) > 0);
        free(truncated);
    }
}

TEST(fortran_of_gnu_intel_and_llvm)
{
    for (size_t i = 0; i < MG_LENGTH(fortran); i++)
        check(mg_demangle_fortran, fortran[i]);
}

TEST(cxx_without_parameters_and_template_arguments)
{
    for (size_t i = 0; i < MG_LENGTH(cxx); i++)
        check(mg_demangle_cxx, cxx[i]);
}

TEST(suffixes_and_versions_are_no_part_of_the_stem)
{
    assert_int_equal(mg_demangle_stem_length("relax.isra.0"), strlen("relax"));
    assert_int_equal(mg_demangle_stem_length("sleep@@GLIBC_2.2.5"), strlen("sleep"));
    assert_int_equal(mg_demangle_stem_length("__a.b_MOD_c.part.0"), strlen("__a.b_MOD_c"));
    assert_int_equal(mg_demangle_stem_length(""), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fortran_of_gnu_intel_and_llvm),
        cmocka_unit_test(cxx_without_parameters_and_template_arguments),
        cmocka_unit_test(suffixes_and_versions_are_no_part_of_the_stem),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
