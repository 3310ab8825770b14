/* Finds which buffers of a collective are significant on this rank, and what it sends and expects.
   collective_compare.c then compares that among the members. Application thread. */
#include "strict/checks/collectives.h"

#include "calls/predefined.h"
#include "interpose/objects/members.h"
#include "strict/checks/arguments.h"
#include "strict/checks/collective_compare.h"
#include "strict/checks/dissent.h"
#include "strict/checks/nan.h"
#include "strict/checks/windows.h"
#include "strict/tracking/contacts.h"
#include "strict/tracking/pending.h"
#include "strict/tracking/sites.h"

struct collective {
    struct mg_checked_call *call;
    struct mg_communicator *comm;
    enum mg_flow flow;
    bool sends_blocks, receives_blocks; /* one for each peer, rather than one for all */
    struct mg_neighbours neighbours;
    struct mg_buffer *sent, *received; /* the same in a broadcast */
    bool sends, receives;
};

static void find_direction(struct collective *it)
{
    const struct mg_communicator *comm = it->comm;
    enum mg_flow flow = it->flow;

    it->sends = it->receives = flow == MG_FLOW_AMONG_ALL || flow == MG_FLOW_AMONG_NEIGHBOURS;
    if (flow != MG_FLOW_FROM_ROOT && flow != MG_FLOW_TO_ROOT)
        return;
    int root = MG_ARG(it->call, ROOT, int);
    bool is_root = root == (comm->is_inter ? MPI_ROOT : comm->comm_rank);
    bool is_leaf = root >= 0 && root < comm->peers;

    it->call->root = is_root ? comm->own_index : is_leaf ? comm->first_peer_index + root : -1;
    it->sends = flow == MG_FLOW_FROM_ROOT ? is_root : is_leaf;
    it->receives = flow == MG_FLOW_FROM_ROOT ? is_leaf : is_root;
}

/* At the edge of a grid, the blocks for MPI_PROC_NULL are neither read nor written. */
static void fit_to_neighbours(struct mg_buffer *buffer, bool has_blocks, const int *peers,
                              int count)
{
    int present = 0;

    for (int i = 0; i < count; i++)
        present += peers[i] != MPI_PROC_NULL;
    buffer->blocks = present == 0 ? 0 : has_blocks ? count : 1;
    if (has_blocks && present < count) {
        buffer->neighbours = peers;
        buffer->is_split = true;
    }
}

/* A misplaced MPI_IN_PLACE stays significant, so that the check of its buffer reports it. */
static void find_significance(struct collective *it)
{
    const struct mg_checked_call *call = it->call;
    const struct mg_communicator *comm = it->comm;
    const struct mg_neighbours *them = &it->neighbours;
    struct mg_buffer *replaceable = it->flow == MG_FLOW_FROM_ROOT ? it->received : it->sent;

    if (it->sent == it->received) {
        it->sent->is_significant = it->sends || it->receives;
        it->sent->is_written = !it->sends;
        return;
    }
    if (it->flow == MG_FLOW_AMONG_NEIGHBOURS) {
        fit_to_neighbours(it->sent, it->sends_blocks, them->destinations, them->destination_count);
        fit_to_neighbours(it->received, true, them->sources, them->source_count);
        return;
    }
    it->sent->is_significant = it->sends;
    it->received->is_significant = it->receives && (!(call->traits->bits & MG_TRAIT_EXCLUSIVE) ||
                                                    comm->comm_rank > 0 || it->sent->is_in_place);
    if (it->sends_blocks)
        it->sent->blocks = mg_traits_scatter_reduction(call->traits) ? comm->size : comm->peers;
    if (it->receives_blocks)
        it->received->blocks = comm->peers;
    if (mg_traits_scatter_reduction(call->traits) &&
        (mg_buffer_varies(it->sent) || it->sent->is_in_place))
        it->received->blocks = comm->size;
    if (replaceable->is_in_place && it->sends && it->receives && !comm->is_inter)
        replaceable->is_significant = false;
}

/* The blocks of MPI_Reduce_scatter have no displacements: the input holds them all in a row, and
   the output this rank's alone. */
static void join_scattered_blocks(const struct collective *it)
{
    struct mg_buffer *input = it->sent->is_in_place ? it->received : it->sent;
    int64_t total = 0;

    if (!input->moves_data || !it->received->moves_data) {
        input->moves_data = it->received->moves_data = false;
        return;
    }
    for (int32_t i = 0; i < it->comm->size; i++)
        total += mg_buffer_block(it->call, input, i).count;
    it->received->region.count = mg_buffer_block(it->call, input, it->comm->comm_rank).count;
    input->region.count = total;
    it->sent->blocks = it->received->blocks = 1;
    it->sent->is_split = it->received->is_split = false;
}

