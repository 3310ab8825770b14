/* The doctor's check that a launcher goes with a program's MPI. Offline. */
#include "cli/doctor/doctor.h"

#include <string.h>

enum { VERSION_LIMIT_S = 30 };

void mg_doctor_check_launcher_of(struct mg_doctor *doctor, const char *program,
                                 const struct mg_mpi_family *family)
{
    const char *command = doctor->launcher ? doctor->launcher : "mpirun";
    command += strspn(command, " \t");
    const char *launcher =
        mg_arena_printf(&doctor->arena, "%.*s", (int)strcspn(command, " \t"), command);
    const struct mg_mpi_family *own = mg_doctor_family(
        mg_doctor_capture(doctor, (const char *[]){ launcher, "--version", NULL }, VERSION_LIMIT_S),
        true);

    /* Any MPI may stand behind the standard ABI. */
    if (own && own != family && family->launcher_words[0])
        mg_doctor_say(doctor, doctor->launcher ? MG_DOCTOR_FAIL : MG_DOCTOR_WARN,
                      "start it with the launcher of its own MPI",
                      "%s uses %s, but %s is the launcher of %s, so each process would be "
                      "rank 0 of 1",
                      program, family->title, launcher, own->title);
}
