/* The size and signature of each datatype. Application thread.

   They are worked out when a type is made. MPI is never asked about a handle that the program
   passes, since it may be invalid, and the error would then be ours rather than the program's. */
#pragma once

#include "interpose/handlers/arguments.h"
#include "interpose/objects/map.h"
#include "interpose/objects/signature.h"

struct mg_type {
    struct mg_node node;
    uint64_t bytes;
    struct mg_signature signature;
    uint32_t references; /* 0 for a predefined type */
    _Atomic bool cached; /* some cache entry or memo depends on it */
    struct mg_origin *origin;
    void *strict; /* see mg_hooks.take_back */
};

extern __attribute__((visibility("hidden"))) struct mg_map mg_types;

/* So many items of one type, as an operation records them. */
struct mg_amount {
    uint64_t bytes;
    uint32_t signature, elements;
    uint16_t flags;
    uint8_t basic_type;
};

/* What MPI_Type_get_envelope says of a type. */
struct mg_type_envelope {
    MPI_Count integers, addresses, large_counts, types;
    int combiner;
};

/* The handle must be valid. */
struct mg_type_envelope mg_type_envelope(MPI_Datatype handle);

/* Never null. An unknown handle gives a type of no size, flagged MG_OP_UNSIZED. Takes the tables'
   lock unless the thread has a memo, as do the next two. */
const struct mg_type *mg_type_find(MPI_Datatype handle);

/* The same for the call cache, which is emptied when the handle changes its meaning. */
const struct mg_type *mg_type_find_for_cache(MPI_Datatype handle);

/* A count of 0 gives the same amount for every type. */
struct mg_amount mg_type_measure(MPI_Count count, MPI_Datatype handle);

MG_INLINE struct mg_amount mg_amount_of(uint64_t count, uint64_t item_bytes,
                                        const struct mg_signature *item)
{
    uint64_t elements = item->elements * count;

    return (struct mg_amount){
        .bytes = item_bytes * count,
        .signature = mg_signature_hash(item, count),
        .elements = elements < UINT32_MAX ? (uint32_t)elements : UINT32_MAX,
        .flags = item->flags,
        .basic_type = item->basic_type,
    };
}

MG_INLINE void mg_op_set_amount(struct mg_op *op, struct mg_amount amount)
{
    op->bytes = amount.bytes;
    op->signature = amount.signature;
    op->elements = amount.elements;
    op->flags = amount.flags;
    op->basic_type = amount.basic_type;
}

MG_DECLARE_HANDLERS(type_new);
MG_DECLARE_HANDLERS(type_contents);
MG_DECLARE_HANDLERS(type_free);
