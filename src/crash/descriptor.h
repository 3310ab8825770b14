/* Finds the descriptor behind a SIGPIPE. Signal handler. */
#ifndef MG_CRASH_DESCRIPTOR_H
#define MG_CRASH_DESCRIPTOR_H

#include "record/death.h"

/* Sets `descriptor` and `text` if it can be known. `likely_fd` comes from the registers, or is -1.
 */
void mg_descriptor_note(struct mg_death *death, int likely_fd);

#endif
