/* Reports the collectives on which ranks disagreed without hanging. Monitor or offline. */
#include "base/units.h"
#include "hang_detect/hang_detect.h"
#include "hang_detect/matching/imbalance.h"

#include "calls/calls.h"
#include "hang_detect/blame/callers.h"
#include "hang_detect/describe/words.h"
#include "hang_detect/matching/divergence.h"
#include "hang_detect/matching/pairing.h"
#include "snapshot/model/clues.h"

#include <inttypes.h>
#include <string.h>

enum {
    MOST_MISMATCHES = 8,

    /* A disagreement that has only just happened may be a deadlock in a moment, and should then be
       reported once, as that. */
    GRACE_MS = 3000,
};

struct reporter {
    struct mg_analysis *analysis;
    struct mg_findings *findings;
    size_t found;
};

/* Whether to leave the disagreement to a later snapshot. By then it may be a deadlock, or the ranks
   that could not be compared this time may change the majority. */
static bool is_premature(const struct mg_analysis *analysis, const struct mg_disagreement *found)
{
    size_t undecided = 0;
    bool fresh = false;

    MG_EACH (holder, found->comm->holders) {
        const struct mg_rank *rank = holder->rank;
        if ((rank->death && rank->death->kind != MG_DEATH_NONE) ||
            (rank->life == MG_LIFE_GONE && rank->phase != MG_PHASE_FINALIZED))
            return false;
        if (mg_analysis_is_settled(rank) || rank->still_ms >= GRACE_MS)
            continue;
        fresh |= holder->comm->digest.seq == found->seq && mg_analysis_is_in_mpi(analysis, rank);
        undecided += !mg_rankset_has(&found->all, rank->world_rank);
    }
    return fresh || (undecided && undecided >= found->sides[0].count - found->sides[1].count);
}

/* The index of the first finding of this kind that blames one of the ranks, or their count. */
static size_t find_hang(const struct mg_findings *findings, enum mg_finding_kind kind,
                        const struct mg_rankset *culprits)
{
    size_t at = 0;

    while (at < findings->all.count &&
           !(findings->all.items[at].kind == kind &&
             mg_rankset_overlaps(&findings->all.items[at].culprits, culprits)))
        at++;
    return at;
}

/* A stall of the same ranks is the likely consequence, so the new finding goes ahead of it. */
static struct mg_finding *put_before_stall(struct mg_findings *findings)
{
    struct mg_finding *all = findings->all.items, newest = all[findings->all.count - 1];
    size_t at = find_hang(findings, MG_FINDING_STALL, &newest.culprits);

    if (at == findings->all.count)
        return &all[at - 1];
    memmove(&all[at + 1], &all[at], (findings->all.count - 1 - at) * sizeof *all);
    all[at] = newest;
    return &all[at];
}

/* Null if it needs no finding of its own. */
static struct mg_finding *add_finding(struct reporter *reporter, const struct mg_rankset *culprits,
                                      const struct mg_rankset *all, const char *summary)
{
    struct mg_findings *findings = reporter->findings;

    if (find_hang(findings, MG_FINDING_DEADLOCK, culprits) < findings->all.count ||
        ++reporter->found > MOST_MISMATCHES)
        return NULL;
    struct mg_finding *finding = mg_findings_add(findings, MG_FINDING_MISMATCH, "%s", summary);
    mg_rankset_add_all(&findings->arena, &finding->culprits, culprits);
    MG_EACH (span, all->spans)
        for (int64_t world_rank = span->first; world_rank <= span->last; world_rank++)
            if (!mg_rankset_has(culprits, (int32_t)world_rank))
                mg_rankset_add(&findings->arena, &finding->victims, (int32_t)world_rank);
    return put_before_stall(findings);
}

