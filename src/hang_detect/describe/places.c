/* Groups threads by state and line, without making a phrase for each. Monitor or offline. */
#include "hang_detect/describe/places.h"

#include "base/hash.h"
#include "hang_detect/describe/words.h"

#include <stdlib.h>
#include <string.h>

/* The rows of a process grid are different communicators, but one place in the program. */
static uint64_t hash_origin(const struct mg_rank *rank, const struct mg_op *op)
{
    const struct mg_comm *comm =
        mg_op_is_collective(op->kind) ? mg_rank_comm(rank, op->comm_id) : NULL;

    return comm ? mg_hash_extend(comm->site, comm->kind) : 0;
}

static uint64_t hash_state(const struct mg_rank *rank, const struct mg_thread *thread,
                           uint64_t location, enum mg_part part)
{
    uint64_t hash = mg_hash_extend(mg_hash_word(location), (uint64_t)part << 8 | rank->life);

    if (thread && thread->activity != MG_ACTIVITY_OUTSIDE) {
        const struct mg_op *op = mg_thread_waiting_call(thread);
        hash = mg_hash_extend(hash, (uint64_t)op->call << 8 | thread->activity);
        return mg_hash_extend(hash, hash_origin(rank, op));
    }
    hash = mg_hash_extend(hash, rank->phase);
    return thread && thread->doing ? mg_hash_bytes(hash, thread->doing, strlen(thread->doing))
                                   : hash;
}

static const struct mg_op *collective_of(const struct mg_rank_place *place)
{
    bool in_call = place->thread && place->thread->activity == MG_ACTIVITY_IN_CALL;
    return in_call && mg_op_is_collective(place->thread->call.kind) ? &place->thread->call : NULL;
}

/* Notes where another thread's call differs from the first's, so that the text says only what all
   have in common. */
static void compare_calls(struct mg_analysis *analysis, struct mg_rank_place *place,
                          struct mg_operation other)
{
    struct mg_operation first = { place->rank, collective_of(place) };

    if (!first.op)
        return;
    place->one_number &= other.op->seq == first.op->seq;
    place->one_comm = place->one_comm && mg_words_same_comm(analysis, first, other);
    for (enum mg_aspect aspect = MG_ASPECT_ROOT; aspect <= MG_ASPECT_TYPE; aspect++)
        place->varying |= !mg_words_same_value(first.op, other.op, aspect) << aspect;
}

uint32_t mg_places_add(struct mg_analysis *analysis, struct mg_rank_places *places,
                       const struct mg_rank *rank, const struct mg_thread *thread,
                       enum mg_part part)
{
    uint64_t location = thread ? mg_job_thread_location(analysis->job, thread) : 0;
    uint64_t still_ms = thread && thread->progress ? thread->still_ms : rank->still_ms;
    uint32_t *number =
        mg_idmap_at(&analysis->arena, &places->index, hash_state(rank, thread, location, part));

    if (!*number) {
        *number = (uint32_t)places->all.count + 1;
        *MG_PUSH(&analysis->arena, places->all) = (struct mg_rank_place){ .part = part,
                                                                          .rank = rank,
                                                                          .thread = thread,
                                                                          .location = location,
                                                                          .still_ms = still_ms,
                                                                          .one_number = true,
                                                                          .one_comm = true,
                                                                          .id = *number - 1 };
    }
    struct mg_rank_place *place = &places->all.items[*number - 1];
    mg_rankset_add(&analysis->arena, &place->ranks, rank->world_rank);
    place->count++;
    if (still_ms < place->still_ms)
        place->still_ms = still_ms;
    if (thread)
        compare_calls(analysis, place, (struct mg_operation){ rank, &thread->call });
    return place->id;
}

bool mg_places_has(const struct mg_analysis *analysis, const struct mg_rank_place *place,
                   const struct mg_rank *rank, const struct mg_thread *thread)
{
    return hash_state(rank, thread, mg_job_thread_location(analysis->job, thread), place->part) ==
           hash_state(place->rank, place->thread, place->location, place->part);
}

/* Its stack has nothing of the program, and the line of its last MPI call would mislead. */
static bool is_idle_worker(const struct mg_analysis *analysis, const struct mg_thread *thread)
{
    return thread->hold == MG_HOLD_POOL &&
           !mg_locations_is_application(&analysis->job->locations,
                                        mg_locations_pick(&analysis->job->locations,
                                                          thread->stack.frames.items,
                                                          thread->stack.frames.count, 0));
}

bool mg_places_is_relevant(const struct mg_analysis *analysis, const struct mg_rank *rank,
                           const struct mg_thread *thread, enum mg_part part)
{
    if (thread->activity != MG_ACTIVITY_OUTSIDE)
        return true;

    /* While the one thread that may call MPI waits in it, the others do not matter. */
    bool in_mpi = mg_analysis_is_in_mpi(analysis, rank);
    if (in_mpi && (part != MG_PART_CULPRIT || !mg_analysis_is_concurrent(rank) ||
                   is_idle_worker(analysis, thread)))
        return false;
    if (thread->progress || (!in_mpi && thread == rank->threads.items))
        return true;
    return part == MG_PART_CULPRIT &&
           mg_locations_is_application(&analysis->job->locations,
                                       mg_job_thread_location(analysis->job, thread));
}

