/* A region is a number of items of one datatype at an address. These functions say which bytes it
   covers and what they hold. Application thread. They call no MPI function and take no lock, unless
   one says otherwise. */
#pragma once

#include "strict/tracking/datatypes.h"

struct mg_region {
    uint64_t address;
    int64_t count;
    struct mg_datatype *type; /* described; null if unknown, and may be so with no items */
};

/* From the first byte to just past the last. */
struct mg_bounds {
    uint64_t start, end;
};

#define MG_NOWHERE ((struct mg_bounds){ UINT64_MAX, 0 })

/* Goes through a region's pieces, item by item, and in each by rising offset. */
struct mg_region_walk {
    const struct mg_region *region;
    const struct mg_layout *layout; /* null for a dense region, which is one piece */
    int64_t item;
    size_t piece;
};

enum { MG_AMOUNT_TEXT_BYTES = 72 };

struct mg_amount_text {
    char text[MG_AMOUNT_TEXT_BYTES];
};

enum mg_fit { MG_FITS, MG_FITS_AS_BYTES, MG_TYPES_DIFFER, MG_TOO_LARGE };

static inline bool mg_region_has_data(const struct mg_region *region)
{
    return region->count > 0 && region->type && region->type->bytes > 0;
}

static inline struct mg_bounds mg_bounds_join(struct mg_bounds a, struct mg_bounds b)
{
    return (struct mg_bounds){ a.start < b.start ? a.start : b.start,
                               a.end > b.end ? a.end : b.end };
}

/* From here to mg_region_find_overlap, they want a region with data. */
MG_INLINE struct mg_bounds mg_region_bounds(const struct mg_region *region)
{
    const struct mg_datatype *type = region->type;
    uint64_t first = region->address + (uint64_t)type->true_lb;
    uint64_t last = first + (uint64_t)(region->count - 1) * (uint64_t)type->extent;

    return type->extent < 0 ? (struct mg_bounds){ last, first + (uint64_t)type->true_extent }
                            : (struct mg_bounds){ first, last + (uint64_t)type->true_extent };
}

static inline bool mg_region_is_dense(const struct mg_region *region)
{
    const struct mg_datatype *type = region->type;

    return type->bytes == type->true_extent && (region->count == 1 || type->extent == type->bytes);
}

/* The first returns false if the pieces are not known, and the second after the last. */
bool mg_region_walk_begin(struct mg_region_walk *walk, const struct mg_region *region);
bool mg_region_walk_step(struct mg_region_walk *walk, struct mg_bounds *bounds);

/* Returns false if the bytes are not known. */
bool mg_region_hash(const struct mg_region *region, uint64_t *hash);
uint64_t mg_region_hash_bounds(struct mg_bounds bounds);

/* Whether it surely names some byte twice. This may call MPI and take the lock. */
bool mg_region_overlaps_itself(const struct mg_region *region);

/* An address that both surely use, or 0. Under the lock. */
uint64_t mg_region_find_overlap(const struct mg_region *a, const struct mg_region *b);

/* Learns the type's layout if the functions here will need it. This calls MPI, so the program must
 * not have freed the type. */
static inline void mg_region_prepare(const struct mg_region *region)
{
    if (mg_region_has_data(region) && !(mg_region_is_dense(region) && region->type->signature.unit))
        mg_datatypes_lay_out(region->type);
}

/* What is unknown is flagged MG_OP_UNSIZED. */
MG_INLINE struct mg_amount mg_region_amount(const struct mg_region *region)
{
    if (!mg_region_has_data(region))
        return (struct mg_amount){ .flags =
                                       region->count == 0 || region->type ? 0 : MG_OP_UNSIZED };
    return mg_amount_of((uint64_t)region->count, (uint64_t)region->type->bytes,
                        &region->type->signature);
}

/* Whether a message may be received into the region, which it need not fill. */
enum mg_fit mg_region_fit(const struct mg_region *region, const struct mg_amount *message);

/* Whether the two amounts may be the same. */
static inline bool mg_amounts_agree(const struct mg_amount *a, const struct mg_amount *b)
{
    unsigned flags = a->flags | b->flags;

    return flags & MG_OP_UNSIZED ||
           (a->bytes == b->bytes && (flags & MG_OP_UNTYPED || a->signature == b->signature));
}

/* "4 MPI_INT (16 bytes)". */
struct mg_amount_text mg_amount_text(struct mg_amount amount);
