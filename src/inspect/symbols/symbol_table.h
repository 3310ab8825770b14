/* The symbols that a binary defines. The inspector's child. Addresses are those of the file. */
#pragma once

#include "base/arena.h"
#include "inspect/symbols/ranges.h"

#include <gelf.h>
#include <stdbool.h>

struct mg_symbol {
    struct mg_range range;
    const char *name; /* mangled; lasts as long as the file is open */
    bool is_local;
};

/* All zero is an empty table. */
struct mg_symbol_table {
    MG_LIST(struct mg_symbol) symbols;
    bool has_fortran;
};

/* `type` is SHT_SYMTAB or SHT_DYNSYM. Returns false if `elf` is null or has no such table. */
bool mg_symbol_table_read(struct mg_arena *arena, struct mg_symbol_table *table, Elf *elf,
                          GElf_Word type);

/* Of several names for one function, the one that a programmer writes. Null in a gap: the nearest
   symbol of a stripped library is some other function. */
const struct mg_symbol *mg_symbol_table_at(const struct mg_symbol_table *table, uint64_t address);

/* Null if there is none, or only several local ones. Linear. */
const struct mg_symbol *mg_symbol_table_named(const struct mg_symbol_table *table,
                                              const char *name);
