/* Makes dlsym and dladdr agree with the redirected imports. Application thread. */
#pragma once

#include <stdbool.h>

bool mg_lookup_is_wanted(const char *name);

/* What to put in an import of such a name, or null. `definition` is null if it is not yet bound. */
void *mg_lookup_replacement(const char *name, const void *definition);
