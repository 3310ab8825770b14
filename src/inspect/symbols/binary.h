/* The files that hold a module's code, symbols and debug information. The inspector's child.

   A file is used only if it is the one that ran: its build id must match, or for want of one its
   size and time. */
#pragma once

#include "inspect/symbols/debug_info.h"
#include "inspect/symbols/symbol_table.h"

struct mg_elf_file {
    Elf *elf; /* null if there is no such file */
    int fd;
};

struct mg_binary {
    const char *path, *build_id;
    uint64_t file_stamp;
    struct mg_elf_file code;
    struct mg_elf_file separate; /* debug file */
    bool sought_separate, read_symbols, read_debug_info;
    struct mg_symbol_table symbols;
    struct mg_debug_info debug_info;
};

struct mg_indexed_file {
    const char *path, *build_id;
};

/* All zero is an empty set. */
struct mg_binaries {
    struct mg_arena arena;
    MG_LIST(struct mg_binary *) all;
    const char *debug_dir; /* or null */
    bool indexed_debug_dir;
    MG_LIST(struct mg_indexed_file) debug_files;
};

/* The binary of a location's module, with or without files. `pid` may be running it, or be 0. */
struct mg_binary *mg_binaries_get(struct mg_binaries *binaries, const struct mg_location *location,
                                  int32_t pid);

/* Each is read on first use, and is empty if there is none. */
const struct mg_symbol_table *mg_binary_symbols(struct mg_binaries *binaries,
                                                struct mg_binary *binary);
struct mg_debug_info *mg_binary_debug_info(struct mg_binaries *binaries, struct mg_binary *binary);

/* Closes the files, and leaves the arena to the caller. */
void mg_binaries_close(struct mg_binaries *binaries);
