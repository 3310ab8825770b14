/* Looks at the streams around each receive that a culprit waits for in vain. Monitor or offline. */
#include "hang_detect/history/other_ends.h"

#include "hang_detect/describe/words.h"
#include "hang_detect/matching/near_miss.h"

#include <inttypes.h>

/* More silent ranks than this are the rule, and not the exception. */
enum { MOST_SILENT = 3, MOST_RECEIVES = 64 };

struct finder {
    struct mg_analysis *analysis;
    const struct mg_streams *streams;
    const struct mg_rankset *culprits;
    struct mg_other_ends found;
};

static int32_t rank_at(const struct mg_stream *stream, int side)
{
    return stream->ends[side].past->rank->world_rank;
}

/* A culprit that is outside MPI is not there for want of a message. */
static bool is_stuck(const struct finder *finder, const struct mg_stream *stream, int side)
{
    const struct mg_rank *rank = stream->ends[side].past->rank;

    MG_EACH (thread, rank->threads)
        if (thread->activity == MG_ACTIVITY_POLLING || mg_analysis_blocks_on_call(thread))
            return mg_rankset_has(finder->culprits, rank->world_rank);
    return false;
}

/* Returns whether this is the first rank, which needs a reason. */
static bool add(struct finder *finder, int32_t world_rank)
{
    if (mg_rankset_has(finder->culprits, world_rank))
        return false;
    mg_rankset_add(&finder->analysis->arena, &finder->found.ranks, world_rank);
    return !finder->found.reason;
}

/* A message of `sent` has no receive, and would be in `starved` but for one of its sender, its
   receiver, its communicator and its tag. */
static bool nearly_feeds(const struct mg_stream *sent, const struct mg_stream *starved)
{
    return !sent->is_collective && !sent->is_loose && sent->ends[0].total > sent->ends[1].total &&
           (sent->ends[0].past != starved->ends[0].past) +
                   (sent->ends[1].past != starved->ends[1].past) +
                   (sent->comm_id != starved->comm_id) + (sent->tag != starved->tag) ==
               1;
}

static bool is_usual_route(const struct mg_stream *stream)
{
    return mg_near_miss_is_usual_route(stream->ends[0].past->rank, stream->ends[1].past->rank,
                                       stream->comm_id);
}

static bool is_merely_early(const struct mg_stream *sent, const struct mg_stream *starved)
{
    return sent->tag == starved->tag && sent->comm_id == starved->comm_id && is_usual_route(sent) &&
           is_usual_route(starved);
}

static bool add_near_misses(struct finder *finder, const struct mg_stream *starved)
{
    bool found = false;

    MG_EACH (sent, finder->streams->all) {
        if (!nearly_feeds(sent, starved) || is_merely_early(sent, starved))
            continue;
        found = true;
        if (add(finder, rank_at(sent, 0)))
            finder->found.reason =
                mg_words(finder->analysis,
                         "rank %" PRId32 "'s unreceived message to rank %" PRId32
                         " with %s nearly matches what rank %" PRId32 " waits for",
                         rank_at(sent, 0), rank_at(sent, 1),
                         mg_words_tag(finder->analysis, sent->tag), rank_at(starved, 1));
    }
    return found;
}

static bool is_sibling(const struct mg_stream *a, const struct mg_stream *b)
{
    return a->starved.kind && a->ends[1].past == b->ends[1].past && a->comm_id == b->comm_id &&
           a->tag == b->tag;
}

/* A wildcard often collects one message from each member. */
static void add_if_silent(struct finder *finder, const struct mg_stream *starved)
{
    uint64_t sent = starved->ends[0].total, most = 0;
    size_t senders = 0, silent = 0;

    MG_EACH (other, finder->streams->all) {
        if (!is_sibling(other, starved))
            continue;
        senders++;
        silent += other->ends[0].total <= sent;
        most = other->ends[0].total > most ? other->ends[0].total : most;
    }
    if ((senders > 1 && (most != sent + 1 || silent > MOST_SILENT)) ||
        !add(finder, rank_at(starved, 0)))
        return;
    finder->found.reason = senders == 1 ? "no other rank could send that message"
                                        : mg_words(finder->analysis,
                                                   "rank %" PRId32 " has sent rank %" PRId32
                                                   " fewer messages with %s than others have",
                                                   rank_at(starved, 0), rank_at(starved, 1),
                                                   mg_words_tag(finder->analysis, starved->tag));
}

/* A rank that has finished will never make the step that the other end has made already. */
static void add_if_finished(struct finder *finder, const struct mg_stream *stream)
{
    int side = stream->ends[1].total < stream->ends[0].total;

    if (!stream->is_loose && stream->ends[0].total != stream->ends[1].total &&
        is_stuck(finder, stream, !side) && !stream->is_collective &&
        mg_analysis_has_finished(stream->ends[side].past->rank) &&
        add(finder, rank_at(stream, side)))
        finder->found.reason = mg_words(
            finder->analysis, "rank %" PRId32 " has finished without %s rank %" PRId32 " with %s",
            rank_at(stream, side), side ? "receiving a message from" : "sending a message to",
            rank_at(stream, !side), mg_words_tag(finder->analysis, stream->tag));
}

struct mg_other_ends mg_other_ends_find(const struct mg_scene *scene,
                                        const struct mg_streams *streams,
                                        const struct mg_rankset *culprits)
{
    struct finder finder = { scene->analysis, streams, .culprits = culprits };
    size_t tried = 0;

    MG_EACH (stream, streams->all) {
        add_if_finished(&finder, stream);
        if (!stream->starved.kind || !is_stuck(&finder, stream, 1) || ++tried > MOST_RECEIVES)
            continue;
        if (!add_near_misses(&finder, stream) && stream->starved.peer == MG_PEER_ANY)
            add_if_silent(&finder, stream);
    }
    return finder.found;
}
