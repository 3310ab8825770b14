/* Puts a rank's record into files in its job's folder. Runs in the rank; async-signal-safe. */
#pragma once

#include "record/parts.h"

struct mg_record_file {
    char name[MG_SEGMENT_NAME_BYTES];
    ino_t inode;
};

/* Makes an empty record for this process. The page below it is kept free for its gate. Returns null
   with errno set. */
struct mg_record *mg_record_file_create(struct mg_record_file *file, int folder_fd);

/* Whether the record still has its name in the folder `segment`. */
bool mg_record_file_is_linked(const struct mg_record_file *file, const char *segment);

/* Moves the record to new files, at the same address, while other threads may be writing to it. Its
   header then has no magic number. Returns false with errno set. */
bool mg_record_file_renew(struct mg_record_file *file, int folder_fd, struct mg_record *record);
