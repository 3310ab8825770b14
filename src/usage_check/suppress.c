/* Reads the rules of MPIGUARD_SUPPRESS and holds call sites against them. Application thread. */
#include "usage_check/suppress.h"

#include "base/text.h"
#include "record/session.h"
#include "usage_check/function_names.h"

#include <errno.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define SEPARATORS ", \t\n"
#define PROGRAM "/proc/self/exe"

enum { PATTERN_BYTES = 256 };

struct rule {
    struct mg_text whole, check;
    uint32_t checks; /* 0 if the name is unknown */
    bool has_place;
    char place[PATTERN_BYTES];
};

static uint32_t checks_named(struct mg_text name)
{
    if (mg_text_is_one_of(name, "all *"))
        return UINT32_MAX;
    for (unsigned check = 1; check < MG_USAGE_CHECKS; check++)
        if (mg_text_is(name, mg_usage_check_name(check)))
            return 1U << check;
    return 0;
}

static bool next_rule(const char **cursor, struct rule *rule)
{
    const char *start = *cursor + strspn(*cursor, SEPARATORS);
    size_t length = strcspn(start, SEPARATORS), name_length = strcspn(start, SEPARATORS "@");

    *cursor = start + length;
    *rule = (struct rule){ .whole = { start, length },
                           .check = { start, name_length },
                           .has_place = name_length < length };
    rule->checks = checks_named(rule->check);
    if (rule->has_place && length - name_length <= sizeof rule->place)
        memcpy(rule->place, start + name_length + 1, length - name_length - 1);
    return length > 0;
}

static void warn_of_name(const struct rule *rule, const char *topic)
{
    struct mg_spelling spelling = { .typed = rule->check };

    mg_spelling_offer(&spelling, "all");
    for (unsigned check = 1; check < MG_USAGE_CHECKS; check++)
        mg_spelling_offer(&spelling, mg_usage_check_name(check));
    mg_session_warn_once(topic,
                         "MPIGUARD_SUPPRESS: ignoring '%.*s', which names no check; the nearest is "
                         "'%s', and a rule is CHECK or CHECK@PLACE",
                         (int)rule->whole.length, rule->whole.start, spelling.nearest);
}

void mg_suppress_warn_of_mistakes(void)
{
    const char *cursor = mg_session_options()->suppress;
    struct rule rule;

    for (unsigned index = 0; next_rule(&cursor, &rule); index++) {
        char topic[32];

        (void)snprintf(topic, sizeof topic, "suppress%u", index);
        if (!rule.checks)
            warn_of_name(&rule, topic);
        else if (rule.has_place && !rule.place[0])
            mg_session_warn_once(topic,
                                 "MPIGUARD_SUPPRESS: ignoring '%.*s': a module or function of 1 to "
                                 "%d characters must follow the '@'",
                                 (int)rule.whole.length, rule.whole.start, PATTERN_BYTES - 1);
    }
}

/* libhdf5.so.103 also answers to libhdf5.so and libhdf5. */
static bool module_matches(const char *pattern, const char *module_path)
{
    char path[PATH_MAX] = "";

    if (module_path[0])
        (void)snprintf(path, sizeof path, "%s", module_path);
    else if (readlink(PROGRAM, path, sizeof path - 1) < 0)
        return false;
    char *name = strchr(pattern, '/') ? path : basename(path);

    while (fnmatch(pattern, name, 0) != 0) {
        char *dot = strrchr(basename(name), '.');

        if (!dot)
            return false;
        *dot = '\0';
    }
    return true;
}

static bool function_matches(const char *pattern, const struct mg_function_names *names)
{
    return fnmatch(pattern, names->symbol, 0) == 0 ||
           fnmatch(pattern, names->qualified, names->is_fortran ? FNM_CASEFOLD : 0) == 0 ||
           fnmatch(pattern, names->plain, names->is_fortran ? FNM_CASEFOLD : 0) == 0;
}

uint32_t mg_suppress_at(const char *module_path, uint64_t offset)
{
    const char *cursor = mg_session_options()->suppress;
    static struct mg_function_names names;
    bool looked_up = false, has_names = false;
    int saved_errno = errno;
    uint32_t silenced = 0;
    struct rule rule;

    while (next_rule(&cursor, &rule)) {
        if (!rule.has_place ||
            (rule.place[0] && module_path && module_matches(rule.place, module_path))) {
            silenced |= rule.checks;
        } else if (rule.place[0] && module_path) {
            if (!looked_up)
                has_names = mg_function_names_find(module_path[0] ? module_path : PROGRAM,
                                                   offset - 1, &names);
            looked_up = true;
            if (has_names && function_matches(rule.place, &names))
                silenced |= rule.checks;
        }
    }
    errno = saved_errno;
    return silenced;
}
