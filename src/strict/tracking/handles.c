/* Adds, attaches and forgets the state of handles. Application thread. */
#include "strict/tracking/handles.h"

#include <string.h>

enum { REMEMBERED_FREES = 2048 };

struct mg_map mg_handles = MG_MAP_EMPTY(mg_handles);
MG_THREAD_LOCAL struct mg_new_handle mg_handles_newest;
uint64_t mg_handles_generation;

#define KINDS(ROW)                                                                                 \
    ROW(COMM, "communicator", MPI_Comm, MPI_COMM_NULL)                                             \
    ROW(TYPE, "datatype", MPI_Datatype, MPI_DATATYPE_NULL)                                         \
    ROW(WIN, "window", MPI_Win, MPI_WIN_NULL)                                                      \
    ROW(FILE, "file", MPI_File, MPI_FILE_NULL)                                                     \
    ROW(OP, "reduction", MPI_Op, MPI_OP_NULL)                                                      \
    ROW(GROUP, "group", MPI_Group, MPI_GROUP_NULL)                                                 \
    ROW(INFO, "info object", MPI_Info, MPI_INFO_NULL)                                              \
    ROW(ERRHANDLER, "error handler", MPI_Errhandler, MPI_ERRHANDLER_NULL)                          \
    ROW(REQUEST, "request", MPI_Request, MPI_REQUEST_NULL)                                         \
    ROW(MESSAGE, "message", MPI_Message, MPI_MESSAGE_NULL)

#define DESCRIBE(kind, noun, type, null) [MG_HANDLE_##kind] = { noun, #null, sizeof(type) },
static const struct {
    const char *noun, *null_name;
    size_t bytes;
} kinds[MG_HANDLE_KINDS] = { KINDS(DESCRIBE) };

/* The latest frees, oldest first from `frees` on. An entry is checked by its key before use,
   because its state is gone if MPI has used the value again. */
static struct {
    uint64_t key;
    const struct mg_handle *handle;
} * freed_lately;
static uint32_t frees;

MG_INLINE void note_change(const struct mg_handle *handle)
{
    if (handle->kind < MG_HANDLE_REQUEST)
        __atomic_store_n(&mg_handles_generation, mg_handles_generation + 1, __ATOMIC_RELAXED);
}

void mg_handles_forget(void *object)
{
    struct mg_handle *handle = object;

    if (!handle)
        return;
    note_change(handle);
    if (handle->attached_at) {
        *handle->attached_at = NULL;
        handle->attached_at = NULL;
    } else {
        mg_map_remove(&mg_handles, object);
    }
    mg_handles_drop(object);
}

void *mg_handles_add(enum mg_handle_kind kind, uint64_t value, size_t bytes,
                     struct mg_fault_place made)
{
    mg_handles_forget(mg_handles_find(kind, value));
    struct mg_handle *handle = mg_pool_alloc(bytes);

    if (!handle)
        return NULL;
    memset(handle, 0, bytes);
    handle->made = made;
    handle->copies = handle->holds = 1;
    handle->kind = (uint8_t)kind;
    note_change(handle);
    mg_map_add(&mg_handles, &handle->node, mg_handles_key(kind, value));
    mg_handles_newest = (struct mg_new_handle){ kind, value };
    return handle;
}

bool mg_handles_attach(struct mg_handle *handle, uint64_t value)
{
    void **attachment = mg_handles_attachment(handle->kind, value);

    if (!attachment || *attachment)
        return false;
    mg_map_remove(&mg_handles, &handle->node);
    handle->attached_at = attachment;
    *attachment = handle;
    return true;
}

void mg_handles_take_back(void *object)
{
    struct mg_handle *handle = object;

    *handle->attached_at = NULL;
    handle->attached_at = NULL;
    mg_map_add(&mg_handles, &handle->node, handle->node.key);
}

void mg_handles_note_free(struct mg_handle *handle, struct mg_fault_place freed)
{
    if (handle->permanent || handle->copies == 0 || --handle->copies > 0)
        return;
    note_change(handle);
    handle->freed = freed;
    if (MG_UNLIKELY(!freed_lately) &&
        !(freed_lately = mg_tables_alloc(REMEMBERED_FREES * sizeof *freed_lately)))
        return;
    uint32_t index = frees++ % REMEMBERED_FREES;
    struct mg_handle *oldest = mg_map_find(&mg_handles, freed_lately[index].key);

    if (oldest && oldest == freed_lately[index].handle && oldest != handle &&
        mg_handles_is_freed(oldest))
        mg_handles_forget(oldest);
    freed_lately[index].key = handle->node.key;
    freed_lately[index].handle = handle;
}

void mg_handles_destroy(struct mg_handle *handle)
{
    if (handle->destroy)
        handle->destroy(handle);
    mg_pool_free(handle);
}

void mg_handles_visit_live(void (*visit)(struct mg_handle *handle, void *context), void *context)
{
    const struct {
        const struct mg_map *map;
        enum mg_handle_kind kind;
    } tables[] = { { &mg_handles, MG_HANDLE_NONE },
                   { &mg_comms, MG_HANDLE_COMM },
                   { &mg_types, MG_HANDLE_TYPE },
                   { &mg_requests.by_handle, MG_HANDLE_REQUEST } };

    for (size_t t = 0; t < MG_LENGTH(tables); t++) {
        for (size_t i = 0; i < (size_t)1 << (64 - tables[t].map->shift); i++) {
            for (struct mg_node *node = tables[t].map->buckets[i]; node; node = node->next) {
                void **attachment = mg_handles_attachment(tables[t].kind, node->key);
                struct mg_handle *handle = attachment ? *attachment : node;

                if (handle && !handle->permanent && !mg_handles_is_freed(handle))
                    visit(handle, context);
            }
        }
    }
}

const char *mg_handles_noun(enum mg_handle_kind kind)
{
    return kinds[kind].noun;
}

const char *mg_handles_null_name(enum mg_handle_kind kind)
{
    return kinds[kind].null_name;
}

/* No library gives an object the handle 0, which is what a zeroed variable holds. */
bool mg_handles_is_null(enum mg_handle_kind kind, uint64_t value)
{
#define RETURN_IF_KIND(name, noun, type, null)                                                     \
    if (kind == MG_HANDLE_##name)                                                                  \
        return !value || value == MG_WORD(null);
    KINDS(RETURN_IF_KIND)
    return true;
}

uint64_t mg_handles_read(enum mg_handle_kind kind, const void *variable)
{
    return kinds[kind].bytes == sizeof(int) ? MG_WORD(*(const int *)variable)
                                            : MG_WORD(*(void *const *)variable);
}
