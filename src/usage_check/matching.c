/* The channels on which memos and receives meet. Application thread. */
#include "usage_check/matching.h"

#include "record/clock.h"
#include "usage_check/sites.h"

#include <inttypes.h>

/* More receives than this without a memo mean that their senders go unseen. */
enum { MOST_UNSETTLED = 1 << 18 };

/* A memo leaves before its message, but nothing makes it arrive first. */
enum { LATE_MEMO_WAIT_MS = 50 };

enum state {
    POSTING, /* its call has not returned, so another thread's may get ahead of it */
    POSTED,
    RECEIVED,
    WITHDRAWN,
};

struct mg_receipt {
    TAILQ_ENTRY(mg_receipt) link; /* in its channel, or else among its team's wildcards */
    struct channel *channel;
    struct mg_envelope from;
    struct mg_region into;
    struct mg_place place;
    uint64_t order;
    int64_t received_bytes; /* once it has ended; -1: unknown */
    enum state state;
    bool was_wildcard;
};

struct announcement {
    STAILQ_ENTRY(announcement) link;
    struct mg_memo memo;
};

struct channel {
    struct mg_node node;
    LIST_ENTRY(channel) link;
    TAILQ_HEAD(receipts, mg_receipt) receipts;
    STAILQ_HEAD(, announcement) announcements;
    uint64_t team_id;
    int32_t world_rank;
    uint32_t posting;
    bool unordered; /* its memos and receives still count alike, but may not line up */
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

/* A pending wildcard is in no channel. This finds the latest one's team after a truncation. */
static struct mg_team *latest_wildcard_team;

static struct channel *find_channel(uint64_t team_id, int source, int tag)
{
    uint64_t key = mg_hash_extend(team_id, (uint64_t)(uint32_t)source << 32 | (uint32_t)tag);
    struct channel *channel = mg_map_find(&channels_by_key, key);

