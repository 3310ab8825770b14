/* One call of the application, with its arguments sorted by role. Application thread. */
#pragma once

#include "interpose/handlers/arguments.h"
#include "strict/tracking/communicators.h"
#include "strict/tracking/regions.h"

enum { MG_MOST_BUFFERS = 3, MG_ABSENT = -1 };

/* The indices of the parameters that describe one buffer, or MG_ABSENT. The target of a one-sided
   call counts as a buffer without an address. */
struct mg_buffer_params {
    int8_t address, count, counts, displs, type, types;
    bool is_written;
};

enum mg_passing { MG_BY_VALUE, MG_BY_REFERENCE, MG_MADE };

/* A parameter that is a handle, or points to one. */
struct mg_handle_param {
    uint8_t index;
    uint8_t kind;    /* enum mg_handle_kind */
    uint8_t passing; /* enum mg_passing */
};

/* What a call's parameter list says. gen/emit_prototypes.py generates these. */
struct mg_prototype {
    int8_t first[MG_ROLES]; /* the first parameter in each role, or MG_ABSENT */
    struct mg_buffer_params buffers[MG_MOST_BUFFERS];
    uint8_t buffer_count;

    /* The datatypes of buffers are left out, because an empty buffer needs no valid type. */
    struct mg_handle_param handles[MG_MOST_PARAMS];
    uint8_t handle_count;

    bool has_bare_counts; /* counts that describe no buffer */
    uint16_t may_be_null; /* a bit for each parameter that may be a null handle */
};

/* A buffer argument of one call, with its count and datatype. */
struct mg_buffer {
    const struct mg_buffer_params *params;
    struct mg_region region; /* the first block, if all blocks are alike */
    const int *neighbours;   /* by block, where some are MPI_PROC_NULL; otherwise null */
    int32_t blocks;          /* a collective may have one for each peer */
    bool is_split;           /* its blocks do not follow each other as one region */
    bool is_significant;     /* MPI looks at its arguments on this rank */
    bool is_written;
    bool is_in_place;
    bool moves_data; /* its arguments are valid, and there is a peer */
    bool overruns;   /* it runs past its heap block or variable, so it must not be read */
};

struct mg_checked_call {
    unsigned number, family;
    struct mg_fault_place place;
    const struct mg_traits *traits;
    const struct mg_prototype *prototype;
    struct mg_params params;
    uint64_t args[MG_MOST_PARAMS];   /* as the program gave them; integers are sign-extended */
    uintptr_t words[MG_MOST_PARAMS]; /* as MPI will get them */
    void *next;

    struct mg_communicator *comm; /* of its communicator or window; null if unknown */
    struct mg_window *window;
    struct mg_buffer buffers[MG_MOST_BUFFERS];
    struct mg_amount share; /* of a collective whose blocks are all alike */
    int32_t root;           /* of a collective: a member's index, or -1 */
    uint8_t reduction;      /* enum mg_reduction, once it has been checked */
    bool is_invalid;        /* a check has failed, so MPI may refuse the call */
    bool in_callback;       /* where MPI itself may pass handles that the program has freed */
    bool uses_heap, has_nan;
    bool is_contact;                  /* see contacts.h */
    bool has_conflict;                /* with a pending operation, over a buffer */
    const struct mg_buffer *summands; /* the input of a floating-point reduction, or null */
    struct mg_loans *loans;           /* until a request takes them over; mostly null */

    /* A call whose arguments passed the checks in the last call from its line is a repeat, and
       skips them. Its count may be smaller. */
    uint64_t generation;
    int64_t checked_count;
    bool is_repeat;
    bool is_repeatable; /* the checks found nothing, and depended on the arguments' values alone */
    bool is_in_use;
};

/* From here on, this thread keeps its latest calls. */
void mg_call_start_remembering(void);

/* Describes the call of this frame, but for `words` and `next`. The result may be `room`. Clear its
   `is_in_use` afterwards. */
struct mg_checked_call *mg_call_begin(const struct mg_frame *frame, struct mg_checked_call *room);

/* Fills in `buffers`. All are marked as significant, and their datatypes are not looked up yet. */
void mg_call_list_buffers(struct mg_checked_call *call);

/* Calls `next` with `words`. */
int mg_call_forward(const struct mg_checked_call *call);

/* Whether MPI turned the call down for its arguments, so that it did nothing. */
bool mg_call_was_refused(const struct mg_checked_call *call, int result);

MG_INLINE bool mg_call_has(const struct mg_checked_call *call, enum mg_role role)
{
    return call->prototype->first[role] != MG_ABSENT;
}

/* The first argument in a role that the call has. */
#define MG_ARG(call, role, type) ((type)(call)->args[(call)->prototype->first[MG_ROLE_##role]])

/* The same argument as MPI will get it. The recorder may have replaced a status. */
#define MG_PASSED(call, role) (call)->words[(call)->prototype->first[MG_ROLE_##role]]

MG_INLINE const char *mg_call_param_name(const struct mg_checked_call *call, int index)
{
    return call->params.items[index].name;
}

MG_INLINE bool mg_call_is_blocking(const struct mg_checked_call *call)
{
    return !mg_call_has(call, MG_ROLE_REQUEST);
}

/* Whether its blocks have counts of their own, as in the v and w forms. */
MG_INLINE bool mg_buffer_varies(const struct mg_buffer *buffer)
{
    return buffer->params->counts != MG_ABSENT;
}

/* Whether MPI ignores this block, because its neighbour is MPI_PROC_NULL. */
MG_INLINE bool mg_buffer_skips(const struct mg_buffer *buffer, int32_t index)
{
    return buffer->neighbours && buffer->neighbours[index] == MPI_PROC_NULL;
}

/* One block of the buffer. This may call MPI. */
struct mg_region mg_buffer_block(const struct mg_checked_call *call, const struct mg_buffer *buffer,
                                 int32_t index);

/* All blocks of a buffer that is not split. */
MG_INLINE struct mg_region mg_buffer_whole(const struct mg_buffer *buffer)
{
    return (struct mg_region){ buffer->region.address, buffer->region.count * buffer->blocks,
                               buffer->region.type };
}

/* A split buffer has one stretch of memory for each block. Any other buffer is a single stretch. */
MG_INLINE int32_t mg_buffer_stretches(const struct mg_buffer *buffer)
{
    return buffer->is_split ? buffer->blocks : 1;
}

MG_INLINE struct mg_region mg_buffer_stretch(const struct mg_checked_call *call,
                                             const struct mg_buffer *buffer, int32_t index)
{
    return buffer->is_split ? mg_buffer_block(call, buffer, index) : mg_buffer_whole(buffer);
}

/* Reports a fault for which MPI may refuse the call. */
#define MG_INVALID(call, check, ...)                                                               \
    ((call)->is_invalid = true, (call)->is_repeatable = false,                                     \
     MG_FAULT(check, (call)->place, __VA_ARGS__))
