/* A private folder on a file system that may be shared, slow or stalled. Monitor or offline.

   Paths are relative to the folder and at most one subfolder deep; "" is the folder itself. No link
   is followed below the directory, and another user's folder is refused. Nothing is mapped or
   locked. Each function returns 0 or an errno value. After an operation has timed out, all in the
   same directory return ETIMEDOUT until that one has finished. Only one thread may call them. */
#pragma once

#include "base/arena.h"

#include <limits.h>
#include <stdbool.h>
#include <time.h>

struct mg_store {
    char directory[PATH_MAX];
    char name[NAME_MAX + 1];
    bool offline; /* named by the user: any owner, links followed, no time limit */
};

struct mg_bytes {
    char *data;
    size_t count;
};

struct mg_names {
    MG_LIST(const char *) all; /* sorted; hidden files left out */
};

bool mg_names_have(const struct mg_names *names, const char *name);

enum mg_store_flag {
    MG_STORE_MAKE_FOLDERS = 1 << 0,
    MG_STORE_EXCLUSIVE = 1 << 1, /* fails with EEXIST; readers may see the file half written */
    MG_STORE_DURABLE = 1 << 2,
};

struct mg_store mg_store_at(const char *directory, const char *name);
struct mg_store mg_store_of(const char *folder); /* the same, from one path */
struct mg_store mg_store_offline(const char *path);

const char *mg_store_path(struct mg_arena *arena, const struct mg_store *store, const char *path);

/* The caller frees `contents->data`. */
int mg_store_read(struct mg_store *store, const char *path, struct mg_bytes *contents);

/* Replaces the file atomically. */
int mg_store_write(struct mg_store *store, const char *path, struct mg_bytes contents,
                   unsigned flags);

/* Adds to the end of the file, which it creates if need be. */
int mg_store_append(struct mg_store *store, const char *path, struct mg_bytes contents);

/* Returns 0 if the directory is there and files can be made in it. */
int mg_store_probe(const char *directory);

int mg_store_list(struct mg_store *store, const char *path, struct mg_arena *arena,
                  struct mg_names *names);

int mg_store_make(struct mg_store *store, const char *path);

/* Removes a file, or a subfolder with its files. */
int mg_store_remove(struct mg_store *store, const char *path);

/* Removes a subfolder or the folder itself, if it is empty. */
int mg_store_prune(struct mg_store *store, const char *path);

/* Renames the whole folder out of the way if the file in it is older than `limit`. */
int mg_store_set_aside(struct mg_store *store, const char *path, time_t limit);
