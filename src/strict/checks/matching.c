/* Queues announcements and receives by channel, and compares each pair. Application thread. */
#include "strict/checks/matching.h"

#include "strict/checks/buffers.h"
#include "strict/checks/receives.h"
#include "strict/tracking/contacts.h"
#include "strict/tracking/sites.h"

#include <inttypes.h>

/* If this many receives lack an announcement, their sends are made where no wrapper sees them. */
enum { MOST_UNSETTLED = 1 << 18 };

enum { MOST_HASHED_BYTES = 1024 };

struct mg_receives mg_receives;

static struct mg_map channels_by_key = MG_MAP_EMPTY(channels_by_key);
static struct mg_receive_channel *blocked;
static uint64_t receives;
static uint32_t unsettled;

static struct mg_receive_channel *find_channel(uint64_t comm_id, int source, int tag)
{
    uint64_t key = mg_hash_extend(comm_id, (uint64_t)(uint32_t)source << 32 | (uint32_t)tag);
    struct mg_receive_channel *channel = mg_map_find(&channels_by_key, key);

    if (channel || !(channel = mg_pool_alloc(sizeof *channel)))
        return channel;
    *channel = (struct mg_receive_channel){ .comm_id = comm_id };
    TAILQ_INIT(&channel->posted_receives);
    STAILQ_INIT(&channel->announcements);
    LIST_INSERT_HEAD(&mg_receives.channels, channel, link);
    mg_map_add(&channels_by_key, &channel->node, key);
    return channel;
}

MG_INLINE void free_receive(struct mg_posted_receive *receive)
{
    mg_handles_drop(receive->from.comm);
    mg_handles_drop(receive->into.type);
    mg_pool_free(receive);
}

void mg_receives_report_misfit(const struct mg_posted_receive *receive,
                               const struct mg_announcement *announcement, enum mg_fit fit)
{
    struct mg_fault fault = { .check = fit == MG_TOO_LARGE      ? MG_USAGE_TRUNCATION
                                       : fit == MG_TYPES_DIFFER ? MG_USAGE_TYPE_MISMATCH
                                                                : MG_USAGE_BYTE_MISMATCH,
                              .at = receive->receipt.place,
                              .other = { mg_sites_localise(announcement->site),
                                         announcement->call },
                              .has_peer = true,
                              .peer_world_rank = announcement->world_rank,
                              .silenced_by_peer = mg_sites_silenced_by_peer(announcement->site) };

    mg_fault_report(&fault, "%s %s, but rank %" PRId32 " sent %s with tag %" PRId32,
                    fit == MG_TOO_LARGE ? "has room for" : "expects",
                    mg_amount_text(mg_region_amount(&receive->into)).text, announcement->world_rank,
                    mg_amount_text(announcement->amount).text, announcement->tag);
}

static void compare(struct mg_receive_channel *channel, const struct mg_posted_receive *receive,
                    const struct mg_announcement *announcement)
{
    bool sized = receive->received_bytes >= 0 && !(announcement->amount.flags & MG_OP_UNSIZED);

    channel->unordered |= receive->from.comm->unordered;
    if (channel->unordered || mg_tables_are_incomplete)
        return;

    /* A message or an announcement was missed, so the two queues are out of step. */
    if (sized && (uint64_t)receive->received_bytes != announcement->amount.bytes) {
        channel->unordered = channel->uncounted = true;
        return;
    }
    enum mg_fit fit = mg_region_fit(&receive->into, &announcement->amount);

    if (MG_UNLIKELY(fit != MG_FITS))
        mg_receives_report_misfit(receive, announcement, fit);
    if (MG_UNLIKELY(mg_races_may_be_open) && receive->receipt.ended_at &&
        !receive->receipt.takes_any_source)
        mg_races_check(receive->from.comm, &receive->receipt, announcement);
}

bool mg_receives_accepts(const struct mg_envelope *wildcard, int source, int tag)
{
    return (wildcard->peer == MPI_ANY_SOURCE || wildcard->peer == source) &&
           (wildcard->tag == MPI_ANY_TAG || wildcard->tag == tag);
}

