/* Finds pending requests whose buffers have been freed or moved. Monitor only.

   The rank only notes each buffer's address, so that free costs nothing more. When something has
   gone wrong, the monitor looks at what is there now. A large block has been unmapped. Around a
   smaller one, glibc's allocator has left the marks of a free chunk. */
#include "sampler/lost_buffers.h"

#include "calls/calls.h"
#include "snapshot/model/clues.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    WORD_BYTES = 8,
    CHUNK_ALIGNMENT = 16,
    PREVIOUS_IN_USE = 1,
    OTHER_ARENA = 4,
    FLAG_BITS = 7,
    MOST_PIECES = 256,
};

/* Below lie MPI_BOTTOM and offsets, and above the addresses of some devices. */
#define LOWEST_ADDRESS (UINT64_C(1) << 16)
#define HIGHEST_ADDRESS (UINT64_C(1) << 48)

struct mapping {
    uint64_t start, end;
    bool may_be_heap;
};

struct space {
    struct mg_arena arena;
    MG_LIST(struct mapping) mappings;
    int memory_fd;
};

static void read_mappings(struct space *space, int32_t pid)
{
    FILE *maps = fopen(mg_arena_printf(&space->arena, "/proc/%" PRId32 "/maps", pid), "re");
    char *line = NULL, *rest;
    size_t room = 0;

    while (maps && getline(&line, &room, maps) > 0) {
        struct mapping *mapping = MG_PUSH(&space->arena, space->mappings);
        mapping->start = strtoull(line, &rest, 16);
        mapping->end = *rest ? strtoull(rest + 1, &rest, 16) : 0;
        mapping->may_be_heap =
            strncmp(rest, " rw-p", 5) == 0 && !strchr(rest, '/') && !strstr(rest, "[stack");
    }
    free(line);
    if (maps)
        fclose(maps);
}

static const struct mapping *find_mapping(const struct space *space, uint64_t address)
{
    MG_EACH (mapping, space->mappings)
        if (address >= mapping->start && address < mapping->end)
            return mapping;
    return NULL;
}

/* 0 if it cannot be read. */
static uint64_t word_at(const struct space *space, uint64_t address)
{
    uint64_t word;

    return pread(space->memory_fd, &word, sizeof word, (off_t)address) == sizeof word ? word : 0;
}

/* A chunk begins with two words: the size of the previous one if that is free, and its own size,
   with a bit that says whether the previous one is in use. Two free chunks never touch. */
static bool ends_free_chunk(const struct space *space, const struct mapping *mapping, uint64_t end)
{
    if (end + CHUNK_ALIGNMENT > mapping->end)
        return false;
    uint64_t next_header = word_at(space, end + WORD_BYTES), size = word_at(space, end);

    return next_header && !(next_header & PREVIOUS_IN_USE) && size && size % CHUNK_ALIGNMENT == 0 &&
           size <= end - mapping->start &&
           (word_at(space, end - size + WORD_BYTES) & ~(uint64_t)OTHER_ARENA) ==
               (size | PREVIOUS_IN_USE);
}

/* Whether the buffer was a block of its own, and a chunk in it is free. Its start may have been
   allocated again, in small pieces. */
static bool is_free_chunk(const struct space *space, const struct mapping *mapping,
                          uint64_t address, uint64_t bytes)
{
    uint64_t chunk = address - CHUNK_ALIGNMENT;

    if (!mapping->may_be_heap || address % CHUNK_ALIGNMENT)
        return false;
    for (int pieces = 0; pieces < MOST_PIECES && chunk + CHUNK_ALIGNMENT - address < bytes;
         pieces++) {
        uint64_t size = word_at(space, chunk + WORD_BYTES) & ~(uint64_t)FLAG_BITS;
        if (!size || size % CHUNK_ALIGNMENT || size >= mapping->end - chunk)
            return false;
        chunk += size;
        if (ends_free_chunk(space, mapping, chunk))
            return true;
    }
    return false;
}

/* What has become of the buffer, or null. */
static const char *examine(const struct space *space, uint64_t address, uint64_t bytes)
{
    const struct mapping *mapping = find_mapping(space, address);

    if (!mapping)
        return "the request is pending, and its buffer is not mapped";
    return is_free_chunk(space, mapping, address, bytes)
               ? "the request is pending, and its buffer is free on the heap"
               : NULL;
}

/* The slot's buffer, if it can be examined; or 0. */
static uint64_t buffer_of(const struct mg_request_record *slot)
{
    const struct mg_op *op = &slot->op;
    bool is_pending = (mg_op_is_send(op->kind) || op->kind == MG_OP_RECV) && op->bytes &&
                      !(op->flags & (MG_OP_COMPLETE | MG_OP_CANCELLING));

    return is_pending && slot->buffer >= LOWEST_ADDRESS && slot->buffer < HIGHEST_ADDRESS
               ? slot->buffer
               : 0;
}

static void add_clue(struct mg_job *job, struct mg_rank *rank, const struct mg_request_record *slot,
                     const char *fate)
{
    MG_EACH (request, rank->requests) {
        if (request->posted != slot->posted || request->op.comm_id != slot->op.comm_id)
            continue;
        const char *what = mg_arena_printf(&job->arena, "a buffer was freed or moved after the %s",
                                           mg_call_name(request->op.call));
        mg_clues_add(job, rank, MG_CLUE_LOST_BUFFER, request->op.site, what, fate)->call =
            request->op.call;
        return;
    }
}

/* Otherwise a request may have been completed, and its buffer freed, since the snapshot. */
static bool has_stood_still(const struct mg_rank *rank, const struct mg_record *record)
{
    MG_EACH (thread, rank->threads)
        for (size_t i = 0; i < MG_RECORD_THREADS; i++)
            if (record->threads[i].tid == thread->tid &&
                __atomic_load_n(&record->threads[i].progress, __ATOMIC_ACQUIRE) != thread->progress)
                return false;
    return true;
}

static void search_rank(struct mg_job *job, struct mg_rank *rank, const struct mg_record *record)
{
    struct space space = { .memory_fd = -1 };

    if (rank->life == MG_LIFE_GONE || !rank->requests.count)
        return;
    read_mappings(&space, rank->process.pid);
    space.memory_fd =
        open(mg_arena_printf(&space.arena, "/proc/%" PRId32 "/mem", rank->process.pid),
             O_RDONLY | O_CLOEXEC);
    for (size_t i = 0; i < MG_RECORD_REQUESTS && space.mappings.count; i++) {
        struct mg_request_record slot = record->requests[i];
        const char *fate = buffer_of(&slot) ? examine(&space, slot.buffer, slot.op.bytes) : NULL;
        if (fate && has_stood_still(rank, record)) {
            add_clue(job, rank, &slot, fate);
            break;
        }
    }
    if (space.memory_fd >= 0)
        close(space.memory_fd);
    mg_arena_free(&space.arena);
}

void mg_lost_buffers_find(const struct mg_watch *watch, struct mg_job *job)
{
    MG_EACH_RANK (process, watch) {
        struct mg_rank *rank = (struct mg_rank *)mg_job_rank(job, process->world_rank);
        if (rank)
            search_rank(job, rank, process->record);
    }
}
