/* The doctor's last check: a real two-rank deadlock, which the guard must find. Offline. */
#include "archive/store.h"
#include "base/programs.h"
#include "cli/doctor/doctor.h"

#include <errno.h>
#include <ftw.h>
#include <jansson.h>
#include <libgen.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { VERSION_LIMIT_S = 30, JOB_LIMIT_S = 90 };

struct command {
    MG_LIST(const char *) words;
};

static void add_words(struct mg_arena *arena, struct command *command, const char *text)
{
    char *rest = mg_arena_printf(arena, "%s", text);
    for (const char *word; (word = strsep(&rest, " \t"));)
        if (*word)
            *MG_PUSH(arena, command->words) = word;
}

/* The library of the launcher's own installation comes first, and then the system's. */
static void add_libraries(struct mg_arena *arena, struct command *command, const char *launcher,
                          const struct mg_mpi_family *family)
{
    static const char *const folders[] = { "lib", "lib64", "lib/release" };
    char resolved[PATH_MAX];
    const char *path = mg_program_find(arena, launcher, ".");
    const char *prefix = path && realpath(path, resolved) ? dirname(dirname(resolved)) : NULL;
    for (size_t i = 0; prefix && i < MG_LENGTH(folders); i++) {
        for (const char *const *name = family->libraries; *name; name++) {
            const char *library = mg_arena_printf(arena, "%s/%s/%s", prefix, folders[i], *name);
            if (access(library, R_OK) == 0)
                *MG_PUSH(arena, command->words) = library;
        }
    }
    for (const char *const *name = family->libraries; *name; name++)
        *MG_PUSH(arena, command->words) = *name;
}

/* Inside an allocation the ranks may land on other hosts, so the shared folder is tried first. */
static const char *make_scratch(struct mg_doctor *doctor)
{
    const char *places[] = { *doctor->options.dir ? doctor->options.dir : ".", getenv("TMPDIR"),
                             "/tmp" };
    for (size_t i = 0; i < MG_LENGTH(places); i++) {
        if (!places[i])
            continue;
        char *path = mg_arena_printf(&doctor->arena, "%s/.mpiguard-doctor-XXXXXX", places[i]);
        if (mkdtemp(path))
            return path;
    }
    return NULL;
}

static int remove_entry(const char *path, const struct stat *file, int type, struct FTW *place)
{
    (void)file, (void)type, (void)place;
    remove(path);
    return 0;
}

/* Returns the summary of the report's first finding if that is a deadlock, and otherwise null. */
static const char *reported_deadlock(struct mg_arena *arena, const char *scratch)
{
    struct mg_store store = mg_store_offline(scratch);
    struct mg_names folders = { 0 };
    if (mg_store_list(&store, "", arena, &folders) != 0 || !folders.all.count)
        return NULL;
    json_t *report = json_load_file(
        mg_arena_printf(arena, "%s/%s/report.json", scratch, folders.all.items[0]), 0, NULL);

    const char *kind, *summary;
    bool is_deadlock =
        json_unpack(report, "{s:[{ss ss}]}", "findings", "kind", &kind, "summary", &summary) == 0 &&
        strcmp(kind, "deadlock") == 0;
    summary = is_deadlock ? mg_arena_printf(arena, "%s", summary) : NULL;
    json_decref(report);
    return summary;
}

static void judge(struct mg_doctor *doctor, const char *launcher, const char *output,
                  const char *summary)
{
    const char *started = strstr(output, MG_DOCTOR_RANK_STARTED);
    if (started && summary) {
        const char *version = started + strlen(MG_DOCTOR_RANK_STARTED);
        mg_doctor_pass(doctor, "%s started 2 ranks of %.*s", launcher, (int)strcspn(version, ",\n"),
                       version);
        mg_doctor_pass(doctor, "their deadlock was found: %s", summary);
        return;
    }
    if (started)
        mg_doctor_fail(doctor,
                       "mend what failed above; the job's output may also say what it lacked",
                       "%s started 2 ranks, but their deadlock was not reported", launcher);
    else
        mg_doctor_fail(doctor,
                       "check that it runs jobs here without mpiguard, or name another with "
                       "--launcher and --mpi-library",
                       "%s did not start a job of 2 ranks", launcher);
    mg_doctor_quote(output);
}

