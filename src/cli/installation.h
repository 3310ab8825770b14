/* Where the other parts of this copy of mpiguard are. Offline. */
#pragma once

#include "base/arena.h"

/* Absolute paths; the files need not exist. A build tree has the layout of an installed prefix. */
struct mg_installation {
    const char *command;
    const char *library_dir;
    const char *library;
};

struct mg_installation mg_installation_find(struct mg_arena *arena);
