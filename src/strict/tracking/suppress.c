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

/* libhdf5.so.103 is also matched by libhdf5.so and by libhdf5, and solver.py by solver. */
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

/* A frame of Python has its names at once. Those of compiled code are looked up on demand. */
struct frame {
    const char *module_path; /* or null */
    uint64_t offset;
    bool looked_up, has_names;
    struct mg_function_names *names;
};

static bool place_matches(const char *pattern, struct frame *frame)
{
    if (!pattern[0] || !frame->module_path)
        return false;
    if (module_matches(pattern, frame->module_path))
        return true;
    if (!frame->looked_up)
        frame->has_names = mg_function_names_find(
            frame->module_path[0] ? frame->module_path : PROGRAM, frame->offset - 1, frame->names);
    frame->looked_up = true;
    return frame->has_names && function_matches(pattern, frame->names);
}

static void name_python_frame(uint64_t address, struct frame *frame)
{
    static struct mg_python_source source;
    const struct mg_record *record = mg_rank_record();

    if (!record || !mg_python_lines_read(&record->python, address, &source) || !source.file[0])
        return;
    const char *dot = strrchr(source.function, '.');
    *frame->names = (struct mg_function_names){ .plain = dot ? dot + 1 : source.function };
    (void)snprintf(frame->names->qualified, sizeof frame->names->qualified, "%s", source.function);
    frame->module_path = source.file;
    frame->looked_up = frame->has_names = true;
}

uint64_t mg_suppress_in_frame(uint64_t address, const char *module_path, uint64_t offset)
{
    const char *cursor = mg_rank_options()->suppress;
    static struct mg_function_names names;
    struct frame frame = { module_path, offset, .names = &names };
    int saved_errno = errno;
    uint64_t silenced = 0;
    struct mg_usage_rule rule;

    if (mg_python_is_frame(address))
        name_python_frame(address, &frame);
    while (mg_usage_next_rule(&cursor, &rule))
        if (!rule.has_place || place_matches(rule.place, &frame))
            silenced |= rule.checks;
    errno = saved_errno;
    return silenced;
}
