/* Writes the record's table of loaded modules. Application thread. */
#pragma once

#include "record/modules.h"

/* Cheap if nothing was loaded since the last call.
   Safe from several threads, and keeps errno. */
void mg_modules_update(struct mg_modules *modules);
