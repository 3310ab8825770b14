/* Queues announcements and receives by channel, and compares each pair. Application thread. */
#include "strict/checks/matching.h"

#include "base/clock.h"
#include "strict/tracking/sites.h"

#include <inttypes.h>

/* If this many receives lack an announcement, their sends are made where no wrapper sees them. */
enum { MOST_UNSETTLED = 1 << 18 };

/* An announcement leaves before its message, but nothing makes it arrive first. */
enum { LATE_ANNOUNCEMENT_WAIT_MS = 50 };

enum state {
    POSTING, /* its call has not returned, so another thread's may get ahead of it */
    POSTED,
    RECEIVED,
    WITHDRAWN,
};

struct mg_posted_receive {
    TAILQ_ENTRY(mg_posted_receive)
    link; /* in its channel, or else among its communicator's wildcards */
    struct channel *channel;
    struct mg_envelope from;
    struct mg_region into;
    struct mg_fault_place place;
    uint64_t order;
    int64_t received_bytes; /* once it has ended; -1: unknown */
    enum state state;
    bool was_wildcard;
};

struct queued {
    STAILQ_ENTRY(queued) link;
    struct mg_announcement announcement;
};

struct channel {
    struct mg_node node;
    LIST_ENTRY(channel) link;
    TAILQ_HEAD(posted_receives, mg_posted_receive) posted_receives;
    STAILQ_HEAD(, queued) announcements;
    uint64_t comm_id;
    uint32_t posting;
    bool unordered; /* its announcements and receives still count alike, but may not line up */
    bool uncounted;
    struct channel *next_blocked;
    bool is_blocked; /* by an earlier wildcard, which may turn out to belong here */
};

static struct mg_map channels_by_key = MG_MAP_EMPTY(channels_by_key);
static LIST_HEAD(, channel) channels;
static struct channel *blocked;
static uint64_t receives;
static uint32_t unsettled;
static bool has_lost_wildcard;

/* The communicator of the latest wildcard receive. A pending wildcard is in no channel, so after a
   truncation it is found through this. */
static struct mg_communicator *latest_wildcard_comm;

static struct channel *find_channel(uint64_t comm_id, int source, int tag)
{
    uint64_t key = mg_hash_extend(comm_id, (uint64_t)(uint32_t)source << 32 | (uint32_t)tag);
    struct channel *channel = mg_map_find(&channels_by_key, key);

    if (channel || !(channel = mg_pool_alloc(sizeof *channel)))
        return channel;
    *channel = (struct channel){ .comm_id = comm_id };
    TAILQ_INIT(&channel->posted_receives);
    STAILQ_INIT(&channel->announcements);
    LIST_INSERT_HEAD(&channels, channel, link);
    mg_map_add(&channels_by_key, &channel->node, key);
    return channel;
}

MG_INLINE void free_receive(struct mg_posted_receive *receive)
{
    mg_handles_drop(receive->from.comm);
    mg_handles_drop(receive->into.type);
    mg_pool_free(receive);
}

static MG_COLD void report_misfit(const struct mg_posted_receive *receive,
                                  const struct mg_announcement *announcement, enum mg_fit fit)
{
    struct mg_fault fault = { .check = fit == MG_TOO_LARGE      ? MG_USAGE_TRUNCATION
                                       : fit == MG_TYPES_DIFFER ? MG_USAGE_TYPE_MISMATCH
                                                                : MG_USAGE_BYTE_MISMATCH,
                              .at = receive->place,
                              .other = { mg_sites_localise(announcement->site),
                                         announcement->call },
                              .has_peer = true,
                              .peer_world_rank = announcement->world_rank };

    mg_fault_report(&fault, "%s %s, but rank %" PRId32 " sent %s with tag %" PRId32,
                    fit == MG_TOO_LARGE ? "has room for" : "expects",
                    mg_amount_text(mg_region_amount(&receive->into)).text, announcement->world_rank,
                    mg_amount_text(announcement->amount).text, announcement->tag);
}

static void compare(struct channel *channel, const struct mg_posted_receive *receive,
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
        report_misfit(receive, announcement, fit);
}

