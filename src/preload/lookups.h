/* Makes dlsym and dladdr agree with the redirected imports, and notices dlopen and dlclose.
   Application thread. */
#pragma once

/* What to put in an import of one of those, or null. `definition` is null if it is not yet bound.
 */
void *mg_lookup_replacement(const char *name, const void *definition);
