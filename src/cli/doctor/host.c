/* The doctor's checks of this host. Each tries the real operation where it can. Offline. */
#include "base/units.h"
#include "cli/doctor/doctor.h"
#include "monitor/dump_plan.h"
#include "record/layout.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <sys/wait.h>
#include <unistd.h>

#define SHM "/dev/shm"
#define CRIU_SETTINGS "/etc/criu/default.conf"

/* Returns 0, or the error that a file of this size meets in `dir`. */
static int try_file(struct mg_arena *arena, const char *dir, size_t bytes)
{
    char *path = mg_arena_printf(arena, "%s/.mpiguard-doctor-XXXXXX", dir);
    int file = mkostemp(path, O_CLOEXEC);
    if (file < 0)
        return errno;
    unlink(path);
    sighandler_t before = signal(SIGXFSZ, SIG_IGN);
    int error = posix_fallocate(file, 0, (off_t)bytes);
    signal(SIGXFSZ, before);
    close(file);
    return error;
}

static void check_shared_memory(struct mg_doctor *doctor)
{
    const size_t record_bytes = sizeof(struct mg_record);
    const char *record_size = mg_units_bytes(&doctor->arena, record_bytes);
    doctor->topic = SHM;
    int error = try_file(&doctor->arena, SHM, record_bytes);
    if (error) {
        mg_doctor_fail(doctor,
                       error == EFBIG ? "raise ulimit -f"
                                      : "mount a writable tmpfs there, or free some of it; in "
                                        "a container, raise --shm-size",
                       "cannot hold a rank's record of %s: %s", record_size, strerror(error));
        return;
    }
    struct statvfs space;
    if (statvfs(SHM, &space) != 0 || space.f_blocks == 0) {
        mg_doctor_pass(doctor, "takes a rank's record of %s", record_size);
        return;
    }
    unsigned long records = space.f_bavail * space.f_frsize / record_bytes;
    long cores = sysconf(_SC_NPROCESSORS_ONLN);
    if ((long)records < cores)
        mg_doctor_warn(doctor, "enlarge it, or free some of it",
                       "has room for the records of %lu ranks, on a host with %ld cores", records,
                       cores);
    else
        mg_doctor_pass(doctor, "has room for %lu ranks, at %s each", records, record_size);
}

/* As in a job, the tracer is not an ancestor of the traced process, which allows it by prctl. */
static int try_ptrace(void)
{
    pid_t traced = getpid();
    prctl(PR_SET_PTRACER, traced);
    pid_t tracer = fork();
    if (tracer == 0)
        _exit(ptrace(PTRACE_SEIZE, traced, NULL, NULL) == 0 ? 0 : errno);

    int status = 0, error = 0;
    if (tracer < 0 || waitpid(tracer, &status, 0) < 0)
        error = errno;
    else
        error = WIFEXITED(status) ? WEXITSTATUS(status) : EPERM;
    prctl(PR_SET_PTRACER, 0);
    return error;
}

static void check_ptrace(struct mg_doctor *doctor)
{
    doctor->topic = "ptrace";
    int error = try_ptrace();
    if (error)
        mg_doctor_warn(doctor,
                       "set the sysctl kernel.yama.ptrace_scope to 0 or 1; in a container, "
                       "add the capability SYS_PTRACE",
                       "is denied (%s): reports will have call sites, but few whole stacks",
                       strerror(error));
    else
        mg_doctor_pass(doctor, "is allowed, so reports will have whole stacks");
}

static void check_limits(struct mg_doctor *doctor)
{
    /* Rough minimums, below which a launcher, its ranks or a monitor may run short. */
    static const struct {
        int resource;
        char flag;
        rlim_t unit, floor;
        const char *risk;
    } limits[] = {
        { RLIMIT_AS, 'v', 1024, 262144, "MPI or the monitor may run out of address space" },
        { RLIMIT_DATA, 'd', 1024, 131072, "MPI or the monitor may run out of heap" },
        { RLIMIT_NOFILE, 'n', 1, 256, "the monitor may be unable to open every rank's files" },
        { RLIMIT_NPROC, 'u', 1, 64, "the monitor may be unable to start" },
        { RLIMIT_FSIZE, 'f', 1024, 16384, "a large report may not be written" },
    };
    const char *settings = "";
    bool all_suffice = true;
    doctor->topic = "limits";
    for (size_t i = 0; i < MG_LENGTH(limits); i++) {
        struct rlimit limit;
        if (getrlimit(limits[i].resource, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY)
            continue;
        unsigned long long value = limit.rlim_cur / limits[i].unit, floor = limits[i].floor;
        settings = mg_arena_printf(&doctor->arena, "%s -%c %llu", settings, limits[i].flag, value);
        if (value >= floor)
            continue;
        all_suffice = false;
        mg_doctor_warn(doctor,
                       mg_arena_printf(&doctor->arena, "raise ulimit -%c to %llu or more",
                                       limits[i].flag, floor),
                       "ulimit -%c is %llu: %s", limits[i].flag, value, limits[i].risk);
    }
    if (all_suffice)
        mg_doctor_pass(doctor, "leave room (ulimit%s)", *settings ? settings : " sets none");
}

static void check_report_folder(struct mg_doctor *doctor)
{
    char resolved[PATH_MAX];
    const char *dir = *doctor->options.dir ? doctor->options.dir : ".";
    if (realpath(dir, resolved))
        dir = resolved;
    doctor->topic = "report folder";

    /* A monitor makes the folder when it needs it, so a missing one is judged by its parent. */
    char *existing = mg_arena_printf(&doctor->arena, "%s", dir);
    while (access(existing, F_OK) != 0 && errno == ENOENT && strcmp(existing, ".") != 0)
        existing = dirname(existing);
    int error = try_file(&doctor->arena, existing, 1);
    if (error)
        mg_doctor_fail(doctor, "set MPIGUARD_DIR to a writable folder that all hosts share",
                       "cannot write in %s: %s", dir, strerror(error));
    else
        mg_doctor_pass(doctor, "%s is writable; a job's hosts must all share it", dir);
}

static bool names_action_script(const char *path)
{
    FILE *file = path ? fopen(path, "re") : NULL;
    char *line = NULL;
    bool found = false;
    for (size_t room = 0; file && !found && getline(&line, &room, file) > 0;) {
        line[strcspn(line, "#")] = '\0';
        found = strstr(line, "action-script") && strstr(line, "mpiguard");
    }
    free(line);
    if (file)
        fclose(file);
    return found;
}

static void check_criu(struct mg_doctor *doctor)
{
    if (!mg_dump_plan_sees_criu())
        return;
    doctor->topic = "CRIU";
    if (names_action_script(CRIU_SETTINGS) || names_action_script(getenv("CRIU_CONFIG_FILE")))
        mg_doctor_pass(doctor, "runs mpiguard before each dump");
    else
        mg_doctor_warn(doctor, "add 'action-script' and the path of this command to " CRIU_SETTINGS,
                       "is installed, and a dump with --freeze-cgroup would fail");
}

void mg_doctor_check_host(struct mg_doctor *doctor)
{
    check_shared_memory(doctor);
    check_ptrace(doctor);
    check_limits(doctor);
    check_report_folder(doctor);
    check_criu(doctor);
}
