/* The exchange as a state machine, which each memo that arrives drives on. Application thread. */
#include "usage_check/exchange.h"

#include "record/clock.h"
#include "usage_check/holding.h"
#include "usage_check/regions.h"
#include "usage_check/sites.h"

#include <inttypes.h>

/* After a disagreement, members may also disagree on who sends what to whom. */
enum { EXPLAINING_WAIT_MS = 10000 };
enum { LATE_MEMO_WAIT_MS = 100, FINAL_WAIT_MS = 2000 };

enum phase { UNSTARTED, COMPARING, PAIRING, SETTLING, DONE };

/* A memo's `step` counts on from here in the second round. */
enum { SECOND_ROUND = 64 };

enum { BEFORE_ROUND = -1 };

struct early_memo {
    SLIST_ENTRY(early_memo) link;
    struct mg_memo memo;
};

struct mg_exchange {
    struct mg_node node;
    LIST_ENTRY(mg_exchange) link;
    SLIST_HEAD(, early_memo) early;
    struct mg_team *team;
    struct mg_place place;
    struct mg_memo own, sum;
    struct mg_transfer *transfers;
    size_t transfer_count, pairs_due;
    enum phase phase;
    int step; /* whose memo it waits for */
    int doubling_steps;
    int32_t twin;    /* the member that differs from this one in the top bit alone, or -1 */
    bool is_flushed; /* all its memos have left early */
    bool is_awaited; /* so a thread will free it */
    bool is_waived, is_out_of_step; /* as a member has said */
    struct mg_holding holding;
    bool went_ahead; /* out of a deadlock, the program's call returned before all had arrived */
};

static struct mg_map exchanges_by_key = MG_MAP_EMPTY(exchanges_by_key);
static LIST_HEAD(, mg_exchange) exchanges;

/* The one that started last, if it is still there. Nearly every memo is for it. */
static struct mg_exchange *latest;

static struct mg_exchange *find(uint64_t team_id, uint32_t collective)
{
    uint64_t key = mg_hash_extend(team_id, collective);
    struct mg_exchange *exchange = mg_map_find(&exchanges_by_key, key);

    if (exchange || !(exchange = mg_strict_alloc(sizeof *exchange)))
        return exchange;
    exchange->phase = UNSTARTED;
    exchange->is_waived = exchange->is_out_of_step = false;
    SLIST_INIT(&exchange->early);
    LIST_INSERT_HEAD(&exchanges, exchange, link);
    mg_map_add(&exchanges_by_key, &exchange->node, key);
    return exchange;
}

static void discard(struct mg_exchange *exchange)
{
    for (struct early_memo *early; (early = SLIST_FIRST(&exchange->early));) {
        SLIST_REMOVE_HEAD(&exchange->early, link);
        mg_strict_free(early);
    }
    if (latest == exchange)
        latest = NULL;
    mg_map_remove(&exchanges_by_key, &exchange->node);
    LIST_REMOVE(exchange, link);
    mg_handles_drop(exchange->team);
    mg_strict_free(exchange->transfers);
    mg_strict_free(exchange);
}

/* Members beyond the largest power of two hand their memo to their twin in step 0, and get the
   result from it in the step after the doubling. */
static void plan_steps(struct mg_exchange *exchange)
{
    const struct mg_team *team = exchange->team;
    int steps = 31 - __builtin_clz((unsigned)team->members);
    int32_t twin = team->own_index ^ 1 << steps;

    exchange->doubling_steps = steps;
    exchange->twin = twin < team->members ? twin : -1;
}

static int first_step(const struct mg_exchange *exchange)
{
    return exchange->twin < 0;
}

static int last_step(const struct mg_exchange *exchange)
{
    return exchange->doubling_steps + (exchange->twin >= 0);
}

/* The member that it sends to in a step, or receives from; or -1. */
MG_INLINE int32_t partner_at(const struct mg_exchange *exchange, int step, bool sends)
{
    int32_t own = exchange->team->own_index;
    bool is_beyond = own >> exchange->doubling_steps;

    if (MG_LIKELY(step > 0 && step <= exchange->doubling_steps))
        return is_beyond ? -1 : own ^ 1 << (step - 1);
    return (is_beyond == (step == 0)) == sends ? exchange->twin : -1;
}

static struct mg_fault mismatch_with(const struct mg_exchange *exchange,
                                     const struct mg_memo *other)
{
    return (struct mg_fault){ .check = MG_USAGE_COLLECTIVE_MISMATCH,
                              .at = exchange->place,
                              .other = { mg_sites_localise(other->site), other->call },
                              .has_peer = true,
                              .peer_world_rank =
                                  mg_team_world_rank(exchange->team, other->sender) };
}

