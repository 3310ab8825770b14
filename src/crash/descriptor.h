/* Finds the descriptor behind a SIGPIPE. Signal handler. */
#pragma once

#include "record/death.h"

/* Sets `descriptor` and `text` if it can be known. `likely_fd` comes from the registers, or is -1.
 */
void mg_descriptor_note(struct mg_death *death, int likely_fd);
