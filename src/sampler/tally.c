/* Adds up where one rank's time goes. Monitor or offline.

   A rank with several MPI threads is represented by the one that has made the most calls. So a
   thread that only listens for a rare message does not make its rank look idle. */
#include "sampler/tally.h"

#include "base/clock.h"
#include "calls/calls.h"
#include "sampler/motion.h"

enum {
    PERCENT = 100,
    LEAST_PART = 200, /* a site with less than 1/200 of the time is left out of a snapshot */
};

#define LOAD(field) __atomic_load_n(&(field), __ATOMIC_ACQUIRE)

/* Its kind is MG_OP_NONE if the entry cannot be believed. */
static struct mg_op read_entry(const struct mg_op *entry)
{
    struct mg_op op = *entry;
    __atomic_thread_fence(__ATOMIC_ACQUIRE);

    return op.site && op.kind < MG_OP_KINDS && mg_call_exists(op.call) ? op : (struct mg_op){ 0 };
}

/* The call that began at `progress`. It stays in the ring for a while, even if it has ended. */
static struct mg_op find_call(const struct mg_thread_record *thread, uint64_t progress)
{
    struct mg_op op = read_entry(&thread->ring[MG_RECORD_RING + progress / 2 % MG_RECORD_RING]);
    uint64_t collectives = LOAD(thread->collectives);

    for (uint64_t back = 0; op.order != progress && back < MG_RECORD_RING; back++)
        op = read_entry(&thread->ring[(collectives - back) % MG_RECORD_RING]);
    return op.order == progress ? op : (struct mg_op){ 0 };
}

static struct mg_op find_miss(const struct mg_thread_record *thread, uint64_t progress)
{
    for (size_t i = 0; i < MG_RECORD_POLLS; i++)
        if (LOAD(thread->missed[i].order) == progress)
            return read_entry(&thread->missed[i]);
    return (struct mg_op){ 0 };
}

static enum mg_awaited awaited_by(const struct mg_op *op, const struct mg_thread_record *thread)
{
    if (op->kind == MG_OP_WAIT_ALL || op->kind == MG_OP_WAIT_ANY || op->kind == MG_OP_DETACH)
        return MG_AWAITED_PARTNERS;
    if (mg_call_only_posts(op->call) || op->kind == MG_OP_BSEND)
        return MG_AWAITED_NOBODY;
    if (mg_op_is_collective(op->kind) || op->kind == MG_OP_FINALIZE || op->peer == MG_PEER_ANY)
        return MG_AWAITED_MEMBERS;
    if (LOAD(thread->second.order) == op->order)
        return MG_AWAITED_PARTNERS;
    if (op->kind == MG_OP_OTHER)
        return op->comm_id ? MG_AWAITED_MEMBERS : MG_AWAITED_NOBODY;
    return op->peer >= 0 ? MG_AWAITED_PEER : MG_AWAITED_NOBODY;
}

/* A new site takes the slot with the least time, and inherits that time as its claim to stay. So a
   site that begins to dominate late in the run is not pushed out at once. */
static struct mg_site_share *slot_for(struct mg_tally *tally, const struct mg_op *op)
{
    size_t weakest = 0;
    uint64_t least_ms = UINT64_MAX;

    for (size_t i = 0; i < MG_TALLY_SITES && least_ms > 0; i++) {
        struct mg_site_share *share = &tally->shares[i];
        if (share->site == op->site && share->call == op->call)
            return share;
        if (share->waited_ms + tally->inherited_ms[i] < least_ms) {
            least_ms = share->waited_ms + tally->inherited_ms[i];
            weakest = i;
        }
    }
    tally->inherited_ms[weakest] = least_ms;
    tally->shares[weakest] = (struct mg_site_share){ .site = op->site, .call = op->call };
    return &tally->shares[weakest];
}

static void add_wait(struct mg_tally *tally, const struct mg_op *op, enum mg_awaited awaited,
                     uint32_t weight_ms)
{
    struct mg_site_share *share = slot_for(tally, op);
    bool differs = share->comm_id != op->comm_id || share->peer != op->peer;

    if (awaited == MG_AWAITED_PEER && share->awaited != MG_AWAITED_NOBODY &&
        (differs || share->awaited != MG_AWAITED_PEER))
        awaited = MG_AWAITED_PARTNERS;
    if (awaited != MG_AWAITED_NOBODY) {
        share->awaited = (uint8_t)awaited;
        share->comm_id = op->comm_id;
        share->peer = op->peer;
    }
    share->waited_ms += weight_ms;
    share->recent_ms += weight_ms;
}

