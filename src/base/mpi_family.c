/* The MPI libraries that mpiguard knows, by the names of their files. Any context. */
#include "base/mpi_family.h"

#include <stdbool.h>
#include <string.h>

/* The standard ABI is first, since another family's libraries may stand behind it. */
const struct mg_mpi_family mg_mpi_families[MG_FAMILIES] = {
    [MG_FAMILY_STANDARD] = {
        .title = "the MPI standard ABI",
        .back_end = "abi",
        .prefixes = { "libmpi_abi.so" },
        .libraries = { "libmpi_abi.so" },
    },
    [MG_FAMILY_OPEN_MPI] = {
        .title = "Open MPI",
        .back_end = "openmpi",
        /* From version 6 on, libmpi has only the MPI functions, and libopen_mpi the rest. */
        .prefixes = { "libmpi.so.40", "libopen_mpi.so" },
        .libraries = { "libmpi.so.40", "libmpi.so" },
        .launcher_words = { "Open MPI", "OpenRTE", "open-mpi" },
    },
    [MG_FAMILY_MPICH] = {
        .title = "the MPICH family",
        .back_end = "mpich",
        /* Cray MPICH has a library for each compiler. */
        .prefixes = { "libmpi.so.12", "libmpich.so.12", "libmpi.so.0", "libmpi_cray", "libmpi_gnu",
                      "libmpi_intel", "libmpi_amd", "libmpi_aocc", "libmpi_nvidia" },
        .libraries = { "libmpi.so.12", "libmpich.so.12", "libmpi.so.0" },
        .launcher_words = { "HYDRA", "Intel(R) MPI" },
    },
};

static bool names_any(const char *text, const char *const *words)
{
    for (; *words; words++)
        if (strstr(text, *words))
            return true;
    return false;
}

enum mg_family mg_mpi_family_of_library(const char *text)
{
    /* Every prefix has these letters, and few of a program's libraries do. */
    if (!strstr(text, "mpi"))
        return MG_FAMILY_UNKNOWN;
    for (enum mg_family family = 0; family < MG_FAMILIES; family++)
        if (names_any(text, mg_mpi_families[family].prefixes))
            return family;
    return MG_FAMILY_UNKNOWN;
}

enum mg_family mg_mpi_family_of_launcher(const char *version_text)
{
    for (enum mg_family family = 0; family < MG_FAMILIES; family++)
        if (names_any(version_text, mg_mpi_families[family].launcher_words))
            return family;
    return MG_FAMILY_UNKNOWN;
}
