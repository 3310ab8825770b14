/* Tells the application's modules from everybody else's, by name alone, so that it works on a host
   that has none of the files. Monitor or offline.

   A wrong guess changes which frame a report shows first, never who is blamed. In doubt a module is
   the application's. */
#include "snapshot/model/location.h"

#include "base/mpi_family.h"

#include <fnmatch.h>
#include <string.h>

/* Each table holds patterns for a file's name, unless it says otherwise, and ends with null. */

static const char *const guard_names[] = { "libmpiguard*.so*", NULL };

/* clang-format off */
static const char *const mpi_names[] = {
    "libmpi.so*", "libmpi_mpifh*", "libmpi_usempi*", "libmpi_cxx*",
    "libmpi_ibm*", "libmpi_gtl*", "libmpi_ilp64*",
    "libmpich*", "libmpifort*", "libmpicxx*", "libmpl.so*", "libopen-pal*", "libopen-rte*",
    "libmca_common_*", "mca_*.so", "libpmi.so*", "libpmi2.so*", "libpmix.so*", "libuc[mpstc].so*",
    "libuc[mtc]_*.so*", "libfabric.so*", "lib*-fi.so*", "libpsm2.so*", "libpsm_infinipath*",
    "libibverbs*", "librdmacm*", "libmlx[45]*", "libhcoll*", "libhwloc*", "libevent[-_.]*",
    "libmpiP.so*", "libdarshan*", "libeztrace*", NULL
};

static const char *const runtime_names[] = {
    "libc.so*", "libc-2.*", "libm.so*", "libm-2.*", "libmvec*", "libpthread[-.]*", "libdl[-.]*",
    "librt[-.]*", "libnss_*", "libresolv[-.]*", "ld-linux*", "ld-2.*", "ld64.so*", "linux-vdso*",
    "\\[vdso\\]", "libgcc_s*", "libstdc++*", "libc++*", "libunwind*", "libatomic.so*",
    "libgfortran*", "libquadmath*", "libgomp*", "libomp.so*", "libiomp5*", "libifcore*",
    "libifport*", "libintlc*", "libimf.so*", "libirc.so*", "libsvml*", "libflang*", "libnvf.so*",
    "libnvc.so*", "libnvomp*", "lib[at]san.so*", "libubsan*", "libclang_rt*", "vgpreload_*",
    "libjemalloc*", "libtcmalloc*", "libtbb*", "libffi*", "libcuda.so*", "libcudart*",
    "libamdhip*", "libhsa-runtime*", NULL
};

static const char *const interpreter_names[] = {
    "python", "python[23]", "python[23].[0-9]*", "platform-python*", "libpython[23]*", "pypy*",
    "julia", "libjulia*", "R", "libR.so", "perl", "libperl*", "java", "libjvm.so", NULL
};

/* Wherever a site or a user has installed them. */
static const char *const library_names[] = {
    "libhdf5*", "libnetcdf*", "libpnetcdf*", "libadios*", "libcgns*", "libsion*", "libscalapack*",
    "libblacs*", "liblapack*", "libblas*", "libopenblas*", "libmkl_*", "libsci_*", "libfftw3*",
    "libelpa*", "libpetsc*", "libslepc*", "libHYPRE*", "lib[sdcz]mumps*", "libmumps_*",
    "libsuperlu*", "libparmetis*", "libptscotch*", "libparpack*", "libsundials*", "libtrilinos*",
    "libkokkos*", "libboost_*", "libcaf_*", "libnccl*", "librccl*", "libz.so*", NULL
};

/* Patterns for whole paths. */
static const char *const guard_paths[] = { "*/lib*/mpiguard/*.so", NULL };
static const char *const mpi_paths[] = { "*/mpi4py/*", NULL };
static const char *const runtime_paths[] = { "*/lib-dynload/*", NULL };
static const char *const package_paths[] = { "*/site-packages/*", "*/dist-packages/*", NULL };
static const char *const system_paths[] = {
    "/usr/lib/*", "/usr/lib64/*", "/lib/*", "/lib64/*", "/usr/bin/*", "/bin/*", "/usr/libexec/*",
    NULL
};
/* clang-format on */

static bool matches(const char *const *patterns, const char *text)
{
    for (; *patterns; patterns++)
        if (fnmatch(*patterns, text, 0) == 0)
            return true;
    return false;
}

/* A packaged application is often a small program and a large library, as lmp and liblammps. */
static bool is_packaged_application(const char *program)
{
    return program && matches(system_paths, program) &&
           !matches(interpreter_names, basename(program));
}

enum mg_owner mg_locations_module_owner(const char *module, const char *program)
{
    const char *name = basename(module);

    if (matches(guard_names, name) || matches(guard_paths, module))
        return MG_OWNER_GUARD;
    if (mg_mpi_family_of_library(name) || matches(mpi_names, name) || matches(mpi_paths, module))
        return MG_OWNER_MPI;
    if (matches(runtime_names, name) || matches(interpreter_names, name) ||
        matches(runtime_paths, module))
        return MG_OWNER_RUNTIME;
    if (!strstr(name, ".so"))
        return MG_OWNER_APPLICATION;
    if (matches(library_names, name) || matches(package_paths, module))
        return MG_OWNER_LIBRARY;
    if (matches(system_paths, module) && !is_packaged_application(program))
        return MG_OWNER_LIBRARY;
    return MG_OWNER_APPLICATION;
}