/* Returns the lead thread's progress. */
static uint64_t follow_progress(struct mg_tally *tally, const struct mg_record *record,
                                uint32_t weight_ms)
{
    uint64_t used = mg_clamp(LOAD(record->mpi.threads_used), 1, MG_RECORD_THREADS);
    uint64_t sum = 0, all_calls = 0, most_calls = 0, lead_progress = 0;

    for (uint32_t i = 0; i < used; i++) {
        uint64_t progress = LOAD(record->threads[i].progress);
        uint64_t calls = mg_thread_calls(progress, LOAD(record->threads[i].collectives));
        sum += progress;
        all_calls += calls;
        if (i == 0 || (calls > most_calls && LOAD(record->threads[i].tid))) {
            tally->lead = i;
            most_calls = i == 0 && !LOAD(record->threads[i].tid) ? 0 : calls;
            lead_progress = progress;
        }
    }
    struct mg_rank_pace *totals = &tally->totals;
    totals->calls = mg_clamp(all_calls, totals->calls, UINT64_MAX);
    if (sum != tally->progress)
        totals->longest_pause_ms = mg_clamp(tally->pause_ms, totals->longest_pause_ms, UINT64_MAX);
    tally->pause_ms = sum == tally->progress ? tally->pause_ms + weight_ms : 0;
    tally->progress = sum;
    return lead_progress;
}

/* A thread outside MPI waits too if its tests keep missing, and it does little else. */
static bool is_polling(struct mg_tally *tally, const struct mg_op *miss, uint64_t misses,
                       bool known_to_poll, uint32_t weight_ms)
{
    if (miss->kind == MG_OP_NONE)
        return false;
    tally->missing_ms += weight_ms;
    return known_to_poll || tally->polls_idly ||
           misses >= (uint64_t)weight_ms * 1000000 / MG_IDLE_MISS_NS;
}

uint64_t mg_tally_sample(struct mg_tally *tally, const struct mg_record *record, bool known_to_poll,
                         size_t interval, uint32_t weight_ms)
{
    uint64_t calls_before = tally->totals.calls;
    uint64_t progress = follow_progress(tally, record, weight_ms);
    const struct mg_thread_record *thread = &record->threads[mg_tally_lead(tally)];
    uint64_t polls = LOAD(thread->polls), misses = polls - tally->polls;
    bool waits = progress % 2;
    struct mg_op op = { 0 };

    if (waits) {
        op = find_call(thread, progress);
    } else if (misses || known_to_poll) {
        op = find_miss(thread, progress);
        waits = is_polling(tally, &op, misses, known_to_poll, weight_ms);
    }
    if (waits && op.kind != MG_OP_NONE)
        add_wait(tally, &op, awaited_by(&op, thread), weight_ms);
    tally->polls = polls;

    uint32_t waited_ms = waits ? weight_ms : 0;
    tally->totals.seen_ms += weight_ms;
    tally->totals.waited_ms += waited_ms;
    tally->recent_seen_ms += weight_ms;
    tally->recent_waited_ms += waited_ms;
    tally->seen_ms[interval] += weight_ms;
    tally->waited_ms[interval] += waited_ms;
    return tally->totals.calls - calls_before;
}

void mg_tally_judge_polling(struct mg_tally *tally, uint64_t run_ns)
{
    double seen_ms = (double)(tally->totals.seen_ms - tally->judged_seen_ms);
    double missing_run_ns =
        (double)(run_ns - tally->judged_run_ns) * (double)tally->missing_ms / seen_ms;

    tally->polls_idly =
        missing_run_ns <= (double)(tally->polls - tally->judged_polls) * MG_IDLE_MISS_NS;
    tally->judged_seen_ms = tally->totals.seen_ms;
    tally->judged_polls = tally->polls;
    tally->judged_run_ns = run_ns;
    tally->missing_ms = 0;
}

