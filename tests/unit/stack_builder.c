/* Gives threads stacks. See stack_builder.h. */
#include "stack_builder.h"

#include "base/hash.h"

#include <string.h>

uint64_t build_symbol(struct mg_job *job, enum mg_owner owner, const char *function,
                      uint64_t offset)
{
    static const char *const modules[MG_OWNERS] = { [MG_OWNER_APPLICATION] = "/opt/app",
                                                    [MG_OWNER_LIBRARY] = "/lib/libhdf5.so",
                                                    [MG_OWNER_RUNTIME] = "/lib/libc.so.6",
                                                    [MG_OWNER_MPI] = "/lib/libmpi.so.40",
                                                    [MG_OWNER_GUARD] = "/lib/libmpiguard.so" };
    uint64_t id = mg_hash_bytes(offset, function, strlen(function)) | 1;
    struct mg_location *location = mg_locations_intern(&job->arena, &job->locations, id);
    if (location->sources.count == 0) {
        location->module = modules[owner];
        location->offset = offset;
        location->owner = owner;
        MG_PUSH(&job->arena, location->sources)->function = function;
    }
    return id;
}

void build_stack(struct mg_job *job, struct mg_thread *thread, const uint64_t *frames)
{
    size_t count = 0;
    while (frames[count] != 0)
        count++;
    thread->stack = (struct mg_stack){ { MG_NEW(&job->arena, uint64_t, count), count, 0 } };
    for (size_t i = 0; i < count; i++)
        thread->stack.frames.items[i] = frames[count - 1 - i];
}