/* Without an aspect, only the line is known and not which of its calls. */
static void add_site(struct reporter *reporter, struct mg_finding *finding,
                     const struct mg_rankset *ranks, const struct mg_op *op, enum mg_aspect aspect)
{
    struct mg_analysis *analysis = reporter->analysis;
    const char *state =
        mg_words(analysis, "called %s",
                 aspect ? mg_phrase_numbered(&analysis->arena, op) : mg_call_name(op->call));

    if (aspect > MG_ASPECT_CALL)
        state = mg_words(analysis, "%s, %s", state, mg_words_value(analysis, op, aspect));
    struct mg_site site = { *ranks, MG_SITE_ORIGIN, op->call, op->site, .state = state };
    mg_findings_add_site(reporter->findings, finding, &site);
}

/* A site for each line from which the side made the call. */
static void add_side(struct reporter *reporter, struct mg_finding *finding,
                     const struct mg_rankset *ranks, const struct mg_rank *witness,
                     const struct mg_op *op, enum mg_aspect aspect)
{
    struct mg_callers callers = mg_callers_sort(reporter->analysis, ranks, witness, op, aspect);

    MG_EACH (line, callers.lines)
        add_site(reporter, finding, &line->ranks, line->op, aspect);
}

static const char *name_unplaced(struct mg_analysis *analysis, const struct mg_disagreement *found,
                                 const struct mg_op *line)
{
    const struct mg_side *few = &found->sides[!found->tie], *many = &found->sides[found->tie];
    const char *what = found->aspect == MG_ASPECT_SIZE ? "amount of data" : "datatype";
    const char *where = mg_words(analysis, "one of the first %" PRIu64 " collectives", found->seq);

    if (found->aspect == MG_ASPECT_CALL)
        what = line->kind ? "root" : "operation, root or reduction";
    if (line->kind)
        where = mg_words(analysis, "an earlier %s", mg_call_name(line->call));
    return mg_words(analysis, "%s and %s disagree on the %s in %s on %s",
                    mg_words_ranks(analysis, &few->ranks), mg_words_ranks(analysis, &many->ranks),
                    what, where, mg_words_comm(analysis, few->first, found->comm->sample->id));
}

static bool was_noticed(const struct mg_job_comm *comm)
{
    MG_EACH (holder, comm->holders)
        if ((holder->rank->death && holder->rank->death->call) ||
            mg_clues_find(holder->rank, MG_CLUE_RETURNED_ERROR))
            return true;
    return false;
}

static void note_sides(struct reporter *reporter, struct mg_finding *finding,
                       const struct mg_disagreement *found, bool named)
{
    struct mg_analysis *analysis = reporter->analysis;
    struct mg_findings *findings = reporter->findings;
    const struct mg_comm_group *groups = found->comm->groups;
    size_t compared = mg_rankset_count(&found->all),
           members = (size_t)groups[0].size + (size_t)groups[1].size;

    for (size_t i = 2; i < found->side_count; i++)
        if (named && found->sides[i].op)
            mg_findings_add_note(findings, finding, "%s",
                                 mg_words_side(analysis, &found->sides[i], found->aspect));
    if (found->tie)
        mg_findings_add_note(findings, finding, MG_PHRASE_NO_MAJORITY);
    if (!was_noticed(found->comm))
        mg_findings_add_note(findings, finding,
                             "MPI need not notice this: results from here on may be wrong even if "
                             "the job ends normally");
    if (compared < members)
        mg_findings_add_note(findings, finding, "%zu of the %zu members could be compared",
                             compared, members);
}

/* Moves the disagreement to the earliest calls of its two largest sides that can be named. Returns
   false if they cannot; `calls` may then still tell the line. */
static bool place(struct mg_disagreement *found, struct mg_op calls[2])
{
    const struct mg_rank *ranks[2] = { found->sides[0].first, found->sides[1].first };
    enum mg_aspect aspect = mg_divergence_name(found->comm, ranks, calls);

    if (aspect && (!found->sides[0].op || calls[0].seq < found->seq)) {
        found->aspect = aspect;
        found->seq = calls[0].seq;
        for (size_t i = 0; i < found->side_count; i++)
            found->sides[i].op = i < 2 ? &calls[i] : NULL;
    }
    return found->sides[0].op;
}