static void note_loop_site(struct mg_tally *tally, const struct mg_op *op)
{
    struct mg_loop_site *oldest = tally->loop;
    uint64_t calls = tally->totals.calls;

    for (struct mg_loop_site *known = tally->loop; known < tally->loop + MG_TALLY_LOOP_SITES;
         known++) {
        if (known->site == op->site && known->call == op->call) {
            known->last_calls = calls;
            return;
        }
        oldest = known->last_calls < oldest->last_calls ? known : oldest;
    }
    tally->loop_broken_calls = mg_clamp(oldest->last_calls, tally->loop_broken_calls, UINT64_MAX);
    *oldest = (struct mg_loop_site){ op->site, calls, calls, op->call };
}

void mg_tally_follow_loop(struct mg_tally *tally, const struct mg_record *record)
{
    const struct mg_thread_record *thread = &record->threads[mg_tally_lead(tally)];
    uint64_t progress = LOAD(thread->progress);

    if (progress == tally->loop_progress)
        return;
    for (size_t i = 0; i < MG_LENGTH(thread->ring); i++) {
        struct mg_op op = read_entry(&thread->ring[i]);
        if (op.order > tally->loop_progress)
            note_loop_site(tally, &op);
    }
    tally->loop_progress = progress;
    tally->loop_looked_calls = tally->totals.calls;
}

void mg_tally_fade(struct mg_tally *tally)
{
    tally->recent_seen_ms /= 2;
    tally->recent_waited_ms /= 2;
    for (size_t i = 0; i < MG_TALLY_SITES; i++)
        tally->shares[i].recent_ms /= 2;
}

static void join(uint32_t amounts[MG_PACE_INTERVALS], size_t first)
{
    amounts[first] += amounts[first + 1];
    memmove(&amounts[first + 1], &amounts[first + 2],
            (MG_PACE_INTERVALS - first - 2) * sizeof *amounts);
    amounts[MG_PACE_INTERVALS - 1] = 0;
}

void mg_tally_join_intervals(struct mg_tally *tally, size_t first)
{
    join(tally->seen_ms, first);
    join(tally->waited_ms, first);
}

/* The loop is made of the sites of the last ring of calls. It began when the last of them had
   appeared and all other sites had gone. Returns how many calls ago that was. */
static uint64_t add_loop(const struct mg_tally *tally, struct mg_arena *arena,
                         struct mg_process *process)
{
    uint64_t began_calls = tally->loop_broken_calls;

    for (const struct mg_loop_site *known = tally->loop; known < tally->loop + MG_TALLY_LOOP_SITES;
         known++) {
        bool in_loop = known->site && tally->loop_looked_calls - known->last_calls < MG_RECORD_RING;
        began_calls =
            mg_clamp(in_loop ? known->first_calls : known->last_calls, began_calls, UINT64_MAX);
        if (!in_loop)
            continue;
        struct mg_site_share *found = NULL;
        MG_EACH (share, process->shares)
            found = share->site == known->site && share->call == known->call ? share : found;
        if (!found) {
            found = MG_PUSH(arena, process->shares);
            *found = (struct mg_site_share){ .site = known->site, .call = known->call };
        }
        found->in_loop = true;
    }
    return began_calls < tally->loop_looked_calls ? tally->totals.calls - began_calls : 0;
}

void mg_tally_capture(const struct mg_tally *tally, struct mg_arena *arena,
                      struct mg_process *process)
{
    struct mg_rank_pace *pace = mg_arena_copy(arena, &tally->totals, sizeof *pace);

    for (size_t i = 0; i < MG_PACE_INTERVALS; i++) {
        uint64_t seen_ms = tally->seen_ms[i];
        pace->waiting[i] =
            seen_ms ? (uint8_t)((PERCENT * (uint64_t)tally->waited_ms[i] + seen_ms / 2) / seen_ms)
                    : MG_PACE_UNSEEN;
    }
    for (const struct mg_site_share *share = tally->shares; share < tally->shares + MG_TALLY_SITES;
         share++)
        if (share->waited_ms > pace->seen_ms / LEAST_PART ||
            share->recent_ms > tally->recent_seen_ms / LEAST_PART)
            *MG_PUSH(arena, process->shares) = *share;
    pace->loop_calls = add_loop(tally, arena, process);
    process->pace = pace;
}
