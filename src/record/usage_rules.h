/* The syntax of MPIGUARD_SUPPRESS: rules of the form CHECK or CHECK@PLACE, separated by commas or
   spaces. Any context but a signal handler. */
#pragma once

#include "base/options.h"
#include "base/text.h"

enum { MG_USAGE_PLACE_BYTES = 256 };

struct mg_usage_rule {
    struct mg_text whole, name;
    uint64_t checks; /* a bit for each; 0 if the name is unknown */
    bool has_place;
    char place[MG_USAGE_PLACE_BYTES]; /* empty if it is missing or too long */
};

/* Reads one rule and moves the cursor past it. Returns false at the end. */
bool mg_usage_next_rule(const char **cursor, struct mg_usage_rule *rule);

/* Returns the number of rules that make no sense, and complains of each. */
int mg_usage_check_rules(const char *text, mg_options_complaint_fn *complain, void *context);
