/* The stubs that stand in for MPI's functions in other modules' imports. Application thread.

   The front library exports no name of MPI's. A stub is handed out for a definition that the loader
   has already chosen, so every name binds as it would without mpiguard. */
#pragma once

#include "preload/names.h"
#include "rank/loader/dynamic.h"

/* The stub for a definition of a call's name. Null if its callers are to be left alone: it is a
   variable, a serial stand-in for MPI or an unrelated function, or it is a stub already. */
void *mg_stub_for(struct mg_name name, void *definition);

/* A stub that asks `choose` at each call where to jump. That gets the integer arguments. */
typedef void *mg_stub_choice_fn(void *const *arguments);
void *mg_stub_for_choice(mg_stub_choice_fn *choose);

/* The definition that a stub of mg_stub_for stands in for, or null for any other address. */
void *mg_stub_definition(const void *address);

/* The module's definition of a function, also if its symbol has been pointed at a stub. */
void *mg_stub_bare_function(const struct mg_dynamic *module, const char *name);

/* Makes each stub decide again, at its next call, where it leads. */
void mg_stubs_reset(void);
