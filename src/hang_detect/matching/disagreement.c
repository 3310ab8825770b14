/* Compares the members' collectives, number by number. Monitor or offline.

   Recent calls are believed only of ranks that stood still while they were read. Digests are
   always consistent, and are compared only where their numbers are equal. */
#include "hang_detect/matching/disagreement.h"

#include "base/hash.h"
#include "calls/collective.h"
#include "snapshot/model/clues.h"

#include <stdlib.h>

/* One rank's value of the aspect in which the ranks disagree. */
struct vote {
    uint64_t value;
    const struct mg_rank *rank, *witness; /* the latter's record has `op` */
    const struct mg_op *op;
};

struct ballot {
    MG_LIST(struct vote) votes; /* ascending by rank */
};

/* What a call says about an aspect. False if MPI lets members differ in it. */
static bool value_of(const struct mg_job_comm *comm, const struct mg_op *op, enum mg_aspect aspect,
                     uint64_t *value)
{
    if (aspect == MG_ASPECT_CALL) {
        *value = mg_collective_key(op->call);
        return true;
    }
    if (comm->sample->kind != MG_COMM_INTRA || op->kind == MG_OP_COLL_NEIGHBOURS)
        return false;
    switch (aspect) {
    case MG_ASPECT_ROOT:
        *value = (uint32_t)op->peer;
        return true;
    case MG_ASPECT_REDUCTION:
        *value = op->reduction;
        return true;
    case MG_ASPECT_SIZE:
        *value = op->bytes;
        return !(op->flags & MG_OP_UNSIZED);
    default:
        *value = op->signature;
        return !(op->flags & (MG_OP_UNSIZED | MG_OP_UNTYPED));
    }
}

enum mg_aspect mg_disagreement_between(const struct mg_job_comm *comm, const struct mg_op *a,
                                       const struct mg_op *b)
{
    for (enum mg_aspect aspect = MG_ASPECT_CALL; aspect <= MG_ASPECT_TYPE; aspect++) {
        uint64_t of_a, of_b;
        if (value_of(comm, a, aspect, &of_a) && value_of(comm, b, aspect, &of_b) && of_a != of_b)
            return aspect;
    }
    return MG_ASPECT_NONE;
}

static bool is_collective_on(const struct mg_op *op, uint64_t comm_id)
{
    return op->comm_id == comm_id && mg_op_is_collective(op->kind) && op->seq;
}

const struct mg_op *mg_disagreement_call_at(const struct mg_rank *rank, uint64_t comm_id,
                                            uint64_t seq)
{
    MG_EACH (thread, rank->threads) {
        if (thread->call.seq == seq && is_collective_on(&thread->call, comm_id))
            return &thread->call;
        MG_EACH (op, thread->recent)
            if (op->seq == seq && is_collective_on(op, comm_id))
                return op;
    }
    MG_EACH (request, rank->requests)
        if (request->op.seq == seq && is_collective_on(&request->op, comm_id))
            return &request->op;
    return NULL;
}

static int by_size(const void *a, const void *b)
{
    const struct mg_side *x = a, *y = b;

    if (x->derailed != y->derailed)
        return x->derailed ? 1 : -1;
    if (x->count != y->count)
        return x->count > y->count ? -1 : 1;
    return (x->first > y->first) - (x->first < y->first);
}

/* When a rank's exception came, compared with the call in dispute. */
enum exception {
    EXCEPTION_NONE,
    EXCEPTION_BEFORE,
    EXCEPTION_LATER,     /* or the call is in a `finally` block, which runs before Python tells */
    EXCEPTION_FROM_CALL, /* from the line of that call or a later one, which got wrong data */
};