/* The amount that goes to, or comes from, the peer of block `index`. */
MG_INLINE struct mg_amount amount_for(const struct collective *it, bool is_sent, int32_t index)
{
    const struct mg_buffer *buffer = is_sent ? it->sent : it->received;
    bool has_blocks = is_sent ? it->sends_blocks : it->receives_blocks;

    if (!buffer->is_significant)
        buffer = is_sent ? it->received : it->sent;
    if (!mg_buffer_varies(buffer))
        return mg_region_amount(&buffer->region);
    struct mg_region block =
        mg_buffer_block(it->call, buffer, has_blocks ? index : it->comm->comm_rank);

    return mg_region_amount(&block);
}

static MG_NOINLINE size_t list_side(const struct collective *it, bool is_sent,
                                    struct mg_transfer *transfers)
{
    const struct mg_communicator *comm = it->comm;
    const struct mg_neighbours *neighbours = &it->neighbours;
    const int *peers = is_sent ? neighbours->destinations : neighbours->sources;
    int32_t count = !peers    ? comm->peers
                    : is_sent ? neighbours->destination_count
                              : neighbours->source_count;
    size_t listed = 0;

    if (!(is_sent ? it->sends : it->receives))
        return 0;
    if (it->flow == (is_sent ? MG_FLOW_TO_ROOT : MG_FLOW_FROM_ROOT)) {
        *transfers = (struct mg_transfer){ amount_for(it, is_sent, 0), it->call->root, is_sent };
        return 1;
    }
    for (int32_t i = 0; i < count; i++)
        if (!peers || peers[i] != MPI_PROC_NULL)
            transfers[listed++] =
                (struct mg_transfer){ amount_for(it, is_sent, i),
                                      peers ? peers[i] : comm->first_peer_index + i, is_sent };
    return listed;
}

/* Whether every block of the call has the same amount. If so, `share` is that amount. */
static bool is_uniform(const struct collective *it, struct mg_amount *share)
{
    if (it->comm->is_inter || it->neighbours.sources || mg_buffer_varies(it->sent) ||
        mg_buffer_varies(it->received))
        return false;
    *share = amount_for(it, it->sends, 0);
    if (!it->sends || !it->receives || it->sent->params->count == it->received->params->count)
        return true;
    struct mg_amount expected = amount_for(it, false, 0);

    if (!mg_amounts_agree(share, &expected)) {
        MG_FAULT(MG_USAGE_COLLECTIVE_MISMATCH, it->call->place,
                 "sends %s to a rank, but expects %s from one", mg_amount_text(*share).text,
                 mg_amount_text(expected).text);
        share->flags |= MG_OP_UNSIZED;
        it->call->is_repeatable = false;
    }
    return true;
}

static bool waits_for_members(const struct mg_checked_call *call)
{
    return mg_call_is_blocking(call) && call->traits->flow != MG_FLOW_AMONG_NEIGHBOURS;
}

/* A program can rely on an early return only from some calls. The others make every rank wait. */
MG_INLINE bool is_excused(const struct mg_checked_call *call, const struct mg_call_site *site)
{
    enum mg_flow flow = call->traits->flow;

    return mg_sites_is_relaxed(site) || (mg_sites_silence(site, MG_USAGE_COLLECTIVE_ORDER) &&
                                         (flow == MG_FLOW_FROM_ROOT || flow == MG_FLOW_TO_ROOT ||
                                          call->traits->mode == MG_MODE_SCAN));
}

MG_INLINE struct mg_announcement announcement_of(const struct mg_checked_call *call)
{
    const struct mg_call_site *site = mg_sites_find(call->place.site);
    unsigned flags = call->has_nan ? MG_COMPARISON_HAS_NAN : 0;

    if (MG_UNLIKELY(is_excused(call, site)) && waits_for_members(call))
        flags |= MG_COMPARISON_PARTIAL;
    return (struct mg_announcement){ .site = site->portable,
                                     .call = (uint16_t)call->number,
                                     .root = call->root,
                                     .reduction = call->reduction,
                                     .flags = (uint8_t)flags,
                                     .amount = call->share };
}

static struct mg_comparison *start_comparison(const struct collective *it)
{
    struct mg_checked_call *call = it->call;
    struct mg_transfer *transfers = NULL;
    size_t count = 0;
    unsigned flags = 0;