/* Calls may differ because an earlier one was added or skipped. `sides` has the suspects first. */
static void add_trace(struct reporter *reporter, struct mg_finding *finding,
                      const struct mg_rankset *sides[2], const struct mg_rank *ranks[2],
                      uint64_t comm_id, uint64_t seq)
{
    struct mg_trace trace = mg_callers_trace(reporter->analysis, sides, ranks, comm_id, seq);

    if (trace.note)
        mg_findings_add_note(reporter->findings, finding, "%s", trace.note);
    MG_EACH (origin, trace.origins)
        mg_findings_add_site(reporter->findings, finding, origin);
}

static void report_disagreement(struct reporter *reporter, struct mg_disagreement *found)
{
    struct mg_analysis *analysis = reporter->analysis;
    struct mg_op calls[2];

    bool named = place(found, calls);
    const char *summary =
        named ? mg_words_disagreement(analysis, found) : name_unplaced(analysis, found, &calls[1]);
    struct mg_finding *finding = add_finding(reporter, &found->minority, &found->all, summary);
    if (!finding)
        return;
    for (size_t i = 1; i <= found->side_count; i++) {
        size_t number = i % found->side_count; /* the majority last */
        const struct mg_side *side = &found->sides[number];
        if (named && side->op)
            add_side(reporter, finding, &side->ranks, side->first, side->op, found->aspect);
        else if (!named && number < 2 && calls[number].kind)
            add_side(reporter, finding, &side->ranks, side->first, &calls[number], MG_ASPECT_NONE);
    }
    add_trace(reporter, finding,
              (const struct mg_rankset *[]){ &found->sides[1].ranks, &found->sides[0].ranks },
              (const struct mg_rank *[]){ found->sides[1].first, found->sides[0].first },
              found->comm->sample->id, found->seq);
    note_sides(reporter, finding, found, named);
}

static bool check_pairing(struct reporter *reporter, struct mg_job_comm *comm)
{
    struct mg_analysis *analysis = reporter->analysis;
    struct mg_rankset all = { 0 };
    struct mg_misfit misfit;

    if (!mg_pairing_find(analysis, comm, &misfit))
        return false;
    MG_EACH (holder, comm->holders)
        mg_rankset_add(&analysis->arena, &all, holder->rank->world_rank);
    struct mg_finding *finding = add_finding(reporter, &misfit.culprits, &all, misfit.summary);
    for (int side = 0; finding && side < 2; side++) {
        const struct mg_rankset *ranks = side ? &finding->victims : &finding->culprits;
        const struct mg_rank *witness =
            ranks->spans.count ? mg_analysis_rank(analysis, ranks->spans.items[0].first) : NULL;
        if (witness)
            add_side(reporter, finding, ranks, witness,
                     mg_disagreement_call_at(witness, comm->sample->id, misfit.seq),
                     MG_ASPECT_CALL);
    }
    if (finding && misfit.note)
        mg_findings_add_note(reporter->findings, finding, "%s", misfit.note);
    return true;
}

static bool check_arguments(struct reporter *reporter, struct mg_job_comm *comm)
{
    struct mg_analysis *analysis = reporter->analysis;
    struct mg_disagreement *found = mg_disagreement_in_calls(analysis, comm, MG_ASPECT_TYPE);
    struct mg_disagreement *summed = mg_disagreement_in_digests(analysis, comm);

    /* The digests reach further back, and cover the ranks that were running too. */
    if (summed && (!found || summed->seq < found->seq ||
                   mg_rankset_count(&summed->all) > mg_rankset_count(&found->all)))
        found = summed;

    /* Lists of counts that differ show in the digests too, but only the calls say where. */
    if (found && found == summed && found->aspect == MG_ASPECT_SIZE &&
        check_pairing(reporter, comm))
        return true;
    if (found && !is_premature(analysis, found))
        report_disagreement(reporter, found);
    return found;
}

static bool has_left(const struct mg_comm_holder *holder)
{
    const struct mg_rank *rank = holder->rank;

    return mg_analysis_has_finished(rank) && mg_analysis_is_counted(rank) &&
           (rank->phase == MG_PHASE_FINALIZED || rank->steady);
}

/* Finds ranks that finished after different numbers of collectives. That need not hang: the root of
   a broadcast, for example, may return although the others never call it. */
