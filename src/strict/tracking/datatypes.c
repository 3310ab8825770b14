/* Describes datatypes, and flattens them by asking MPI how they were made. Application thread. */
#include "strict/tracking/datatypes.h"

#include <stdlib.h>
#include <string.h>

/* A type of more pieces is checked by its bounds alone. */
enum { MOST_PIECES = 1 << 16, FIRST_PIECES = 16, MOST_DIMENSIONS = 32 };

struct contents {
    int *integers;
    MPI_Aint *addresses;
    MPI_Datatype *types;
};

struct pieces {
    struct mg_piece *items;
    size_t count, capacity;
    bool failed;
};

/* A flattened type, to be repeated. */
struct element {
    struct pieces pieces;
    int64_t extent;
};

static void destroy(struct mg_handle *handle)
{
    mg_pool_free(((struct mg_datatype *)handle)->layout);
}

struct mg_datatype *mg_datatypes_add(MPI_Datatype value, struct mg_fault_place made)
{
    struct mg_datatype *type = mg_handles_add(MG_HANDLE_TYPE, MG_WORD(value), sizeof *type, made);

    if (type) {
        type->handle.destroy = destroy;
        type->value = value;
    }
    return type;
}

/* MPI is asked only about a handle that is known to be valid. Otherwise mpiguard would cause an MPI
   error of its own. */
struct mg_datatype *mg_datatypes_learn(MPI_Datatype value, struct mg_datatype *type)
{
    static uint64_t serials;
    const struct mg_type *recorded = mg_type_find(value);
    MPI_Count bytes = (MPI_Count)recorded->bytes, lb = 0, extent = 0, true_lb = 0, true_extent = 0;

    if (!type && (recorded->bytes == 0 || recorded->references > 0))
        return NULL;

    /* The recorder does not know a new type that MPI returns as part of something else. */
    if (bytes == 0)
        MG_REAL(Type_size_x)(value, &bytes);
    MG_REAL(Type_get_extent_x)(value, &lb, &extent);
    MG_REAL(Type_get_true_extent_x)(value, &true_lb, &true_extent);

    MG_TABLES_LOCKED;
    type = type ? type : mg_handles_find(MG_HANDLE_TYPE, MG_WORD(value));
    if (!type && (type = mg_datatypes_add(value, (struct mg_fault_place){ 0 }))) {
        type->handle.permanent = type->committed = true;
        mg_handles_attach(&type->handle, MG_WORD(value));
    }
    if (type && !type->described) {
        type->serial = ++serials;
        type->bytes = bytes;
        type->extent = extent;
        type->true_lb = true_lb;
        type->true_extent = true_extent;
        type->signature = recorded->signature;
        __atomic_store_n(&type->described, true, __ATOMIC_RELEASE);
    }
    return type;
}

bool mg_datatypes_is_predefined(MPI_Datatype value)
{
    int combiner = mg_type_envelope(value).combiner;

    return combiner == MPI_COMBINER_NAMED || combiner == MPI_COMBINER_F90_REAL ||
           combiner == MPI_COMBINER_F90_COMPLEX || combiner == MPI_COMBINER_F90_INTEGER;
}

static void grow(struct pieces *list)
{
    size_t capacity = list->capacity ? 4 * list->capacity : FIRST_PIECES;
    struct mg_piece *items =
        list->count < MOST_PIECES ? mg_pool_alloc(capacity * sizeof *items) : NULL;

    list->failed = !items;
    if (!items)
        return;
    if (list->count > 0)
        memcpy(items, list->items, list->count * sizeof *items);
    mg_pool_free(list->items);
    list->items = items;
    list->capacity = capacity;
}

static void append(struct pieces *list, int64_t offset, int64_t bytes, uint32_t unit)
{
    struct mg_piece *last = list->count > 0 ? &list->items[list->count - 1] : NULL;

    list->failed |= bytes > INT32_MAX;
    if (list->failed || bytes == 0)
        return;
    if (last && last->unit == unit && last->offset + last->bytes == offset &&
        last->bytes <= INT32_MAX) {
        last->bytes += (uint32_t)bytes;
        return;
    }
    if (list->count == list->capacity)
        grow(list);
    if (!list->failed)
        list->items[list->count++] = (struct mg_piece){ offset, (uint32_t)bytes, unit };
}