static bool accepts(const struct mg_envelope *wildcard, int source, int tag)
{
    return (wildcard->peer == MPI_ANY_SOURCE || wildcard->peer == source) &&
           (wildcard->tag == MPI_ANY_TAG || wildcard->tag == tag);
}

static bool has_earlier_rival(const struct mg_posted_receive *receive)
{
    const struct mg_posted_receive *rival;

    TAILQ_FOREACH(rival, &receive->from.comm->wildcards, link)
    {
        if (rival->order > receive->order)
            break;
        if (accepts(&rival->from, receive->from.peer, receive->from.tag))
            return true;
    }
    return false;
}

/* Returns false if the channel's first receive has to stay. */
static bool settle_first(struct channel *channel)
{
    struct mg_posted_receive *receive = TAILQ_FIRST(&channel->posted_receives);
    struct queued *queued = STAILQ_FIRST(&channel->announcements);

    if (!receive || receive->state < RECEIVED)
        return false;
    if (receive->state == RECEIVED && queued) {
        if (has_earlier_rival(receive)) {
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
    } else if (receive->state == RECEIVED && !channel->uncounted) {
        return false;
    }
    __atomic_store_n(&unsettled, unsettled - (receive->state == RECEIVED), __ATOMIC_RELAXED);
    TAILQ_REMOVE(&channel->posted_receives, receive, link);
    free_receive(receive);
    return true;
}

/* The channel may be gone afterwards: programs that never use a tag twice must not fill memory. */
static void settle(struct channel *channel)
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
    struct channel *next = blocked;

    blocked = NULL;
    for (struct channel *channel; (channel = next);) {
        next = channel->next_blocked;
        channel->is_blocked = false;
        settle(channel);
    }
}

void mg_matching_take_announcement(const struct mg_announcement *announcement)
{
    struct channel *channel =
        find_channel(announcement->comm_id, announcement->sender, announcement->tag);
    struct queued *queued;

    if (!channel)
        return;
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
    struct channel *channel = receive->channel =
        find_channel(from->comm->id, from->peer, from->tag);

    if (!channel)
        return false;
    struct mg_posted_receive *before = TAILQ_LAST(&channel->posted_receives, posted_receives);

    while (before && before->order > receive->order)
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
    if (receive->state != POSTING)
        return;
    receive->state = POSTED;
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
    receive->place = place;
    receive->order = ++receives;
    receive->state = POSTING;
    receive->was_wildcard = from->peer == MPI_ANY_SOURCE || from->tag == MPI_ANY_TAG;
    mg_handles_hold(from->comm);
    mg_handles_hold(receive->into.type);
    if (receive->was_wildcard) {
        TAILQ_INSERT_TAIL(&from->comm->wildcards, receive, link);
        mg_handles_hold(from->comm);
        mg_handles_drop(latest_wildcard_comm);
        latest_wildcard_comm = from->comm;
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
        !accepts(&receive->from, status->MPI_SOURCE, status->MPI_TAG))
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
    receive->place = place;
    mg_handles_hold(into->type);
}

MG_INLINE void finish(struct mg_posted_receive *receive, enum state state, int64_t received_bytes)
{
    bool was_wildcard = receive->was_wildcard;

    end_posting(receive);
    receive->state = state;
    receive->received_bytes = received_bytes;
    if (receive->channel) {
        __atomic_store_n(&unsettled, unsettled + (state == RECEIVED), __ATOMIC_RELAXED);
        if (unsettled > MOST_UNSETTLED)
            mg_tables_are_incomplete = true;
        settle(receive->channel);
    } else {
        receive->from.comm->unordered |= state == RECEIVED;
        has_lost_wildcard |= state == RECEIVED;
        TAILQ_REMOVE(&receive->from.comm->wildcards, receive, link);
        free_receive(receive);
    }
    if (was_wildcard)
        settle_blocked();
}

static void finish_locking(struct mg_posted_receive *receive, enum state state)
{
    MG_TABLES_LOCKED;

    if (receive)
        finish(receive, state, -1);
}

void mg_matching_withdraw(struct mg_posted_receive *receive)
{
    finish_locking(receive, WITHDRAWN);
}

void mg_matching_abandon(struct mg_posted_receive *receive)
{
    finish_locking(receive, RECEIVED);
}

