/* Makes dlsym and dladdr agree with the redirected imports, and notices dlopen and dlclose.
   Application thread. */
#pragma once

#include "rank/loader/name_filter.h"

void mg_lookup_add_names(struct mg_name_filter *filter);

/* What to put in an import of one of those, or null. `definition` is null if it is not yet bound.
 */
void *mg_lookup_replacement(const char *name, const void *definition);