static void append_block(struct pieces *list, const struct element *element, int64_t offset,
                         int64_t length)
{
    const struct mg_piece *items = element->pieces.items;

    list->failed |= element->pieces.failed;
    if (element->pieces.count == 1 && items->bytes == element->extent) {
        append(list, offset + items->offset, length * items->bytes, items->unit);
        return;
    }
    for (int64_t i = 0; i < length && !list->failed; i++, offset += element->extent)
        for (size_t j = 0; j < element->pieces.count; j++)
            append(list, offset + items[j].offset, items[j].bytes, items[j].unit);
}

static void append_subarray(struct pieces *list, const struct element *element, const int *integers)
{
    const int dimensions = integers[0], *sizes = integers + 1, *lengths = sizes + dimensions;
    const int *starts = lengths + dimensions;
    const bool row_major = starts[dimensions] == MPI_ORDER_C;
    int index[MOST_DIMENSIONS] = { 0 }, carried = 0; /* the fastest dimension first */

    list->failed |= dimensions > MOST_DIMENSIONS;
    for (int i = 0; i < dimensions; i++)
        if (lengths[i] == 0)
            return;
    while (carried < dimensions && !list->failed) {
        int64_t offset = 0, stride = element->extent;

        for (int i = 0; i < dimensions; i++) {
            int dimension = row_major ? dimensions - 1 - i : i;

            offset += (starts[dimension] + index[i]) * stride;
            stride *= sizes[dimension];
        }
        append_block(list, element, offset, lengths[row_major ? dimensions - 1 : 0]);
        for (carried = 1; carried < dimensions; index[carried++] = 0)
            if (++index[carried] < lengths[row_major ? dimensions - 1 - carried : carried])
                break;
    }
}

/* For the constructors that lay out `integers[0]` blocks. */
static void append_nth_block(struct pieces *list, const struct element *element, int combiner,
                             const struct contents *made_of, int64_t i)
{
    const int *integers = made_of->integers;
    const MPI_Aint *addresses = made_of->addresses;
    const int64_t extent = element->extent;

    if (combiner == MPI_COMBINER_VECTOR)
        append_block(list, element, i * integers[2] * extent, integers[1]);
    else if (combiner == MPI_COMBINER_HVECTOR)
        append_block(list, element, i * addresses[0], integers[1]);
    else if (combiner == MPI_COMBINER_INDEXED)
        append_block(list, element, integers[1 + integers[0] + i] * extent, integers[1 + i]);
    else if (combiner == MPI_COMBINER_HINDEXED || combiner == MPI_COMBINER_STRUCT)
        append_block(list, element, addresses[i], integers[1 + i]);
    else if (combiner == MPI_COMBINER_INDEXED_BLOCK)
        append_block(list, element, integers[2 + i] * extent, integers[1]);
    else if (combiner == MPI_COMBINER_HINDEXED_BLOCK)
        append_block(list, element, addresses[i], integers[1]);
    else
        list->failed = true;
}

static void flatten(MPI_Datatype value, struct pieces *list);

static struct element element_of(MPI_Datatype value) // NOLINT(misc-no-recursion): types nest
{
    struct element element = { 0 };
    MPI_Count lb = 0, extent = 0;

    flatten(value, &element.pieces);
    MG_REAL(Type_get_extent_x)(value, &lb, &extent);
    element.extent = extent;
    return element;
}

// NOLINTNEXTLINE(misc-no-recursion): types nest
static void flatten_contents(int combiner, const struct contents *made_of, struct pieces *list)
{
    bool is_struct = combiner == MPI_COMBINER_STRUCT;
    struct element element = is_struct ? (struct element){ 0 } : element_of(made_of->types[0]);

    if (combiner == MPI_COMBINER_DUP || combiner == MPI_COMBINER_RESIZED) {
        append_block(list, &element, 0, 1);
    } else if (combiner == MPI_COMBINER_CONTIGUOUS) {
        append_block(list, &element, 0, made_of->integers[0]);
    } else if (combiner == MPI_COMBINER_SUBARRAY) {
        append_subarray(list, &element, made_of->integers);
    } else {
        for (int i = 0; i < made_of->integers[0] && !list->failed; i++) {
            if (is_struct) {
                mg_pool_free(element.pieces.items);
                element = element_of(made_of->types[i]);
            }
            append_nth_block(list, &element, combiner, made_of, i);
        }
    }
    mg_pool_free(element.pieces.items);
}

