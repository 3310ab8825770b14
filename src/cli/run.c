/* `mpiguard run`: starts a launcher with the library preloaded and the flags turned into variables.
   Offline. The library, loaded into the launcher, passes them on to the other hosts. */
#include "archive/outcome.h"
#include "base/message.h"
#include "cli/cli.h"
#include "cli/installation.h"
#include "cli/supervise.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The flag for row i of the option table has the code FIRST_OPTION + i. */
enum { FIRST_OPTION = 256, KEEP_GOING = -1 };

static void print_flag(const struct mg_option *option)
{
    static const char *const placeholders[] = {
        [MG_OPTION_DURATION] = " TIME",   [MG_OPTION_SIZE] = " SIZE", [MG_OPTION_CHOICE] = " ",
        [MG_OPTION_BOOLEAN] = "",         [MG_OPTION_PATH] = " DIR",  [MG_OPTION_TEXT] = " LIST",
        [MG_OPTION_PROGRAM] = " PROGRAM",
    };
    printf("  --%s%s", option->flag, placeholders[option->type]);
    for (size_t i = 0; option->type == MG_OPTION_CHOICE && option->values[i]; i++)
        printf("%s%s", i ? "|" : "", option->values[i]);
    printf("\n        %s", option->summary);
    if (option->type != MG_OPTION_BOOLEAN)
        printf(" (default: %s)", option->default_text);
    putchar('\n');
}

static int print_help(void)
{
    fputs("Usage: mpiguard run [OPTION...] [--] COMMAND [ARGUMENT...]\n\n"
          "Starts a job with every rank on every host guarded. COMMAND is a launcher\n"
          "(mpirun, mpiexec, srun), a script that starts jobs, or a program of one rank.\n\n"
          "Options:\n",
          stdout);
    for (size_t i = 0; i < MG_OPTION_COUNT; i++)
        print_flag(&mg_option_table[i]);
    fputs("  -h, --help\n        print this help\n\n"
          "Each option overrides its variable: --on-hang is MPIGUARD_ON_HANG.\n\n"
          "Signals go on to COMMAND, and the exit status is COMMAND's. If that is 0 but\n"
          "a job had an unresolved error, it is 1. A mistake in the options or variables\n"
          "gives 2.\n\n"
          "Examples:\n"
          "  mpiguard run -- mpirun -n 4 ./app\n"
          "  mpiguard run --timeout 90s --on-hang abort -- srun ./app\n"
          "  mpiguard run --check strict -- ctest\n",
          stdout);
    return MG_EXIT_OK;
}

/* The sentence opens with the variable's name, but the user typed the flag. */
static void complain_of_flag(const char *sentence, void *context)
{
    const struct mg_option *option = context;
    mg_cli_refuse("run", "--%s%s", option->flag, sentence + strlen(option->variable));
}

static bool apply_flag(struct mg_arena *arena, const struct mg_option *option, const char *value)
{
    if (strncmp(value, "--", 2) == 0) {
        mg_cli_refuse("run", "--%s needs a value", option->flag);
        return false;
    }
    struct mg_options trial;
    char *environment[] = { mg_arena_printf(arena, "%s=%s", option->variable, value), NULL };
    return mg_options_parse(&trial, environment, complain_of_flag, (void *)option) == 0 &&
           setenv(option->variable, value, true) == 0;
}

/* Returns KEEP_GOING, with `optind` at the command, or the exit status. */
static int apply_flags(struct mg_arena *arena, int argc, char **argv)
{
    struct option flags[MG_OPTION_COUNT + 2] = { { "help", no_argument, NULL, 'h' } };
    for (int i = 0; i < MG_OPTION_COUNT; i++) {
        bool is_switch = mg_option_table[i].type == MG_OPTION_BOOLEAN;
        flags[i + 1] = (struct option){ mg_option_table[i].flag,
                                        is_switch ? optional_argument : required_argument, NULL,
                                        FIRST_OPTION + i };
    }
    for (int flag; (flag = mg_cli_next_flag(argc, argv, "+h", flags)) != -1;) {
        if (flag == 'h')
            return print_help();
        if (flag < FIRST_OPTION ||
            !apply_flag(arena, &mg_option_table[flag - FIRST_OPTION], optarg ? optarg : "1"))
            return MG_EXIT_UNUSABLE;
    }
    if (optind == argc)
        return mg_cli_refuse("run",
                             "run needs a command, as in 'mpiguard run -- mpirun -n 4 ./app'");
    return KEEP_GOING;
}

