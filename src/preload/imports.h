/* Points a module's imports of MPI's functions at stubs. Application thread. */
#pragma once

#include "rank/loader/dynamic.h"

/* Resets dlerror, so call it only while the loader is at work or is about to be. It may be called
   again for the same module. */
void mg_imports_redirect(const struct mg_dynamic *module);

/* Gives the first of MPI's functions that the module imports, or returns false. */
bool mg_imports_find_call(const struct mg_dynamic *module, struct mg_import *import);
