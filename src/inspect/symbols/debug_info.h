/* Functions, files and lines from DWARF. The inspector's child. Addresses are those of the file. */
#pragma once

#include "inspect/symbols/symbol_table.h"
#include "snapshot/model/location.h"

#include <elfutils/libdw.h>

/* All zero stands for a binary that has none. */
struct mg_debug_info {
    struct mg_arena arena;
    Dwarf *dwarf;
    const struct mg_symbol_table *symbols;
    MG_LIST(struct mg_unit_range) units;
};

/* `elf` may be null. Reads only the headers of the compilation units. */
void mg_debug_info_open(struct mg_debug_info *info, Elf *elf,
                        const struct mg_symbol_table *symbols);
void mg_debug_info_close(struct mg_debug_info *info);

/* The function, not an inlined one, that holds the address. Returns false if none is known. */
bool mg_debug_info_function(struct mg_debug_info *info, uint64_t address, Dwarf_Die *function);

/* Where the statement that is under way at an instruction began. An optimiser moves single
   instructions of later lines into a loop, and a thread caught at one has not reached that line. */
uint64_t mg_debug_info_statement(struct mg_debug_info *info, uint64_t address);

/* Appends the sources of an instruction to the location's, innermost first. */
void mg_debug_info_add_sources(struct mg_debug_info *info, uint64_t address, struct mg_arena *arena,
                               struct mg_location *location);

/* The name of a function's symbol as DWARF gives it, or null. */
const char *mg_debug_info_symbol_name(Dwarf_Die *function);

/* If the call at the location went to a function that then jumped to its callee or its inner frame,
   and only one chain of such tail calls is possible, appends the sources of that chain, innermost
   first. */
void mg_tail_calls_add_sources(struct mg_debug_info *info, struct mg_arena *arena,
                               struct mg_location *location);
