/* What the verbs share: flags, refusals, colour. Offline. */
#include "cli/cli.h"

#include "base/message.h"
#include "base/text.h"
#include "record/usage_rules.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

int mg_cli_refuse(const char *verb, const char *format, ...)
{
    char reason[1024];
    va_list values;
    va_start(values, format);
    vsnprintf(reason, sizeof reason, format, values);
    va_end(values);
    mg_message("%s", reason);
    mg_message("see 'mpiguard %s%s--help'", verb, *verb ? " " : "");
    return MG_EXIT_UNUSABLE;
}

static void explain_bad_flag(const char *verb, const char *argument, const struct option *flags)
{
    if (strncmp(argument, "--", 2) != 0) {
        mg_cli_refuse(verb, "%s has no option -%c", verb, optopt);
        return;
    }
    struct mg_spelling spelling = { .typed = { argument + 2, strcspn(argument + 2, "=") } };
    const char *completions[2] = { NULL, NULL };
    for (; flags->name; flags++) {
        mg_spelling_offer(&spelling, flags->name);
        if (strncmp(flags->name, spelling.typed.start, spelling.typed.length) == 0)
            completions[completions[0] != NULL] = flags->name;
    }

    int length = (int)spelling.typed.length + 2;
    if (optopt) /* getopt knows the flag */
        mg_cli_refuse(verb, "%.*s takes no value", length, argument);
    else if (completions[1])
        mg_cli_refuse(verb, "%.*s could mean --%s or --%s", length, argument, completions[0],
                      completions[1]);
    else if (spelling.is_close)
        mg_cli_refuse(verb, "%s has no option %.*s (did you mean --%s?)", verb, length, argument,
                      spelling.nearest);
    else
        mg_cli_refuse(verb, "%s has no option %.*s", verb, length, argument);
}

int mg_cli_next_flag(int argc, char **argv, const char *letters, const struct option *flags)
{
    /* The colon keeps getopt quiet, and has it tell a missing value from an unknown flag. */
    char quiet_letters[64];
    bool in_order = letters[0] == '+';
    snprintf(quiet_letters, sizeof quiet_letters, "%s:%s", in_order ? "+" : "", letters + in_order);

    int before = optind, flag = getopt_long(argc, argv, quiet_letters, flags, NULL);
    if (flag == ':')
        mg_cli_refuse(argv[0], "%s needs a value", argv[optind - 1]);
    else if (flag == '?') /* optind stays put inside a cluster such as -np */
        explain_bad_flag(argv[0], optind == before ? "-" : argv[optind - 1], flags);
    return flag == ':' ? '?' : flag;
}

static void print_complaint(const char *sentence, void *context)
{
    (void)context;
    mg_message("%s", sentence);
}

bool mg_cli_read_options(struct mg_options *options)
{
    int mistakes = mg_options_parse(options, environ, print_complaint, NULL);

    return mistakes + mg_usage_check_rules(options->suppress, print_complaint, NULL) == 0;
}

bool mg_cli_is_directory(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

bool mg_cli_wants_colour(FILE *out)
{
    const char *no_colour = getenv("NO_COLOR"), *terminal = getenv("TERM");
    return isatty(fileno(out)) && !(no_colour && *no_colour) &&
           !(terminal && strcmp(terminal, "dumb") == 0);
}
