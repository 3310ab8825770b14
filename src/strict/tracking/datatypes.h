/* What a datatype holds and where it puts it. Application thread; these take the tables' lock. */
#pragma once

#include "interpose/objects/types.h"
#include "strict/tracking/handles.h"

/* Adjacent elements of one basic type. */
struct mg_piece {
    int64_t offset;
    uint32_t bytes, unit; /* `unit` as in struct mg_signature */
};

static inline uint32_t mg_unit_bytes(uint32_t unit)
{
    return unit & 0xff;
}

static inline uint32_t mg_unit_reading(uint32_t unit)
{
    return unit >> 8;
}

/* One item of a type, piece by piece. */
struct mg_layout {
    size_t count;
    bool overlaps; /* some two of its pieces do */
    const struct mg_piece *by_offset;
    struct mg_piece in_order[]; /* as they are sent */
};

struct mg_datatype {
    struct mg_handle handle;
    MPI_Datatype value;
    bool committed;
    bool irregular; /* built from displacements, which may lead from one variable into another */

    /* The rest is filled at its first use for data. */
    bool described;
    bool has_tried_layout;
    _Atomic uint32_t accepted_reductions; /* a bit for each that MPI has been seen to accept */
    uint64_t serial;                      /* unique for good, unlike its handle and its address */
    int64_t bytes, extent, true_lb, true_extent;
    struct mg_signature signature;
    struct mg_layout *layout; /* null until asked for, and where it cannot be had */
};

/* The slow half of mg_datatypes_describe. `type` is the live state for this value, or null. */
MG_COLD struct mg_datatype *mg_datatypes_learn(MPI_Datatype value, struct mg_datatype *type);

/* A described type, or null for a handle that is invalid or unknown. */
MG_INLINE struct mg_datatype *mg_datatypes_describe(MPI_Datatype value)
{
    struct mg_datatype *type;
    {
        MG_TABLES_LOCKED;
        type = mg_handles_find(MG_HANDLE_TYPE, MG_WORD(value));
    }
    if (type && mg_handles_is_freed(&type->handle))
        return NULL;
    if (MG_LIKELY(type && __atomic_load_n(&type->described, __ATOMIC_ACQUIRE)))
        return type;
    return mg_datatypes_learn(value, type);
}

/* Under the lock. */
struct mg_datatype *mg_datatypes_add(MPI_Datatype value, struct mg_fault_place made);

/* Fills `layout` if it can. The program must not have freed the type yet. */
void mg_datatypes_lay_out(struct mg_datatype *type);

bool mg_datatypes_is_predefined(MPI_Datatype value);
