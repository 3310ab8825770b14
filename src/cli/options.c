/* `mpiguard options`: the option table beside the values now in force. Offline. */
#include "base/text.h"
#include "cli/cli.h"

#include <jansson.h>
#include <stdlib.h>

static const char help[] =
    "Usage: mpiguard options [--json]\n\n"
    "Lists the variables with their defaults and current values. A star marks those\n"
    "that are set. A bad value or an unknown MPIGUARD_ name is explained, and gives\n"
    "exit status 2.\n\n"
    "Options:\n"
    "  --json      print the list as JSON, with each variable's full description\n"
    "  -h, --help  print this help\n";

static bool is_set(const struct mg_option *option)
{
    const char *value = getenv(option->variable);
    return value && mg_text_trim(mg_text_of(value)).length;
}

/* A path may hold any bytes, but a terminal and JSON may not. */
static const char *printable_value(const struct mg_options *options, const struct mg_option *option,
                                   char text[MG_OPTION_TEXT_BYTES])
{
    mg_options_format(options, option, text, MG_OPTION_TEXT_BYTES);
    for (char *at = text; *at;) {
        size_t bytes = mg_text_printable_bytes(at);
        if (bytes)
            at += bytes;
        else
            *at++ = '?';
    }
    return text;
}

static void print_text(const struct mg_options *options)
{
    static const char row[] = "%c %-19s %-10s %-10s %s\n";
    printf(row, ' ', "VARIABLE", "CURRENT", "DEFAULT", "MEANING");
    for (size_t i = 0; i < MG_OPTION_COUNT; i++) {
        const struct mg_option *option = &mg_option_table[i];
        const char *by_default = option->type == MG_OPTION_PATH ? "." : option->default_text;
        char text[MG_OPTION_TEXT_BYTES];
        const char *value = printable_value(options, option, text);
        printf(row, is_set(option) ? '*' : ' ', option->variable, *value ? value : by_default,
               by_default, option->summary);
    }
}

static void print_json(const struct mg_options *options)
{
    static const char *const types[] = {
        [MG_OPTION_DURATION] = "duration", [MG_OPTION_SIZE] = "size", [MG_OPTION_CHOICE] = "choice",
        [MG_OPTION_BOOLEAN] = "boolean",   [MG_OPTION_PATH] = "path", [MG_OPTION_TEXT] = "text",
        [MG_OPTION_PROGRAM] = "program",
    };
    json_t *list = json_array();
    for (size_t i = 0; i < MG_OPTION_COUNT; i++) {
        const struct mg_option *option = &mg_option_table[i];
        char text[MG_OPTION_TEXT_BYTES];
        json_t *values = json_array();
        for (const char *const *value = option->values; *value; value++)
            json_array_append_new(values, json_string(*value));
        json_array_append_new(list,
                              json_pack("{ss ss+ ss so ss ss sb ss}", "variable", option->variable,
                                        "flag", "--", option->flag, "type", types[option->type],
                                        "values", values, "default", option->default_text,
                                        "current", printable_value(options, option, text), "set",
                                        is_set(option), "meaning", option->meaning));
    }
    json_dumpf(list, stdout, JSON_INDENT(2));
    putchar('\n');
    json_decref(list);
}

int mg_cli_options(int argc, char **argv)
{
    static const struct option flags[] = {
        { "json", no_argument, NULL, 'j' },
        { "help", no_argument, NULL, 'h' },
        { 0 },
    };
    bool as_json = false;
    for (int flag; (flag = mg_cli_next_flag(argc, argv, "h", flags)) != -1;) {
        if (flag == '?')
            return MG_EXIT_UNUSABLE;
        if (flag == 'h') {
            fputs(help, stdout);
            return MG_EXIT_OK;
        }
        as_json = true;
    }
    if (optind < argc)
        return mg_cli_refuse("options", "options takes no argument, but got '%s'", argv[optind]);

    struct mg_options options;
    bool is_valid = mg_cli_read_options(&options);
    (as_json ? print_json : print_text)(&options);
    return is_valid ? MG_EXIT_OK : MG_EXIT_UNUSABLE;
}