static bool check_counts(struct reporter *reporter, struct mg_job_comm *comm)
{
    struct mg_analysis *analysis = reporter->analysis;
    struct mg_rankset sides[2] = { 0 }, all = { 0 }; /* those that made the call, and the rest */
    const struct mg_rank *ranks[2] = { 0 };
    uint64_t least = UINT64_MAX;

    MG_EACH (holder, comm->holders)
        if (has_left(holder) && holder->comm->digest.seq < least)
            least = holder->comm->digest.seq;
    MG_EACH (holder, comm->holders) {
        if (!has_left(holder))
            continue;
        int side = holder->comm->digest.seq == least;
        ranks[side] = ranks[side] ? ranks[side] : holder->rank;
        mg_rankset_add(&analysis->arena, &sides[side], holder->rank->world_rank);
        mg_rankset_add(&analysis->arena, &all, holder->rank->world_rank);
    }
    if (!ranks[0])
        return false;

    const struct mg_op *op = mg_disagreement_call_at(ranks[0], comm->sample->id, least + 1);
    const char *call = op ? mg_words_collective(analysis, ranks[0], op)
                          : mg_words(analysis, "collective #%" PRIu64 " on %s", least + 1,
                                     mg_words_comm(analysis, ranks[0], comm->sample->id));
    size_t callers = mg_rankset_count(&sides[0]), rest = mg_rankset_count(&sides[1]);
    struct mg_finding *finding = add_finding(
        reporter, callers == rest ? &all : &sides[callers > rest], &all,
        mg_words(analysis, "%s called %s, but %s finished without calling it",
                 mg_words_ranks(analysis, &sides[0]), call, mg_words_ranks(analysis, &sides[1])));
    if (!finding)
        return true;
    int few = callers > rest;
    add_trace(reporter, finding, (const struct mg_rankset *[]){ &sides[few], &sides[!few] },
              (const struct mg_rank *[]){ ranks[few], ranks[!few] }, comm->sample->id, least + 1);
    if (op)
        add_side(reporter, finding, &sides[0], ranks[0], op, MG_ASPECT_CALL);
    return true;
}

static bool moves_data_in_pairs(unsigned call)
{
    const struct mg_traits *traits = mg_call_traits(call);

    return traits->bits & (MG_TRAIT_SENDS_BLOCKS | MG_TRAIT_RECEIVES_BLOCKS) &&
           traits->flow != MG_FLOW_AMONG_NEIGHBOURS && !mg_traits_scatter_reduction(traits);
}

static const char *name_paired_call(const struct mg_job_comm *comm)
{
    const struct mg_site_total *only = NULL;
    size_t lines = 0;

    MG_EACH (total, comm->holders.items[0].rank->site_totals)
        if (total->comm_id == comm->sample->id && moves_data_in_pairs(total->call) && ++lines == 1)
            only = total;
    return lines == 1 ? mg_call_name(only->call) : "a gather, scatter or all-to-all";
}

/* The sums do not tell which call was wrong, so the finding lists all lines that could be. */
static void add_paired_sites(struct reporter *reporter, struct mg_finding *finding,
                             const struct mg_job_comm *comm, const struct mg_rankset *ranks)
{
    MG_EACH (holder, comm->holders) {
        struct mg_span span = { holder->rank->world_rank, holder->rank->world_rank };
        struct mg_rankset one = { { &span, 1, 0 } };
        if (!mg_rankset_has(ranks, span.first))
            continue;
        MG_EACH (total, holder->rank->site_totals)
            if (total->comm_id == comm->sample->id && moves_data_in_pairs(total->call))
                add_site(reporter, finding, &one,
                         &(struct mg_op){ .site = total->site, .call = total->call },
                         MG_ASPECT_NONE);
    }
}

