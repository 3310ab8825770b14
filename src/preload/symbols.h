/* Finds the definitions that the front library's exports hide. Application thread. */
#ifndef MG_PRELOAD_SYMBOLS_H
#define MG_PRELOAD_SYMBOLS_H

/* The loader's own copy of the path of the module that holds an address, so that equal pointers
   mean one module. Empty for the program itself, and null outside any module. */
const char *mg_symbols_path_at(const void *address);

/* A dlsym handle for a library that is loaded, or null. It stays open for good, which keeps the
   library loaded as long as a stub may jump into it. */
void *mg_symbols_open(const char *path);

/* The next definition in the global scope; else one among the dependencies of the module that
   holds `caller`, which may be null; else one in any module, however privately loaded. */
void *mg_symbols_find(const char *name, const void *caller);

#endif
