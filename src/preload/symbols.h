/* Finds the definitions that the front library's exports hide. Application thread. */
#ifndef MG_PRELOAD_SYMBOLS_H
#define MG_PRELOAD_SYMBOLS_H

/* A dlsym handle for the module that holds an address, or null. It stays open for good, which
   keeps the module loaded as long as a stub may jump into it. */
void *mg_symbols_module_at(const void *address);

/* The next definition in the global scope; else one among the dependencies of the module that
   holds `caller`, which may be null; else one in any module, however privately loaded. */
void *mg_symbols_find(const char *name, const void *caller);

#endif