bool mg_receives_has_earlier_rival(const struct mg_posted_receive *receive)
{
    const struct mg_posted_receive *rival;

    TAILQ_FOREACH(rival, &receive->from.comm->wildcards, link)
    {
        if (rival->receipt.order > receive->receipt.order)
            break;
        if (mg_receives_accepts(&rival->from, receive->from.peer, receive->from.tag))
            return true;
    }
    return false;
}

/* Returns false if the channel's first receive has to stay. */
static bool settle_first(struct mg_receive_channel *channel)
{
    struct mg_posted_receive *receive = TAILQ_FIRST(&channel->posted_receives);
    struct mg_queued *queued = STAILQ_FIRST(&channel->announcements);

    if (!receive || receive->state < MG_RECEIVE_RECEIVED)
        return false;
    if (receive->state == MG_RECEIVE_RECEIVED && queued) {
        if (mg_receives_has_earlier_rival(receive)) {
            if (!channel->is_blocked) {
                channel->next_blocked = blocked;
                blocked = channel;
            }
            channel->is_blocked = true;
            return false;
        }
        compare(channel, receive, &queued->announcement);
        if (--queued->announcement.messages == 0) {
            STAILQ_REMOVE_HEAD(&channel->announcements, link);
            mg_pool_free(queued);
        }
    } else if (receive->state == MG_RECEIVE_RECEIVED && !channel->uncounted) {
        return false;
    }
    __atomic_store_n(&unsettled, unsettled - (receive->state == MG_RECEIVE_RECEIVED),
                     __ATOMIC_RELAXED);
    TAILQ_REMOVE(&channel->posted_receives, receive, link);
    free_receive(receive);
    return true;
}

/* The channel may be gone afterwards: programs that never use a tag twice must not fill memory. */
static void settle(struct mg_receive_channel *channel)
{
    while (settle_first(channel))
        continue;
    if (TAILQ_EMPTY(&channel->posted_receives) && STAILQ_EMPTY(&channel->announcements) &&
        !channel->unordered && !channel->is_blocked) {
        mg_map_remove(&channels_by_key, &channel->node);
        LIST_REMOVE(channel, link);
        mg_pool_free(channel);
    }
}

static void settle_blocked(void)
{
    struct mg_receive_channel *next = blocked;

    blocked = NULL;
    for (struct mg_receive_channel *channel; (channel = next);) {
        next = channel->next_blocked;
        channel->is_blocked = false;
        settle(channel);
    }
}

void mg_matching_take_announcement(const struct mg_announcement *announcement)
{
    struct mg_receive_channel *channel =
        find_channel(announcement->comm_id, announcement->sender, announcement->tag);
    struct mg_queued *queued;

    if (!channel)
        return;
    if (mg_call_family(announcement->call) == MG_CALL_Ssend)
        mg_races_note_synchronous_send();
    if (announcement->kind == MG_ANNOUNCEMENT_DISORDER) {
        channel->unordered = channel->uncounted = true;
    } else if (!channel->uncounted && !mg_tables_are_incomplete &&
               (queued = mg_pool_alloc(sizeof *queued))) {
        queued->announcement = *announcement;
        STAILQ_INSERT_TAIL(&channel->announcements, queued, link);
    }
    settle(channel);
}

MG_INLINE bool join_channel(struct mg_posted_receive *receive)
{
    const struct mg_envelope *from = &receive->from;
    struct mg_receive_channel *channel = receive->channel =
        find_channel(from->comm->id, from->peer, from->tag);

    if (!channel)
        return false;
    struct mg_posted_receive *before = TAILQ_LAST(&channel->posted_receives, posted_receives);

    while (before && before->receipt.order > receive->receipt.order)
        before = TAILQ_PREV(before, posted_receives, link);
    if (before)
        TAILQ_INSERT_AFTER(&channel->posted_receives, before, receive, link);
    else
        TAILQ_INSERT_HEAD(&channel->posted_receives, receive, link);
    return true;
}

/* Receives that two threads post at once reach MPI in an order that nobody knows. */
static void begin_posting(struct mg_posted_receive *receive)
{
    struct mg_communicator *comm = receive->from.comm;

    comm->unordered |= comm->posting_wildcards > 0 || (receive->was_wildcard && comm->posting > 0);
    comm->posting++;
    if (receive->was_wildcard)
        comm->posting_wildcards++;
    else
        receive->channel->unordered |= receive->channel->posting++ > 0;
}

