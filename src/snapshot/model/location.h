/* Places in the program's code, named so that all ranks and hosts agree. Monitor or offline.

   A location id hashes a module's identity, an offset in it and what is known to have been called
   from there; 0 means unknown. The site of an MPI call is a location with callers, and its id
   covers them too (path.h). Analyses compare ids, and only what is shown to people needs the table.
 */
#pragma once

#include "snapshot/model/idmap.h"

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

/* What was called from a location. A function that ends in a tail call leaves no return address of
   its own, so one address may stand for several lines, and only the callee tells them apart. Other
   values are of enum mg_call. */
enum {
    MG_CALLEE_UNKNOWN = 0,
    MG_CALLEE_NONE = UINT16_MAX - 1, /* no call: a thread happened to be at this instruction */
    MG_CALLEE_OTHER_MODULE = UINT16_MAX,
};

/* Location ids, innermost first. */
struct mg_stack {
    MG_LIST(uint64_t) frames;
};

enum { MG_LOCATION_MOST_CALLERS = 63 };

struct mg_location {
    uint64_t id;
    const char *module;   /* path; null if the address was in none, or for a line of Python */
    const char *build_id; /* hexadecimal, or null */
    uint64_t file_stamp;  /* without a build id, mg_modules_file_stamp of the module; or 0 */
    uint64_t offset;      /* as addr2line takes it */
    uint16_t callee;
    int32_t
        inner_distance; /* of a caller: from `offset` to the next frame, if in its module; or 0 */
    enum mg_owner owner;
    MG_LIST(struct mg_source) sources; /* innermost first; more than one where code was inlined */
    struct mg_stack callers;           /* of a site, without those in MPI, mpiguard and runtimes */
};

/* All zero is an empty table. */
struct mg_locations {
    MG_LIST(struct mg_location) all;
    struct mg_idmap index; /* by id: the position in `all`, counted from 1 */
};

/* Null if the table lacks it. */
const struct mg_location *mg_locations_find(const struct mg_locations *table, uint64_t id);

/* Finds the entry or adds a blank one. Earlier pointers go stale. */
struct mg_location *mg_locations_intern(struct mg_arena *arena, struct mg_locations *table,
                                        uint64_t id);

/* The id of a site with these frames, innermost first, which it adds to the table. Frames inside
   MPI, mpiguard and runtimes are left out, unless there are no others. */
uint64_t mg_locations_add_site(struct mg_arena *arena, struct mg_locations *table,
                               const uint64_t *frames, size_t count);

/* The frame that a site stands for: mg_locations_pick among the location and its callers. Null if
   the table lacks it. */
const struct mg_location *mg_locations_home(const struct mg_locations *table, uint64_t id);

/* Whether its home is. */
bool mg_locations_is_application(const struct mg_locations *table, uint64_t id);

/* The frame that a person should open: the innermost of the application, failing that of a library,
   failing that `fallback`. */
uint64_t mg_locations_pick(const struct mg_locations *table, const uint64_t *frames, size_t count,
                           uint64_t fallback);

/* The function and line to show for a location's home, passing over code inlined from system
   headers. Never null: what is unknown is blank. */
const struct mg_source *mg_locations_source(const struct mg_locations *table, uint64_t id);

/* For a sentence: "solver.c:24", else "relax (app+0x12f4)", else "app+0x12f4", else a few words. It
   names the frame of mg_path_shown. */
const char *mg_locations_phrase(struct mg_arena *arena, const struct mg_locations *table,
                                uint64_t id);

/* Whether two ids name one instruction, whatever is known of its callee and its callers. */
bool mg_locations_same_address(const struct mg_locations *table, uint64_t a, uint64_t b);

/* Whether their homes are at one line. */
bool mg_locations_same_line(const struct mg_locations *table, uint64_t a, uint64_t b);

/* Copies a location and its strings into the table, unless the table knows as much already. */
void mg_locations_merge(struct mg_arena *arena, struct mg_locations *table,
                        const struct mg_location *location);

/* Gives all locations of one module the path that the first of them has. */
void mg_locations_unify_modules(struct mg_locations *table);

/* Merges a location of another table, with its callers. */
void mg_locations_import(struct mg_arena *arena, struct mg_locations *table,
                         const struct mg_locations *from, uint64_t id);

/* A Fortran compiler writes a `main` of its own, which calls the program. */
bool mg_source_is_fortran_main(const struct mg_source *source);

/* Whether a source file is a header of the system, a compiler or an MPI library. */
bool mg_locations_is_system_header(const char *file);

/* Whose code a module holds, going by its path and that of the program, which may be null. */
enum mg_owner mg_locations_module_owner(const char *module, const char *program);
