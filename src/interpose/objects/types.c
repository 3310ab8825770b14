/* The size and signature of each datatype. Application thread. */
#include "interpose/objects/types.h"

#include "calls/predefined.h"
#include "interpose/entry/hooks.h"
#include "interpose/objects/memo.h"
#include "interpose/objects/origins.h"

struct mg_map mg_types = MG_MAP_EMPTY(mg_types);

static const struct mg_type unknown = { .signature = {
                                            .power = 1, .elements = 1, .flags = MG_OP_UNSIZED } };

/* Freed entries are kept for reuse, so that a thread that still reads one comes to no harm. */
static struct mg_node *spare;

static _Atomic bool unknown_is_cached;

static uint64_t size_of(MPI_Datatype handle)
{
    MPI_Count bytes = 0;

    MG_REAL(Type_size_x)(handle, &bytes);
    return bytes > 0 ? (uint64_t)bytes : 0;
}

static void drop(struct mg_type *type)
{
    mg_map_remove(&mg_types, &type->node);
    if (type->strict)
        mg_hooks.take_back(type->strict);
    if (type->cached)
        mg_cache_outdate();
    mg_origin_remove(type->origin);
    type->node.next = spare;
    spare = &type->node;
}

/* `maker` is null for a predefined type. */
static const struct mg_type *add(MPI_Datatype handle, uint64_t bytes, struct mg_signature signature,
                                 const struct mg_frame *maker)
{
    MG_TABLES_LOCKED;
    struct mg_type *type = mg_map_find(&mg_types, MG_WORD(handle));

    if (unknown_is_cached) {
        unknown_is_cached = false;
        mg_cache_outdate();
    }
    if (type && maker) {
        drop(type);
        type = NULL;
    }
    if (!type) {
        type = spare ? (struct mg_type *)spare : mg_tables_alloc(sizeof *type);
        spare = spare ? spare->next : NULL;
        if (type) {
            *type = (struct mg_type){ .bytes = bytes,
                                      .signature = signature,
                                      .references = maker != NULL };
            type->origin =
                maker ? mg_origin_add(MG_RESOURCE_DATATYPE, maker->path, maker->call) : NULL;
            mg_map_add(&mg_types, &type->node, MG_WORD(handle));
        }
    }
    return type ? type : &unknown;
}

static const struct mg_type *add_basic(MPI_Datatype handle, unsigned basic_type,
                                       enum mg_reading reading)
{
    uint64_t bytes = size_of(handle);
    unsigned flags = reading == MG_READING_RAW      ? MG_OP_UNTYPED
                     : reading == MG_READING_PACKED ? MG_OP_UNSIZED
                                                    : 0;

    return add(handle, bytes, mg_signature_basic(reading << 8 | (uint32_t)bytes, basic_type, flags),
               NULL);
}

/* Null unless it is a basic type. */
static const struct mg_type *learn_basic(MPI_Datatype handle)
{
#define ROW(name, reading) { MPI_##name, MG_READING_##reading },
    const struct {
        MPI_Datatype handle;
        enum mg_reading reading;
    } basics[] = { MG_BASIC_TYPES(ROW) };

    for (unsigned i = 0; i < MG_LENGTH(basics); i++)
        if (basics[i].handle == handle)
            return add_basic(handle, i + 1, basics[i].reading);
    return NULL;
}

static const struct mg_type *learn_pair(MPI_Datatype handle)
{
    const MPI_Datatype pairs[][3] = {
        { MPI_2INT, MPI_INT, MPI_INT },
        { MPI_FLOAT_INT, MPI_FLOAT, MPI_INT },
        { MPI_DOUBLE_INT, MPI_DOUBLE, MPI_INT },
        { MPI_LONG_INT, MPI_LONG, MPI_INT },
        { MPI_SHORT_INT, MPI_SHORT, MPI_INT },
        { MPI_LONG_DOUBLE_INT, MPI_LONG_DOUBLE, MPI_INT },
        { MPI_2INTEGER, MPI_INTEGER, MPI_INTEGER },
        { MPI_2REAL, MPI_REAL, MPI_REAL },
        { MPI_2DOUBLE_PRECISION, MPI_DOUBLE_PRECISION, MPI_DOUBLE_PRECISION },
    };

    for (size_t i = 0; i < MG_LENGTH(pairs); i++) {
        if (pairs[i][0] == handle) {
            const struct mg_type *first = learn_basic(pairs[i][1]),
                                 *second = learn_basic(pairs[i][2]);

            return add(handle, first->bytes + second->bytes,
                       mg_signature_join(first->signature, second->signature), NULL);
        }
    }
    return &unknown;
}

/* A predefined type is entered at its first use. */
static const struct mg_type *learn(MPI_Datatype handle)
{
    /* Outside MPI's lifetime even a question about MPI_INT is an error. */
    uint32_t phase = mg_record ? mg_record->mpi.phase : MG_PHASE_BEFORE_INIT;

    if (!handle || handle == MPI_DATATYPE_NULL || phase < MG_PHASE_RUNNING ||
        phase == MG_PHASE_FINALIZED)
        return &unknown;
    const struct mg_type *basic = learn_basic(handle);
    return basic ? basic : learn_pair(handle);
}

