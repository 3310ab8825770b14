/* Sorts the steps of a scene into streams, and learns which steps belong together. Monitor or
   offline. */
#include "hang_detect/history/streams.h"

#include "base/hash.h"
#include "calls/collective.h"
#include "hang_detect/matching/backlog.h"
#include "hang_detect/matching/comms.h"

enum { NEXT_MEMBERS = 3 };

struct builder {
    const struct mg_scene *scene;
    struct mg_analysis *analysis;
    struct mg_streams *streams;
    struct mg_idmap index;
    struct mg_idmap strangers;  /* by receiver and communicator: it has senders outside the scene */
    MG_LIST(uint32_t) accepted; /* scratch: indices of streams */
};

static uint64_t key_of(const struct mg_past *from, const struct mg_past *to, uint64_t comm_id,
                       int64_t tag)
{
    uint64_t ends = (uint64_t)from->rank->world_rank << 32 | (uint32_t)to->rank->world_rank;

    return mg_hash_extend(mg_hash_extend(mg_hash_word(ends), comm_id), (uint64_t)tag);
}

static struct mg_stream *stream_of(struct builder *builder, const struct mg_past *from,
                                   const struct mg_past *to, uint64_t comm_id, int32_t tag)
{
    struct mg_arena *arena = &builder->analysis->arena;
    uint32_t *number = mg_idmap_at(arena, &builder->index, key_of(from, to, comm_id, tag));

    if (*number)
        return &builder->streams->all.items[*number - 1];
    struct mg_stream *stream = MG_PUSH(arena, builder->streams->all);
    *number = (uint32_t)builder->streams->all.count;
    number = mg_idmap_at(arena, &builder->index, key_of(from, to, comm_id, MG_TAG_ANY));
    *stream = (struct mg_stream){
        { { .past = from }, { .past = to } }, comm_id, tag, .other_tag = *number
    };
    *number = (uint32_t)builder->streams->all.count;
    return stream;
}

static const struct mg_past *peer_of(struct builder *builder, const struct mg_past *past,
                                     uint64_t comm_id, int32_t peer)
{
    return mg_scene_past(builder->scene,
                         mg_comms_peer_world_rank(builder->analysis, past->rank, comm_id, peer));
}

static bool is_message(const struct mg_step *step)
{
    return step->tag >= MG_TAG_ANY && !(step->flags & MG_OP_PARTITIONED);
}

static void add_sends(struct builder *builder, const struct mg_past *past)
{
    for (uint32_t at = 1; at < past->count; at++) {
        const struct mg_step *step = &past->steps[at];
        const struct mg_past *peer = mg_scene_past(builder->scene, past->peers[at]);

        if (!peer || !mg_op_is_send(step->kind) || !is_message(step) || step->tag < 0)
            continue;
        struct mg_stream *stream = stream_of(builder, past, peer, step->comm_id, step->tag);
        *MG_PUSH(&builder->analysis->arena, stream->ends[0].steps) = at;
    }
}

/* Lists in `accepted` the streams from which a receive or probe may take its message. Returns the
   stream if there is just one: a wildcard is then as good as a name. */
static struct mg_stream *list_accepted(struct builder *builder, const struct mg_past *past,
                                       const struct mg_step *step)
{
    const struct mg_scene *scene = builder->scene;
    const struct mg_past *source = peer_of(builder, past, step->comm_id, step->peer);
    struct mg_arena *arena = &builder->analysis->arena;

    builder->accepted.count = 0;
    if (!is_message(step) || (!source && step->peer != MG_PEER_ANY))
        return NULL;
    if (source && step->tag != MG_TAG_ANY)
        stream_of(builder, source, past, step->comm_id, step->tag);
    for (const struct mg_past *from = scene->pasts; from < scene->pasts + scene->count; from++) {
        uint32_t number =
            source && from != source
                ? 0
                : mg_idmap_get(&builder->index, key_of(from, past, step->comm_id, step->tag));
        for (; number; number = step->tag == MG_TAG_ANY
                                    ? builder->streams->all.items[number - 1].other_tag
                                    : 0)
            *MG_PUSH(arena, builder->accepted) = number - 1;
    }
    bool is_known =
        source || !mg_idmap_get(&builder->strangers, key_of(past, past, step->comm_id, 0));
    return builder->accepted.count == 1 && is_known
               ? &builder->streams->all.items[builder->accepted.items[0]]
               : NULL;
}

/* The trail does not say from which of several streams a wildcard took its message, so only later
   receives can be numbered. */
