/* Copies a record that its rank may be writing, or may have overwritten by mistake. Monitor or
   offline.

   Nothing is checked in place: each item is copied, and then the copy is checked and used. */
#include "snapshot/reader/reader.h"

#include "calls/calls.h"
#include "snapshot/model/check.h"
#include "snapshot/reader/reading.h"
#include "snapshot/reader/trail.h"

#include <stdlib.h>

static uint32_t at_most(struct reading *reading, uint32_t value, uint32_t most)
{
    return possible(reading, value <= most) ? value : most;
}

static bool take_op(struct reading *reading, struct mg_op *op)
{
    if (op->kind == MG_OP_NONE || !possible(reading, mg_check_op(op)))
        return false;
    op->site = locate_site(reading, op->site, op->call);
    op->is_unlisted = false;
    return true;
}

static void read_state(struct reading *reading)
{
    struct mg_mpi_state *mpi = &reading->mpi;
    struct mg_rank *rank = reading->rank;

    copy(&reading->mpi_as_found, &reading->record->mpi, sizeof *mpi);
    *mpi = reading->mpi_as_found;
    rank->phase = possible(reading, mpi->phase < MG_PHASES) ? mpi->phase : MG_PHASE_RUNNING;
    rank->thread_level = at_most(reading, mpi->thread_level, MG_THREAD_MULTIPLE);
    rank->gaps = possible(reading, mpi->gaps <= UINT16_MAX) ? mpi->gaps : 0;
    rank->uses_sessions = at_most(reading, mpi->uses_sessions, 1);

    mpi->threads_used = at_most(reading, mpi->threads_used, MG_RECORD_THREADS);
    mpi->comms_used = at_most(reading, mpi->comms_used, MG_RECORD_COMMS);
    mpi->runs_used = at_most(reading, mpi->runs_used, MG_RECORD_RUNS);
    mpi->site_totals_used = at_most(reading, mpi->site_totals_used, MG_RECORD_SITE_TOTALS);
    mpi->channels_used = at_most(reading, mpi->channels_used, MG_RECORD_CHANNELS);
    mpi->requests_used = at_most(reading, mpi->requests_used, MG_RECORD_REQUESTS);
    mpi->origins_used = at_most(reading, mpi->origins_used, MG_RECORD_ORIGINS);

    if (!reading->job->mpi_library && mpi->library[0] && !reading->impossible)
        reading->job->mpi_library =
            mg_arena_printf(&reading->job->arena, "%.*s", (int)sizeof mpi->library, mpi->library);
}

/* Blanks the entries of half a ring that may mix two calls: those that changed between two copies,
   those of calls that had not begun, and the oldest, which a writer may have left half replaced. */
static void blank_doubtful(struct mg_op *half, const struct mg_op *again, uint64_t progress,
                           bool may_be_writing)
{
    struct mg_op *oldest = NULL;
    bool full = true;

    for (size_t i = 0; i < MG_RECORD_RING; i++) {
        full &= again[i].kind != MG_OP_NONE;
        if (half[i].order > progress || memcmp(&half[i], &again[i], sizeof *half) != 0)
            half[i].kind = MG_OP_NONE;
        if (half[i].kind != MG_OP_NONE && (!oldest || half[i].order < oldest->order))
            oldest = &half[i];
    }
    if (may_be_writing && full && oldest)
        oldest->kind = MG_OP_NONE;
}

static int by_order(const void *a, const void *b)
{
    uint64_t first = ((const struct mg_op *)a)->order, second = ((const struct mg_op *)b)->order;

    return (first > second) - (first < second);
}

static void take_calls(struct reading *reading, struct mg_thread *thread,
                       struct mg_thread_record *slot)
{
    struct mg_arena *arena = &reading->job->arena;
    struct mg_op recent[MG_LENGTH(slot->ring)];
    size_t count = 0;

    for (size_t i = 0; i < MG_LENGTH(slot->ring); i++) {
        struct mg_op op = slot->ring[i];

        if (!take_op(reading, &op))
            continue;
        if (thread->activity == MG_ACTIVITY_IN_CALL && op.order == thread->progress) {
            if (mg_call_only_posts(op.call) && !mg_op_is_collective(op.kind))
                op.kind = MG_OP_OTHER;
            thread->call = op;
            reading->is_unlisted[thread - reading->rank->threads.items] = slot->ring[i].is_unlisted;
        }
        recent[count++] = op;
    }
    qsort(recent, count, sizeof *recent, by_order);
    thread->recent.items = mg_arena_copy(arena, recent, count * sizeof *recent);
    thread->recent.count = count;
    if (thread->call.kind == MG_OP_NONE && count > 0)
        thread->call = recent[count - 1];

    if (thread->activity == MG_ACTIVITY_IN_CALL && slot->second.order == thread->call.order &&
        take_op(reading, &slot->second))
        thread->second = slot->second;
    for (size_t i = 0; i < MG_RECORD_POLLS; i++)
        if (slot->missed[i].order == thread->progress && take_op(reading, &slot->missed[i]))
            *MG_PUSH(arena, thread->missed) = slot->missed[i];
}

