/* Follows a C++ exception from its throw to the end of its catch block. Application thread. */
#pragma once

#include "rank/loader/name_filter.h"

/* Whether imports of this name may be redirected. */
bool mg_exceptions_want(const char *name);
void mg_exceptions_add_names(struct mg_name_filter *filter);

/* What stands in for the runtime's `definition` of such a name, or null to leave it alone. */
void *mg_exceptions_replacement(const char *name, void *definition);