/* The pair types have no unit, and one of them has a gap in the middle. */
static void flatten_predefined(MPI_Datatype value, struct pieces *list)
{
    MPI_Count bytes = 0, lb = 0, extent = 0;

    MG_REAL(Type_size_x)(value, &bytes);
    MG_REAL(Type_get_true_extent_x)(value, &lb, &extent);
    if (value == MPI_SHORT_INT) {
        append(list, 0, sizeof(short), 0);
        append(list, extent - (MPI_Count)sizeof(int), sizeof(int), 0);
        return;
    }
    list->failed |= bytes != extent;
    append(list, lb, bytes, mg_type_find(value)->signature.unit);
}

static void flatten(MPI_Datatype value, struct pieces *list) // NOLINT(misc-no-recursion): as above
{
    if (mg_datatypes_is_predefined(value)) {
        flatten_predefined(value, list);
        return;
    }
    struct mg_type_envelope it = mg_type_envelope(value);
    struct contents made_of = { mg_pool_alloc((size_t)it.integers * sizeof(int)),
                                mg_pool_alloc((size_t)it.addresses * sizeof(MPI_Aint)),
                                mg_pool_alloc((size_t)it.types * sizeof(MPI_Datatype)) };

    if (it.large_counts == 0 && made_of.integers && made_of.addresses && made_of.types &&
        MG_REAL(Type_get_contents)(value, (int)it.integers, (int)it.addresses, (int)it.types,
                                   made_of.integers, made_of.addresses,
                                   made_of.types) == MPI_SUCCESS) {
        flatten_contents(it.combiner, &made_of, list);
        for (MPI_Count i = 0; i < it.types; i++)
            if (!mg_datatypes_is_predefined(made_of.types[i]))
                MG_REAL(Type_free)(&made_of.types[i]);
    } else {
        list->failed = true;
    }
    mg_pool_free(made_of.integers);
    mg_pool_free(made_of.addresses);
    mg_pool_free(made_of.types);
}

static int by_offset(const void *left, const void *right)
{
    const struct mg_piece *a = left, *b = right;

    return (a->offset > b->offset) - (a->offset < b->offset);
}

static struct mg_layout *make_layout(const struct pieces *list)
{
    size_t bytes = list->count * sizeof *list->items;
    bool sorted = true;

    for (size_t i = 1; i < list->count; i++)
        sorted = sorted && list->items[i - 1].offset <= list->items[i].offset;
    struct mg_layout *layout = mg_pool_alloc(sizeof *layout + (sorted ? 1 : 2) * bytes);

    if (!layout)
        return NULL;
    layout->count = list->count;
    layout->by_offset = memcpy(layout->in_order, list->items, bytes);
    if (!sorted) {
        layout->by_offset = memcpy(layout->in_order + list->count, list->items, bytes);
        qsort(layout->in_order + list->count, list->count, sizeof *list->items, by_offset);
    }
    layout->overlaps = false;
    for (const struct mg_piece *piece = layout->by_offset;
         piece + 1 < layout->by_offset + list->count; piece++)
        layout->overlaps |= piece->offset + piece->bytes > piece[1].offset;
    return layout;
}

/* Whether the pieces add up to what MPI says of the whole. */
static bool is_plausible(const struct pieces *list, const struct mg_datatype *type)
{
    int64_t bytes = 0;

    for (size_t i = 0; i < list->count; i++) {
        const struct mg_piece *piece = &list->items[i];

        if (piece->offset < type->true_lb ||
            piece->offset + piece->bytes > type->true_lb + type->true_extent)
            return false;
        bytes += piece->bytes;
    }
    return !list->failed && list->count > 0 && bytes == type->bytes;
}

void mg_datatypes_lay_out(struct mg_datatype *type)
{
    struct pieces list = { 0 };

    if (mg_handles_is_freed(&type->handle) ||
        __atomic_exchange_n(&type->has_tried_layout, true, __ATOMIC_RELAXED))
        return;
    flatten(type->value, &list);
    if (is_plausible(&list, type))
        __atomic_store_n(&type->layout, make_layout(&list), __ATOMIC_RELEASE);
    mg_pool_free(list.items);
}
