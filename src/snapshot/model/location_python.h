/* Lines of Python as locations. Monitor or offline. */
#pragma once

#include "base/python/frames.h"
#include "snapshot/model/location.h"

/* Adds the location of a line and returns its id. The id depends only on the file, the function
   and the line, so all ranks agree on it, and so do their records and their stacks. */
uint64_t mg_locations_add_python(struct mg_arena *arena, struct mg_locations *table,
                                 const struct mg_python_source *line);