static void run_job(struct mg_doctor *doctor, const char *launcher, const struct command *job)
{
    struct mg_arena *arena = &doctor->arena;
    const char *scratch = make_scratch(doctor);
    if (!scratch) {
        mg_doctor_fail(doctor, "set MPIGUARD_DIR to a writable folder",
                       "there is nowhere to put the job's report: %s", strerror(errno));
        return;
    }
    struct command guarded = { 0 };
    *MG_PUSH(arena, guarded.words) = doctor->installation.command;
    add_words(arena, &guarded,
              "run --on-hang=abort-deadlock --timeout=20s --disable=0 --mem-limit=none --dir");
    *MG_PUSH(arena, guarded.words) = scratch;
    *MG_PUSH(arena, guarded.words) = "--";
    MG_EACH (word, job->words)
        *MG_PUSH(arena, guarded.words) = *word;
    *MG_PUSH(arena, guarded.words) = NULL;

    /* Ctrl-C ends the job at once, and the doctor when it has tidied up. */
    sigset_t interrupt, before;
    sigemptyset(&interrupt);
    sigaddset(&interrupt, SIGINT);
    sigprocmask(SIG_BLOCK, &interrupt, &before);
    const char *output = mg_doctor_capture(doctor, guarded.words.items, JOB_LIMIT_S);
    const char *summary = reported_deadlock(arena, scratch);
    nftw(scratch, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    sigprocmask(SIG_SETMASK, &before, NULL);
    judge(doctor, launcher, output, summary);
}

static void check_launcher(struct mg_doctor *doctor, const char *launcher, const char *mpi_library)
{
    struct mg_arena *arena = &doctor->arena;
    struct command job = { 0 };
    add_words(arena, &job, launcher);
    const char *program = job.words.count ? job.words.items[0] : launcher;

    const char *version = mpi_library;
    if (!mpi_library)
        version = mg_doctor_capture(doctor, (const char *[]){ program, "--version", NULL },
                                    VERSION_LIMIT_S);
    const struct mg_mpi_family *family = mg_doctor_family(version, !mpi_library);
    if (!family && !mpi_library) {
        mg_doctor_fail(doctor, "name its library with --mpi-library; 'ldd ./app' shows it",
                       "cannot tell which MPI %s starts", program);
        mg_doctor_quote(version);
        return;
    }
    if (family && !mg_doctor_require_back_end(doctor, family))
        return;

    add_words(arena, &job, "-n 2");
    *MG_PUSH(arena, job.words) = doctor->installation.command;
    *MG_PUSH(arena, job.words) = "doctor-rank";
    if (mpi_library)
        *MG_PUSH(arena, job.words) = mpi_library;
    else
        add_libraries(arena, &job, program, family);
    run_job(doctor, launcher, &job);
}

/* Lets Open MPI start the two ranks as root, or on a host with one core. */
static void relax_open_mpi(void)
{
    setenv("OMPI_ALLOW_RUN_AS_ROOT", "1", false);
    setenv("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1", false);
    setenv("OMPI_MCA_rmaps_base_oversubscribe", "1", false);
    setenv("PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe", false);
}

void mg_doctor_check_jobs(struct mg_doctor *doctor, const char *launcher, const char *mpi_library)
{
    /* Debian installs each MPI's launcher under a name of its own, and links mpirun to one. */
    static const char *const names[] = { "mpirun", "mpiexec", "mpirun.openmpi", "mpirun.mpich" };
    doctor->topic = "job";
    relax_open_mpi();
    if (launcher) {
        check_launcher(doctor, launcher, mpi_library);
        return;
    }

    char tried[MG_LENGTH(names)][PATH_MAX];
    size_t count = 0;
    for (size_t i = 0; i < MG_LENGTH(names) && !(mpi_library && count); i++) {
        const char *path = mg_program_find(&doctor->arena, names[i], ".");
        bool is_new = path && realpath(path, tried[count]);
        for (size_t j = 0; is_new && j < count; j++)
            is_new = strcmp(tried[j], tried[count]) != 0;
        if (is_new) {
            count++;
            check_launcher(doctor, names[i], mpi_library);
        }
    }
    if (count == 0)
        mg_doctor_fail(doctor, "load your MPI's module, or name the launcher with --launcher",
                       "there is no mpirun or mpiexec on PATH");
}