static bool is_truncation(int result)
{
    int error_class = result;

    MG_REAL(Error_class)(result, &error_class);
    return error_class == MPI_ERR_TRUNCATE;
}

void mg_matching_complete(struct mg_posted_receive *receive, const MPI_Status *status, int result)
{
    int cancelled = 0, bytes = -1;

    if (!receive)
        return;
    if (result == MPI_SUCCESS) {
        /* A receive that ends within the call that posts it had no request to cancel. */
        if (receive->state != POSTING)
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
        finish(receive, RECEIVED, bytes >= 0 ? bytes : -1);
    }
    while (__atomic_load_n(&unsettled, __ATOMIC_RELAXED) > 0 && mg_announcements_read())
        continue;
}

static void explain_by_channel(const struct channel *channel)
{
    const struct queued *queued = STAILQ_FIRST(&channel->announcements);
    const struct mg_posted_receive *receive;
    unsigned used = 0;

    TAILQ_FOREACH(receive, &channel->posted_receives, link)
    {
        if (receive->state == WITHDRAWN)
            continue;
        if (!queued || receive->from.comm->unordered || has_earlier_rival(receive))
            return;
        if (mg_region_fit(&receive->into, &queued->announcement.amount) == MG_TOO_LARGE)
            report_misfit(receive, &queued->announcement, MG_TOO_LARGE);
        used = (used + 1) % queued->announcement.messages;
        if (used == 0)
            queued = STAILQ_NEXT(queued, link);
    }

    /* What is left over goes to a wildcard. It is certain which only if there is just one. */
    receive = latest_wildcard_comm ? TAILQ_FIRST(&latest_wildcard_comm->wildcards) : NULL;
    if (queued && receive && !TAILQ_NEXT(receive, link) &&
        latest_wildcard_comm->id == channel->comm_id &&
        accepts(&receive->from, queued->announcement.sender, queued->announcement.tag) &&
        mg_region_fit(&receive->into, &queued->announcement.amount) == MG_TOO_LARGE)
        report_misfit(receive, &queued->announcement, MG_TOO_LARGE);
}

void mg_matching_explain_truncation(void)
{
    const struct channel *channel;

    for (uint64_t until_ms = mg_clock_ms() + LATE_ANNOUNCEMENT_WAIT_MS; mg_clock_ms() < until_ms;)
        mg_announcements_poll();
    MG_TABLES_LOCKED;
    LIST_FOREACH(channel, &channels, link)
    if (!channel->unordered && !mg_tables_are_incomplete)
        explain_by_channel(channel);
}

static void report_unreceived(const struct mg_announcement *announcement)
{
    struct mg_fault fault = { .check = MG_USAGE_UNRECEIVED_MESSAGE,
                              .at = { mg_sites_localise(announcement->site), announcement->call },
                              .flags = MG_USAGE_AT_PEER,
                              .has_peer = true,
                              .peer_world_rank = announcement->world_rank,
                              .variant = (uint64_t)announcement->world_rank };

    mg_fault_report(
        &fault,
        "sent %s with tag %" PRId32 " that rank %" PRId32 " had not received by MPI_Finalize",
        announcement->amount.bytes ? mg_amount_text(announcement->amount).text : "an empty message",
        announcement->tag, mg_announcements.world_rank);
}

/* A message that has a receive, however unfinished, is left to the check of requests. */
void mg_matching_report_unreceived(void)
{
    MG_TABLES_LOCKED;
    const struct channel *channel;
    const struct queued *queued;
    const struct mg_communicator *comm = latest_wildcard_comm;

    if (has_lost_wildcard || mg_tables_are_incomplete)
        return;
    LIST_FOREACH(channel, &channels, link)
    {
        bool is_awaited = !TAILQ_EMPTY(&channel->posted_receives) ||
                          (comm && comm->id == channel->comm_id && !TAILQ_EMPTY(&comm->wildcards));

        if (channel->uncounted || is_awaited)
            continue;
        STAILQ_FOREACH(queued, &channel->announcements, link)
        for (unsigned i = 0; i < queued->announcement.messages; i++)
            report_unreceived(&queued->announcement);
    }
}
