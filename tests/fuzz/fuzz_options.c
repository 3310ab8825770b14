/* Fuzzes the option parser. Each line of the input is a variable without its prefix. */
#include "exercise.h"

#include "base/options.h"

#include <string.h>

static void count_complaint(const char *sentence, void *context)
{
    mg_fuzz_require(strstr(sentence, MG_OPTION_PREFIX), "a complaint names no variable");
    ++*(int *)context;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    static struct mg_options options, quiet;
    struct mg_arena arena = { 0 };
    MG_LIST(char *) environment = { 0 };
    int complaints = 0;

    for (char *text = mg_arena_printf(&arena, "%.*s", (int)bytes, (const char *)data); text;)
        *MG_PUSH(&arena, environment) =
            mg_arena_printf(&arena, MG_OPTION_PREFIX "%s", strsep(&text, "\n"));
    *MG_PUSH(&arena, environment) = NULL;

    int mistakes = mg_options_parse(&options, environment.items, count_complaint, &complaints);
    mg_fuzz_require(mistakes == complaints, "a mistake was not complained of");
    mg_fuzz_require(mg_options_parse(&quiet, environment.items, NULL, NULL) == mistakes &&
                        quiet.timeout_ms == options.timeout_ms,
                    "a rank and its monitor would read the settings differently");
    mg_fuzz_require(options.on_hang <= MG_ON_HANG_ABORT && options.malloc <= MG_MALLOC_OFF &&
                        options.check <= MG_CHECK_OFF &&
                        memchr(options.dir, 0, sizeof options.dir) &&
                        memchr(options.suppress, 0, sizeof options.suppress),
                    "a setting is out of range");
    mg_arena_free(&arena);
    return 0;
}