static void end_posting(struct mg_posted_receive *receive)
{
    if (receive->state != MG_RECEIVE_POSTING)
        return;
    receive->state = MG_RECEIVE_POSTED;
    receive->from.comm->posting--;
    if (receive->was_wildcard)
        receive->from.comm->posting_wildcards--;
    else
        receive->channel->posting--;
}

struct mg_posted_receive *mg_matching_post(const struct mg_envelope *from,
                                           const struct mg_region *into,
                                           struct mg_fault_place place)
{
    if (!from->comm || !from->comm->id || from->peer == MPI_PROC_NULL ||
        !mg_announcements.is_open || mg_tables_are_incomplete)
        return NULL;
    MG_TABLES_LOCKED;
    struct mg_posted_receive *receive = mg_pool_alloc(sizeof *receive);

    if (!receive)
        return NULL;
    receive->channel = NULL;
    receive->from = *from;
    receive->into = into ? *into : (struct mg_region){ .count = -1 };
    receive->receipt.place = place;
    receive->receipt.order = ++receives;
    receive->receipt.posted_at = mg_contacts.count;
    receive->receipt.ended_at = 0;
    receive->receipt.wanted_tag = from->tag;
    receive->receipt.takes_any_source = from->peer == MPI_ANY_SOURCE;
    receive->state = MG_RECEIVE_POSTING;
    receive->was_wildcard = from->peer == MPI_ANY_SOURCE || from->tag == MPI_ANY_TAG;
    mg_handles_hold(from->comm);
    mg_handles_hold(receive->into.type);
    if (receive->was_wildcard) {
        TAILQ_INSERT_TAIL(&from->comm->wildcards, receive, link);
        mg_handles_hold(from->comm);
        mg_handles_drop(mg_receives.latest_wildcard_comm);
        mg_receives.latest_wildcard_comm = from->comm;
    } else if (!join_channel(receive)) {
        free_receive(receive);
        return NULL;
    }
    begin_posting(receive);
    return receive;
}

void mg_matching_posted(struct mg_posted_receive *receive)
{
    MG_TABLES_LOCKED;

    if (receive)
        end_posting(receive);
}

/* Gives a wildcard its real envelope. It stays a wildcard if that fails. */
MG_INLINE void resolve(struct mg_posted_receive *receive, const MPI_Status *status)
{
    struct mg_communicator *comm = receive->from.comm;

    end_posting(receive);
    if (receive->channel || status->MPI_SOURCE < 0 || status->MPI_TAG < 0 ||
        !mg_receives_accepts(&receive->from, status->MPI_SOURCE, status->MPI_TAG))
        return;
    TAILQ_REMOVE(&comm->wildcards, receive, link);
    receive->from.peer = status->MPI_SOURCE;
    receive->from.tag = status->MPI_TAG;
    if (!join_channel(receive))
        TAILQ_INSERT_TAIL(&comm->wildcards, receive, link);
}

void mg_matching_probed(struct mg_posted_receive *receive, const MPI_Status *status)
{
    MG_TABLES_LOCKED;

    if (receive)
        resolve(receive, status);
}

void mg_matching_aim(struct mg_posted_receive *receive, const struct mg_region *into,
                     struct mg_fault_place place)
{
    MG_TABLES_LOCKED;

    if (!receive)
        return;
    receive->into = *into;
    receive->receipt.place = place;
    mg_handles_hold(into->type);
}

MG_INLINE void finish(struct mg_posted_receive *receive, enum mg_receive_state state,
                      int64_t received_bytes)
{
    bool was_wildcard = receive->was_wildcard;

    end_posting(receive);
    receive->state = state;
    receive->received_bytes = received_bytes;
    if (receive->channel) {
        __atomic_store_n(&unsettled, unsettled + (state == MG_RECEIVE_RECEIVED), __ATOMIC_RELAXED);
        if (unsettled > MOST_UNSETTLED)
            mg_tables_are_incomplete = true;
        settle(receive->channel);
    } else {
        receive->from.comm->unordered |= state == MG_RECEIVE_RECEIVED;
        mg_receives.has_lost_wildcard |= state == MG_RECEIVE_RECEIVED;
        TAILQ_REMOVE(&receive->from.comm->wildcards, receive, link);
        free_receive(receive);
    }
    if (was_wildcard)
        settle_blocked();
}

