/* The doctor's view of the installation, and of the MPI libraries that it serves. Offline. */
#include "cli/doctor/doctor.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

const struct mg_mpi_family *mg_doctor_family(const char *text, bool of_launcher)
{
    enum mg_family family =
        of_launcher ? mg_mpi_family_of_launcher(text) : mg_mpi_family_of_library(text);

    return family ? &mg_mpi_families[family] : NULL;
}

static bool has_back_end(struct mg_doctor *doctor, const struct mg_mpi_family *family)
{
    return access(mg_arena_printf(&doctor->arena, "%s/mpiguard/backend-%s.so",
                                  doctor->installation.library_dir, family->back_end),
                  R_OK) == 0;
}

bool mg_doctor_require_back_end(struct mg_doctor *doctor, const struct mg_mpi_family *family)
{
    if (has_back_end(doctor, family))
        return true;
    mg_doctor_fail(doctor, "build mpiguard again with that MPI's mpicc on PATH",
                   "there is no back end for %s, so its jobs run unguarded", family->title);
    return false;
}

static bool check_back_ends(struct mg_doctor *doctor)
{
    doctor->topic = "back ends";
    const char *titles = "";
    for (size_t i = MG_FAMILY_UNKNOWN + 1; i < MG_FAMILIES; i++)
        if (has_back_end(doctor, &mg_mpi_families[i]))
            titles = mg_arena_printf(&doctor->arena, "%s%s%s", titles, *titles ? ", " : "",
                                     mg_mpi_families[i].title);
    if (*titles)
        mg_doctor_pass(doctor, "%s", titles);
    else
        mg_doctor_fail(doctor, "install an MPI with its headers, and build mpiguard again",
                       "there is none in %s/mpiguard", doctor->installation.library_dir);
    return *titles != '\0';
}

bool mg_doctor_check_installation(struct mg_doctor *doctor)
{
    const char *library = doctor->installation.library;
    doctor->topic = "library";
    if (access(library, R_OK) != 0) {
        mg_doctor_fail(doctor,
                       "keep bin/ and lib/ side by side; link to the command, do not copy it",
                       "cannot read %s: %s", library, strerror(errno));
        return false;
    }
    if (strpbrk(library, " :"))
        mg_doctor_warn(doctor, "move mpiguard to a path without spaces or colons",
                       "LD_PRELOAD cannot hold the path %s", library);
    else
        mg_doctor_pass(doctor, "%s (version " MG_VERSION ")", library);

    if (doctor->options.disable)
        mg_doctor_warn(doctor, "unset MPIGUARD_DISABLE",
                       "MPIGUARD_DISABLE is set, so your jobs run unguarded");
    return check_back_ends(doctor);
}