    call->share = (struct mg_amount){ 0 };
    if (!it->sends && !it->receives)
        call->reduction = MG_REDUCTION_NONE;
    if (call->is_invalid || (it->comm->is_inter && mg_traits_scatter_reduction(call->traits))) {
        flags = MG_COMPARISON_UNSIZED | (call->is_invalid ? MG_COMPARISON_VAGUE : 0);
    } else if (it->flow != MG_FLOW_NONE && !is_uniform(it, &call->share)) {
        size_t most = it->neighbours.sources ? (size_t)it->neighbours.source_count +
                                                   (size_t)it->neighbours.destination_count
                                             : 2 * (size_t)it->comm->peers;

        transfers = mg_pool_alloc(most * sizeof *transfers);
        if (!transfers)
            return NULL;
        count = list_side(it, true, transfers);
        count += list_side(it, false, transfers + count);
    }
    struct mg_announcement own = announcement_of(call);

    own.flags |= (uint8_t)flags;
    call->is_repeatable &= !transfers && !flags;
    return mg_comparison_start(it->comm, &own, transfers, count, call->place);
}

static bool can_compare(const struct mg_communicator *comm)
{
    return comm && comm->id && mg_announcements.is_open && !mg_tables_are_incomplete &&
           !comm->out_of_step;
}

static int forward(struct mg_checked_call *call)
{
    if (call->number & MG_FORM_NONBLOCKING)
        mg_loans_offer_shadow(call);
    int result = mg_call_forward(call);

    if (result == MPI_SUCCESS && !mg_call_is_blocking(call))
        mg_pending_adopt(call, &(struct mg_posting){ 0 });
    return result;
}

/* A neighbourhood collective must not wait for ranks that are not its neighbours. */
static int forward_after_comparison(struct mg_checked_call *call, struct mg_comparison *comparison)
{
    if (!waits_for_members(call)) {
        mg_comparison_leave(comparison);
        while (mg_announcements_read())
            continue;
        return forward(call);
    }
    if (mg_comparison_await(comparison, true))
        return forward(call);
    int result = forward(call);

    mg_comparison_judge(comparison);
    return result;
}

/* Its one datatype, even if it has no items; or null. */
static struct mg_datatype *type_of(const struct mg_checked_call *call,
                                   const struct mg_buffer *buffer)
{
    return buffer->region.type || buffer->params->type == MG_ABSENT
               ? buffer->region.type
               : mg_datatypes_describe((MPI_Datatype)call->args[buffer->params->type]);
}

static bool is_doubtful(const struct mg_checked_call *call, const struct mg_buffer *buffer)
{
    if (!buffer->is_significant || buffer->blocks == 0)
        return false;
    const struct mg_datatype *type = type_of(call, buffer);

    if (!buffer->moves_data || !type)
        return !buffer->moves_data || buffer->params->type != MG_ABSENT;
    return !type->committed ||
           (mg_call_has(call, MG_ROLE_OP) && !mg_arguments_reduction_is_standard(call, type) &&
            !(type->accepted_reductions >> call->reduction & 1));
}

/* MPI may refuse a call that failed a check, or that has an argument of which the checks cannot
   say that it is valid. It may also refuse one with the same address for both buffers. */
static bool may_be_refused(const struct collective *it)
{
    const struct mg_checked_call *call = it->call;
    const struct mg_buffer *sent = it->sent, *received = it->received;

    if (it->flow != MG_FLOW_NONE && (is_doubtful(call, sent) || is_doubtful(call, received)))
        return true;
    if (it->comm->is_inter && call->traits->mode == MG_MODE_SCAN)
        return true;

    /* MPICH compares the two on rank 0 of MPI_Exscan too, where the second is not significant. */
    bool compares = sent != received && sent->is_significant &&
                    (received->is_significant || call->traits->bits & MG_TRAIT_EXCLUSIVE);

    return call->is_invalid ||
           (compares && sent->region.address && sent->region.address == received->region.address);
}

/* If it also has data, no member can leave the call before all have entered it. */
static bool may_be_barrier(const struct mg_checked_call *call)
{
    return call->number == MG_CALL_Barrier || mg_call_matches(call->number, MG_CALL_Allreduce);
}

static int forward_uncompared(struct mg_checked_call *call)
{
    if (may_be_barrier(call)) {
        mg_windows_miss_barrier();
        mg_contacts.meetings++;
    }
    return forward(call);
}

