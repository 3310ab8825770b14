/* The guard on the allocator family, as the rest of the rank sees it. Every function keeps errno.

   It counts from the first allocation of the process, in memory of its own, and has no visible
   effect until the process turns out to use MPI. */
#pragma once

#include "base/compiler.h"

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Call once the record is open. From then on the record shows the figures, earlier ones too. */
MG_EXPORT void mg_malloc_attach(void);

/* Call on the thread that crashes, exits early or meets a fatal MPI error, once the record is open
   and before the monitor is alerted. Notes the time, the limits, the sizes, and errno as the caller
   has it. Attaches if need be. Async-signal-safe. */
MG_EXPORT void mg_malloc_note_death(void);

/* Call after that, once the death has its stack. Marks the refusals that did not lead to it. */
struct mg_death;
void mg_malloc_review_refusals(const struct mg_death *death, int error_number);

/* Whether a request was refused in the last moments to a process that has MPI loaded, which makes a
   failing exit worth a report even before MPI_Init. Async-signal-safe. */
MG_EXPORT bool mg_malloc_was_just_refused(void);

/* Call when pthread_create has failed. It is a refusal if there was no room for the stack. */
MG_EXPORT void mg_malloc_note_thread_failure(const pthread_attr_t *attributes, const void *caller);

/* For MPI_Alloc_mem, which need not use malloc. If the first returns true, ask MPI and pass what it
   gave, or null, to the second. Otherwise the request has been refused. */
MG_EXPORT bool mg_malloc_before_alloc_mem(size_t bytes);
MG_EXPORT void mg_malloc_after_alloc_mem(const void *block, size_t bytes);
MG_EXPORT void mg_malloc_before_free_mem(const void *block);

/* Records a refusal if a window of this size cannot fit. The call is collective, so make it anyway.
 */
MG_EXPORT void mg_malloc_before_window(size_t bytes);

/* For an allocator's own functions, which the guard does not export. The second returns what an
   import that is bound to `original` should be bound to instead, or null. */
bool mg_malloc_may_replace(const char *name);
void *mg_malloc_replacement(const char *name, void *original);

/* Lets those names pass that the allocator has. Returns false if the allocator is not known yet. */
struct mg_name_filter;
bool mg_malloc_add_names(struct mg_name_filter *filter);

struct mg_heap_block {
    uintptr_t start;
    size_t bytes;    /* as requested */
    uint64_t site;   /* the return address of the allocator's call */
    uint64_t serial; /* tells it from a later block at the same address; never 0 */
};

/* Finds the live heap block that `address` lies in. Always false unless MPIGUARD_CHECK=strict, and
   for blocks from an allocator that the guard does not see. Not for signal handlers. */
MG_EXPORT bool mg_malloc_find_block(const void *address, struct mg_heap_block *block);
