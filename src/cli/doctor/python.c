/* The doctor's check of a Python script or interpreter. It asks the interpreter, and never runs the
   script. Offline. */
#include "base/python/command.h"
#include "base/python/layout.h"
#include "cli/doctor/doctor.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

enum { IMPORT_LIMIT_S = 60 };

#define BUILD "doctor-python: "
#define BINDING "doctor-mpi4py: "

/* The process's mappings show which MPI library mpi4py has loaded. */
static const char question[] =
    "import sys\n"
    "usual = sys.implementation.name == 'cpython' and not hasattr(sys, 'getobjects')\n"
    "print('" BUILD "' + sys.version.split()[0] + ('' if usual and 't' not in sys.abiflags\n"
    "      else ' (%s%s)' % (sys.implementation.cache_tag, sys.abiflags)), flush=True)\n"
    "import mpi4py\n"
    "mpi4py.rc.initialize = False\n"
    "from mpi4py import MPI\n"
    "print('" BINDING "' + mpi4py.__version__)\n"
    "print(*{line.split()[-1] for line in open('/proc/self/maps') if '/libmpi' in line})\n";

const char *mg_doctor_python_of(struct mg_arena *arena, const char *path)
{
    char line[256] = "";
    FILE *file = mg_python_is_command(path) ? NULL : fopen(path, "re");
    if (!file)
        return mg_python_is_command(path) ? path : NULL;
    bool has_command = fgets(line, sizeof line, file) && strncmp(line, "#!", 2) == 0;
    fclose(file);

    for (char *rest = line + 2, *word; has_command && (word = strsep(&rest, " \t\r\n"));)
        if (mg_python_is_command(word))
            return mg_arena_printf(arena, "%s", word);
    return fnmatch("*.py", path, 0) == 0 ? "python3" : NULL;
}

/* The rest of the line that starts with `label`, or null. */
static const char *answer(struct mg_arena *arena, const char *output, const char *label)
{
    const char *found = strstr(output, label);

    if (!found)
        return NULL;
    found += strlen(label);
    return mg_arena_printf(arena, "%.*s", (int)strcspn(found, "\n"), found);
}

static void check_binding(struct mg_doctor *doctor, const char *path, const char *python,
                          const char *output)
{
    const char *version = answer(&doctor->arena, output, BINDING);
    const struct mg_mpi_family *family = mg_doctor_family(output, false);

    if (!version) {
        mg_doctor_warn(doctor, "load the script's modules, or activate its environment",
                       "%s cannot import mpi4py's MPI", python);
        mg_doctor_quote(strchrnul(strstr(output, BUILD), '\n') + 1);
    } else if (!family) {
        mg_doctor_warn(doctor, "run it with MPIGUARD_VERBOSE=1, which says whether it is guarded",
                       "mpi4py %s uses no MPI that the doctor knows", version);
    } else if (mg_doctor_require_back_end(doctor, family)) {
        mg_doctor_pass(doctor, "%s can be guarded: its mpi4py %s uses %s", path, version,
                       family->title);
        mg_doctor_check_launcher_of(doctor, path, family);
    }
}

void mg_doctor_check_python(struct mg_doctor *doctor, const char *path, const char *python)
{
    const char *output =
        mg_doctor_capture(doctor, (const char *[]){ python, "-c", question, NULL }, IMPORT_LIMIT_S);
    const char *build = answer(&doctor->arena, output, BUILD);

    if (!build || !strchr(strstr(output, BUILD), '\n')) {
        mg_doctor_fail(doctor, "give the path of the interpreter that runs the script",
                       "%s does not run as Python 3", python);
        mg_doctor_quote(output);
        return;
    }
    check_binding(doctor, path, python, output);
    if (mg_python_minor(build) && !strchr(build, '('))
        mg_doctor_pass(doctor, "%s is Python %s, so reports will name its lines", python, build);
    else
        mg_doctor_warn(doctor, "use a release of CPython 3.8 to 3.14 that has the GIL",
                       "%s is Python %s, so reports will name no lines of Python for its calls",
                       python, build);
}
