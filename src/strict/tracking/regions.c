/* Geometry and signatures of the memory that a call names. Application thread. */
#include "strict/tracking/regions.h"

#include "calls/predefined.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum { LANES = 4, DISJOINT_BITS = 10 };

/* Hashes of pairs of regions that were walked and found apart. A halo exchange repeats them. */
static uint64_t disjoint[1 << DISJOINT_BITS];

bool mg_region_walk_begin(struct mg_region_walk *walk, const struct mg_region *region)
{
    *walk = (struct mg_region_walk){ .region = region };
    if (mg_region_is_dense(region))
        return true;
    walk->layout = __atomic_load_n(&region->type->layout, __ATOMIC_ACQUIRE);
    return walk->layout != NULL;
}

bool mg_region_walk_step(struct mg_region_walk *walk, struct mg_bounds *bounds)
{
    const struct mg_region *region = walk->region;

    if (walk->item == region->count)
        return false;
    if (!walk->layout) {
        walk->item = region->count;
        *bounds = mg_region_bounds(region);
        return true;
    }
    const struct mg_piece *piece = &walk->layout->by_offset[walk->piece];

    bounds->start = region->address + (uint64_t)(walk->item * region->type->extent + piece->offset);
    bounds->end = bounds->start + piece->bytes;
    if (++walk->piece == walk->layout->count) {
        walk->piece = 0;
        walk->item++;
    }
    return true;
}

static uint64_t mix(uint64_t lane, uint64_t word)
{
    lane = (lane ^ word) * MG_HASH_MULTIPLIER;
    return lane ^ lane >> 32;
}

/* Independent lanes let the multiplications overlap. */
static uint64_t hash_memory(uint64_t hash, const char *bytes, size_t length)
{
    uint64_t lanes[LANES] = { hash }, words[LANES];

    if (length >= sizeof words) {
        for (; length >= sizeof words; bytes += sizeof words, length -= sizeof words) {
            memcpy(words, bytes, sizeof words);
            for (int i = 0; i < LANES; i++)
                lanes[i] = mix(lanes[i], words[i]);
        }
        for (int i = 0; i < LANES; i++)
            hash = mix(hash + 1, lanes[i]);
    }
    for (; length >= sizeof *words; bytes += sizeof *words, length -= sizeof *words) {
        memcpy(words, bytes, sizeof *words);
        hash = mix(hash, words[0]);
    }
    for (; length > 0; length--)
        hash = mix(hash, (unsigned char)*bytes++);
    return hash;
}

bool mg_region_hash(const struct mg_region *region, uint64_t *hash)
{
    struct mg_bounds piece;
    struct mg_region_walk walk;

    if (!mg_region_walk_begin(&walk, region))
        return false;
    for (*hash = 1; mg_region_walk_step(&walk, &piece);)
        *hash = hash_memory(*hash, (const char *)piece.start, piece.end - piece.start);
    return true;
}

uint64_t mg_region_hash_bounds(struct mg_bounds bounds)
{
    return hash_memory(1, (const char *)bounds.start, bounds.end - bounds.start);
}

/* Returns an address in both, or 0. It finds every overlap if the addresses of each walk only
   rise. */
static uint64_t merge_walks(struct mg_region_walk a, struct mg_region_walk b)
{
    struct mg_bounds in_a, in_b;
    bool more = mg_region_walk_step(&a, &in_a) && mg_region_walk_step(&b, &in_b);

    while (more) {
        if (in_a.end <= in_b.start)
            more = mg_region_walk_step(&a, &in_a);
        else if (in_b.end <= in_a.start)
            more = mg_region_walk_step(&b, &in_b);
        else
            return in_a.start > in_b.start ? in_a.start : in_b.start;
    }
    return 0;
}

/* The items of a resized type may interleave, like the columns of a matrix. Addresses then rise
   only within each item, so each is walked by itself. */
static int64_t count_rising_parts(const struct mg_region *region)
{
    return region->type->extent < region->type->true_extent ? region->count : 1;
}

static struct mg_region_walk rising_part(struct mg_region_walk whole, int64_t index,
                                         struct mg_region *part)
{
    *part = *whole.region;
    if (count_rising_parts(part) > 1) {
        part->address += (uint64_t)(index * part->type->extent);
        part->count = 1;
    }
    whole.region = part;
    return whole;
}

static uint64_t walk_both(struct mg_region_walk a, struct mg_region_walk b)
{
    enum { MOST_PAIRS = 4096 };
    int64_t parts_a = count_rising_parts(a.region), parts_b = count_rising_parts(b.region);
    uint64_t shared = 0;
    int pairs = 0;

    for (int64_t i = 0; i < parts_a && pairs < MOST_PAIRS; i++) {
        for (int64_t j = 0; j < parts_b && !shared && pairs < MOST_PAIRS; j++, pairs++) {
            struct mg_region part_a, part_b;

            shared = merge_walks(rising_part(a, i, &part_a), rising_part(b, j, &part_b));
        }
        if (shared)
            break;
    }
    return shared;
}

