/* The comparison of a collective, as a state machine that each announcement moves on. Application
   thread. */
#include "strict/checks/collective_compare.h"

#include "strict/checks/dissent.h"
#include "strict/checks/nan.h"
#include "strict/tracking/sites.h"
#include "strict/transport/added_waits.h"

/* After a disagreement, members may also disagree on who sends what to whom. */
enum { EXPLAINING_WAIT_MS = 10000 };
enum { LATE_ANNOUNCEMENT_WAIT_MS = 100, FINAL_WAIT_MS = 2000 };

enum phase { UNSTARTED, COMPARING, PAIRING, SETTLING, DONE };

/* In the second round, an announcement's `step` counts on from SECOND_ROUND. */
enum { BEFORE_ROUND = -1, SECOND_ROUND = 64 };

/* The thread that awaits a comparison reads its phase without the lock. */
#define SET_PHASE(comparison, to) __atomic_store_n(&(comparison)->phase, to, __ATOMIC_RELEASE)

struct early_announcement {
    SLIST_ENTRY(early_announcement) link;
    struct mg_announcement announcement;
};

struct mg_comparison {
    struct mg_node node;
    LIST_ENTRY(mg_comparison) link;
    SLIST_HEAD(, early_announcement) early;
    struct mg_communicator *comm;
    struct mg_fault_place place;
    struct mg_announcement own, sum;
    struct mg_transfer *transfers;
    size_t transfer_count, pairs_due;
    enum phase phase;
    int step; /* whose announcement it waits for */
    int doubling_steps, last_step;
    int32_t twin;    /* the member that differs from this one in the top bit alone, or -1 */
    bool is_flushed; /* all its announcements have left early */
    bool is_awaited; /* a thread waits for it, and will free it */
    bool is_waived, is_out_of_step; /* another member has said so */
    bool is_deserted; /* a member may be in MPI already, and would not answer a second round */
    struct mg_added_wait added_wait;
    bool went_ahead; /* released from a deadlock, the call returned before all had arrived */
};

static struct mg_map comparisons_by_key = MG_MAP_EMPTY(comparisons_by_key);
static LIST_HEAD(, mg_comparison) comparisons;
static bool any_is_open; /* is read without the lock */

/* The one that started last, if it is still there. Nearly every announcement is for it. */
static struct mg_comparison *latest;

static struct mg_comparison *find(uint64_t comm_id, uint32_t collective)
{
    uint64_t key = mg_hash_extend(comm_id, collective);
    struct mg_comparison *comparison = mg_map_find(&comparisons_by_key, key);

    if (comparison || !(comparison = mg_pool_alloc(sizeof *comparison)))
        return comparison;
    comparison->phase = UNSTARTED;
    comparison->is_waived = comparison->is_out_of_step = comparison->is_deserted = false;
    SLIST_INIT(&comparison->early);
    LIST_INSERT_HEAD(&comparisons, comparison, link);
    __atomic_store_n(&any_is_open, true, __ATOMIC_RELAXED);
    mg_map_add(&comparisons_by_key, &comparison->node, key);
    return comparison;
}

static void discard(struct mg_comparison *comparison)
{
    for (struct early_announcement *early; (early = SLIST_FIRST(&comparison->early));) {
        SLIST_REMOVE_HEAD(&comparison->early, link);
        mg_pool_free(early);
    }
    if (latest == comparison)
        latest = NULL;
    mg_map_remove(&comparisons_by_key, &comparison->node);
    LIST_REMOVE(comparison, link);
    __atomic_store_n(&any_is_open, !LIST_EMPTY(&comparisons), __ATOMIC_RELAXED);
    mg_handles_drop(comparison->comm);
    mg_pool_free(comparison->transfers);
    mg_pool_free(comparison);
}

/* Members beyond the largest power of two hand their announcement to their twin in step 0, and get
   the result from it in the step after the doubling. */
static void plan_steps(struct mg_comparison *comparison)
{
    const struct mg_communicator *comm = comparison->comm;
    int steps = 31 - __builtin_clz((unsigned)comm->members);
    int32_t twin = comm->own_index ^ 1 << steps;

    comparison->doubling_steps = steps;
    comparison->twin = twin < comm->members ? twin : -1;
    comparison->last_step = steps + (comparison->twin >= 0);
}

/* The member that it sends to in a step, or receives from; or -1. */
MG_INLINE int32_t partner_at(const struct mg_comparison *comparison, int step, bool sends)
{
    int32_t own = comparison->comm->own_index;
    bool is_beyond = own >> comparison->doubling_steps;

    if (MG_LIKELY(step > 0 && step <= comparison->doubling_steps))
        return is_beyond ? -1 : own ^ 1 << (step - 1);
    return (is_beyond == (step == 0)) == sends ? comparison->twin : -1;
}

