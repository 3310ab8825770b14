/* Makes one fault in functions that bear the symbols of several compilers, on 2 ranks. */
#define _GNU_SOURCE
#include "scenarios.h"

#include <dlfcn.h>

#define FAULTY(name, symbol)                                                                       \
    static void name(void) __asm__(symbol);                                                        \
    static void name(void) { EXPECT(MPI_Send(&me, 1, MPI_INT, next, -5, WORLD) != MPI_SUCCESS); }

FAULTY(gnu, "__halo_MOD_north")
FAULTY(intel, "halo_mp_south_")
FAULTY(intel_plain, "halo_mp_east_")
FAULTY(llvm, "_QMhaloPwest")
FAULTY(llvm_contained, "_QMhaloFwestPcorner")
FAULTY(external, "my_mp_init_")
FAULTY(cxx, "_ZN4mesh4GridIdLi3EE8exchangeEv")
FAULTY(other_module, "grid_mp_south_") /* EXPECT invalid-tag 0-1: -5 */

/* Naming a C++ function must leave the program's dlerror, and load no C++ library. */
static void loader_is_left_alone(void)
{
    int had_runtime = dlopen("libstdc++.so.6", RTLD_LAZY | RTLD_NOLOAD) != NULL;

    EXPECT(!dlopen("libabsent.so", RTLD_LAZY));
    cxx();
    EXPECT(dlerror());
    EXPECT(had_runtime || !dlopen("libstdc++.so.6", RTLD_LAZY | RTLD_NOLOAD));
}

MAIN(MPI_THREAD_SINGLE, SCENARIO(gnu), SCENARIO(intel), SCENARIO(intel_plain), SCENARIO(llvm),
     SCENARIO(llvm_contained), SCENARIO(external), SCENARIO(loader_is_left_alone),
     SCENARIO(other_module))
