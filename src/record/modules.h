/* The modules that a rank has loaded, kept in its record so that addresses still mean something
   after it has died. */
#ifndef MG_RECORD_MODULES_H
#define MG_RECORD_MODULES_H

#include <stdint.h>

struct mg_modules {
    uint32_t count;
};

/* Runs in the rank, but not in a signal handler. Cheap if nothing was loaded since the last call.
 */
void mg_modules_update(struct mg_modules *modules);

#endif