static MG_COLD void report_dissent(const struct mg_exchange *exchange)
{
    const struct mg_memo *own = &exchange->own, *other = &exchange->sum;
    struct mg_fault fault = mismatch_with(exchange, other);
    int32_t peer = fault.peer_world_rank;

    if (other->votes == 0)
        fault.flags = MG_USAGE_BLAMES_PEER;
    if (!mg_call_matches(own->call, other->call))
        mg_fault_report(&fault, "meets %s on rank %" PRId32, mg_call_name(other->call), peer);
    else if (own->root != other->root && own->root >= 0 && other->root >= 0)
        mg_fault_report(&fault,
                        "takes world rank %" PRId32 " as root, but rank %" PRId32 " takes %" PRId32,
                        mg_team_world_rank(exchange->team, own->root), peer,
                        mg_team_world_rank(exchange->team, other->root));
    else if (own->reduction != other->reduction && own->reduction && other->reduction)
        mg_fault_report(&fault, "reduces with %s, but rank %" PRId32 " with %s",
                        mg_reduction_name(own->reduction), peer,
                        mg_reduction_name(other->reduction));
    else
        mg_fault_report(&fault, "passes %s, but rank %" PRId32 " passes %s",
                        mg_amount_text(own->amount).text, peer, mg_amount_text(other->amount).text);
}

/* A neighbour may be one twice over, and then either amount will do. */
static MG_COLD void compare_pair(const struct mg_exchange *exchange, const struct mg_memo *memo)
{
    struct mg_amount expected = { 0 };
    bool agreed = false;

    for (size_t i = 0; i < exchange->transfer_count; i++) {
        const struct mg_transfer *transfer = &exchange->transfers[i];

        if (!transfer->is_sent && transfer->member == memo->sender) {
            expected = transfer->amount;
            agreed = agreed || mg_amounts_agree(&expected, &memo->amount);
        }
    }
    if (agreed || mg_amounts_agree(&expected, &memo->amount))
        return;
    struct mg_fault fault = mismatch_with(exchange, memo);

    fault.flags = MG_USAGE_BLAMES_PEER;
    mg_fault_report(&fault, "expects %s from rank %" PRId32 ", which sends %s",
                    mg_amount_text(expected).text, fault.peer_world_rank,
                    mg_amount_text(memo->amount).text);
}

static MG_COLD void send_pairs(struct mg_exchange *exchange)
{
    struct mg_memo memo = exchange->own;

    memo.kind = MG_MEMO_PAIR;
    for (size_t i = 0; i < exchange->transfer_count; i++) {
        const struct mg_transfer *transfer = &exchange->transfers[i];

        memo.amount = transfer->amount;
        if (transfer->is_sent)
            mg_memos_queue(mg_team_world_rank(exchange->team, transfer->member), &memo);
        else
            exchange->pairs_due++;
    }
}

static bool take_early(struct mg_exchange *exchange, enum mg_memo_kind kind, int step,
                       struct mg_memo *memo)
{
    for (struct early_memo **link = &SLIST_FIRST(&exchange->early), *early; (early = *link);
         link = &SLIST_NEXT(early, link)) {
        if (early->memo.kind == kind && early->memo.step == step) {
            *link = SLIST_NEXT(early, link);
            *memo = early->memo;
            mg_strict_free(early);
            return true;
        }
    }
    return false;
}

static int label_of(const struct mg_exchange *exchange, int step)
{
    return exchange->phase == SETTLING ? SECOND_ROUND + step : step;
}

MG_INLINE void send_step(struct mg_exchange *exchange, int step)
{
    int32_t to = partner_at(exchange, step, true);

    if (to < 0)
        return;
    exchange->sum.step = (uint8_t)label_of(exchange, step);
    mg_memos_queue(mg_team_world_rank(exchange->team, to), &exchange->sum);
}

/* Moves on to the next step that sends or receives, and sends. */
static void begin_step(struct mg_exchange *exchange, int step)
{
    for (; step <= last_step(exchange); step++) {
        if (!exchange->is_flushed)
            send_step(exchange, step);
        if (partner_at(exchange, step, false) >= 0)
            break;
    }
    exchange->step = step;
}

static void finish_step(struct mg_exchange *exchange, const struct mg_memo *memo)
{
    if (exchange->step > exchange->doubling_steps)
        exchange->sum = *memo;
    else
        mg_tally_merge(&exchange->sum, memo,
                       partner_at(exchange, exchange->step, false) < exchange->team->own_index);
    begin_step(exchange, exchange->step + 1);
}