static MG_COLD void send_pairs(struct mg_comparison *comparison)
{
    struct mg_announcement announcement = comparison->own;

    announcement.kind = MG_ANNOUNCEMENT_PAIR;
    for (size_t i = 0; i < comparison->transfer_count; i++) {
        const struct mg_transfer *transfer = &comparison->transfers[i];

        announcement.amount = transfer->amount;
        if (transfer->is_sent)
            mg_announcements_queue(mg_communicator_world_rank(comparison->comm, transfer->member),
                                   &announcement);
        else
            comparison->pairs_due++;
    }
}

static bool take_early(struct mg_comparison *comparison, enum mg_announcement_kind kind, int step,
                       struct mg_announcement *announcement)
{
    for (struct early_announcement **link = &SLIST_FIRST(&comparison->early), *early;
         (early = *link); link = &SLIST_NEXT(early, link)) {
        if (early->announcement.kind == kind && early->announcement.step == step) {
            *link = SLIST_NEXT(early, link);
            *announcement = early->announcement;
            mg_pool_free(early);
            return true;
        }
    }
    return false;
}

static int label_of(const struct mg_comparison *comparison, int step)
{
    return comparison->phase == SETTLING ? SECOND_ROUND + step : step;
}

MG_INLINE void send_step(struct mg_comparison *comparison, int step)
{
    int32_t to = partner_at(comparison, step, true);

    if (to < 0)
        return;
    comparison->sum.step = (uint8_t)label_of(comparison, step);
    mg_announcements_queue(mg_communicator_world_rank(comparison->comm, to), &comparison->sum);
}

/* Moves on to the next step that sends or receives, and sends. */
static void begin_step(struct mg_comparison *comparison, int step)
{
    for (; step <= comparison->last_step; step++) {
        if (!comparison->is_flushed)
            send_step(comparison, step);
        if (partner_at(comparison, step, false) >= 0)
            break;
    }
    comparison->step = step;
}

static void finish_step(struct mg_comparison *comparison,
                        const struct mg_announcement *announcement)
{
    if (comparison->step > comparison->doubling_steps)
        comparison->sum = *announcement;
    else
        mg_consensus_merge(&comparison->sum, announcement,
                           partner_at(comparison, comparison->step, false) <
                               comparison->comm->own_index);
    begin_step(comparison, comparison->step + 1);
}

/* Returns whether the round is over. */
static bool run_round(struct mg_comparison *comparison)
{
    struct mg_announcement announcement;

    if (comparison->step == BEFORE_ROUND)
        begin_step(comparison, comparison->twin >= 0 ? 0 : 1);
    while (comparison->step <= comparison->last_step) {
        if (!take_early(comparison, MG_ANNOUNCEMENT_STEP, label_of(comparison, comparison->step),
                        &announcement))
            return false;
        finish_step(comparison, &announcement);
    }
    comparison->step = BEFORE_ROUND;
    return true;
}

static enum phase conclude_comparison(struct mg_comparison *comparison)
{
    const struct mg_announcement *sum = &comparison->sum;
    bool is_whole = !(sum->flags & MG_COMPARISON_PARTIAL) && !comparison->is_flushed;

    if (MG_UNLIKELY(sum->flags & MG_COMPARISON_HAS_NAN))
        mg_nan_note_elsewhere();
    if (comparison->comm->out_of_step || mg_tables_are_incomplete)
        return DONE;
    if (comparison->went_ahead && !(sum->flags & MG_COMPARISON_DISAGREES))
        mg_fault_report(
            &(struct mg_fault){ .check = MG_USAGE_COLLECTIVE_ORDER,
                                .at = comparison->place,
                                .flags = mg_release_flags(comparison->added_wait.release) },
            "relies on returning before all ranks have entered it: some of them wait for "
            "what this rank does afterwards");
    if (!is_whole)
        return DONE;
    if (sum->flags & MG_COMPARISON_DISAGREES) {
        if (!mg_consensus_agrees(&comparison->own, sum))
            mg_dissent_report(comparison->comm, comparison->place, &comparison->own, sum);
        comparison->comm->out_of_step = sum->flags & MG_COMPARISON_CALLS_DIFFER;
        return SETTLING;
    }
    if (mg_consensus_is_balanced(sum))
        return DONE;
    send_pairs(comparison);
    return PAIRING;
}