static enum exception place_exception(const struct mg_analysis *analysis,
                                      const struct mg_rank *rank,
                                      const struct mg_disagreement *found)
{
    const struct mg_clue *clue = mg_clues_exception(rank);

    if (!clue)
        return EXCEPTION_NONE;
    const struct mg_op *last = mg_clues_collective_before(rank, clue, found->comm->sample->id);
    if (!last || last->seq < found->seq)
        return EXCEPTION_BEFORE;
    for (size_t i = 0; i < MG_CLUE_SITES && clue->sites[i]; i++)
        if (mg_locations_same_line(&analysis->job->locations, clue->sites[i], last->site))
            return EXCEPTION_FROM_CALL;
    return EXCEPTION_LATER;
}

/* Keeps the largest sides, and returns which of them each value is: its index plus one. */
static struct mg_idmap pick_sides(struct mg_analysis *analysis, const struct ballot *ballot,
                                  struct mg_disagreement *found)
{
    struct mg_idmap index = { 0 }, kept = { 0 };
    MG_LIST(struct mg_side)
    sides = { MG_NEW(&analysis->arena, struct mg_side, MG_MOST_SIDES), 0, MG_MOST_SIDES };

    MG_EACH (vote, ballot->votes) {
        uint32_t *number = mg_idmap_at(&analysis->arena, &index, vote->value);
        if (!*number) {
            *MG_PUSH(&analysis->arena, sides) = (struct mg_side){
                .first = vote->witness, .op = vote->op, .derailed = found->aspect == MG_ASPECT_CALL
            };
            *number = (uint32_t)sides.count;
        }
        sides.items[*number - 1].count++;
        enum exception exception = place_exception(analysis, vote->rank, found);
        sides.items[*number - 1].derailed &= exception == EXCEPTION_BEFORE;
        found->precedes_exception |= exception == EXCEPTION_FROM_CALL;
    }
    if (sides.count < 2)
        return kept;
    qsort(sides.items, sides.count, sizeof *sides.items, by_size);
    for (; found->side_count < sides.count && found->side_count < MG_MOST_SIDES;
         found->side_count++)
        found->sides[found->side_count] = sides.items[found->side_count];
    MG_EACH (vote, ballot->votes)
        for (uint32_t i = 0; i < found->side_count; i++)
            if (vote->witness == found->sides[i].first)
                *mg_idmap_at(&analysis->arena, &kept, vote->value) = i + 1;
    return kept;
}

/* Null if all agree after all. */
static struct mg_disagreement *count_votes(struct mg_analysis *analysis, struct mg_job_comm *comm,
                                           const struct ballot *ballot, enum mg_aspect aspect,
                                           uint64_t seq)
{
    struct mg_arena *arena = &analysis->arena;
    struct mg_disagreement *found = MG_NEW(arena, struct mg_disagreement, 1);

    *found = (struct mg_disagreement){ comm, aspect, .seq = seq };
    struct mg_idmap kept = pick_sides(analysis, ballot, found);
    if (found->side_count < 2)
        return NULL;
    found->tie = found->sides[0].count == found->sides[1].count &&
                 found->sides[0].derailed == found->sides[1].derailed;
    MG_EACH (vote, ballot->votes) {
        uint32_t number = mg_idmap_get(&kept, vote->value);
        int32_t world_rank = vote->rank->world_rank;
        if (number)
            mg_rankset_add(arena, &found->sides[number - 1].ranks, world_rank);
        mg_rankset_add(arena, &found->all, world_rank);
        if (number != 1 || found->tie)
            mg_rankset_add(arena, &found->minority, world_rank);
    }
    return found;
}

/* The search for the lowest sequence number with two different values, and there for the most
   important aspect. */
struct search {
    struct mg_arena arena;
    struct mg_idmap index;
    MG_LIST(uint64_t) values;
    enum mg_aspect aspect;
    uint64_t seq, class;
};

