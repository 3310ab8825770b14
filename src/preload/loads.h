/* Learns of each module that is loaded, and has its imports redirected. Application thread. */
#pragma once

#include "rank/loader/dynamic.h"

/* For the front library's constructor. */
void mg_loads_start(void);

/* For a plug-in that is about to be searched by dlsym, in case it was loaded unnoticed. */
void mg_loads_catch_up(void *handle);

/* Marks the record as incomplete if a module that was loaded unnoticed may have called MPI, or may
   yet do so, past the stubs. */
void mg_loads_check(void);

/* Whether the module was loaded with the program, and so is never unloaded. */
bool mg_loads_is_permanent(const struct mg_dynamic *module);
