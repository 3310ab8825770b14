/* Gives locations their functions, files and lines. */
#pragma once

#include "inspect/symbols/binary.h"
#include "snapshot/model/snapshot.h"

/* Runs in the inspector's child, on a job of one rank that may be running the locations' module.
   Without `with_lines` it reads only symbol tables. */
void mg_symbols_add(struct mg_binaries *binaries, struct mg_job *job, bool with_lines);

/* The location's owner, unless its sources show that the linker or the compiler brought the code
   into the application's binary. Monitor or offline. */
enum mg_owner mg_symbols_owner(const struct mg_location *location);