/* A call counts only if MPI accepts it, so here the comparison comes after the call. */
static MG_COLD int forward_in_doubt(const struct collective *it)
{
    it->call->is_repeatable = false;
    if (mg_call_is_blocking(it->call))
        mg_comparison_waive(it->comm, MG_ANNOUNCEMENT_WAIVER);
    int result = forward_uncompared(it->call);

    if (mg_call_was_refused(it->call, result)) {
        it->comm->refused = it->comm->collectives + 1;
        return result;
    }
    struct mg_datatype *type =
        it->call->reduction > MG_REDUCTION_USER ? type_of(it->call, it->sent) : NULL;
    struct mg_comparison *comparison = start_comparison(it);

    if (type)
        type->accepted_reductions |= 1U << it->call->reduction;
    if (comparison && !mg_comparison_await(comparison, false))
        mg_comparison_leave(comparison);
    return result;
}

static int forward_barrier(struct mg_checked_call *call, struct mg_comparison *comparison)
{
    bool is_meeting = call->comm->size == mg_announcements.world_size;
    const struct mg_communicator *comm = is_meeting ? NULL : call->comm;

    mg_windows_before_barrier(comm);
    int result = forward_after_comparison(call, comparison);

    if (result != MPI_SUCCESS)
        return result;
    mg_windows_after_barrier(comm);
    if (is_meeting) {
        mg_contacts.meetings++;
        mg_contacts.deaf_until = mg_contacts.count;
    }
    return result;
}

static int compare_and_forward(struct mg_checked_call *call, struct mg_comparison *comparison)
{
    if (mg_tables_are_incomplete)
        mg_announcements_spread_incompleteness();
    if (!comparison)
        return forward_uncompared(call);
    bool is_barrier = may_be_barrier(call) &&
                      (call->number == MG_CALL_Barrier || call->share.bytes > 0) &&
                      !call->comm->is_inter;
    int result =
        is_barrier ? forward_barrier(call, comparison) : forward_after_comparison(call, comparison);

    /* It has been counted, and MPI may have taken it on the other members. */
    if (MG_UNLIKELY(result != MPI_SUCCESS) && mg_call_was_refused(call, result))
        mg_comparison_waive(call->comm, MG_ANNOUNCEMENT_OUT_OF_STEP);
    return result;
}

int mg_collectives_repeat(struct mg_checked_call *call)
{
    call->has_nan = call->summands && mg_nan_check(call);
    struct mg_announcement own = announcement_of(call);

    return compare_and_forward(
        call, can_compare(call->comm) ? mg_comparison_start(call->comm, &own, NULL, 0, call->place)
                                      : NULL);
}

int mg_collectives_run(struct mg_checked_call *call)
{
    struct collective it = { .call = call,
                             .comm = call->comm,
                             .flow = call->traits->flow,
                             .sends_blocks = call->traits->bits & MG_TRAIT_SENDS_BLOCKS,
                             .receives_blocks = call->traits->bits & MG_TRAIT_RECEIVES_BLOCKS,
                             .sent = &call->buffers[0],
                             .received = &call->buffers[call->prototype->buffer_count > 1] };

    if (mg_sites_silence(mg_sites_find(call->place.site), MG_USAGE_COLLECTIVE_MISMATCH))
        mg_dissent_note_silence(call->place);
    if (!it.comm || (it.flow == MG_FLOW_AMONG_NEIGHBOURS &&
                     !mg_members_find_neighbours(it.comm->value, &it.neighbours))) {
        call->is_repeatable = false;
        return forward(call);
    }
    call->root = -1;
    find_direction(&it);
    if (it.flow != MG_FLOW_NONE) {
        find_significance(&it);
        mg_arguments_check_data(call);
        if (call->traits->mode == MG_MODE_REDUCE_SCATTER)
            join_scattered_blocks(&it);
        mg_buffers_check(call);
        mg_nan_prepare(call, it.sent->is_in_place ? it.received : it.sent);
    }
    call->has_nan = call->summands && mg_nan_check(call);
    call->is_repeatable &= !it.neighbours.sources;
    int result = !can_compare(it.comm) ? compare_and_forward(call, NULL)
                 : may_be_refused(&it) ? forward_in_doubt(&it)
                                       : compare_and_forward(call, start_comparison(&it));

    if (it.neighbours.sources)
        mg_tables_free(it.neighbours.sources);
    return result;
}

void mg_collectives_finalize(struct mg_fault_place place)
{
    struct mg_announcement own = { .site = mg_sites_find(place.site)->portable,
                                   .call = MG_CALL_Finalize,
                                   .root = -1 };
    struct mg_communicator *world = mg_handles_find(MG_HANDLE_COMM, MG_WORD(MPI_COMM_WORLD));
    struct mg_comparison *comparison =
        can_compare(world) ? mg_comparison_start(world, &own, NULL, 0, place) : NULL;

    if (comparison)
        mg_comparison_leave(comparison);
}
