/* The mpiguard command: finds the verb and runs it. The monitor starts here too. */
#include "base/message.h"
#include "base/text.h"
#include "cli/cli.h"
#include "monitor/monitor.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

struct verb {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *summary; /* null hides the verb: only mpiguard itself uses it */
};

static const struct verb verbs[] = {
    { "run", mg_cli_run, "start a job with every rank guarded" },
    { "report", mg_cli_report, "analyse what a job left, and print it as text, JSON or HTML" },
    { "list", mg_cli_list, "print a line for each stored report, and totals" },
    { "status", mg_cli_status, "show where each rank of a running job is now" },
    { "doctor", mg_cli_doctor, "check this machine, and prove the guard with a real job" },
    { "options", mg_cli_options, "list the variables with their defaults and current values" },
    { "doctor-rank", mg_cli_doctor_rank, NULL },
    { "steward", mg_steward_main, NULL },
};

static void print_help(FILE *out)
{
    fputs("Usage: mpiguard COMMAND [ARGUMENT...]\n\n"
          "Names the rank, the line and the cause when an MPI job hangs or dies.\n\n"
          "Commands:\n",
          out);
    for (size_t i = 0; i < MG_LENGTH(verbs); i++)
        if (verbs[i].summary)
            fprintf(out, "  %-9s %s\n", verbs[i].name, verbs[i].summary);
    fputs("\nOptions:\n"
          "  -h, --help     print this help; each command has its own\n"
          "  -V, --version  print the version\n\n"
          "Examples:\n"
          "  mpiguard run -- mpirun -n 4 ./app\n"
          "  mpiguard report mpiguard-81723\n",
          out);
}

static int refuse_verb(const char *typed)
{
    struct mg_spelling spelling = { .typed = mg_text_of(typed) };
    for (size_t i = 0; i < MG_LENGTH(verbs); i++)
        if (verbs[i].summary)
            mg_spelling_offer(&spelling, verbs[i].name);
    mg_spelling_offer(&spelling, "--help");
    mg_spelling_offer(&spelling, "--version");

    if (strchr(typed, '/') || mg_text_is_one_of(spelling.typed, "-- mpirun mpiexec srun"))
        return mg_cli_refuse("", "to start a job, write 'mpiguard run %s ...'", typed);
    if (spelling.is_close)
        return mg_cli_refuse("", "'%s' is not a command (did you mean '%s'?)", typed,
                             spelling.nearest);
    return mg_cli_refuse("", "'%s' is not a command", typed);
}

static int run_verb(int argc, char **argv)
{
    for (size_t i = 0; i < MG_LENGTH(verbs); i++)
        if (strcmp(argv[0], verbs[i].name) == 0)
            return verbs[i].run(argc, argv);
    return refuse_verb(argv[0]);
}

static int dispatch(int argc, char **argv)
{
    const char *criu_action = getenv("CRTOOLS_SCRIPT_ACTION");
    if (argc == 0 && criu_action)
        return mg_cli_criu_hook(criu_action);
    if (argc == 0) {
        print_help(stderr);
        return MG_EXIT_UNUSABLE;
    }
    struct mg_text first = mg_text_of(argv[0]);
    if (mg_text_is_one_of(first, "--version -V version")) {
        puts("mpiguard " MG_VERSION);
        return MG_EXIT_OK;
    }
    if (!mg_text_is_one_of(first, "--help -h help"))
        return run_verb(argc, argv);
    if (argc > 1)
        return run_verb(2, (char *[]){ argv[1], "--help", NULL });
    print_help(stdout);
    return MG_EXIT_OK;
}

int main(int argc, char **argv)
{
    int status = dispatch(argc > 0 ? argc - 1 : 0, argv + 1);
    if (status != MG_EXIT_UNUSABLE && (fflush(stdout) != 0 || ferror(stdout))) {
        mg_message("cannot write to standard output: %s", strerror(errno));
        return MG_EXIT_UNUSABLE;
    }
    return status;
}
