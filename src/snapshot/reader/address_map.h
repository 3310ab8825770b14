/* Which module lies where in one process, and so which location an address is. Monitor or offline.
 */
#pragma once

#include "record/python.h"
#include "snapshot/model/snapshot.h"

struct mg_mapped_module {
    struct mg_module module; /* `path_at` is unused */
    const char *path;
    bool deleted;      /* the path no longer leads to what is mapped */
    bool executable;   /* some part of it holds code */
    bool headers_read; /* until then only `start` and `end` are known */
};

/* All zero is an empty map. */
struct mg_address_map {
    struct mg_arena arena;
    MG_LIST(struct mg_mapped_module) modules; /* the record's first, then the kernel's */
    const char *program;                      /* path, or null */
    int32_t live_pid;                         /* asked when an address is in no module; or 0 */
    bool asked_kernel;
    const struct mg_python_lines *python; /* of the record, or null */
};

/* Adds the sound entries of a table that may be changing or damaged. */
void mg_address_map_add_recorded(struct mg_address_map *map, const struct mg_modules *table);

/* Adds the code that `live_pid` has mapped, unless that has been done. */
void mg_address_map_add_live(struct mg_address_map *map);

/* Completes a module that came from the kernel. Returns false if it is no readable ELF image. */
bool mg_address_map_read_headers(const struct mg_address_map *map, struct mg_mapped_module *mapped);

/* Null if the address is in no module. Earlier pointers may go stale. */
const struct mg_mapped_module *mg_address_map_find(struct mg_address_map *map, uint64_t address);

/* As a location has it: in hexadecimal, and cut to MG_BUILD_ID_BYTES. Null for an empty one. */
const char *mg_address_map_format_build_id(struct mg_arena *arena, const uint8_t *bits,
                                           size_t bytes);

/* The start of a module as a location, with strings in the map's arena. */
struct mg_location mg_address_map_describe(struct mg_address_map *map,
                                           const struct mg_mapped_module *mapped);

/* Adds the location of an instruction to the job and returns its id. For a return address, pass the
   byte before it. */
uint64_t mg_address_map_locate(struct mg_address_map *map, struct mg_job *job, uint64_t address,
                               uint16_t callee);

/* The same for a frame of a call path, given the frame that it has called. */
uint64_t mg_address_map_locate_caller(struct mg_address_map *map, struct mg_job *job,
                                      uint64_t address, uint64_t inner);

/* For the frames of a stack, innermost first: what the one at `address` is known to have called,
   given the address of the one before it. */
uint16_t mg_address_map_callee(struct mg_address_map *map, uint64_t address, uint64_t inner);

void mg_address_map_free(struct mg_address_map *map);
