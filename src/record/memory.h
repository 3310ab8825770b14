/* A rank's refused allocations and largest holders of memory. Plain data, shared by records and
   snapshots, and so part of the stored format: append, never renumber. Any context. */
#pragma once

#include "record/visitor.h"

enum {
    MG_MEMORY_REFUSALS = 4,
    MG_MEMORY_HOLDERS = 32,
    MG_MEMORY_FRAMES = 12,

    /* Blocks from this size up are counted exactly. Smaller ones are sampled. */
    MG_MEMORY_LARGE_BYTES = 256 << 10,
};

/* What the memory was asked of. */
enum mg_allocator {
    MG_ALLOCATOR_MALLOC,
    MG_ALLOCATOR_CALLOC,
    MG_ALLOCATOR_REALLOC,
    MG_ALLOCATOR_REALLOCARRAY,
    MG_ALLOCATOR_POSIX_MEMALIGN,
    MG_ALLOCATOR_ALIGNED_ALLOC,
    MG_ALLOCATOR_MEMALIGN,
    MG_ALLOCATOR_VALLOC,
    MG_ALLOCATOR_PVALLOC,
    MG_ALLOCATOR_MPI,    /* MPI_Alloc_mem */
    MG_ALLOCATOR_THREAD, /* a new thread's stack */
    MG_ALLOCATOR_WINDOW, /* MPI_Win_allocate or its shared form */
    MG_ALLOCATORS
};

/* What stood in the way. */
enum mg_limit {
    MG_LIMIT_SYSTEM,  /* no limit of the process: the kernel or the allocator had no more to give */
    MG_LIMIT_ADDRESS, /* RLIMIT_AS */
    MG_LIMIT_DATA,    /* RLIMIT_DATA */
    MG_LIMIT_BUDGET,  /* MPIGUARD_MEM_LIMIT */
    MG_LIMIT_SIZE,    /* no object can be that large, or the size overflowed */
    MG_LIMITS
};

/* The process's memory at one moment, as one of its threads saw it. Sizes are 0 where /proc could
   not be read, and limits UINT64_MAX where there is none. */
struct mg_memory_stock {
    uint64_t at_ms;    /* CLOCK_MONOTONIC; 0 marks a stock that was never taken */
    uint64_t progress; /* of the thread, as in struct mg_thread_record */
    uint64_t virtual_bytes, data_bytes, resident_bytes, heap_bytes;
    uint64_t address_limit_bytes, data_limit_bytes, budget_bytes;
    uint32_t tid;
    int32_t error_number; /* errno */
};

/* Signs of what the program made of a refusal. */
enum mg_refusal_flag {
    MG_REFUSAL_UNCHECKED = 1 << 0,   /* the code after the call does not look at the result */
    MG_REFUSAL_REPLACED = 1 << 1,    /* the thread went on to get another block in its place */
    MG_REFUSAL_RELEASED = 1 << 2,    /* the thread went on to free a large block */
    MG_REFUSAL_FATAL = 1 << 3,       /* MPIGUARD_MALLOC=abort ended the rank for it */
    MG_REFUSAL_PASSED_OVER = 1 << 4, /* the program went on, and died of something else */
    MG_REFUSAL_RAISED = 1 << 5,      /* the rank died with Python's MemoryError for it in hand */
};

/* The latest of a run of refusals with one stack. */
struct mg_refusal {
    uint64_t number; /* counts the rank's refusals from 1; 0 marks a free or half-written slot */
    uint64_t repeats;
    uint64_t items, item_bytes; /* the size is their product, which may overflow */
    struct mg_memory_stock stock;
    uint64_t frames[MG_MEMORY_FRAMES]; /* innermost first, ended by 0 if there are fewer */
    uint64_t call_site;                /* of the MPI call in progress */
    uint16_t call;                     /* enum mg_call, or 0 outside MPI */
    uint8_t allocator;                 /* enum mg_allocator */
    uint8_t limit;                     /* enum mg_limit */
    uint32_t flags;                    /* enum mg_refusal_flag */
};

/* The live blocks that were allocated with one stack. */
struct mg_holder {
    uint64_t large_bytes, large_blocks;
    uint64_t small_bytes; /* an estimate */
    uint64_t frames[MG_MEMORY_FRAMES];
    uint16_t call; /* the MPI call that allocated them, whose site is then the first frame; or 0 */
    uint8_t reserved[6];
};

struct mg_memory {
    uint64_t refused;       /* how many requests in all */
    uint64_t heap_bytes;    /* all live blocks, the small ones estimated */
    uint64_t missed_blocks; /* left out of every figure because a table was full */
    struct mg_memory_stock at_death;
    struct mg_refusal refusals[MG_MEMORY_REFUSALS]; /* the latest, in no order */
    struct mg_holder holders[MG_MEMORY_HOLDERS]; /* the largest, in no order; some hold nothing */
};

/* Whether there is anything to keep in a snapshot. */
bool mg_memory_is_used(const struct mg_memory *memory);

/* Makes an untrusted copy safe to use: enumerations in range, unused slots blank. */
void mg_memory_sanitize(struct mg_memory *memory);

/* Replaces each code address of a sanitized copy with its location id. */
void mg_memory_locate(struct mg_memory *memory, mg_locate_fn *locate, void *context);

/* "malloc", "MPI_Alloc_mem". */
const char *mg_memory_allocator_name(enum mg_allocator allocator);

/* The size that was asked for, or UINT64_MAX if it overflows. */
uint64_t mg_memory_refused_bytes(const struct mg_refusal *refusal);

/* The limit under which `bytes` more do not fit, or MG_LIMIT_SYSTEM if they fit under all. */
enum mg_limit mg_memory_limit_passed(const struct mg_memory_stock *stock, uint64_t bytes);

/* How a user knows the limit: "ulimit -v". Null for those that are no setting. */
const char *mg_memory_limit_name(enum mg_limit limit);

/* A limit that is a setting, and how much of it was in use. */
uint64_t mg_memory_limit_bytes(const struct mg_memory_stock *stock, enum mg_limit limit);
uint64_t mg_memory_used_bytes(const struct mg_memory_stock *stock, enum mg_limit limit);

/* The others return an error number. */
static inline bool mg_memory_returns_pointer(enum mg_allocator allocator)
{
    return allocator < MG_ALLOCATOR_MPI && allocator != MG_ALLOCATOR_POSIX_MEMALIGN;
}

static inline uint64_t mg_memory_held_bytes(const struct mg_holder *holder)
{
    return holder->large_bytes + holder->small_bytes;
}
