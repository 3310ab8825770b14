/* Keeps two copies of a buffer: one for MPI, and one of what the buffer held. Application thread.
 */
#include "strict/tracking/shadows.h"

#include <string.h>
#include <sys/resource.h>

enum { MOST_BYTES = 64 << 20, MOST_BYTES_UNDER_LIMIT = 256 << 10, ALIGNMENT = 64 };

struct mg_shadow {
    uint64_t to_written, to_before; /* from an address in the buffer to the same in each copy */
    size_t bytes;
};

static size_t all_bytes;

static bool is_limited(int resource)
{
    struct rlimit limit;

    return getrlimit(resource, &limit) != 0 || limit.rlim_cur != RLIM_INFINITY;
}

/* Under a limit, what the shadows take may be just what the program needs next. */
static bool has_room(size_t bytes)
{
    return all_bytes + bytes <= MOST_BYTES_UNDER_LIMIT ||
           (all_bytes + bytes <= MOST_BYTES && !is_limited(RLIMIT_AS) && !is_limited(RLIMIT_DATA));
}

/* A reduction of the program's may rely on the alignment of its buffer. */
struct mg_shadow *mg_shadows_make(struct mg_bounds bounds)
{
    size_t span = bounds.end - bounds.start,
           bytes = sizeof(struct mg_shadow) + ALIGNMENT + 2 * span;
    struct mg_shadow *shadow = span < MOST_BYTES && has_room(bytes) ? mg_pool_alloc(bytes) : NULL;

    if (!shadow)
        return NULL;
    uint64_t start = (uintptr_t)(shadow + 1);

    start += (bounds.start - start) % ALIGNMENT;
    *shadow = (struct mg_shadow){ start - bounds.start, start + span - bounds.start, bytes };
    all_bytes += bytes;
    return shadow;
}

void mg_shadows_free(struct mg_shadow *shadow)
{
    all_bytes -= shadow->bytes;
    mg_pool_free(shadow);
}

uint64_t mg_shadows_translate(const struct mg_shadow *shadow, uint64_t address)
{
    return address + shadow->to_written;
}

void mg_shadows_fill(struct mg_shadow *shadow, const struct mg_region *region)
{
    struct mg_bounds piece;
    struct mg_region_walk walk;

    for (mg_region_walk_begin(&walk, region); mg_region_walk_step(&walk, &piece);) {
        memcpy((void *)(piece.start + shadow->to_written), (const void *)piece.start,
               piece.end - piece.start);
        memcpy((void *)(piece.start + shadow->to_before), (const void *)piece.start,
               piece.end - piece.start);
    }
}

/* A short message fills a derived type in an order of its own, so no byte there is sure. */
static uint64_t sure_bytes(const struct mg_region *region, uint64_t written_bytes)
{
    bool is_full = written_bytes >= (uint64_t)(region->count * region->type->bytes);

    return is_full || region->type->handle.permanent ? written_bytes : 0;
}

/* Takes the sure part from the front of the piece, and returns its size. */
static size_t take_sure(struct mg_bounds piece, uint64_t *left_bytes)
{
    size_t bytes = piece.end - piece.start < *left_bytes ? piece.end - piece.start : *left_bytes;

    *left_bytes -= bytes;
    return bytes;
}

uint64_t mg_shadows_find_change(const struct mg_shadow *shadow, const struct mg_region *region,
                                uint64_t written_bytes)
{
    uint64_t left_bytes = sure_bytes(region, written_bytes);
    struct mg_bounds piece;
    struct mg_region_walk walk;

    for (mg_region_walk_begin(&walk, region); mg_region_walk_step(&walk, &piece);) {
        const char *now = (const char *)piece.start,
                   *before = (const char *)(piece.start + shadow->to_before);

        if (memcmp(now, before, take_sure(piece, &left_bytes)) == 0)
            continue;
        while ((uintptr_t)now + 1 < piece.end && *now == *before)
            now++, before++;
        return (uintptr_t)now;
    }
    return 0;
}

/* Beyond the sure bytes it touches only those that MPI has changed. The rest may not be the
   buffer's at all, if the program gave a generous count. */
void mg_shadows_deliver(const struct mg_shadow *shadow, const struct mg_region *region,
                        uint64_t written_bytes)
{
    uint64_t left_bytes = sure_bytes(region, written_bytes);
    struct mg_bounds piece;
    struct mg_region_walk walk;

    for (mg_region_walk_begin(&walk, region); mg_region_walk_step(&walk, &piece);) {
        const char *written = (const char *)(piece.start + shadow->to_written);
        const char *before = (const char *)(piece.start + shadow->to_before);
        size_t sure = take_sure(piece, &left_bytes), bytes = piece.end - piece.start;

        memcpy((void *)piece.start, written, sure);
        if (memcmp(written + sure, before + sure, bytes - sure) == 0)
            continue;
        for (size_t i = sure; i < bytes; i++)
            if (written[i] != before[i])
                ((char *)piece.start)[i] = written[i];
    }
}