/* Whether the place is in a collective or MPI_Finalize. The summary names the rank that waits for a
   message before such a one, and the sites keep that order. */
static bool has_gone_on(const struct mg_rank_place *place)
{
    return place->thread && place->thread->activity == MG_ACTIVITY_IN_CALL &&
           (mg_op_is_collective(place->thread->call.kind) ||
            place->thread->call.kind == MG_OP_FINALIZE);
}

/* A thread that sleeps in a lock or a pool only follows from the one that waits in MPI. */
static bool calls_mpi(const struct mg_rank_place *place)
{
    return !place->thread || (place->thread->progress && place->thread->hold <= MG_HOLD_IN_CALL);
}

static int by_interest(const void *a, const void *b)
{
    const struct mg_rank_place *x = a, *y = b;
    bool x_calls_mpi = calls_mpi(x);
    bool y_calls_mpi = calls_mpi(y);

    if (x->part != y->part)
        return x->part > y->part ? -1 : 1;
    if (x_calls_mpi != y_calls_mpi)
        return x_calls_mpi ? -1 : 1;
    if (x->rank->life != y->rank->life && x->part == MG_PART_CULPRIT)
        return x->rank->life > y->rank->life ? -1 : 1;
    if (has_gone_on(x) != has_gone_on(y) && x->part == MG_PART_CULPRIT)
        return has_gone_on(x) ? 1 : -1;
    if (x->count != y->count)
        return x->count > y->count ? -1 : 1;
    return (x->id > y->id) - (x->id < y->id);
}

void mg_places_sort(struct mg_rank_places *places)
{
    if (places->all.count)
        qsort(places->all.items, places->all.count, sizeof *places->all.items, by_interest);
}

static const char *name_value(struct mg_analysis *analysis, const struct mg_rank_place *place,
                              enum mg_aspect aspect)
{
    if (!(place->varying >> aspect & 1))
        return mg_words_value(analysis, collective_of(place), aspect);
    if (aspect == MG_ASPECT_ROOT)
        return "various roots";
    return aspect == MG_ASPECT_REDUCTION ? "various reductions" : "various data";
}

/* For the communicators of a place, which have one origin. */
static const char *name_comms(struct mg_analysis *analysis, const struct mg_rank_place *place)
{
    const struct mg_comm *comm = mg_rank_comm(place->rank, collective_of(place)->comm_id);

    if (!comm || !comm->site || comm->kind > MG_COMM_INTER)
        return "various communicators";
    return mg_words(analysis, "the communicators from %s", mg_words_place(analysis, comm->site));
}

/* Two places at one line would read the same without the argument in which they differ. */
static const char *tell_apart(struct mg_analysis *analysis, const struct mg_rank_places *places,
                              const struct mg_rank_place *place, const char *state)
{
    const struct mg_op *op = collective_of(place);

    for (size_t i = 0; op && i < places->all.count && i < MG_FINDING_MOST_SITES; i++) {
        const struct mg_rank_place *compared = &places->all.items[i];
        const struct mg_op *other = collective_of(compared);
        if (!other || compared->location != place->location || other->call != op->call)
            continue;
        if (hash_origin(compared->rank, other) != hash_origin(place->rank, op))
            return mg_words(analysis, "%s on %s", state,
                            place->one_comm ? mg_words_comm(analysis, place->rank, op->comm_id)
                                            : name_comms(analysis, place));
        const struct mg_job_comm *comm = mg_comms_find(analysis, place->rank, op->comm_id);
        bool comparable = comm && other->comm_id == op->comm_id && other->seq == op->seq;
        enum mg_aspect aspect =
            comparable ? mg_disagreement_between(comm, op, other) : MG_ASPECT_NONE;
        if (aspect)
            return mg_words(analysis, "%s, %s", state, name_value(analysis, place, aspect));
    }
    return state;
}

struct mg_site mg_places_site(struct mg_analysis *analysis, const struct mg_rank_places *places,
                              size_t index)
{
    const struct mg_rank_place *place = &places->all.items[index];
    bool in_mpi = place->thread && place->thread->activity != MG_ACTIVITY_OUTSIDE;
    const char *state = mg_words_state(analysis, place->rank, place->thread, place->one_number);

    return (struct mg_site){
        .ranks = place->ranks,
        .role = in_mpi ? MG_SITE_WAITING : MG_SITE_ELSEWHERE,
        .call = in_mpi ? mg_thread_waiting_call(place->thread)->call : 0,
        .location = place->location,
        .state = tell_apart(analysis, places, place, state),
    };
}