/* It may be gone afterwards, unless it is awaited. */
static void advance(struct mg_comparison *comparison)
{
    struct mg_announcement announcement;

    if (MG_UNLIKELY(comparison->is_out_of_step) && comparison->phase != UNSTARTED) {
        comparison->comm->out_of_step = true;
        SET_PHASE(comparison, DONE);
    }
    if (comparison->phase == COMPARING && run_round(comparison))
        SET_PHASE(comparison, conclude_comparison(comparison));
    if (comparison->phase == PAIRING) {
        for (; take_early(comparison, MG_ANNOUNCEMENT_PAIR, 0, &announcement);
             comparison->pairs_due--)
            mg_dissent_check_pair(comparison->comm, comparison->place, comparison->transfers,
                                  comparison->transfer_count, &announcement);
        if ((ptrdiff_t)comparison->pairs_due <= 0)
            SET_PHASE(comparison, SETTLING);
    }
    if ((comparison->phase == SETTLING && run_round(comparison)) ||
        (MG_UNLIKELY(comparison->is_deserted) && comparison->phase > COMPARING))
        SET_PHASE(comparison, DONE);
    if (comparison->phase == DONE && !comparison->is_awaited)
        discard(comparison);
}

static bool is_due(const struct mg_comparison *comparison,
                   const struct mg_announcement *announcement)
{
    return (comparison->phase == COMPARING || comparison->phase == SETTLING) &&
           announcement->kind == MG_ANNOUNCEMENT_STEP &&
           announcement->step == label_of(comparison, comparison->step);
}

void mg_comparison_take_announcement(const struct mg_announcement *announcement)
{
    bool is_for_latest = latest && latest->own.comm_id == announcement->comm_id &&
                         latest->own.collective == announcement->collective;
    struct mg_comparison *comparison =
        is_for_latest ? latest : find(announcement->comm_id, announcement->collective);
    struct early_announcement *early;

    if (!comparison)
        return;
    if (MG_UNLIKELY(announcement->kind == MG_ANNOUNCEMENT_WAIVER ||
                    announcement->kind == MG_ANNOUNCEMENT_OUT_OF_STEP)) {
        __atomic_store_n(&comparison->is_waived, true, __ATOMIC_RELAXED);
        comparison->is_out_of_step |= announcement->kind == MG_ANNOUNCEMENT_OUT_OF_STEP;
        comparison->is_deserted = true;
    } else if (MG_UNLIKELY(announcement->kind == MG_ANNOUNCEMENT_GONE_AHEAD)) {
        comparison->is_deserted = true;
    } else if (is_due(comparison, announcement)) {
        finish_step(comparison, announcement);
    } else if ((early = mg_pool_alloc(sizeof *early))) {
        early->announcement = *announcement;
        SLIST_INSERT_HEAD(&comparison->early, early, link);
    }
    advance(comparison);
}

struct mg_comparison *mg_comparison_start(struct mg_communicator *comm, struct mg_announcement *own,
                                          struct mg_transfer *transfers, size_t transfer_count,
                                          struct mg_fault_place place)
{
    MG_TABLES_LOCKED;
    struct mg_comparison *comparison = find(comm->id, (uint32_t)++comm->collectives);

    if (!comparison) {
        mg_pool_free(transfers);
        return NULL;
    }
    latest = comparison;
    comparison->comm = mg_handles_hold(comm);
    comparison->place = place;
    plan_steps(comparison);
    comparison->transfers = transfers;
    comparison->transfer_count = transfer_count;
    comparison->pairs_due = 0;
    SET_PHASE(comparison, COMPARING);
    comparison->step = BEFORE_ROUND;
    comparison->is_awaited = true;
    comparison->is_flushed = comparison->went_ahead = false;
    comparison->is_deserted |= comm->waived == comm->collectives;
    own->comm_id = comm->id;
    own->collective = (uint32_t)comm->collectives;
    own->kind = MG_ANNOUNCEMENT_STEP;
    own->sender = comm->own_index;
    own->votes = 1;
    for (size_t i = 0; i < transfer_count; i++)
        mg_consensus_add_transfer(own, &transfers[i], comm->own_index);
    comparison->own = comparison->sum = *own;
    advance(comparison);
    return comparison;
}

static void tell_members(const struct mg_communicator *comm, uint32_t collective,
                         enum mg_announcement_kind kind)
{
    struct mg_announcement announcement = { .comm_id = comm->id,
                                            .collective = collective,
                                            .kind = (uint8_t)kind };

