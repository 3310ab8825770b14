/* Reads the rules that silence usage checks. Any context but a signal handler. */
#include "record/usage_rules.h"

#include "record/usage.h"

#include <stdio.h>
#include <string.h>

#define SEPARATORS ", \t\n\"'"

enum { QUOTED_BYTES = 80 };

static uint64_t checks_named(struct mg_text name)
{
    if (mg_text_is_one_of(name, "all *"))
        return UINT64_MAX;
    for (unsigned check = 1; check < MG_USAGE_CHECKS; check++)
        if (mg_text_is(name, mg_usage_check_name(check)))
            return UINT64_C(1) << check;
    return 0;
}

bool mg_usage_next_rule(const char **cursor, struct mg_usage_rule *rule)
{
    const char *start = *cursor + strspn(*cursor, SEPARATORS);
    size_t length = strcspn(start, SEPARATORS), name_length = strcspn(start, SEPARATORS "@");

    *cursor = start + length;
    *rule = (struct mg_usage_rule){ .whole = { start, length },
                                    .name = { start, name_length },
                                    .has_place = name_length < length };
    rule->checks = checks_named(rule->name);
    if (rule->has_place && length - name_length <= sizeof rule->place)
        memcpy(rule->place, start + name_length + 1, length - name_length - 1);
    return length > 0;
}

static const char *nearest_name(struct mg_text typed)
{
    struct mg_spelling spelling = { .typed = typed };

    mg_spelling_offer(&spelling, "all");
    for (unsigned check = 1; check < MG_USAGE_CHECKS; check++)
        mg_spelling_offer(&spelling, mg_usage_check_name(check));
    return spelling.nearest;
}

int mg_usage_check_rules(const char *text, mg_options_complaint_fn *complain, void *context)
{
    struct mg_usage_rule rule;
    char sentence[256];
    int mistakes = 0;

    while (mg_usage_next_rule(&text, &rule)) {
        int length = rule.whole.length < QUOTED_BYTES ? (int)rule.whole.length : QUOTED_BYTES;

        if (rule.checks && (!rule.has_place || rule.place[0]))
            continue;
        if (rule.checks)
            (void)snprintf(sentence, sizeof sentence,
                           "MPIGUARD_SUPPRESS: in '%.*s', a module or function of 1 to %d "
                           "characters must follow the '@'",
                           length, rule.whole.start, MG_USAGE_PLACE_BYTES - 1);
        else
            (void)snprintf(sentence, sizeof sentence,
                           "MPIGUARD_SUPPRESS: '%.*s' names no check; the nearest is '%s', and a "
                           "rule is CHECK or CHECK@PLACE",
                           length, rule.whole.start, nearest_name(rule.name));
        complain(sentence, context);
        mistakes++;
    }
    return mistakes;
}