static void report_balance(struct reporter *reporter, const struct mg_job_comm *comm, uint64_t sum,
                           bool of_size)
{
    struct mg_analysis *analysis = reporter->analysis;
    struct mg_rankset culprits = { 0 }, others = { 0 };
    struct mg_imbalance pair = { 0 };
    bool placed = mg_imbalance_find(sum, comm->sample->size, &pair);
    int32_t ends[2] = { mg_comms_world_rank(&comm->groups[0], pair.from_comm_rank),
                        mg_comms_world_rank(&comm->groups[0], pair.to_comm_rank) };

    placed &= ends[0] >= 0 && ends[1] >= 0;
    MG_EACH (holder, comm->holders) {
        int32_t world_rank = holder->rank->world_rank;
        bool is_end = placed && (world_rank == ends[0] || world_rank == ends[1]);
        mg_rankset_add(&analysis->arena, is_end ? &culprits : &others, world_rank);
    }
    struct mg_finding *finding = add_finding(
        reporter, &culprits, &others,
        mg_words(analysis, "in %s on %s, the %s that %s sends is not the one that %s expects",
                 name_paired_call(comm),
                 mg_words_comm(analysis, comm->holders.items[0].rank, comm->sample->id),
                 of_size ? "amount of data" : "datatype",
                 placed ? mg_words(analysis, "rank %d", ends[0]) : "a rank",
                 placed ? mg_words(analysis, "rank %d", ends[1]) : "its receiver"));
    if (!finding)
        return;
    add_paired_sites(reporter, finding, comm, placed ? &culprits : &others);
    if (!placed)
        mg_findings_add_note(reporter->findings, finding, MG_IMBALANCE_UNPLACED);
    else if (of_size)
        mg_findings_add_note(reporter->findings, finding,
                             "over all calls, it sent %s %s than expected",
                             mg_units_bytes(&analysis->arena, (uint64_t)imaxabs(pair.excess)),
                             pair.excess < 0 ? "less" : "more");
}

/* Whether the member's balances are what they were after the collective `seq`. */
static bool has_balance_of(const struct mg_comm_holder *holder, uint64_t seq)
{
    if (holder->comm->digest.seq == seq)
        return true;
    MG_EACH (total, holder->rank->site_totals)
        if (total->comm_id == holder->comm->id && total->last_seq > seq &&
            moves_data_in_pairs(total->call))
            return false;
    return holder->rank->site_totals.count && !(holder->rank->gaps & MG_GAP_SITE_TOTALS);
}

static void check_balance(struct reporter *reporter, const struct mg_job_comm *comm)
{
    uint64_t sizes = 0, types = 0, packed = 0, untyped = 0, least = UINT64_MAX;

    if (comm->sample->kind != MG_COMM_INTRA || (int64_t)comm->holders.count != comm->sample->size)
        return;
    MG_EACH (holder, comm->holders)
        least = holder->comm->digest.seq < least ? holder->comm->digest.seq : least;
    MG_EACH (holder, comm->holders) {
        const struct mg_comm *own = holder->comm;
        if (!least || !has_balance_of(holder, least) || !mg_analysis_is_counted(holder->rank) ||
            !mg_analysis_is_settled(holder->rank))
            return;
        sizes += own->size_balance;
        types += own->type_balance;
        packed |= own->digest.packed;
        untyped |= own->digest.untyped;
    }
    if (!packed && (sizes || (types && !untyped)))
        report_balance(reporter, comm, sizes ? sizes : types, sizes != 0);
}

void mg_hang_find_mismatches(const struct mg_job *job, struct mg_findings *findings)
{
    struct mg_analysis analysis = { .job = job };
    struct reporter reporter = { .analysis = &analysis, .findings = findings };

    mg_comms_index(&analysis);
    for (size_t i = 0; i < analysis.comms.count && reporter.found <= MOST_MISMATCHES; i++) {
        struct mg_job_comm *comm = analysis.comms.items[i];
        if (comm->holders.count > 1 && !(comm->flags & MG_COMM_UNSURE_ID) &&
            !check_arguments(&reporter, comm) && !check_counts(&reporter, comm) &&
            !check_pairing(&reporter, comm))
            check_balance(&reporter, comm);
    }
    if (reporter.found > MOST_MISMATCHES)
        mg_findings_add_note(findings, &findings->all.items[findings->all.count - 1],
                             "further communicators have mismatches too");
    mg_arena_free(&analysis.arena);
}