/* Only values of one `class` can be compared. */
static void offer(struct search *search, uint64_t seq, enum mg_aspect aspect, uint64_t class,
                  uint64_t value)
{
    uint64_t key = mg_hash_extend(mg_hash_extend(mg_hash_word(seq), aspect), class);
    uint32_t *number = mg_idmap_at(&search->arena, &search->index, key);

    if (!*number) {
        *MG_PUSH(&search->arena, search->values) = value;
        *number = (uint32_t)search->values.count;
    }
    if (search->values.items[*number - 1] == value)
        return;
    if (!search->aspect || seq < search->seq || (seq == search->seq && aspect < search->aspect)) {
        search->aspect = aspect;
        search->seq = seq;
        search->class = class;
    }
}

static void offer_call(struct search *search, const struct mg_job_comm *comm,
                       const struct mg_op *op, enum mg_aspect finest)
{
    uint64_t value;

    if (!is_collective_on(op, comm->sample->id))
        return;
    for (enum mg_aspect aspect = MG_ASPECT_CALL; aspect <= finest; aspect++)
        if (value_of(comm, op, aspect, &value))
            offer(search, op->seq, aspect, 0, value);
}

static bool is_comparable(const struct mg_comm_holder *holder)
{
    return mg_analysis_is_counted(holder->rank) && !(holder->comm->flags & MG_COMM_UNSURE_ID);
}

static bool has_sound_calls(const struct mg_comm_holder *holder)
{
    return is_comparable(holder) && mg_analysis_is_settled(holder->rank);
}

/* The usual case, and one that needs no look at the calls. */
static bool have_one_digest(const struct mg_job_comm *comm)
{
    const struct mg_digest *first = &comm->holders.items[0].comm->digest;

    MG_EACH (holder, comm->holders) {
        const struct mg_digest *digest = &holder->comm->digest;
        if (digest->seq != first->seq || digest->operation != first->operation ||
            digest->size != first->size || digest->type != first->type)
            return false;
    }
    return true;
}

static void offer_calls(struct search *search, const struct mg_job_comm *comm,
                        const struct mg_rank *rank, enum mg_aspect finest)
{
    MG_EACH (thread, rank->threads) {
        offer_call(search, comm, &thread->call, finest);
        MG_EACH (op, thread->recent)
            if (op->order <= thread->progress)
                offer_call(search, comm, op, finest);
    }
    MG_EACH (request, rank->requests)
        offer_call(search, comm, &request->op, finest);
}

static uint64_t hash_digest(const struct mg_digest *digest)
{
    const uint64_t words[] = { digest->operation, digest->size, digest->type, digest->packed,
                               digest->untyped };
    uint64_t hash = mg_hash_word(digest->seq);

    for (size_t i = 0; i < MG_LENGTH(words); i++)
        hash = mg_hash_extend(hash, words[i]);
    return hash;
}

/* A rank's recent calls may have changed while they were read, or been left out of a large
   snapshot. It then gets the vote of another rank with the same digest. */
static void cast_votes(struct search *search, const struct mg_job_comm *comm, struct ballot *ballot)
{
    struct vote *votes = MG_NEW(&search->arena, struct vote, comm->holders.count);
    struct mg_idmap by_digest = { 0 };

    for (uint32_t i = 0; i < comm->holders.count; i++) {
        const struct mg_comm_holder *holder = &comm->holders.items[i];
        if (has_sound_calls(holder))
            votes[i].op = mg_disagreement_call_at(holder->rank, comm->sample->id, search->seq);
        votes[i].witness = holder->rank;
        if (votes[i].op && !mg_idmap_get(&by_digest, hash_digest(&holder->comm->digest)))
            *mg_idmap_at(&search->arena, &by_digest, hash_digest(&holder->comm->digest)) = i + 1;
    }
    for (uint32_t i = 0; i < comm->holders.count; i++) {
        const struct mg_comm_holder *holder = &comm->holders.items[i];
        uint32_t proxy = votes[i].op || !is_comparable(holder)
                             ? 0
                             : mg_idmap_get(&by_digest, hash_digest(&holder->comm->digest));
        struct vote vote = votes[proxy ? proxy - 1 : i];
        vote.rank = holder->rank;
        if (vote.op && value_of(comm, vote.op, search->aspect, &vote.value))
            *MG_PUSH(&search->arena, ballot->votes) = vote;
    }
}

