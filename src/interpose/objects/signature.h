/* Type signatures: the flattened sequence of basic types, as a hash that can be concatenated and
   repeated without walking it. Needs no mpi.h. Any context.

   Basic types are told apart by how their bits are read and by size, not by name. MPI_INT against
   MPI_INTEGER or MPI_INT32_T is common in mixed-language programs, and does no harm. */
#pragma once

#include "base/compiler.h"
#include "base/hash.h"
#include "record/op.h"

/* How the bits of a basic type are read. A unit is this times 256, plus the type's size. */
enum mg_reading {
    MG_READING_RAW = 1,
    MG_READING_PACKED,
    MG_READING_TEXT,
    MG_READING_SIGNED,
    MG_READING_UNSIGNED,
    MG_READING_REAL,
    MG_READING_COMPLEX,
    MG_READING_LOGICAL
};

struct mg_signature {
    uint64_t hash, power; /* a polynomial over the elements, and its base to the power `elements` */
    uint64_t elements;
    uint32_t unit;      /* the code that all elements share; 0 for a mixture or none */
    uint16_t flags;     /* MG_OP_UNTYPED, MG_OP_UNSIZED */
    uint8_t basic_type; /* for people: the first element's, if `unit` is set */
};

#define MG_SIGNATURE_EMPTY ((struct mg_signature){ .power = 1 })

static inline struct mg_signature mg_signature_basic(uint32_t unit, unsigned basic_type,
                                                     unsigned flags)
{
    return (struct mg_signature){ mg_hash_word(unit), MG_HASH_MULTIPLIER, 1, unit,
                                  (uint16_t)flags,    (uint8_t)basic_type };
}

static inline struct mg_signature mg_signature_join(struct mg_signature a, struct mg_signature b)
{
    if (a.elements == 0 || b.elements == 0)
        return a.elements ? a : b;
    bool uniform = a.unit == b.unit;
    return (struct mg_signature){ a.hash * b.power + b.hash, a.power * b.power,
                                  a.elements + b.elements,   uniform ? a.unit : 0,
                                  a.flags | b.flags,         uniform ? a.basic_type : 0 };
}

static inline struct mg_signature mg_signature_repeat(struct mg_signature part, uint64_t times)
{
    struct mg_signature whole = MG_SIGNATURE_EMPTY;

    for (; times > 0; times /= 2) {
        if (times % 2)
            whole = mg_signature_join(whole, part);
        part = mg_signature_join(part, part);
    }
    return whole;
}

/* The record's hash of `elements` of one unit. It is the usual case, and takes constant time. */
MG_INLINE uint32_t mg_signature_hash_uniform(uint32_t unit, uint64_t elements)
{
    return (uint32_t)((elements * (((uint64_t)unit << 32 | 1) * MG_HASH_MULTIPLIER)) >> 32);
}

/* The record's hash of `times` repetitions. It is 0 for an empty sequence. */
MG_INLINE uint32_t mg_signature_hash(const struct mg_signature *part, uint64_t times)
{
    if (part->unit)
        return mg_signature_hash_uniform(part->unit, part->elements * times);
    return (uint32_t)mg_hash_word(mg_signature_repeat(*part, times).hash);
}
