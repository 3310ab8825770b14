/* Strict mode's state for each MPI object that the program has a handle to. Application thread,
   under the tables' lock unless a function says otherwise.

   The state of a communicator, window, file, datatype or request is attached to the recorder's
   object, and is found through the recorder's table. The table here holds the rest: the kinds that
   the recorder does not follow, and handles that it has forgotten. A freed handle stays there until
   MPI uses its value again, or for a few thousand further frees.

   A handle with no state is predefined, or was made where no wrapper sees it. It is never
   reported. */
#pragma once

#include "interpose/errors/faults.h"
#include "interpose/objects/requests.h"
#include "interpose/objects/types.h"

enum mg_handle_kind {
    MG_HANDLE_NONE,
    MG_HANDLE_COMM,
    MG_HANDLE_TYPE,
    MG_HANDLE_WIN,
    MG_HANDLE_FILE,
    MG_HANDLE_OP,
    MG_HANDLE_GROUP,
    MG_HANDLE_INFO,
    MG_HANDLE_ERRHANDLER,
    MG_HANDLE_REQUEST,
    MG_HANDLE_MESSAGE,
    MG_HANDLE_KINDS
};

/* The first member of each kind's own structure. */
struct mg_handle {
    struct mg_node node;
    void **attached_at; /* the recorder's pointer to it; null while it is in the table here */
    struct mg_fault_place made, freed;
    void (*destroy)(struct mg_handle *handle); /* releases what it refers to; may be null */
    uint32_t copies;                           /* how often the program has yet to free it */
    uint32_t holds;                            /* the table, and whatever else points to it */
    uint8_t kind;
    bool permanent; /* the program need not free it */
};

struct mg_new_handle {
    enum mg_handle_kind kind;
    uint64_t value;
};

#pragma GCC visibility push(hidden)
extern struct mg_map mg_handles;
extern MG_THREAD_LOCAL struct mg_new_handle mg_handles_newest; /* the last that the thread added */

/* Changes whenever a handle other than a request or a message changes its meaning. */
extern uint64_t mg_handles_generation;
#pragma GCC visibility pop

MG_INLINE uint64_t mg_handles_key(enum mg_handle_kind kind, uint64_t value)
{
    return value << 4 | kind;
}

/* The field `strict` of the recorder's object with this value, or null if it has none. */
MG_INLINE void **mg_handles_attachment(enum mg_handle_kind kind, uint64_t value)
{
    if (kind == MG_HANDLE_TYPE) {
        struct mg_type *type = mg_map_find(&mg_types, value);
        return type ? &type->strict : NULL;
    }
    if (kind == MG_HANDLE_REQUEST) {
        struct mg_tracked *tracked = mg_map_find(&mg_requests.by_handle, value);
        return tracked ? &tracked->strict : NULL;
    }
    bool is_comm = kind == MG_HANDLE_COMM || kind == MG_HANDLE_WIN || kind == MG_HANDLE_FILE;
    struct mg_comm_state *comm = is_comm ? mg_map_find(&mg_comms, value) : NULL;

    return comm ? &comm->strict : NULL;
}

MG_INLINE void *mg_handles_find(enum mg_handle_kind kind, uint64_t value)
{
    void **attachment = mg_handles_attachment(kind, value);
    struct mg_handle *attached = attachment ? *attachment : NULL;

    return attached && attached->kind == kind
               ? attached
               : mg_map_find(&mg_handles, mg_handles_key(kind, value));
}

MG_INLINE bool mg_handles_is_freed(const struct mg_handle *handle)
{
    return handle->copies == 0;
}

/* Adds zeroed state of `bytes` to the table, in place of any other for this value. Null without
   memory. */
void *mg_handles_add(enum mg_handle_kind kind, uint64_t value, size_t bytes,
                     struct mg_fault_place made);

/* Moves it from the table to the recorder's object. Returns false if there is none. */
bool mg_handles_attach(struct mg_handle *handle, uint64_t value);

/* Moves it back. */
void mg_handles_take_back(void *object);

void mg_handles_note_free(struct mg_handle *handle, struct mg_fault_place freed);

/* For mg_handles_drop. */
void mg_handles_destroy(struct mg_handle *handle);

/* These three accept null. After the first, the handle's value is unknown. The state itself lives
   until its last hold is dropped. */
void mg_handles_forget(void *object);

MG_INLINE void *mg_handles_hold(void *object)
{
    if (object)
        ((struct mg_handle *)object)->holds++;
    return object;
}

MG_INLINE void mg_handles_drop(void *object)
{
    struct mg_handle *handle = object;

    if (handle && --handle->holds == 0)
        mg_handles_destroy(handle);
}

/* Calls `visit` for each object that the program should have freed and has not. */
void mg_handles_visit_live(void (*visit)(struct mg_handle *handle, void *context), void *context);

/* These need no lock. */
const char *mg_handles_noun(enum mg_handle_kind kind);      /* "communicator" */
const char *mg_handles_null_name(enum mg_handle_kind kind); /* "MPI_COMM_NULL" */
bool mg_handles_is_null(enum mg_handle_kind kind, uint64_t value);
uint64_t mg_handles_read(enum mg_handle_kind kind, const void *variable);