struct mg_disagreement *mg_disagreement_in_calls(struct mg_analysis *analysis,
                                                 struct mg_job_comm *comm, enum mg_aspect finest)
{
    struct search search = { 0 };
    struct ballot ballot = { 0 };
    struct mg_disagreement *found = NULL;

    if (have_one_digest(comm))
        return NULL;
    MG_EACH (holder, comm->holders)
        if (has_sound_calls(holder))
            offer_calls(&search, comm, holder->rank, finest);
    if (search.aspect) {
        cast_votes(&search, comm, &ballot);
        found = count_votes(analysis, comm, &ballot, search.aspect, search.seq);
    }
    mg_arena_free(&search.arena);
    return found;
}

struct mg_disagreement *mg_disagreement_misalignment(struct mg_analysis *analysis,
                                                     struct mg_job_comm *comm)
{
    if (!comm->compared)
        comm->misalignment = mg_disagreement_in_calls(analysis, comm, MG_ASPECT_ROOT);
    comm->compared = true;
    return comm->misalignment;
}

static const struct mg_digest *digest_number(const struct mg_comm *own, int number)
{
    return number < MG_COMM_MARKS ? &own->marks[number] : &own->digest;
}

static uint64_t digest_class(const struct mg_digest *digest, enum mg_aspect aspect)
{
    if (aspect == MG_ASPECT_CALL)
        return 0;
    return aspect == MG_ASPECT_SIZE ? digest->packed : digest->untyped;
}

static uint64_t digest_value(const struct mg_digest *digest, enum mg_aspect aspect)
{
    if (aspect == MG_ASPECT_CALL)
        return digest->operation;
    return aspect == MG_ASPECT_SIZE ? digest->size : digest->type;
}

static void offer_digests(struct search *search, const struct mg_comm *own)
{
    static const enum mg_aspect aspects[] = { MG_ASPECT_CALL, MG_ASPECT_SIZE, MG_ASPECT_TYPE };

    for (int number = 0; number <= MG_COMM_MARKS; number++) {
        const struct mg_digest *digest = digest_number(own, number);
        for (size_t i = 0; digest->seq && i < MG_LENGTH(aspects); i++)
            offer(search, digest->seq, aspects[i], digest_class(digest, aspects[i]),
                  digest_value(digest, aspects[i]));
    }
}

static const struct mg_digest *digest_at(const struct mg_comm *own, uint64_t seq)
{
    for (int number = 0; number <= MG_COMM_MARKS; number++)
        if (digest_number(own, number)->seq == seq)
            return digest_number(own, number);
    return NULL;
}

struct mg_disagreement *mg_disagreement_in_digests(struct mg_analysis *analysis,
                                                   struct mg_job_comm *comm)
{
    struct search search = { 0 };
    struct ballot ballot = { 0 };

    if (have_one_digest(comm))
        return NULL;
    MG_EACH (holder, comm->holders)
        if (is_comparable(holder))
            offer_digests(&search, holder->comm);
    MG_EACH (holder, comm->holders) {
        const struct mg_digest *digest =
            search.aspect && is_comparable(holder) ? digest_at(holder->comm, search.seq) : NULL;
        if (digest && digest_class(digest, search.aspect) == search.class)
            *MG_PUSH(&search.arena, ballot.votes) =
                (struct vote){ digest_value(digest, search.aspect), holder->rank, holder->rank,
                               NULL };
    }
    struct mg_disagreement *found =
        search.aspect ? count_votes(analysis, comm, &ballot, search.aspect, search.seq) : NULL;
    mg_arena_free(&search.arena);
    return found;
}
