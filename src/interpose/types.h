/* The size and signature of each datatype. Application thread.

   They are worked out when a type is made. MPI is never asked about a handle that the program
   passes, since it may be invalid, and the error would then be ours rather than the program's. */
#ifndef MG_INTERPOSE_TYPES_H
#define MG_INTERPOSE_TYPES_H

#include "interpose/arguments.h"
#include "interpose/map.h"
#include "interpose/signature.h"

struct mg_type {
    struct mg_node node;
    uint64_t bytes;
    struct mg_signature signature;
    uint32_t references; /* 0 for a predefined type */
    struct mg_origin *origin;
};

/* So many items of one type, as an operation records them. */
struct mg_amount {
    uint64_t bytes;
    uint32_t signature, elements;
    uint16_t flags;
    uint8_t basic_type;
};

extern __attribute__((visibility("hidden"))) struct mg_map mg_types;

/* For a handle that is not in the table: a predefined type at its first use, or else a type of no
   size that is flagged MG_OP_UNSIZED. */
const struct mg_type *mg_type_learn(MPI_Datatype handle);

uint32_t mg_type_hash_mixture(const struct mg_type *type, uint64_t count);

/* Never null. Takes the tables' lock. */
MG_INLINE const struct mg_type *mg_type_find(MPI_Datatype handle)
{
    bool locked = mg_tables_lock();
    const struct mg_type *type = mg_map_find(&mg_types, MG_WORD(handle));

    mg_tables_unlock(locked);
    return MG_LIKELY(type) ? type : mg_type_learn(handle);
}

/* Takes the tables' lock. No data is the same amount whatever its type. */
MG_INLINE struct mg_amount mg_type_measure(MPI_Count count, MPI_Datatype handle)
{
    if (MG_UNLIKELY(count <= 0))
        return (struct mg_amount){ 0 };
    const struct mg_type *type = mg_type_find(handle);
    const struct mg_signature *signature = &type->signature;
    uint64_t elements = signature->elements * (uint64_t)count;

    return (struct mg_amount){
        .bytes = type->bytes * (uint64_t)count,
        .signature = MG_LIKELY(signature->unit)
                         ? mg_signature_hash_uniform(signature->unit, elements)
                         : mg_type_hash_mixture(type, (uint64_t)count),
        .elements = elements < UINT32_MAX ? (uint32_t)elements : UINT32_MAX,
        .flags = signature->flags,
        .basic_type = signature->basic_type,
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

#endif