static void finish_locking(struct mg_posted_receive *receive, enum mg_receive_state state)
{
    MG_TABLES_LOCKED;

    if (receive)
        finish(receive, state, -1);
}

void mg_matching_withdraw(struct mg_posted_receive *receive)
{
    finish_locking(receive, MG_RECEIVE_WITHDRAWN);
}

void mg_matching_abandon(struct mg_posted_receive *receive)
{
    finish_locking(receive, MG_RECEIVE_RECEIVED);
}

static bool is_truncation(int result)
{
    int error_class = result;

    MG_REAL(Error_class)(result, &error_class);
    return error_class == MPI_ERR_TRUNCATE;
}

/* A status shows the sender, and so does a matching probe. The data of a non-blocking receive may
   still be in its shadow. */
static MG_NOINLINE uint64_t hash_content(const struct mg_posted_receive *receive,
                                         const struct mg_checked_call *call, int bytes)
{
    const struct mg_region *into = &receive->into;
    uint64_t status = mg_call_has(call, MG_ROLE_STATUS) ? MG_ARG(call, STATUS, uint64_t)
                                                        : MG_ARG(call, STATUSES, uint64_t);

    if ((receive->receipt.takes_any_source && status != MG_WORD(MPI_STATUS_IGNORE)) ||
        mg_call_family(receive->receipt.place.call) == MG_CALL_Mrecv)
        return 0;
    if (bytes == 0)
        return 1;
    if (bytes < 0 || bytes > MOST_HASHED_BYTES || call->traits->call_class != MG_CLASS_RECV ||
        !mg_region_has_data(into) || !into->type->handle.permanent || !mg_region_is_dense(into) ||
        bytes > into->count * into->type->bytes || !mg_buffers_can_read(into))
        return 0;
    return mg_hash_bytes((uint64_t)bytes, (const void *)into->address, (size_t)bytes);
}

static void write_receipt(struct mg_posted_receive *receive, const struct mg_checked_call *call,
                          int bytes)
{
    struct mg_receipt *receipt = &receive->receipt;
    enum mg_class call_class = call->traits->call_class;

    receipt->ended_at = mg_contacts.count;
    receipt->meetings = mg_contacts.meetings;
    receipt->source = receive->from.peer;
    receipt->is_awaited = call_class == MG_CLASS_RECV ||
                          (call_class == MG_CLASS_WAIT && (call->traits->mode == MG_MODE_ONE ||
                                                           call->traits->mode == MG_MODE_ALL));
    receipt->end_site = call->place.site;
    receipt->content = MG_UNLIKELY(receipt->takes_any_source || mg_races_may_be_open)
                           ? hash_content(receive, call, bytes)
                           : 0;
    if (MG_UNLIKELY(receipt->takes_any_source) && receive->channel)
        mg_races_note_wildcard(receive->from.comm, receipt);
}

void mg_matching_complete(struct mg_posted_receive *receive, const MPI_Status *status, int result,
                          const struct mg_checked_call *call)
{
    int cancelled = 0, bytes = -1;

    if (!receive)
        return;
    if (result == MPI_SUCCESS) {
        /* A receive that ends within the call that posts it had no request to cancel. */
        if (receive->state != MG_RECEIVE_POSTING)
            MG_REAL(Test_cancelled)((void *)status, &cancelled);
        MG_REAL(Get_count)((void *)status, MPI_BYTE, &bytes);
    }
    if (cancelled || (result != MPI_SUCCESS && !is_truncation(result))) {
        mg_matching_withdraw(receive);
        return;
    }

    /* With threads, read on: a later announcement may say that this one is out of order. */
    while (mg_tables_need_lock() && mg_announcements_read())
        continue;
    {
        MG_TABLES_LOCKED;
        resolve(receive, status);
        write_receipt(receive, call, bytes);
        finish(receive, MG_RECEIVE_RECEIVED, bytes >= 0 ? bytes : -1);
    }
    while (__atomic_load_n(&unsettled, __ATOMIC_RELAXED) > 0 && mg_announcements_read())
        continue;
}
