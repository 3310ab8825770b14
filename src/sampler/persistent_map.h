/* Memory that outlasts the monitor: a file mapped from the job's folder in /dev/shm. Monitor or
   offline. Each function returns null only when there is no memory at all. */
#pragma once

#include <stddef.h>

/* Zeroed. Where the file cannot be made, the memory is merely private. */
void *mg_persistent_map_create(int folder_fd, const char *name, size_t bytes);

/* A private copy, which the caller must validate; zeroed if there is no file of that size. */
void *mg_persistent_map_copy(int folder_fd, const char *name, size_t bytes);

void mg_persistent_map_release(void *memory, size_t bytes);