    if (channel || !(channel = mg_strict_alloc(sizeof *channel)))
        return channel;
    *channel = (struct channel){ .team_id = team_id };
    TAILQ_INIT(&channel->receipts);
    STAILQ_INIT(&channel->announcements);
    LIST_INSERT_HEAD(&channels, channel, link);
    mg_map_add(&channels_by_key, &channel->node, key);
    return channel;
}

MG_INLINE void free_receipt(struct mg_receipt *receipt)
{
    mg_handles_drop(receipt->from.team);
    mg_handles_drop(receipt->into.type);
    mg_strict_free(receipt);
}

static MG_COLD void report_misfit(const struct mg_receipt *receipt, const struct mg_memo *memo,
                                  int32_t world_rank, enum mg_fit fit)
{
    struct mg_fault fault = { .check = fit == MG_TOO_LARGE      ? MG_USAGE_TRUNCATION
                                       : fit == MG_TYPES_DIFFER ? MG_USAGE_TYPE_MISMATCH
                                                                : MG_USAGE_BYTE_MISMATCH,
                              .at = receipt->place,
                              .other = { mg_sites_localise(memo->site), memo->call },
                              .has_peer = true,
                              .peer_world_rank = world_rank };

    mg_fault_report(&fault, "%s %s, but rank %" PRId32 " sent %s with tag %" PRId32,
                    fit == MG_TOO_LARGE ? "has room for" : "expects",
                    mg_amount_text(mg_region_amount(&receipt->into)).text, world_rank,
                    mg_amount_text(memo->amount).text, memo->tag);
}

static void compare(struct channel *channel, const struct mg_receipt *receipt,
                    const struct mg_memo *memo)
{
    bool sized = receipt->received_bytes >= 0 && !(memo->amount.flags & MG_OP_UNSIZED);

    channel->unordered |= receipt->from.team->unordered;
    if (channel->unordered || mg_strict_is_incomplete)
        return;

    /* Some message went by without its memo, or the other way round. */
    if (sized && (uint64_t)receipt->received_bytes != memo->amount.bytes) {
        channel->unordered = channel->uncounted = true;
        return;
    }
    enum mg_fit fit = mg_region_fit(&receipt->into, &memo->amount);

    if (MG_UNLIKELY(fit != MG_FITS))
        report_misfit(receipt, memo, channel->world_rank, fit);
}

static bool accepts(const struct mg_envelope *wildcard, int source, int tag)
{
    return (wildcard->peer == MPI_ANY_SOURCE || wildcard->peer == source) &&
           (wildcard->tag == MPI_ANY_TAG || wildcard->tag == tag);
}

static bool has_earlier_rival(const struct mg_receipt *receipt)
{
    const struct mg_receipt *rival;

    TAILQ_FOREACH(rival, &receipt->from.team->wildcards, link)
    {
        if (rival->order > receipt->order)
            break;
        if (accepts(&rival->from, receipt->from.peer, receipt->from.tag))
            return true;
    }
    return false;
}

/* Returns false if the channel's first receive has to stay. */
static bool settle_first(struct channel *channel)
{
    struct mg_receipt *receipt = TAILQ_FIRST(&channel->receipts);
    struct announcement *announcement = STAILQ_FIRST(&channel->announcements);

    if (!receipt || receipt->state < RECEIVED)
        return false;
    if (receipt->state == RECEIVED && announcement) {
        if (has_earlier_rival(receipt)) {
            if (!channel->is_blocked) {
                channel->next_blocked = blocked;
                blocked = channel;
            }
            channel->is_blocked = true;
            return false;
        }
        compare(channel, receipt, &announcement->memo);
        if (--announcement->memo.messages == 0) {
            STAILQ_REMOVE_HEAD(&channel->announcements, link);
            mg_strict_free(announcement);
        }
    } else if (receipt->state == RECEIVED && !channel->uncounted) {
        return false;
    }
    unsettled -= receipt->state == RECEIVED;
    TAILQ_REMOVE(&channel->receipts, receipt, link);
    free_receipt(receipt);
    return true;
}

/* The channel may be gone afterwards: programs that never use a tag twice must not fill memory. */
static void settle(struct channel *channel)
{
    while (settle_first(channel))
        continue;
    if (TAILQ_EMPTY(&channel->receipts) && STAILQ_EMPTY(&channel->announcements) &&
        !channel->unordered && !channel->is_blocked) {
        mg_map_remove(&channels_by_key, &channel->node);
        LIST_REMOVE(channel, link);
        mg_strict_free(channel);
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

void mg_matching_take_memo(const struct mg_memo *memo, int32_t world_rank)
{
    struct channel *channel = find_channel(memo->team_id, memo->sender, memo->tag);
    struct announcement *announcement;

    if (!channel)
        return;
    channel->world_rank = world_rank;
    if (memo->kind == MG_MEMO_DISORDER) {
        channel->unordered = channel->uncounted = true;
    } else if (!channel->uncounted && !mg_strict_is_incomplete &&
               (announcement = mg_strict_alloc(sizeof *announcement))) {
        announcement->memo = *memo;
        STAILQ_INSERT_TAIL(&channel->announcements, announcement, link);
    }
    settle(channel);
}

MG_INLINE bool join_channel(struct mg_receipt *receipt)
{
    const struct mg_envelope *from = &receipt->from;
    struct channel *channel = receipt->channel =
        find_channel(from->team->id, from->peer, from->tag);

    if (!channel)
        return false;
    struct mg_receipt *before = TAILQ_LAST(&channel->receipts, receipts);

    while (before && before->order > receipt->order)
        before = TAILQ_PREV(before, receipts, link);
    if (before)
        TAILQ_INSERT_AFTER(&channel->receipts, before, receipt, link);
    else
        TAILQ_INSERT_HEAD(&channel->receipts, receipt, link);
    return true;
}

/* Receives that two threads post at once reach MPI in an order that nobody knows. */
static void begin_posting(struct mg_receipt *receipt)
{
    struct mg_team *team = receipt->from.team;

    team->unordered |= team->posting_wildcards > 0 || (receipt->was_wildcard && team->posting > 0);
    team->posting++;
    if (receipt->was_wildcard)
        team->posting_wildcards++;
    else
        receipt->channel->unordered |= receipt->channel->posting++ > 0;
}

static void end_posting(struct mg_receipt *receipt)
{
    if (receipt->state != POSTING)
        return;
    receipt->state = POSTED;
    receipt->from.team->posting--;
    if (receipt->was_wildcard)
        receipt->from.team->posting_wildcards--;
    else
        receipt->channel->posting--;
}

struct mg_receipt *mg_matching_post(const struct mg_envelope *from, const struct mg_region *into,
                                    struct mg_place place)
{
    if (!from->team || !from->team->id || from->peer == MPI_PROC_NULL || !mg_memos.is_open ||
        mg_strict_is_incomplete)
        return NULL;
    MG_STRICT_LOCKED;
    struct mg_receipt *receipt = mg_strict_alloc(sizeof *receipt);

    if (!receipt)
        return NULL;
    receipt->channel = NULL;
    receipt->from = *from;
    receipt->into = into ? *into : (struct mg_region){ .count = -1 };
    receipt->place = place;
    receipt->order = ++receives;
    receipt->state = POSTING;
    receipt->was_wildcard = from->peer == MPI_ANY_SOURCE || from->tag == MPI_ANY_TAG;
    mg_handles_hold(from->team);
    mg_handles_hold(receipt->into.type);
    if (receipt->was_wildcard) {
        TAILQ_INSERT_TAIL(&from->team->wildcards, receipt, link);
        mg_handles_hold(from->team);
        mg_handles_drop(latest_wildcard_team);
        latest_wildcard_team = from->team;
    } else if (!join_channel(receipt)) {
        free_receipt(receipt);
        return NULL;
    }
    begin_posting(receipt);
    return receipt;
}

void mg_matching_posted(struct mg_receipt *receipt)
{
    MG_STRICT_LOCKED;

    if (receipt)
        end_posting(receipt);
}

/* Gives a wildcard its real envelope. It stays a wildcard if that fails. */
MG_INLINE void resolve(struct mg_receipt *receipt, const MPI_Status *status)
{
    struct mg_team *team = receipt->from.team;

    end_posting(receipt);
    if (receipt->channel || status->MPI_SOURCE < 0 || status->MPI_TAG < 0 ||
        !accepts(&receipt->from, status->MPI_SOURCE, status->MPI_TAG))
        return;
    TAILQ_REMOVE(&team->wildcards, receipt, link);
    receipt->from.peer = status->MPI_SOURCE;
    receipt->from.tag = status->MPI_TAG;
    if (!join_channel(receipt))
        TAILQ_INSERT_TAIL(&team->wildcards, receipt, link);
}

void mg_matching_probed(struct mg_receipt *receipt, const MPI_Status *status)
{
    MG_STRICT_LOCKED;

    if (receipt)
        resolve(receipt, status);
}

void mg_matching_aim(struct mg_receipt *receipt, const struct mg_region *into,
                     struct mg_place place)
{
    MG_STRICT_LOCKED;

    if (!receipt)
        return;
    receipt->into = *into;
    receipt->place = place;
    mg_handles_hold(into->type);
}

MG_INLINE void finish(struct mg_receipt *receipt, enum state state, int64_t received_bytes)
{
    bool was_wildcard = receipt->was_wildcard;

    end_posting(receipt);
    receipt->state = state;
    receipt->received_bytes = received_bytes;
    if (receipt->channel) {
        unsettled += state == RECEIVED;
        mg_strict_is_incomplete |= unsettled > MOST_UNSETTLED;
        settle(receipt->channel);
    } else {
        receipt->from.team->unordered |= state == RECEIVED;
        has_lost_wildcard |= state == RECEIVED;
        TAILQ_REMOVE(&receipt->from.team->wildcards, receipt, link);
        free_receipt(receipt);
    }
    if (was_wildcard)
        settle_blocked();
}

static void finish_locking(struct mg_receipt *receipt, enum state state)
{
    MG_STRICT_LOCKED;

    if (receipt)
        finish(receipt, state, -1);
}

void mg_matching_withdraw(struct mg_receipt *receipt)
{
    finish_locking(receipt, WITHDRAWN);
}

void mg_matching_abandon(struct mg_receipt *receipt)
{
    finish_locking(receipt, RECEIVED);
}

static bool is_truncation(int result)
{
    int error_class = result;

    MG_REAL(Error_class)(result, &error_class);
    return error_class == MPI_ERR_TRUNCATE;
}

void mg_matching_complete(struct mg_receipt *receipt, const MPI_Status *status, int result)
{
    int cancelled = 0, bytes = -1;

    if (!receipt)
        return;
    if (result == MPI_SUCCESS) {
        /* A receive that ends within the call that posts it had no request to cancel. */
        if (receipt->state != POSTING)
            MG_REAL(Test_cancelled)((void *)status, &cancelled);
        MG_REAL(Get_count)((void *)status, MPI_BYTE, &bytes);
    }
    if (cancelled || (result != MPI_SUCCESS && !is_truncation(result))) {
        mg_matching_withdraw(receipt);
        return;
    }

    /* With threads, read on: a later memo may say that this one is out of order. */
    while (mg_strict_is_shared && mg_memos_read())
        continue;
    {
        MG_STRICT_LOCKED;
        resolve(receipt, status);
        finish(receipt, RECEIVED, bytes >= 0 ? bytes : -1);
    }
    while (__atomic_load_n(&unsettled, __ATOMIC_RELAXED) > 0 && mg_memos_read())
        continue;
}

static void explain_by_channel(const struct channel *channel)
{
    const struct announcement *announcement = STAILQ_FIRST(&channel->announcements);
    const struct mg_receipt *receipt;
    unsigned used = 0;

    TAILQ_FOREACH(receipt, &channel->receipts, link)
    {
        if (receipt->state == WITHDRAWN)
            continue;
        if (!announcement || receipt->from.team->unordered || has_earlier_rival(receipt))
            return;
        if (mg_region_fit(&receipt->into, &announcement->memo.amount) == MG_TOO_LARGE)
            report_misfit(receipt, &announcement->memo, channel->world_rank, MG_TOO_LARGE);
        used = (used + 1) % announcement->memo.messages;
        if (used == 0)
            announcement = STAILQ_NEXT(announcement, link);
    }

    /* What is left over goes to a wildcard. It is certain which only if there is just one. */
    receipt = latest_wildcard_team ? TAILQ_FIRST(&latest_wildcard_team->wildcards) : NULL;
    if (announcement && receipt && !TAILQ_NEXT(receipt, link) &&
        latest_wildcard_team->id == channel->team_id &&
        accepts(&receipt->from, announcement->memo.sender, announcement->memo.tag) &&
        mg_region_fit(&receipt->into, &announcement->memo.amount) == MG_TOO_LARGE)
        report_misfit(receipt, &announcement->memo, channel->world_rank, MG_TOO_LARGE);
}

void mg_matching_explain_truncation(void)
{
    const struct channel *channel;

    for (uint64_t until_ms = mg_clock_ms() + LATE_MEMO_WAIT_MS; mg_clock_ms() < until_ms;)
        mg_memos_poll();
    MG_STRICT_LOCKED;
    LIST_FOREACH(channel, &channels, link)
    if (!channel->unordered && !mg_strict_is_incomplete)
        explain_by_channel(channel);
}

static void report_unreceived(const struct mg_memo *memo, int32_t world_rank)
{
    struct mg_fault fault = { .check = MG_USAGE_UNRECEIVED_MESSAGE,
                              .at = { mg_sites_localise(memo->site), memo->call },
                              .flags = MG_USAGE_AT_PEER,
                              .has_peer = true,
                              .peer_world_rank = world_rank,
                              .variant = (uint64_t)world_rank };

    mg_fault_report(&fault,
                    "sent %s with tag %" PRId32 " that rank %" PRId32
                    " had not received by MPI_Finalize",
                    memo->amount.bytes ? mg_amount_text(memo->amount).text : "an empty message",
                    memo->tag, mg_memos.world_rank);
}

/* A message that has a receive, however unfinished, is left to the check of requests. */
void mg_matching_report_unreceived(void)
{
    MG_STRICT_LOCKED;
    const struct channel *channel;
    const struct announcement *announcement;
    const struct mg_team *team = latest_wildcard_team;

    if (has_lost_wildcard || mg_strict_is_incomplete)
        return;
    LIST_FOREACH(channel, &channels, link)
    {
        bool is_awaited = !TAILQ_EMPTY(&channel->receipts) ||
                          (team && team->id == channel->team_id && !TAILQ_EMPTY(&team->wildcards));

        if (channel->uncounted || is_awaited)
            continue;
        STAILQ_FOREACH(announcement, &channel->announcements, link)
        for (unsigned i = 0; i < announcement->memo.messages; i++)
            report_unreceived(&announcement->memo, channel->world_rank);
    }
}
