/* `mpiguard doctor`: its arguments, and how results are shown. Offline. */
#include "cli/doctor/doctor.h"

#include "base/text.h"
#include "cli/cli.h"

#include <string.h>

enum { TEXT_COLUMN = 21, MOST_QUOTED_LINES = 12 };

static const char help[] =
    "Usage: mpiguard doctor [OPTION...] [PROGRAM...]\n\n"
    "Checks the installation, /dev/shm, ptrace, the limits and the report folder,\n"
    "and whether each PROGRAM can be guarded. Then it runs a real two-rank deadlock\n"
    "under each mpirun on PATH. It needs no compiler.\n\n"
    "Options:\n"
    "  --launcher COMMAND  start the job with this; '-n 2' is added\n"
    "  --mpi-library FILE  the MPI library that goes with the launcher\n"
    "  --no-job            start no job, as on a login host that allows none\n"
    "  -h, --help          print this help\n\n"
    "The exit status is 1 if a check failed, 2 on a mistake in the options or\n"
    "variables, and otherwise 0.\n\n"
    "Examples:\n"
    "  mpiguard doctor ./app\n"
    "  mpiguard doctor solver.py\n"
    "  mpiguard doctor --launcher 'srun --mpi=pmix' --mpi-library libmpi.so.40\n";

/* Paths and other programs' output may hold anything. */
static void print_line(const char *text, const char *end)
{
    while (text < end) {
        size_t bytes = mg_text_printable_bytes(text);
        fwrite(bytes ? text : " ", 1, bytes ? bytes : 1, stdout);
        text += bytes ? bytes : 1;
    }
    putchar('\n');
}

void mg_doctor_say(struct mg_doctor *doctor, enum mg_doctor_grade grade, const char *remedy,
                   const char *format, ...)
{
    static const char *const words[] = { "ok", "warn", "FAIL" };
    static const char *const colours[] = { "\033[32m", "\033[33m", "\033[1;31m" };
    bool colour = mg_cli_wants_colour(stdout);
    printf("%s%-4s%s  %-14s ", colour ? colours[grade] : "", words[grade], colour ? "\033[0m" : "",
           doctor->topic);
    va_list values;
    va_start(values, format);
    const char *text = mg_arena_vprintf(&doctor->arena, format, values);
    va_end(values);
    print_line(text, text + strlen(text));
    if (remedy)
        printf("%*sremedy: %s\n", TEXT_COLUMN, "", remedy);
    doctor->counts[grade]++;
}

void mg_doctor_quote(const char *output)
{
    const char *start = output + strlen(output);
    for (int newlines = 0; start > output; start--)
        if (start[-1] == '\n' && ++newlines > MOST_QUOTED_LINES)
            break;
    while (*start) {
        const char *end = strchrnul(start, '\n');
        printf("%*s| ", TEXT_COLUMN, "");
        print_line(start, end);
        start = *end ? end + 1 : end;
    }
}

static int conclude(const struct mg_doctor *doctor)
{
    unsigned failures = doctor->counts[MG_DOCTOR_FAIL], warnings = doctor->counts[MG_DOCTOR_WARN];
    if (failures)
        printf("\n%u check%s failed.\n", failures, failures == 1 ? "" : "s");
    else if (warnings)
        printf("\nNo check failed; %u gave a warning.\n", warnings);
    else
        printf("\nAll checks passed.\n");
    return failures ? MG_EXIT_FOUND : MG_EXIT_OK;
}

int mg_cli_doctor(int argc, char **argv)
{
    static const struct option flags[] = {
        { "launcher", required_argument, NULL, 'l' },
        { "mpi-library", required_argument, NULL, 'm' },
        { "no-job", no_argument, NULL, 'n' },
        { "help", no_argument, NULL, 'h' },
        { 0 },
    };
    const char *launcher = NULL, *mpi_library = NULL;
    bool wants_job = true;
    for (int flag; (flag = mg_cli_next_flag(argc, argv, "h", flags)) != -1;) {
        switch (flag) {
        case 'l':
            launcher = optarg;
            break;
        case 'm':
            mpi_library = optarg;
            break;
        case 'n':
            wants_job = false;
            break;
        case 'h':
            fputs(help, stdout);
            return MG_EXIT_OK;
        default:
            return MG_EXIT_UNUSABLE;
        }
    }
    if (launcher && mg_text_trim(mg_text_of(launcher)).length == 0)
        return mg_cli_refuse("doctor", "--launcher needs a command");

    struct mg_doctor doctor = { .launcher = launcher };
    if (!mg_cli_read_options(&doctor.options))
        return MG_EXIT_UNUSABLE;
    doctor.installation = mg_installation_find(&doctor.arena);
    setvbuf(stdout, NULL, _IOLBF, 0);

    bool is_installed = mg_doctor_check_installation(&doctor);
    mg_doctor_check_host(&doctor);
    for (int i = optind; i < argc; i++)
        mg_doctor_check_program(&doctor, argv[i]);
    if (wants_job && is_installed)
        mg_doctor_check_jobs(&doctor, launcher, mpi_library);
    mg_arena_free(&doctor.arena);
    return conclude(&doctor);
}