    for (int32_t member = 0; member < comm->members; member++)
        if (member != comm->own_index)
            mg_announcements_send(mg_communicator_world_rank(comm, member), &announcement);
}

void mg_comparison_waive(struct mg_communicator *comm, enum mg_announcement_kind kind)
{
    comm->out_of_step |= kind == MG_ANNOUNCEMENT_OUT_OF_STEP;
    comm->waived = comm->collectives + 1;
    tell_members(comm, (uint32_t)comm->waived, kind);
}

void mg_comparison_leave(struct mg_comparison *comparison)
{
    {
        MG_TABLES_LOCKED;
        comparison->is_awaited = false;
        if (comparison->phase == DONE)
            discard(comparison);
    }
    mg_announcements_flush();
}

static enum phase phase_of(const struct mg_comparison *comparison)
{
    return __atomic_load_n(&comparison->phase, __ATOMIC_ACQUIRE);
}

/* The rank is about to block in MPI, where it cannot pass announcements on. So it sends those of
   all remaining steps at once. */
static void flush(struct mg_comparison *comparison)
{
    MG_TABLES_LOCKED;

    if (comparison->phase != COMPARING)
        return;
    comparison->is_flushed = true;
    comparison->sum.flags |= MG_COMPARISON_PARTIAL;
    for (int step = comparison->step + 1; step <= comparison->last_step; step++)
        send_step(comparison, step);
}

static void read_announcements_for(const struct mg_comparison *comparison, enum phase until,
                                   uint64_t most_ms)
{
    if (phase_of(comparison) >= until)
        return;
    for (uint64_t until_ms = mg_clock_ms() + most_ms;
         phase_of(comparison) < until && mg_clock_ms() < until_ms;)
        mg_announcements_poll();
}

/* Whether a member has said not to wait for it. If MPI has just refused this rank's call, the
   waiver was for that call, and does not count for this one. */
static bool is_waived(const struct mg_comparison *comparison)
{
    return __atomic_load_n(&comparison->is_waived, __ATOMIC_RELAXED) &&
           comparison->comm->refused != comparison->comm->collectives;
}

bool mg_comparison_await(struct mg_comparison *comparison, bool synchronise)
{
    struct mg_added_wait *added_wait = &comparison->added_wait;

    *added_wait = (struct mg_added_wait){ 0 };
    synchronise &= !(comparison->own.flags & MG_COMPARISON_PARTIAL);
    mg_announcements_flush();
    while (phase_of(comparison) == COMPARING && !mg_tables_are_incomplete &&
           (mg_announcements_poll() || (synchronise && !is_waived(comparison))) &&
           mg_added_wait_continues(added_wait))
        continue;
    mg_added_wait_end(added_wait);
    bool released = added_wait->release && phase_of(comparison) == COMPARING;

    if (released)
        tell_members(comparison->comm, comparison->own.collective, MG_ANNOUNCEMENT_GONE_AHEAD);
    if (phase_of(comparison) == COMPARING) {
        flush(comparison);
        mg_announcements_flush();
    } else {
        read_announcements_for(comparison, DONE, EXPLAINING_WAIT_MS);
    }
    if (!released)
        mg_comparison_leave(comparison);
    return !released;
}

/* The rank may have been released because of another rank's fault. Then MPI has made it wait for
   all members anyway, and their announcements have arrived. */
void mg_comparison_judge(struct mg_comparison *comparison)
{
    const struct mg_added_wait *added_wait = &comparison->added_wait;

    read_announcements_for(comparison, PAIRING, LATE_ANNOUNCEMENT_WAIT_MS);
    {
        MG_TABLES_LOCKED;
        if (comparison->phase == COMPARING) {
            comparison->went_ahead = added_wait->release > MG_RELEASE_UNPROVEN;
            mg_sites_relax(comparison->place.site, added_wait->release, added_wait->since_ms);
        }
    }
    mg_comparison_leave(comparison);
}

bool mg_comparison_any_is_open(void)
{
    return __atomic_load_n(&any_is_open, __ATOMIC_RELAXED);
}

static const struct mg_comparison *find_unfinished(void)
{
    MG_TABLES_LOCKED;
    const struct mg_comparison *comparison;

    LIST_FOREACH(comparison, &comparisons, link)
    if (comparison->phase != UNSTARTED)
        break;
    return comparison;
}

void mg_comparison_finish_all(void)
{
    for (uint64_t until_ms = mg_clock_ms() + FINAL_WAIT_MS;
         find_unfinished() && mg_clock_ms() < until_ms;)
        mg_announcements_poll();
}
