/* Matches call sites against the rules of MPIGUARD_SUPPRESS. Application thread. */
#include "strict/tracking/suppress.h"

#include "rank/rank.h"
#include "record/usage_rules.h"
#include "strict/tracking/function_names.h"

#include <errno.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define PROGRAM "/proc/self/exe"

static void warn(const char *sentence, void *context)
{
    unsigned *count = context;
    char topic[32];

    (void)snprintf(topic, sizeof topic, "suppress%u", ++*count);
    mg_rank_warn_once(topic, "%s", sentence);
}

void mg_suppress_warn_of_mistakes(void)
{
    unsigned count = 0;

    mg_usage_check_rules(mg_rank_options()->suppress, warn, &count);
}

/* libhdf5.so.103 is also matched by libhdf5.so and by libhdf5. */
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
    int flags = names->is_fortran ? FNM_CASEFOLD : 0;

    return fnmatch(pattern, names->symbol, 0) == 0 ||
           fnmatch(pattern, names->external, flags) == 0 ||
           fnmatch(pattern, names->qualified, flags) == 0 ||
           fnmatch(pattern, names->plain, flags) == 0;
}

uint64_t mg_suppress_at(const char *module_path, uint64_t offset)
{
    const char *cursor = mg_rank_options()->suppress;
    static struct mg_function_names names;
    bool looked_up = false, has_names = false;
    int saved_errno = errno;
    uint64_t silenced = 0;
    struct mg_usage_rule rule;

    while (mg_usage_next_rule(&cursor, &rule)) {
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