static void add_receives(struct builder *builder, const struct mg_past *past)
{
    for (uint32_t at = 1; at < past->count; at++) {
        const struct mg_step *step = &past->steps[at];
        if (step->kind != MG_OP_RECV)
            continue;
        struct mg_stream *only = list_accepted(builder, past, step);
        if (only) {
            *MG_PUSH(&builder->analysis->arena, only->ends[1].steps) = at;
            continue;
        }
        MG_EACH (number, builder->accepted) {
            /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): an accepted stream exists */
            builder->streams->all.items[*number].ends[1].steps.count = 0;
            builder->streams->all.items[*number].wildcard = at;
        }
    }
}

/* Any member might have sent what a wildcard waits for, also one that has never sent before. */
static void starve(struct builder *builder, const struct mg_past *past, const struct mg_step *step)
{
    const struct mg_scene *scene = builder->scene;

    for (const struct mg_past *from = scene->pasts; from < scene->pasts + scene->count; from++) {
        if (step->peer != MG_PEER_ANY || step->tag < 0 || from == past ||
            !mg_rank_comm(from->rank, step->comm_id))
            continue;
        struct mg_stream *stream = stream_of(builder, from, past, step->comm_id, step->tag);
        stream->is_loose |= stream->ends[0].total >= stream->ends[1].total;
    }
    list_accepted(builder, past, step);
    MG_EACH (number, builder->accepted)
        builder->streams->all.items[*number].starved = *step;
}

/* Counts a receive that has not completed. */
static void add_pending(struct builder *builder, const struct mg_past *past, const struct mg_op *op)
{
    struct mg_step step = mg_step_of(op);

    if (op->kind != MG_OP_RECV)
        return;
    struct mg_stream *only = list_accepted(builder, past, &step);
    if (only)
        only->ends[1].total++;
    else
        MG_EACH (number, builder->accepted)
            builder->streams->all.items[*number].is_loose = true;
}

static void add_all_pending(struct builder *builder, const struct mg_past *past)
{
    MG_EACH (request, past->rank->requests)
        add_pending(builder, past, &request->op);
    MG_EACH (thread, past->rank->threads)
        if (mg_traffic_blocking_receive(thread))
            add_pending(builder, past, mg_traffic_blocking_receive(thread));
}

static void add_if_starved(struct builder *builder, const struct mg_past *past,
                           const struct mg_op *op)
{
    struct mg_step step = mg_step_of(op);

    if (mg_traffic_match_receive(builder->analysis, past->rank, op) != MG_MATCHED)
        starve(builder, past, &step);
}

static void add_starved(struct builder *builder, const struct mg_past *past)
{
    MG_EACH (request, past->rank->requests)
        if (request->op.kind == MG_OP_RECV && request->awaited_by >= 0)
            add_if_starved(builder, past, &request->op);
    MG_EACH (thread, past->rank->threads) {
        if (mg_traffic_blocking_receive(thread))
            add_if_starved(builder, past, mg_traffic_blocking_receive(thread));
        MG_EACH (probe, thread->missed) {
            struct mg_step step = mg_step_of(probe);
            if (probe->kind == MG_OP_PROBE)
                starve(builder, past, &step);
        }
    }
}

static void add_counts(struct builder *builder, const struct mg_past *past)
{
    MG_EACH (channel, past->rank->channels) {
        const struct mg_past *peer =
            peer_of(builder, past, channel->comm_id, mg_rank_channel_peer(past->rank, channel));
        bool receives = channel->kind == MG_CHANNEL_RECEIVED;

        if (!peer && receives)
            *mg_idmap_at(&builder->analysis->arena, &builder->strangers,
                         key_of(past, past, channel->comm_id, 0)) = 1;
        if (peer && channel->kind <= MG_CHANNEL_RECEIVED && channel->tag >= 0)
            stream_of(builder, receives ? peer : past, receives ? past : peer, channel->comm_id,
                      channel->tag)
                ->ends[receives]
                .total += channel->count;
    }
}

/* The counts include other threads' calls, and the trail does not. */
static bool is_shared(const struct mg_rank *rank, uint64_t comm_id)
{
    for (size_t i = 1; i < rank->threads.count; i++)
        MG_EACH (op, rank->threads.items[i].recent)
            if (op->comm_id == comm_id)
                return true;
    return false;
}

/* A tag without a channel of its own has more steps than its count says. */
static void check_counts(struct builder *builder, struct mg_stream *stream)
{
    for (int side = 0; side < 2; side++) {
        struct mg_stream_end *end = &stream->ends[side];
        const struct mg_rank *rank = end->past->rank;

        stream->is_loose |= end->total < end->steps.count || end->total > INT64_MAX ||
                            (!end->total && (rank->gaps & MG_GAP_CHANNELS)) ||
                            (side && (rank->gaps & MG_GAP_REQUESTS)) ||
                            is_shared(rank, stream->comm_id) ||
                            !mg_backlog_is_counted(builder->analysis, rank, stream->comm_id);
    }
}