/* Returns whether the round is over. */
static bool run_round(struct mg_exchange *exchange)
{
    struct mg_memo memo;

    if (exchange->step == BEFORE_ROUND)
        begin_step(exchange, first_step(exchange));
    while (exchange->step <= last_step(exchange)) {
        if (!take_early(exchange, MG_MEMO_STEP, label_of(exchange, exchange->step), &memo))
            return false;
        finish_step(exchange, &memo);
    }
    exchange->step = BEFORE_ROUND;
    return true;
}

static enum phase conclude_comparison(struct mg_exchange *exchange)
{
    const struct mg_memo *sum = &exchange->sum;
    bool is_whole = !(sum->flags & MG_EXCHANGE_PARTIAL) && !exchange->is_flushed;

    if (exchange->team->out_of_step || mg_strict_is_incomplete)
        return DONE;
    if (exchange->went_ahead && !(sum->flags & MG_EXCHANGE_DISAGREES))
        mg_fault_report(
            &(struct mg_fault){ .check = MG_USAGE_COLLECTIVE_ORDER,
                                .at = exchange->place,
                                .flags = mg_release_flags(exchange->holding.release) },
            "relies on returning before all ranks have entered it: some of them wait for "
            "what this rank does afterwards");
    if (!is_whole)
        return DONE;
    if (sum->flags & MG_EXCHANGE_DISAGREES) {
        if (!mg_tally_agrees(&exchange->own, sum))
            report_dissent(exchange);
        exchange->team->out_of_step = sum->flags & MG_EXCHANGE_CALLS_DIFFER;
        return SETTLING;
    }
    if (mg_tally_is_balanced(sum))
        return DONE;
    send_pairs(exchange);
    return PAIRING;
}

/* It may be gone afterwards, unless it is awaited. */
static void advance(struct mg_exchange *exchange)
{
    struct mg_memo memo;

    if (MG_UNLIKELY(exchange->is_out_of_step) && exchange->phase != UNSTARTED) {
        exchange->team->out_of_step = true;
        exchange->phase = DONE;
    }
    if (exchange->phase == COMPARING && run_round(exchange))
        exchange->phase = conclude_comparison(exchange);
    if (exchange->phase == PAIRING) {
        for (; take_early(exchange, MG_MEMO_PAIR, 0, &memo); exchange->pairs_due--)
            compare_pair(exchange, &memo);
        if ((ptrdiff_t)exchange->pairs_due <= 0)
            exchange->phase = SETTLING;
    }
    if (exchange->phase == SETTLING && run_round(exchange))
        exchange->phase = DONE;
    if (exchange->phase == DONE && !exchange->is_awaited)
        discard(exchange);
}

static bool is_due(const struct mg_exchange *exchange, const struct mg_memo *memo)
{
    return (exchange->phase == COMPARING || exchange->phase == SETTLING) &&
           memo->kind == MG_MEMO_STEP && memo->step == label_of(exchange, exchange->step);
}

void mg_exchange_take_memo(const struct mg_memo *memo)
{
    bool is_for_latest = latest && latest->own.team_id == memo->team_id &&
                         latest->own.collective == memo->collective;
    struct mg_exchange *exchange = is_for_latest ? latest : find(memo->team_id, memo->collective);
    struct early_memo *early;

    if (!exchange)
        return;
    if (MG_UNLIKELY(memo->kind == MG_MEMO_WAIVER || memo->kind == MG_MEMO_OUT_OF_STEP)) {
        exchange->is_waived = true;
        exchange->is_out_of_step |= memo->kind == MG_MEMO_OUT_OF_STEP;
    } else if (is_due(exchange, memo)) {
        finish_step(exchange, memo);
    } else if ((early = mg_strict_alloc(sizeof *early))) {
        early->memo = *memo;
        SLIST_INSERT_HEAD(&exchange->early, early, link);
    }
    advance(exchange);
}

struct mg_exchange *mg_exchange_start(struct mg_team *team, struct mg_memo *own,
                                      struct mg_transfer *transfers, size_t transfer_count,
                                      struct mg_place place)
{
    MG_STRICT_LOCKED;
    struct mg_exchange *exchange = find(team->id, (uint32_t)++team->collectives);