static void read_thread(struct reading *reading, uint32_t slot_index,
                        const struct mg_thread_sample *sample)
{
    const struct mg_thread_record *shared = &reading->record->threads[slot_index];
    uint64_t progress = load(&shared->progress);
    struct mg_thread_record slot;
    struct mg_op again[MG_LENGTH(slot.ring)];

    copy(&slot, shared, sizeof slot);
    copy(again, shared->ring, sizeof again);
    bool moved = load(&shared->progress) != progress, inside = progress % 2;
    reading->progress[slot_index] = progress;
    reading->thread_index[slot_index] = -1;
    if (slot.tid == 0)
        return;
    for (size_t half = 0; half < MG_LENGTH(slot.ring); half += MG_RECORD_RING)
        blank_doubtful(slot.ring + half, again + half, progress, moved || !inside);

    struct mg_rank *rank = reading->rank;
    reading->thread_index[slot_index] = (int32_t)rank->threads.count;
    struct mg_thread *thread = MG_PUSH(&reading->job->arena, rank->threads);
    thread->tid = slot.tid;
    thread->progress = progress;
    thread->activity = inside ? MG_ACTIVITY_IN_CALL : MG_ACTIVITY_OUTSIDE;
    take_calls(reading, thread, &slot);
    if (inside && !possible(reading, thread->call.order == progress))
        thread->activity = MG_ACTIVITY_OUTSIDE;

    if (sample && sample->progress == progress) {
        thread->still_ms = sample->still_ms;
        if (sample->polling && !inside)
            thread->activity = MG_ACTIVITY_POLLING;
    }
    if (rank->threads.count == 1 || thread->still_ms < rank->still_ms)
        rank->still_ms = thread->still_ms;
}

/* The send in progress of the thread in this slot, if the rank has yet to list it; or null. */
static const struct mg_op *unlisted_send(const struct reading *reading, uint32_t slot)
{
    int32_t index = slot < reading->mpi.threads_used ? reading->thread_index[slot] : -1;

    return index >= 0 && reading->is_unlisted[index] ? &reading->rank->threads.items[index].call
                                                     : NULL;
}

static void list_latest_send(const struct reading *reading, struct mg_channel *channel)
{
    for (uint32_t slot = 0; slot < reading->mpi.threads_used; slot++) {
        const struct mg_op *send = unlisted_send(reading, slot);

        if (send && channel->kind == MG_CHANNEL_SENT && channel->comm_id == send->comm_id &&
            channel->peer == send->peer && channel->count == send->seq &&
            (channel->tag == send->tag || channel->tag == MG_TAG_OTHERS)) {
            channel->last_bytes = send->bytes;
            channel->last_site = send->site;
            channel->last_call = send->call;
            channel->last_tag = send->tag;
        }
    }
}

static void read_channels(struct reading *reading)
{
    for (uint32_t i = 0; i < reading->mpi.channels_used; i++) {
        struct mg_channel channel;

        copy(&channel, &reading->record->channels[i], sizeof channel);
        if (channel.comm_id == 0 || !possible(reading, mg_check_channel(&channel)))
            continue;
        channel.last_site = locate_site(reading, channel.last_site, channel.last_call);
        list_latest_send(reading, &channel);
        *MG_PUSH(&reading->job->arena, reading->rank->channels) = channel;
    }
}

static int32_t waiter_of(const struct reading *reading, uint64_t token)
{
    for (uint32_t slot = 0; slot < reading->mpi.threads_used; slot++) {
        int32_t index = reading->thread_index[slot];
        if (index >= 0 &&
            token == mg_await_token(slot, reading->rank->threads.items[index].progress))
            return index;
    }
    return -1;
}

static void read_requests(struct reading *reading)
{
    for (uint32_t i = 0; i < reading->mpi.requests_used; i++) {
        struct mg_request_record slot;

        copy(&slot, &reading->record->requests[i], sizeof slot);
        if (take_op(reading, &slot.op))
            *MG_PUSH(&reading->job->arena, reading->rank->requests) =
                (struct mg_request){ slot.op, slot.posted, waiter_of(reading, slot.awaited) };
    }
}

static void read_origins(struct reading *reading)
{
    for (uint32_t i = 0; i < reading->mpi.origins_used; i++) {
        struct mg_origin origin;

        copy(&origin, &reading->record->origins[i], sizeof origin);
        if (origin.site == 0 || !possible(reading, mg_check_origin(&origin)))
            continue;
        origin.site = locate_site(reading, origin.site, origin.call);
        *MG_PUSH(&reading->job->arena, reading->rank->origins) = origin;
    }
}

/* The site of a call in progress gets the same id wherever it turns up. */
static uint64_t locate_with_callee(struct reading *reading, uint64_t address, bool exact,
                                   uint16_t callee)
{
    if (address == 0)
        return 0;
    if (exact)
        return mg_address_map_locate(&reading->map, reading->job, address, MG_CALLEE_UNKNOWN);

    uint64_t id = locate_site(reading, address, callee);
    MG_EACH (thread, reading->rank->threads)
        if (thread->activity == MG_ACTIVITY_IN_CALL &&
            mg_locations_same_address(&reading->job->locations, id, thread->call.site))
            return thread->call.site;
    return id;
}

