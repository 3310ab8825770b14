/* Shows the arguments of the call in which a rank failed, and picks out those that cannot be right.
   Monitor or offline. */
#include "postmortem/ending.h"

#include "calls/calls.h"

#include <inttypes.h>
#include <string.h>

enum root_state { ROOT_UNKNOWN, IS_ROOT, IS_NOT_ROOT };

/* The communicator of the call in progress, or null. */
static const struct mg_comm *find_comm(const struct mg_rank *rank)
{
    const struct mg_death *death = rank->death;
    const struct mg_thread *thread = mg_ending_thread(rank);
    uint64_t id = 0;
    if (thread && thread->activity == MG_ACTIVITY_IN_CALL && thread->call.call == death->call)
        id = thread->call.comm_id;
    for (uint32_t i = 0; !id && i < death->argument_count; i++)
        if (strcmp(death->arguments[i].constant, "MPI_COMM_WORLD") == 0)
            id = MG_COMM_ID_WORLD;
    return mg_rank_comm(rank, id);
}

static bool is_count(unsigned role)
{
    return role == MG_ROLE_COUNT || role == MG_ROLE_BIGCOUNT || role == MG_ROLE_LENGTH ||
           role == MG_ROLE_TARGET_DISP;
}

static bool is_integer(unsigned role)
{
    return is_count(role) || role == MG_ROLE_DEST || role == MG_ROLE_SOURCE ||
           role == MG_ROLE_ROOT || role == MG_ROLE_TARGET || role == MG_ROLE_TAG ||
           role == MG_ROLE_RECVTAG || role == MG_ROLE_INT || role == MG_ROLE_BIGINT ||
           role == MG_ROLE_AINT || role == MG_ROLE_OFFSET;
}

static const char *value_phrase(struct mg_arena *arena, unsigned role,
                                const struct mg_death_argument *argument)
{
    uint64_t value = argument->value;
    if (*argument->constant)
        return argument->constant;
    if (is_integer(role))
        return mg_arena_printf(arena, "%" PRId64, (int64_t)value);

    /* MPICH's handles are ints, and have been sign-extended. */
    if ((int64_t)value < 0 && (int64_t)value >= INT32_MIN)
        value = (uint32_t)value;
    return value ? mg_arena_printf(arena, "0x%" PRIx64, value) : "NULL";
}

const char *mg_postmortem_call_phrase(struct mg_arena *arena, const struct mg_rank *rank)
{
    const struct mg_death *death = rank->death;
    struct mg_params params = mg_call_params(death->call);
    const char *text = mg_call_name(death->call);
    if (params.count == 0 || params.count != death->argument_count)
        return text;

    const struct mg_comm *comm = find_comm(rank);
    for (size_t i = 0; i < params.count; i++) {
        const struct mg_param *param = &params.items[i];
        const char *value = value_phrase(arena, param->role, &death->arguments[i]);
        if (comm && *comm->name && !*death->arguments[i].constant &&
            strcmp(param->name, "comm") == 0)
            value = mg_arena_printf(arena, "\"%s\"", comm->name);
        text = mg_arena_printf(arena, "%s%s%s=%s", text, i ? ", " : "(", param->name, value);
    }
    return mg_arena_printf(arena, "%s)", text);
}

static enum root_state root_state_of(const struct mg_rank *rank, struct mg_params params)
{
    const struct mg_comm *comm = find_comm(rank);
    for (size_t i = 0; comm && comm->kind == MG_COMM_INTRA && i < params.count; i++)
        if (params.items[i].role == MG_ROLE_ROOT)
            return (int64_t)rank->death->arguments[i].value == comm->comm_rank ? IS_ROOT
                                                                               : IS_NOT_ROOT;
    return ROOT_UNKNOWN;
}

/* The role of the buffer that only the root uses, or -1. */
static int root_only_buffer(unsigned family)
{
    const struct mg_traits *traits = mg_call_traits(family);

    if (traits->flow == MG_FLOW_TO_ROOT)
        return MG_ROLE_RECVBUF;
    bool scatters = traits->flow == MG_FLOW_FROM_ROOT && traits->bits & MG_TRAIT_SENDS_BLOCKS;
    return scatters ? MG_ROLE_SENDBUF : -1;
}

/* Null if MPI_IN_PLACE may stand for this buffer, which means something on this rank. */
static const char *in_place_rule(unsigned family, unsigned role, enum root_state root_state)
{
    if (mg_call_traits(family)->flow == MG_FLOW_AMONG_ALL)
        return role == MG_ROLE_SENDBUF ? NULL : "it may only stand for sendbuf";
    if (root_only_buffer(family) < 0)
        return "this call does not take it";
    if (root_only_buffer(family) == (int)role)
        return role == MG_ROLE_RECVBUF ? "it may only stand for the root's sendbuf"
                                       : "it may only stand for the root's recvbuf";
    return root_state == IS_NOT_ROOT ? "only the root may pass it" : NULL;
}

static void point_out_negative(struct mg_findings *findings, struct mg_finding *finding,
                               const struct mg_death *death, const char *name, int64_t value)
{
    /* Small ones are more often a wrong difference than a wrapped product. */
    if (value < INT16_MIN && value >= INT32_MIN)
        mg_findings_add_note(
            findings, finding,
            "%s is negative: %" PRId64 ", which is what %" PRIu32 " becomes in a 32-bit integer%s",
            name, value, (uint32_t)value,
            death->flags & MG_DEATH_FORTRAN ? "; MPI cuts an 8-byte integer to that size" : "");
    else
        mg_findings_add_note(findings, finding, "%s is negative: %" PRId64, name, value);
}

void mg_arguments_point_out(const struct mg_postmortem *postmortem, const struct mg_rank *rank,
                            struct mg_finding *finding)
{
    const struct mg_death *death = rank->death;
    struct mg_params params = mg_call_params(death->call);
    if (params.count != death->argument_count)
        return;
    unsigned family = mg_call_family(death->call);
    enum root_state root_state = root_state_of(rank, params);

    /* A count is insignificant on this rank if the buffer before it is, unless it is the count of
       both buffers. */
    bool insignificant = false;
    for (size_t i = 0; i < params.count; i++) {
        const struct mg_death_argument *argument = &death->arguments[i];
        const char *name = params.items[i].name;
        unsigned role = params.items[i].role;
        if (role == MG_ROLE_SENDBUF || role == MG_ROLE_RECVBUF || role == MG_ROLE_BUFFER) {
            insignificant = root_only_buffer(family) == (int)role && root_state != IS_ROOT;
            if (insignificant || strcmp(argument->constant, "MPI_IN_PLACE") != 0)
                continue;
            const char *rule = in_place_rule(family, role, root_state);
            if (rule)
                mg_findings_add_note(postmortem->findings, finding,
                                     "MPI_IN_PLACE is misplaced as %s: %s", name, rule);
            insignificant = !rule;
        } else if (argument->negative_value < 0) {
            point_out_negative(postmortem->findings, finding, death,
                               mg_arena_printf(postmortem->arena, "%s[%" PRIu32 "]", name,
                                               argument->negative_index),
                               argument->negative_value);
        } else if (is_count(role) && (int64_t)argument->value < 0 &&
                   (!insignificant || strcmp(name, "count") == 0)) {
            point_out_negative(postmortem->findings, finding, death, name,
                               (int64_t)argument->value);
        }
    }
}