uint64_t mg_region_find_overlap(const struct mg_region *a, const struct mg_region *b)
{
    struct mg_bounds of_a = mg_region_bounds(a), of_b = mg_region_bounds(b);
    struct mg_region_walk walk_a, walk_b;

    if (of_a.end <= of_b.start || of_b.end <= of_a.start)
        return 0;
    if (!mg_region_walk_begin(&walk_a, a) || !mg_region_walk_begin(&walk_b, b))
        return a->type == b->type && a->address == b->address ? of_a.start : 0;

    const uint64_t pair[] = { a->type->serial, (uint64_t)a->count, b->type->serial,
                              (uint64_t)b->count, a->address - b->address };
    uint64_t key = hash_memory(1, (const char *)pair, sizeof pair);
    uint64_t *known = &disjoint[key >> (64 - DISJOINT_BITS)];
    uint64_t shared = *known == key ? 0 : walk_both(walk_a, walk_b);

    if (!shared)
        *known = key;
    return shared;
}

/* The items are all alike, so if any two overlap, then the first overlaps another. */
bool mg_region_overlaps_itself(const struct mg_region *region)
{
    struct mg_datatype *type = region->type;
    struct mg_bounds bounds = mg_region_bounds(region);
    bool interleaves =
        region->count > 1 && type->extent < type->true_extent && -type->extent < type->true_extent;

    if ((uint64_t)(region->count * type->bytes) > bounds.end - bounds.start)
        return true;
    if (!type->irregular && !interleaves)
        return false;
    mg_datatypes_lay_out(type);
    const struct mg_layout *layout = __atomic_load_n(&type->layout, __ATOMIC_ACQUIRE);
    struct mg_region first = { region->address, 1, type };
    struct mg_region rest = { region->address + (uint64_t)type->extent, region->count - 1, type };
    MG_TABLES_LOCKED;

    return layout && (layout->overlaps || (interleaves && mg_region_find_overlap(&first, &rest)));
}

/* The signature of the first `elements` of one item. Returns false if it is not known. */
static bool sign_start(const struct mg_datatype *type, uint64_t elements,
                       struct mg_signature *start)
{
    const struct mg_layout *layout = __atomic_load_n(&type->layout, __ATOMIC_ACQUIRE);

    *start = MG_SIGNATURE_EMPTY;
    for (size_t i = 0; layout && i < layout->count && elements > 0; i++) {
        const struct mg_piece *piece = &layout->in_order[i];

        if (!mg_unit_bytes(piece->unit))
            return false;
        uint64_t taken = piece->bytes / mg_unit_bytes(piece->unit);

        taken = taken < elements ? taken : elements;
        elements -= taken;
        *start = mg_signature_join(
            *start, mg_signature_repeat(mg_signature_basic(piece->unit, 0, 0), taken));
    }
    return elements == 0;
}

static MG_NOINLINE bool mixture_may_start_with(const struct mg_datatype *type,
                                               const struct mg_amount *message)
{
    const struct mg_signature *item = &type->signature;
    struct mg_signature rest;

    if (!sign_start(type, message->elements % item->elements, &rest))
        return true;
    struct mg_signature start =
        mg_signature_join(mg_signature_repeat(*item, message->elements / item->elements), rest);
    return mg_signature_hash(&start, 1) == message->signature;
}

static bool may_start_with(const struct mg_datatype *type, const struct mg_amount *message)
{
    uint32_t unit = type->signature.unit;

    return unit ? mg_signature_hash_uniform(unit, message->elements) == message->signature
                : mixture_may_start_with(type, message);
}

enum mg_fit mg_region_fit(const struct mg_region *region, const struct mg_amount *message)
{
    if (message->bytes == 0 || (region->count != 0 && !region->type))
        return MG_FITS;
    if (!mg_region_has_data(region))
        return MG_TOO_LARGE;
    const struct mg_signature *item = &region->type->signature;
    unsigned flags = message->flags | item->flags;
    bool too_large = message->bytes > (uint64_t)(region->count * region->type->bytes);

    if (too_large)
        return MG_TOO_LARGE;
    if (flags & MG_OP_UNSIZED || message->elements == UINT32_MAX ||
        may_start_with(region->type, message))
        return MG_FITS;
    if (!(flags & MG_OP_UNTYPED))
        return MG_TYPES_DIFFER;

    /* A type of MPI_Type_create_f90_real and its like counts as untyped, but is no MPI_BYTE. */
    return (item->basic_type == MG_BASIC_BYTE && !(message->flags & MG_OP_UNTYPED)) ||
                   (message->basic_type == MG_BASIC_BYTE && !(item->flags & MG_OP_UNTYPED))
               ? MG_FITS_AS_BYTES
               : MG_FITS;
}

struct mg_amount_text mg_amount_text(struct mg_amount amount)
{
    struct mg_amount_text result = { "nothing" };
    const char *name = mg_basic_type_name(amount.basic_type);

    if (amount.bytes > 0)
        (void)snprintf(result.text, sizeof result.text, "%" PRIu32 " %s (%" PRIu64 " byte%s)",
                       amount.elements, name ? name : "elements of mixed types", amount.bytes,
                       amount.bytes == 1 ? "" : "s");
    return result;
}