/* The first of the sends with any tag, between the ends of the stream, that no receive has met. */
static uint32_t first_unreceived(const struct builder *builder, const struct mg_stream *stream)
{
    uint32_t number =
        mg_idmap_get(&builder->index, key_of(stream->ends[0].past, stream->ends[1].past,
                                             stream->comm_id, MG_TAG_ANY));
    uint32_t first = 0;

    for (; number; number = stream->other_tag) {
        stream = &builder->streams->all.items[number - 1];
        uint32_t index =
            stream->is_loose ? 0 : mg_stream_index(&stream->ends[0], stream->ends[1].total);
        first = index && (!first || index < first) ? index : first;
    }
    return first;
}

/* Each member is paired with the next few, so that one can be outvoted. */
static void add_collectives(struct builder *builder, const struct mg_job_comm *comm)
{
    const struct mg_scene *scene = builder->scene;
    struct mg_stream_end ends[MG_SCENE_MOST_RANKS];
    size_t count = 0;

    for (const struct mg_past *past = scene->pasts; past < scene->pasts + scene->count; past++) {
        const struct mg_comm *own = mg_rank_comm(past->rank, comm->sample->id);
        if (!own || own->digest.seq > INT64_MAX || is_shared(past->rank, own->id))
            continue;
        struct mg_stream_end end = { past, .total = own->digest.seq };
        for (uint32_t at = 1; at < past->count; at++)
            if (past->steps[at].comm_id == own->id && mg_op_is_collective(past->steps[at].kind))
                *MG_PUSH(&builder->analysis->arena, end.steps) = at;
        if (end.steps.count <= end.total)
            ends[count++] = end;
    }
    for (size_t i = 0; i < count; i++)
        for (size_t other = i + 1; other < count && other <= i + NEXT_MEMBERS; other++)
            *MG_PUSH(&builder->analysis->arena, builder->streams->all) = (struct mg_stream){
                { ends[i], ends[other] }, comm->sample->id, .is_collective = true
            };
}

enum tally { TALLY_PAIR = 1, TALLY_SITE, TALLY_EXACT, TALLY_RANK, TALLY_RANK_EXACT };

static uint64_t site_key(const struct mg_step *step)
{
    return mg_hash_extend(step->site, step->kind == MG_OP_RECV);
}

static uint32_t tally_of(const struct mg_streams *streams, enum tally tally, uint64_t key)
{
    return mg_idmap_get(&streams->tallies, mg_hash_extend(key, tally));
}

static void learn(struct builder *builder, const struct mg_stream *stream)
{
    const struct mg_stream_end *ends = stream->ends;

    for (uint64_t number = mg_stream_first(&ends[0]); number < ends[0].total; number++) {
        uint32_t partner = stream->is_loose ? 0 : mg_stream_index(&ends[1], number);
        const struct mg_step *a = &ends[0].past->steps[mg_stream_index(&ends[0], number)];
        const struct mg_step *b = &ends[1].past->steps[partner ? partner : stream->wildcard];
        uint64_t receiver = (uint64_t)ends[1].past->rank->world_rank;
        bool exact = !stream->is_collective && a->bytes == b->bytes;
        const struct {
            enum tally tally;
            uint64_t key;
            bool holds;
        } facts[] = {
            { TALLY_PAIR, site_key(a) + site_key(b), true },
            { TALLY_SITE, site_key(a), true },
            { TALLY_SITE, site_key(b), true },
            { TALLY_EXACT, site_key(b), exact },
            { TALLY_RANK, receiver, !stream->is_collective },
            { TALLY_RANK_EXACT, receiver, exact },
        };

        for (size_t i = 0; b->kind && i < MG_LENGTH(facts); i++)
            *mg_idmap_at(&builder->analysis->arena, &builder->streams->tallies,
                         mg_hash_extend(facts[i].key, facts[i].tally)) += facts[i].holds;
    }
}

