/* The files that hold a record. Any context; async-signal-safe.

   A checkpoint by CRIU includes a file only if that has been unlinked and has at most 1 MiB. So a
   record is cut into two files, rank-<process> and tail-<process>, which are mapped side by side.
   Each function takes the name of the first. */
#pragma once

#include "record/layout.h"
#include "record/segment.h"

#include <sys/types.h>

enum { MG_RECORD_PARTS = 2, MG_PART_MOST_BYTES = 1 << 20 };

struct mg_part {
    char name[MG_SEGMENT_NAME_BYTES];
    size_t offset, bytes; /* in the record */
};

/* The name of the record of a process in the caller's pid namespace. */
void mg_parts_name(char name[MG_SEGMENT_NAME_BYTES], int32_t pid, uint64_t start_ticks);

struct mg_part mg_part_of(const char *name, int index);

/* Maps the files over the memory at `record`, and gives the first one's inode. `access` is O_RDONLY
   or O_RDWR. If a file cannot be opened or has the wrong size, the memory stays as it was. Returns
   false with errno set. */
bool mg_parts_map(int folder_fd, const char *name, int access, struct mg_record *record,
                  ino_t *inode);

/* Address space for mg_parts_map, to be released with munmap. Null with errno set. */
void *mg_parts_reserve(size_t bytes);

/* Maps the files that are at `record` a second time. Null with errno set. */
struct mg_record *mg_parts_map_again(struct mg_record *record);

bool mg_parts_move(int old_folder_fd, int new_folder_fd, const char *name);

/* Returns whether the record was there. */
bool mg_parts_remove(int folder_fd, const char *name);