    if (!exchange) {
        mg_strict_free(transfers);
        return NULL;
    }
    latest = exchange;
    exchange->team = mg_handles_hold(team);
    exchange->place = place;
    plan_steps(exchange);
    exchange->transfers = transfers;
    exchange->transfer_count = transfer_count;
    exchange->pairs_due = 0;
    exchange->phase = COMPARING;
    exchange->step = BEFORE_ROUND;
    exchange->is_awaited = true;
    exchange->is_flushed = exchange->went_ahead = false;
    own->team_id = team->id;
    own->collective = (uint32_t)team->collectives;
    own->kind = MG_MEMO_STEP;
    own->sender = team->own_index;
    own->votes = 1;
    for (size_t i = 0; i < transfer_count; i++)
        mg_tally_add_transfer(own, &transfers[i], team->own_index);
    exchange->own = exchange->sum = *own;
    advance(exchange);
    return exchange;
}

void mg_exchange_waive(struct mg_team *team, enum mg_memo_kind kind)
{
    struct mg_memo memo = { .team_id = team->id,
                            .collective = (uint32_t)team->collectives + 1,
                            .kind = (uint8_t)kind };

    team->out_of_step |= kind == MG_MEMO_OUT_OF_STEP;
    for (int32_t member = 0; member < team->members; member++)
        if (member != team->own_index)
            mg_memos_send(mg_team_world_rank(team, member), &memo);
}

void mg_exchange_leave(struct mg_exchange *exchange)
{
    {
        MG_STRICT_LOCKED;
        exchange->is_awaited = false;
        if (exchange->phase == DONE)
            discard(exchange);
    }
    mg_memos_flush();
}

static enum phase phase_of(const struct mg_exchange *exchange)
{
    return __atomic_load_n(&exchange->phase, __ATOMIC_ACQUIRE);
}

/* The rank is about to block in MPI, where it passes no memos on, so it sends them all now. */
static void flush(struct mg_exchange *exchange)
{
    MG_STRICT_LOCKED;

    if (exchange->phase != COMPARING)
        return;
    exchange->is_flushed = true;
    exchange->sum.flags |= MG_EXCHANGE_PARTIAL;
    for (int step = exchange->step + 1; step <= last_step(exchange); step++)
        send_step(exchange, step);
}

static void read_memos_for(const struct mg_exchange *exchange, enum phase until, uint64_t most_ms)
{
    if (phase_of(exchange) >= until)
        return;
    for (uint64_t until_ms = mg_clock_ms() + most_ms;
         phase_of(exchange) < until && mg_clock_ms() < until_ms;)
        mg_memos_poll();
}

/* Where MPI has just refused this rank's call, it will have refused those that were waived too. */
static bool is_waived(const struct mg_exchange *exchange)
{
    return __atomic_load_n(&exchange->is_waived, __ATOMIC_RELAXED) &&
           exchange->team->refused != exchange->team->collectives;
}

bool mg_exchange_await(struct mg_exchange *exchange, bool synchronise)
{
    struct mg_holding *holding = &exchange->holding;

    *holding = (struct mg_holding){ 0 };
    mg_memos_flush();
    while (phase_of(exchange) == COMPARING && !mg_strict_is_incomplete &&
           (mg_memos_poll() || (synchronise && !is_waived(exchange))) &&
           mg_holding_continues(holding))
        continue;
    mg_holding_end(holding);
    bool released = holding->release && phase_of(exchange) == COMPARING;

    if (phase_of(exchange) == COMPARING) {
        flush(exchange);
        mg_memos_flush();
    } else {
        read_memos_for(exchange, DONE, EXPLAINING_WAIT_MS);
    }
    if (!released)
        mg_exchange_leave(exchange);
    return !released;
}

/* The rank may have been released for another's fault. Then MPI has made it wait for all members
   anyway, and their memos are here. */
void mg_exchange_judge(struct mg_exchange *exchange)
{
    const struct mg_holding *holding = &exchange->holding;

    read_memos_for(exchange, PAIRING, LATE_MEMO_WAIT_MS);
    {
        MG_STRICT_LOCKED;
        if (exchange->phase == COMPARING) {
            exchange->went_ahead = holding->release > MG_RELEASE_UNPROVEN;
            mg_sites_relax(exchange->place.site, holding->release, holding->since_ms);
        }
    }
    mg_exchange_leave(exchange);
}

bool mg_exchange_any_is_open(void)
{
    return __atomic_load_n(&exchanges.lh_first, __ATOMIC_RELAXED) != NULL;
}

static const struct mg_exchange *find_unfinished(void)
{
    MG_STRICT_LOCKED;
    const struct mg_exchange *exchange;

    LIST_FOREACH(exchange, &exchanges, link)
    if (exchange->phase != UNSTARTED)
        break;
    return exchange;
}

void mg_exchange_finish_all(void)
{
    for (uint64_t until_ms = mg_clock_ms() + FINAL_WAIT_MS;
         find_unfinished() && mg_clock_ms() < until_ms;)
        mg_memos_poll();
}
