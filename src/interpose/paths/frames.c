/* Enters call paths in the record, each frame once. Application thread. */
#include "interpose/paths/frames.h"

#include "interpose/objects/recorder.h"

enum { INDEX_BITS = 14 };

_Static_assert(1 << INDEX_BITS >= 2 * MG_PATHS_FRAMES, "the index must never fill up");

/* A hash table of the frames' numbers, with linear probing. A slot is written once. */
static uint16_t index_of_frames[1 << INDEX_BITS];
static uint32_t used = MG_PATH_FIRST_FRAME;

/* Returns 0 if the table is full. */
static uint16_t append(struct mg_paths *paths, uint64_t address, uint16_t caller)
{
    if (__atomic_load_n(&used, __ATOMIC_RELAXED) >= MG_PATHS_FRAMES)
        return 0;
    uint32_t frame = __atomic_fetch_add(&used, 1, __ATOMIC_RELAXED);

    if (frame >= MG_PATHS_FRAMES)
        return 0;
    paths->addresses[frame] = address;
    paths->callers[frame] = caller;
    return (uint16_t)frame;
}

/* If two threads add the same frame at once, one copy stays unused. */
static uint16_t find_or_add(struct mg_paths *paths, uint64_t address, uint16_t caller)
{
    size_t at = (address + ((uint64_t)caller << 40)) * MG_HASH_MULTIPLIER >> (64 - INDEX_BITS);

    for (uint16_t added = 0;; at = (at + 1) % MG_LENGTH(index_of_frames)) {
        uint16_t frame = __atomic_load_n(&index_of_frames[at], __ATOMIC_ACQUIRE);

        if (!frame) {
            added = added ? added : append(paths, address, caller);
            if (!added || __atomic_compare_exchange_n(&index_of_frames[at], &frame, added, false,
                                                      __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE))
                return added;
        }
        if (paths->addresses[frame] == address && paths->callers[frame] == caller)
            return frame;
    }
}

static bool is_repeated(const uint64_t *frames, size_t index)
{
    for (size_t i = 0; i < index; i++)
        if (frames[i] == frames[index])
            return true;
    return false;
}

uint64_t mg_frames_add(const uint64_t *frames, size_t count, bool is_whole)
{
    uint16_t frame = is_whole ? MG_PATH_WHOLE : MG_PATH_CUT;

    /* With its repeats, a recursion would have a path for each branch, and fill the table. */
    while (count-- > 0)
        if (!is_repeated(frames, count) &&
            !(frame = find_or_add(&mg_record->paths, frames[count], frame)))
            return 0;
    return frame >= MG_PATH_FIRST_FRAME ? MG_SITE_PATH + frame : 0;
}