void mg_streams_build(struct mg_streams *streams, const struct mg_scene *scene)
{
    static void (*const passes[])(struct builder *,
                                  const struct mg_past *) = { add_sends, add_counts, add_receives,
                                                              add_all_pending, add_starved };
    struct builder builder = { scene, scene->analysis, .streams = streams };
    struct mg_idmap comms_done = { 0 };

    *streams = (struct mg_streams){ 0 };
    for (size_t pass = 0; pass < MG_LENGTH(passes); pass++)
        for (size_t i = 0; i < scene->count; i++)
            passes[pass](&builder, &scene->pasts[i]);
    MG_EACH (stream, streams->all)
        check_counts(&builder, stream);
    MG_EACH (stream, streams->all)
        if (stream->starved.kind)
            stream->overtaken = first_unreceived(&builder, stream);
    for (size_t i = 0; i < scene->count; i++) {
        MG_EACH (own, scene->pasts[i].rank->comms) {
            const struct mg_job_comm *comm =
                mg_comms_find(scene->analysis, scene->pasts[i].rank, own->id);
            if (comm && !(comm->flags & MG_COMM_UNSURE_ID) && !mg_comms_is_inter(comm) &&
                !(*mg_idmap_at(&scene->analysis->arena, &comms_done, own->id))++)
                add_collectives(&builder, comm);
        }
    }
    MG_EACH (stream, streams->all)
        learn(&builder, stream);
}

/* `met` is 1 if these very steps are in the tallies, where they must not vouch for themselves. */
static int affinity(const struct mg_streams *streams, const struct mg_step *a,
                    const struct mg_step *b, uint32_t met)
{
    if (a->site == b->site || tally_of(streams, TALLY_PAIR, site_key(a) + site_key(b)) > met)
        return 1;
    return -(tally_of(streams, TALLY_SITE, site_key(a)) > met) -
           (tally_of(streams, TALLY_SITE, site_key(b)) > met);
}

int mg_streams_affinity(const struct mg_streams *streams, const struct mg_step *a,
                        const struct mg_step *b)
{
    return affinity(streams, a, b, 0);
}

static bool is_impossible(const struct mg_step *a, const struct mg_step *b)
{
    bool sized = !((a->flags | b->flags) & MG_OP_UNSIZED);

    if (!mg_op_is_collective(a->kind))
        return a->bytes > b->bytes && b->bytes;
    if (!mg_collectives_match(a->call, b->call))
        return true;
    return a->kind != MG_OP_COLL_NEIGHBOURS &&
           (a->peer != b->peer || (sized && a->bytes != b->bytes));
}

/* A receive that has no other past is judged by its rank's. */
static bool is_usually_filled(const struct mg_streams *streams, const struct mg_past *receiver,
                              const struct mg_step *receive, uint32_t met)
{
    uint32_t all = tally_of(streams, TALLY_SITE, site_key(receive));
    uint32_t exact = tally_of(streams, TALLY_EXACT, site_key(receive));

    if (all <= met) {
        all = tally_of(streams, TALLY_RANK, (uint64_t)receiver->rank->world_rank);
        exact = tally_of(streams, TALLY_RANK_EXACT, (uint64_t)receiver->rank->world_rank);
    }
    return 2 * exact + met > all;
}

int mg_streams_misfit(const struct mg_streams *streams, const struct mg_stream *stream,
                      uint64_t first_number, uint64_t second_number)
{
    const struct mg_stream_end *ends = stream->ends;
    const struct mg_step *a = &ends[0].past->steps[mg_stream_index(&ends[0], first_number)];
    const struct mg_step *b = &ends[1].past->steps[mg_stream_index(&ends[1], second_number)];
    uint32_t met = first_number == second_number;

    if (!a->kind || !b->kind || stream->is_loose)
        return 0;
    int liking = affinity(streams, a, b, met);
    int misfit = liking < 0 ? -liking : !liking && stream->is_collective;

    if (is_impossible(a, b))
        return misfit + MG_MISFIT_IMPOSSIBLE;
    if (!stream->is_collective && a->bytes != b->bytes &&
        is_usually_filled(streams, ends[1].past, b, met))
        return misfit + MG_MISFIT_SIZE;
    return misfit;
}

/* Returns whether the influence reaches an earlier step at the other end than was known. */
static bool pass_on(const struct mg_stream_end *from, const struct mg_stream_end *to,
                    const struct mg_scene *scene, uint32_t *reach)
{
    uint64_t number = from->total;
    uint32_t *known = &reach[to->past - scene->pasts];

    while (number > mg_stream_first(from) &&
           mg_stream_index(from, number - 1) >= reach[from->past - scene->pasts])
        number--;
    uint32_t index = number < from->total ? mg_stream_index(to, number) : 0;
    if (!index || index >= *known)
        return false;
    *known = index;
    return true;
}

void mg_streams_spread(const struct mg_streams *streams, const struct mg_scene *scene,
                       uint32_t *reach)
{
    bool spreading = true;

    for (size_t round = 0; spreading && round < scene->count; round++) {
        spreading = false;
        MG_EACH (stream, streams->all)
            for (int side = 0; !stream->is_loose && side <= stream->is_collective; side++)
                spreading |= pass_on(&stream->ends[side], &stream->ends[!side], scene, reach);
    }
}