/* Ranks may start in another directory, or on a host where "~" is another. */
static void anchor_report_dir(struct mg_arena *arena, const char **dir)
{
    char here[PATH_MAX];
    if (**dir == '\0')
        return;
    if (**dir != '/' && getcwd(here, sizeof here))
        *dir = mg_arena_printf(arena, "%s/%s", here, *dir);
    setenv("MPIGUARD_DIR", *dir, true);
}

/* Ours goes ahead of the user's other libraries, so that it sees the calls to another allocator or
   MPI tool, but after a sanitizer's runtime, which refuses to be second. */
static const char *preload_list(struct mg_arena *arena, const char *library, const char *existing)
{
    const char *before = "", *after = "";
    char *rest = mg_arena_printf(arena, "%s", existing ? existing : "");
    for (const char *entry; (entry = strsep(&rest, " :"));) {
        const char *name = basename(entry);
        if (strstr(name, "san.so") || strstr(name, "libclang_rt."))
            before = mg_arena_printf(arena, "%s%s:", before, entry);
        else if (*name && strcmp(name, "libmpiguard.so") != 0)
            after = mg_arena_printf(arena, "%s:%s", after, entry);
    }
    return mg_arena_printf(arena, "%s%s%s", before, library, after);
}

static bool set_preload(struct mg_arena *arena)
{
    struct mg_installation installation = mg_installation_find(arena);
    const char *library = installation.library;
    if (access(library, R_OK) != 0) {
        mg_message("cannot read %s: %s; the command needs its library at ../lib", library,
                   strerror(errno));
        return false;
    }
    if (strchr(library, ':')) {
        mg_message("cannot preload %s: the dynamic linker splits paths at ':'; move mpiguard",
                   library);
        return false;
    }

    /* The dynamic linker splits LD_PRELOAD at spaces too, but not its search path. */
    if (strchr(library, ' ')) {
        const char *search = getenv("LD_LIBRARY_PATH");
        bool has_search = search && *search;
        setenv("LD_LIBRARY_PATH",
               mg_arena_printf(arena, "%s%s%s", installation.library_dir, has_search ? ":" : "",
                               has_search ? search : ""),
               true);
        library = basename(library);
    }
    return setenv("LD_PRELOAD", preload_list(arena, library, getenv("LD_PRELOAD")), true) == 0;
}

static int run(struct mg_arena *arena, int argc, char **argv)
{
    int status = apply_flags(arena, argc, argv);
    if (status != KEEP_GOING)
        return status;
    struct mg_options options;
    if (!mg_cli_read_options(&options) || !set_preload(arena))
        return MG_EXIT_UNUSABLE;
    const char *dir = options.dir;
    anchor_report_dir(arena, &dir);

    mg_outcome_expect(dir);
    int wait_status = mg_supervise_run(argv + optind);
    struct mg_failed_jobs failed = mg_outcome_collect(arena);
    if (failed.lines.count && wait_status == 0) {
        MG_EACH (line, failed.lines) {
            int id_length = (int)strcspn(*line, " ");
            mg_message("job %.*s had an error: see%s", id_length, *line, *line + id_length);
        }
        mg_message("%s exited with 0, but an error was found: exiting with 1", argv[optind]);
        return MG_EXIT_FOUND;
    }
    return mg_supervise_pass_status(wait_status);
}

int mg_cli_run(int argc, char **argv)
{
    struct mg_arena arena = { 0 };
    int status = run(&arena, argc, argv);
    mg_arena_free(&arena);
    return status;
}