static const struct mg_type *note_cached(const struct mg_type *type)
{
    _Atomic bool *cached = type == &unknown ? &unknown_is_cached : (_Atomic bool *)&type->cached;

    if (!*cached)
        *cached = true;
    return type;
}

const struct mg_type *mg_type_find(MPI_Datatype handle)
{
    struct mg_memo *memo = mg_memo_find(MG_MEMO_TYPE, MG_WORD(handle), 0, 0);

    if (memo && memo->found)
        return memo->found;
    bool locked = mg_tables_lock();
    const struct mg_type *type = mg_map_find(&mg_types, MG_WORD(handle));

    mg_tables_unlock(locked);
    if (!type)
        return learn(handle);
    return memo ? mg_memo_keep(memo, (void *)note_cached(type)) : type;
}

const struct mg_type *mg_type_find_for_cache(MPI_Datatype handle)
{
    return note_cached(mg_type_find(handle));
}

struct mg_amount mg_type_measure(MPI_Count count, MPI_Datatype handle)
{
    if (MG_UNLIKELY(count <= 0))
        return (struct mg_amount){ 0 };
    const struct mg_type *type = mg_type_find(handle);

    return mg_amount_of((uint64_t)count, type->bytes, &type->signature);
}

static struct mg_signature struct_signature(const struct mg_arguments *given)
{
    struct mg_signature whole = MG_SIGNATURE_EMPTY;

    for (MPI_Count i = 0; i < given->count; i++) {
        MPI_Count length = mg_arguments_count_at(given->call, given->blocklengths, i);

        if (length > 0)
            whole = mg_signature_join(
                whole,
                mg_signature_repeat(mg_type_find(given->types[i])->signature, (uint64_t)length));
    }
    return whole;
}

/* Every other constructor lays out copies of one type, and the sizes tell how many. */
static struct mg_signature repeated_signature(MPI_Datatype oldtype, uint64_t bytes)
{
    const struct mg_type *old = mg_type_find(oldtype);

    return old->bytes ? mg_signature_repeat(old->signature, bytes / old->bytes) : unknown.signature;
}

void mg_type_new_after(struct mg_active *active, struct mg_arguments *given, int result)
{
    if (result != MPI_SUCCESS || *given->newtype == MPI_DATATYPE_NULL)
        return;
    MPI_Datatype handle = *given->newtype;
    uint64_t bytes = size_of(handle);

    if (given->mode == MG_MODE_PREDEFINED) {
        /* It may stand for any type of its size, so only sizes are compared. */
        if (mg_type_find(handle) == &unknown)
            add(handle, bytes,
                mg_signature_basic(MG_READING_RAW << 8 | 1, MG_BASIC_NONE, MG_OP_UNTYPED), NULL);
    } else if (bytes == 0) {
        add(handle, 0, MG_SIGNATURE_EMPTY, &active->frame);
    } else {
        add(handle, bytes,
            given->mode == MG_MODE_STRUCT ? struct_signature(given)
                                          : repeated_signature(given->oldtype, bytes),
            &active->frame);
    }
}

/* The older form fails on a type that was made with large counts. */
struct mg_type_envelope mg_type_envelope(MPI_Datatype handle)
{
    struct mg_type_envelope it = { 0 };
    int counts[3] = { 0 };

    if (MG_REAL(Type_get_envelope_c)) {
        MG_REAL(Type_get_envelope_c)
        (handle, &it.integers, &it.addresses, &it.large_counts, &it.types, &it.combiner);
        return it;
    }
    MG_REAL(Type_get_envelope)(handle, &counts[0], &counts[1], &counts[2], &it.combiner);
    return (struct mg_type_envelope){ counts[0], counts[1], 0, counts[2], it.combiner };
}

/* MPICH returns the very handles that the type was made of, for the caller to free once more. */
void mg_type_contents_after(struct mg_active *active, struct mg_arguments *given, int result)
{
    MPI_Count count = result == MPI_SUCCESS ? mg_type_envelope(given->datatype).types : 0;
    MG_TABLES_LOCKED;

    (void)active;
    for (MPI_Count i = 0; i < count; i++) {
        struct mg_type *type = mg_map_find(&mg_types, MG_WORD(given->datatypes[i]));

        if (type && type->references > 0)
            type->references++;
    }
}

/* This is done before the call, because after it another thread may be given the same handle. */
void mg_type_free_before(struct mg_active *active, struct mg_arguments *given)
{
    MG_TABLES_LOCKED;
    struct mg_type *type =
        given->type_ref ? mg_map_find(&mg_types, MG_WORD(*given->type_ref)) : NULL;

    (void)active;
    if (type && type->references > 0 && --type->references == 0)
        drop(type);
}
