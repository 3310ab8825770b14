/* Places in the program's code, named so that all ranks and hosts agree. Monitor or offline.

   A location id hashes a module's identity and an offset in it; 0 means unknown. Analyses compare
   ids, and only what is shown to people needs the table. */
#ifndef MG_RECORD_LOCATION_H
#define MG_RECORD_LOCATION_H

#include "base/arena.h"

#include <stdbool.h>
#include <stdint.h>

/* Strings are null, and the line 0, where they are unknown. */
struct mg_source {
    const char *function; /* demangled */
    const char *file;
    uint32_t line;
};

/* Whose code it is. */
enum mg_owner {
    MG_OWNER_APPLICATION,
    MG_OWNER_LIBRARY, /* installed for everybody: HDF5, ScaLAPACK */
    MG_OWNER_RUNTIME, /* libc, a language's runtime or interpreter */
    MG_OWNER_MPI,
    MG_OWNER_GUARD,
    MG_OWNERS
};

struct mg_location {
    uint64_t id;
    const char *module;   /* path; null if the address was in none, or for a line of Python */
    const char *build_id; /* hexadecimal, or null */
    uint64_t offset;      /* as addr2line takes it */
    enum mg_owner owner;
    MG_LIST(struct mg_source) sources; /* innermost first; more than one where code was inlined */
};

/* All zero is an empty table. */
struct mg_locations {
    MG_LIST(struct mg_location) all;
    uint32_t *index; /* open addressing by id */
    size_t index_size;
};

/* Location ids, innermost first. */
struct mg_stack {
    MG_LIST(uint64_t) frames;
};

/* Null if the table lacks it. */
const struct mg_location *mg_locations_find(const struct mg_locations *table, uint64_t id);

/* Finds the entry or adds a blank one. Earlier pointers go stale. */
struct mg_location *mg_locations_intern(struct mg_arena *arena, struct mg_locations *table,
                                        uint64_t id);

/* The frame that a person should open: the innermost of the application, failing that of a library,
   failing that `fallback`. */
uint64_t mg_locations_pick(const struct mg_locations *table, const uint64_t *frames, size_t count,
                           uint64_t fallback);

/* The function and line to show for a location, passing over code inlined from system headers.
   Never null: what is unknown is blank. */
const struct mg_source *mg_locations_source(const struct mg_locations *table, uint64_t id);

/* For a sentence: "solver.c:24", else "app+0x12f4", else "an unknown place". */
const char *mg_locations_phrase(struct mg_arena *arena, const struct mg_locations *table,
                                uint64_t id);

#endif
