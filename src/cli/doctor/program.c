/* The doctor's check of a program: can it be guarded, and will reports name its lines? Offline. */
#include "cli/doctor/doctor.h"

#include "base/programs.h"

#include <elfutils/libdwfl.h>
#include <errno.h>
#include <gelf.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { LDD_LIMIT_S = 30 };

struct traits {
    bool is_elf, is_dynamic, contains_mpi, has_lines, has_symbols;
};

static bool is_dynamic(Elf *elf)
{
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(elf, i, &segment); i++)
        if (segment.p_type == PT_INTERP)
            return true;
    return false;
}

/* A program may define MPI_Init as a profiling wrapper, but only an MPI defines PMPI_Init. */
static void read_symbols(Dwfl_Module *module, struct traits *traits)
{
    for (int i = 0, count = dwfl_module_getsymtab(module); i < count; i++) {
        GElf_Sym symbol;
        GElf_Word section;
        const char *name = dwfl_module_getsym(module, i, &symbol, &section);
        if (!name || section == SHN_UNDEF)
            continue;
        traits->contains_mpi |= strcmp(name, "PMPI_Init") == 0;
        traits->has_symbols |= strcmp(name, "main") == 0;
    }
}

static struct traits read_traits(const char *path)
{
    static const Dwfl_Callbacks callbacks = {
        .find_debuginfo = dwfl_standard_find_debuginfo,
        .section_address = dwfl_offline_section_address,
    };
    unsetenv("DEBUGINFOD_URLS"); /* or elfutils would ask the network */

    struct traits traits = { 0 };
    Dwarf_Addr bias;
    Dwfl *session = dwfl_begin(&callbacks);
    Dwfl_Module *module = session ? dwfl_report_elf(session, "", path, -1, 0, false) : NULL;
    Elf *elf = module ? dwfl_module_getelf(module, &bias) : NULL;
    if (elf) {
        dwfl_report_end(session, NULL, NULL);
        traits.is_elf = true;
        traits.is_dynamic = is_dynamic(elf);
        traits.has_lines = dwfl_module_getdwarf(module, &bias) != NULL;
        read_symbols(module, &traits);
    }
    dwfl_end(session);
    return traits;
}

/* ldd also finds an MPI that only one of the program's libraries needs. */
static void check_mpi(struct mg_doctor *doctor, const char *path)
{
    const char *libraries =
        mg_doctor_capture(doctor, (const char *[]){ "ldd", "--", path, NULL }, LDD_LIMIT_S);
    const struct mg_mpi_family *family = mg_doctor_family(libraries, false);
    const char *absent = strstr(libraries, " => not found");
    if (absent) {
        const char *name = absent;
        while (name > libraries && name[-1] > ' ')
            name--;
        mg_doctor_fail(doctor, "load the program's modules, or set LD_LIBRARY_PATH",
                       "%s needs %.*s, which is not found", path, (int)(absent - name), name);
    } else if (!family) {
        mg_doctor_warn(doctor, "run it with MPIGUARD_VERBOSE=1, which says whether it is guarded",
                       "%s links to no MPI that the doctor knows; it may load one later", path);
    } else if (mg_doctor_require_back_end(doctor, family)) {
        mg_doctor_pass(doctor, "%s can be guarded: it uses %s", path, family->title);
        mg_doctor_check_launcher_of(doctor, path, family);
    }
}

static void check_lines(struct mg_doctor *doctor, const char *path, const struct traits *traits)
{
    if (traits->has_lines)
        mg_doctor_pass(doctor, "%s has debug information, so reports will name its lines", path);
    else
        mg_doctor_warn(doctor,
                       "compile with -g, which costs no speed, or give 'mpiguard report "
                       "--debug-dir' the debug files",
                       "%s has no debug information, so reports will name %s, not lines", path,
                       traits->has_symbols ? "functions" : "addresses");
}

static bool changes_identity(const struct stat *file)
{
    return ((file->st_mode & S_ISUID) && file->st_uid != getuid()) ||
           ((file->st_mode & S_ISGID) && file->st_gid != getgid());
}

void mg_doctor_check_program(struct mg_doctor *doctor, const char *program)
{
    const char *path = program;
    if (!strchr(program, '/') && access(program, F_OK) != 0)
        path = mg_program_find(&doctor->arena, program, ".");

    struct stat file;
    doctor->topic = "program";
    int error = !path ? ENOENT : stat(path, &file) != 0 || access(path, R_OK) != 0 ? errno : 0;
    if (!path || error || !S_ISREG(file.st_mode)) {
        mg_doctor_fail(doctor, "give the path of the executable", "cannot read %s: %s", program,
                       error ? strerror(error) : "not a file");
        return;
    }

    struct traits traits = read_traits(path);
    const char *python = mg_doctor_python_of(&doctor->arena, path);
    if (python) {
        mg_doctor_check_python(doctor, path, python);
    } else if (!traits.is_elf) {
        mg_doctor_warn(doctor, "if it is a script, check the executable that it starts",
                       "%s is not a compiled program", path);
    } else if (!traits.is_dynamic || traits.contains_mpi) {
        mg_doctor_fail(doctor, "link it with the shared MPI library",
                       "%s cannot be guarded: %s is statically linked", path,
                       traits.is_dynamic ? "its MPI" : "it");
    } else if (changes_identity(&file)) {
        mg_doctor_fail(doctor, "run a copy without the set-id bits",
                       "%s cannot be guarded: a set-id program ignores LD_PRELOAD", path);
    } else {
        check_mpi(doctor, path);
        check_lines(doctor, path, &traits);
    }
}