static uint64_t locate_address(uint64_t address, bool exact, void *context)
{
    return locate_with_callee(context, address, exact, MG_CALLEE_UNKNOWN);
}

static uint64_t locate_call(uint64_t address, uint16_t call, void *context)
{
    return locate_site(context, address, call);
}

/* For addresses that come as a stack, innermost first. */
static uint64_t locate_frame(uint64_t address, bool exact, void *context)
{
    struct reading *reading = context;
    uint64_t inner = reading->inner_address;

    reading->inner_address = address;
    return locate_with_callee(reading, address, exact,
                              address ? mg_address_map_callee(&reading->map, address, inner) : 0);
}

/* The three parts have one interface but no common type. */
#define READ_PART(reading, part, locate)                                                           \
    do {                                                                                           \
        struct mg_##part *own = MG_NEW(&(reading)->map.arena, struct mg_##part, 1);                \
        copy(own, &(reading)->record->part, sizeof *own);                                          \
        mg_##part##_sanitize(own);                                                                 \
        if (mg_##part##_is_used(own)) {                                                            \
            mg_##part##_locate(own, locate, reading);                                              \
            (reading)->rank->part = mg_arena_copy(&(reading)->job->arena, own, sizeof *own);       \
        }                                                                                          \
    } while (0)

static void read_clues(struct reading *reading)
{
    for (unsigned kind = MG_CLUE_NONE + 1; kind < MG_CLUE_KINDS; kind++) {
        const struct mg_clue *slot = &reading->record->clues[kind];
        if (__atomic_load_n(&slot->kind, __ATOMIC_ACQUIRE) != kind)
            continue;
        struct mg_clue *clue = MG_PUSH(&reading->job->arena, reading->rank->clues);
        copy(clue, slot, sizeof *clue);
        mg_clue_sanitize(clue);
        for (size_t i = 0; i < MG_CLUE_SITES; i++)
            clue->sites[i] = locate_site(reading, clue->sites[i], i ? 0 : clue->call);
    }
}

static bool stood_still(const struct reading *reading)
{
    const struct mg_record *record = reading->record;
    struct mg_mpi_state now;

    for (uint32_t slot = 0; slot < reading->mpi.threads_used; slot++)
        if (load(&record->threads[slot].progress) != reading->progress[slot])
            return false;
    copy(&now, &record->mpi, sizeof now);
    return memcmp(&now, &reading->mpi_as_found, sizeof now) == 0;
}

/* A record with some impossible values is damaged, so its other values must not be used to blame a
   rank. */
static void drop_evidence(struct mg_rank *rank)
{
    rank->usage = NULL;
    rank->clues.count = 0;
    rank->site_totals.count = 0;
    MG_EACH (comm, rank->comms) {
        mg_reading_forget_digest(comm);
        memset(comm->marks, 0, sizeof comm->marks);
    }
}

bool mg_reader_read_rank(struct mg_job *job, struct mg_rank *rank, const struct mg_record *record,
                         const struct mg_thread_sample samples[MG_RECORD_THREADS], int32_t live_pid)
{
    struct reading reading = { .job = job, .rank = rank, .record = record };

    reading.map.live_pid = live_pid;
    reading.map.python = &record->python;
    reading.sites = (struct mg_site_reader){ job, &reading.map, .paths = &record->paths };
    mg_address_map_add_recorded(&reading.map, &record->modules);
    *rank = (struct mg_rank){ .world_rank = rank->world_rank,
                              .host = rank->host,
                              .life = rank->life,
                              .steady = rank->steady,
                              .process = rank->process };

    uint64_t steps = load(&record->trail.count);
    read_state(&reading);
    for (uint32_t slot = 0; slot < reading.mpi.threads_used; slot++)
        read_thread(&reading, slot, samples ? &samples[slot] : NULL);
    mg_reading_take_comms(&reading);
    read_channels(&reading);
    read_requests(&reading);
    read_origins(&reading);
    mg_trail_read(&reading.sites, rank, &record->trail, steps, unlisted_send(&reading, 0));
    MG_EACH (share, rank->process.shares)
        share->site = locate_site(&reading, share->site, share->call);
    read_clues(&reading);
    READ_PART(&reading, death, locate_frame);
    READ_PART(&reading, memory, locate_address);
    READ_PART(&reading, usage, locate_call);

    /* If the rank made progress, an impossible value is only a slot that was being reused during
       the copy. A rank in mid-update may just have lost its CPU, so that counts as damage only if
       the rank is dead or has been seen to make no progress. */
    bool still = stood_still(&reading);
    if (reading.impossible)
        drop_evidence(rank);
    if (still && (reading.impossible || (reading.torn && (live_pid == 0 || rank->still_ms > 0))))
        rank->gaps |= MG_GAP_DAMAGED;
    if (!rank->process.program && reading.map.program)
        rank->process.program = mg_arena_printf(&job->arena, "%s", reading.map.program);
    mg_address_map_free(&reading.map);
    return still;
}
