/* One call of the application, taken apart by the roles of its parameters. Application thread. */
#ifndef MG_STRICT_TRACKING_USE_H
#define MG_STRICT_TRACKING_USE_H

#include "interpose/handlers/arguments.h"
#include "strict/tracking/regions.h"
#include "strict/tracking/teams.h"

enum { MG_USE_PARTS = 3, MG_ABSENT = -1 };

/* The indices of the parameters that describe one stretch of data, or MG_ABSENT. */
struct mg_part_form {
    int8_t buffer, count, counts, displs, type, types;
    bool is_written;
};

enum mg_passing { MG_BY_VALUE, MG_BY_REFERENCE, MG_MADE };

/* A parameter that is a handle, or points to one. */
struct mg_handle_form {
    uint8_t index;
    uint8_t kind;    /* enum mg_handle_kind */
    uint8_t passing; /* enum mg_passing */
};

/* What a call's parameter list says, worked out once. */
struct mg_form {
    int8_t first[MG_ROLES]; /* the first parameter in each role, or MG_ABSENT */
    struct mg_part_form parts[MG_USE_PARTS];
    uint8_t part_count;

    /* Without the datatypes of parts, since an empty part needs none. */
    struct mg_handle_form handles[MG_MOST_PARAMS];
    uint8_t handle_count;

    bool has_bare_counts; /* which belong to no buffer */
    uint16_t may_be_null; /* a bit for each parameter that may be a null handle */
};

struct mg_part {
    const struct mg_part_form *form;
    struct mg_region region; /* one block, as far as all are alike */
    const int *neighbours;   /* by block, where some are MPI_PROC_NULL; otherwise null */
    int32_t blocks;          /* a collective may have one for each peer */
    bool is_split;           /* its blocks do not follow each other as one region */
    bool is_significant;     /* MPI looks at its arguments on this rank */
    bool is_written;
    bool is_in_place;
    bool moves_data; /* its arguments are valid, and there is a peer */
    bool overruns;   /* its heap block, so it must not be read */
};

struct mg_use {
    unsigned call, family;
    struct mg_fault_place place;
    const struct mg_traits *traits;
    const struct mg_form *form;
    struct mg_params params;
    const uint64_t *args;            /* as the program gave them; integers are sign-extended */
    uintptr_t words[MG_MOST_PARAMS]; /* as MPI will get them */
    void *next;

    struct mg_team *team; /* of its communicator or window; null if unknown */
    struct mg_window *window;
    struct mg_part parts[MG_USE_PARTS];
    uint8_t reduction; /* enum mg_reduction, once it has been checked */
    bool is_invalid;   /* MPI may well refuse it */
};

const struct mg_form *mg_prototype_of(unsigned number);

/* Fills in the parts with everything significant, and nothing described yet. */
void mg_use_list_parts(struct mg_use *use);

/* Makes the call, or another with the same parameters. */
int mg_use_forward(const struct mg_use *use);

/* Whether MPI turned the call down for its arguments, so that it did nothing. */
bool mg_use_was_refused(const struct mg_use *use, int result);

MG_INLINE bool mg_use_has(const struct mg_use *use, enum mg_role role)
{
    return use->form->first[role] != MG_ABSENT;
}

/* The first argument in a role that the call has. */
#define MG_ARG(use, role, type) ((type)(use)->args[(use)->form->first[MG_ROLE_##role]])

/* The same as MPI will get it, for a status, which the recorder may have replaced. */
#define MG_PASSED(use, role) (use)->words[(use)->form->first[MG_ROLE_##role]]

MG_INLINE const char *mg_use_name(const struct mg_use *use, int index)
{
    return use->params.items[index].name;
}

MG_INLINE bool mg_use_is_blocking(const struct mg_use *use)
{
    return !mg_use_has(use, MG_ROLE_REQUEST);
}

/* Whether its blocks have counts of their own, as in the v and w forms. */
MG_INLINE bool mg_part_varies(const struct mg_part *part)
{
    return part->form->counts != MG_ABSENT;
}

/* Whether MPI leaves this block alone, for want of a peer. */
MG_INLINE bool mg_part_skips(const struct mg_part *part, int32_t index)
{
    return part->neighbours && part->neighbours[index] == MPI_PROC_NULL;
}

/* One block; and all of a part that is not split. The first may call MPI. */
struct mg_region mg_part_block(const struct mg_use *use, const struct mg_part *part, int32_t index);

MG_INLINE struct mg_region mg_part_whole(const struct mg_part *part)
{
    return (struct mg_region){ part->region.address, part->region.count * part->blocks,
                               part->region.type };
}

/* Reports a fault for which MPI may refuse the call. */
#define MG_INVALID(use, check, ...)                                                                \
    ((use)->is_invalid = true, MG_FAULT(check, (use)->place, __VA_ARGS__))

#endif
