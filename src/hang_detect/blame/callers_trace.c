/* Says where the paths of two groups of ranks first parted. Monitor or offline. */
#include "hang_detect/blame/callers.h"

#include "calls/calls.h"
#include "hang_detect/describe/words.h"
#include "hang_detect/matching/divergence.h"

#include <inttypes.h>

enum { MOST_WITNESSES = 16 };

/* The rank of `among` that has used the most of the suspect's paths, and the fewest others. So a
   worker is compared with a worker rather than with its master. */
static const struct mg_rank *pick_witness(struct mg_analysis *analysis,
                                          const struct mg_rank *suspect,
                                          const struct mg_rankset *among,
                                          const struct mg_rank *witness, uint64_t comm_id)
{
    struct mg_idmap used = { 0 };
    int64_t best = INT64_MIN;
    size_t tried = 0;

    MG_EACH (total, suspect->site_totals)
        *mg_idmap_at(&analysis->arena, &used, total->site) = 1;
    MG_EACH (span, among->spans) {
        for (int64_t at = span->first; at <= span->last && tried < MOST_WITNESSES; at++, tried++) {
            const struct mg_rank *rank = mg_analysis_rank(analysis, (int32_t)at);
            int64_t likeness = 0;

            MG_EACH (total, rank->site_totals)
                if (total->comm_id == comm_id)
                    likeness += mg_idmap_get(&used, total->site) ? 1 : -1;
            if (likeness > best || (likeness == best && rank == witness)) {
                best = likeness;
                witness = rank;
            }
        }
    }
    return witness;
}

static const char *name_call(struct mg_analysis *analysis, const struct mg_rank *ranks[2],
                             const struct mg_divergence *divergence, int side)
{
    const struct mg_op *op = &divergence->calls[side];

    return mg_words(analysis, "rank %" PRId32 " called %s at %s", ranks[side]->world_rank,
                    mg_call_name(op->call),
                    mg_path_phrase(&analysis->arena, &analysis->job->locations, op->site,
                                   divergence->rivals[side]));
}

static const char *name_divergence(struct mg_analysis *analysis, const struct mg_rank *ranks[2],
                                   const struct mg_divergence *divergence)
{
    int shown = !divergence->calls[0].kind;
    const char *first = name_call(analysis, ranks, divergence, shown);

    if (divergence->kind == MG_DIVERGENCE_COUNTS)
        return mg_words(analysis,
                        MG_PHRASE_EARLIER ": %s %" PRIu64 " times, and rank %" PRId32
                                          " did %" PRIu64 " times",
                        first, divergence->counts[0], ranks[1]->world_rank, divergence->counts[1]);

    const char *start =
        mg_words(analysis, MG_PHRASE_EARLIER ", at #%" PRIu64 "%s: %s", divergence->seq,
                 divergence->may_be_earlier ? " or before" : "", first);
    if (divergence->kind == MG_DIVERGENCE_CALLS)
        return mg_words(analysis, "%s, and %s", start, name_call(analysis, ranks, divergence, 1));
    return mg_words(analysis, "%s, which rank %" PRId32 " never did", start,
                    ranks[!shown]->world_rank);
}

/* Those of the ranks that had called by this path by then. */
static struct mg_rankset callers_of(struct mg_analysis *analysis, const struct mg_rankset *among,
                                    const struct mg_rank *witness, const struct mg_op *op)
{
    struct mg_rankset callers = { 0 };

    MG_EACH (rank, analysis->job->ranks) {
        bool called = rank == witness;
        MG_EACH (total, rank->site_totals)
            called |= total->site == op->site && total->comm_id == op->comm_id &&
                      total->first_seq <= op->seq;
        if (called && mg_rankset_has(among, rank->world_rank))
            mg_rankset_add(&analysis->arena, &callers, rank->world_rank);
    }
    return callers;
}

/* For struct mg_site: the caller at which the path parts from its rival, or 0. */
static uint8_t parting_frame(const struct mg_locations *locations, uint64_t site, uint64_t rival)
{
    struct mg_path path, other;

    mg_path_read(locations, site, &path);
    mg_path_read(locations, rival, &other);
    size_t parting = mg_path_parting(&path, &other);
    return parting > path.home && parting < path.count ? (uint8_t)(parting + 1) : 0;
}

static const char *name_state(struct mg_analysis *analysis, const struct mg_divergence *divergence,
                              const struct mg_op *call)
{
    if (divergence->kind != MG_DIVERGENCE_COUNTS)
        return mg_words(analysis, "first differed in %s",
                        mg_phrase_numbered(&analysis->arena, call));
    return mg_words(analysis, "called %s %s often", mg_call_name(call->call),
                    divergence->counts[0] < divergence->counts[1] ? "less" : "more");
}

struct mg_trace mg_callers_trace(struct mg_analysis *analysis, const struct mg_rankset *sides[2],
                                 const struct mg_rank *examples[2], uint64_t comm_id, uint64_t seq)
{
    const struct mg_rank *ranks[2] = { examples[0], pick_witness(analysis, examples[0], sides[1],
                                                                 examples[1], comm_id) };
    struct mg_divergence divergence = mg_divergence_trace(analysis, ranks, comm_id);
    struct mg_trace trace = { 0 };

    if (!divergence.kind || divergence.seq >= seq)
        return trace;
    bool is_old = divergence.kind == MG_DIVERGENCE_COUNTS ||
                  (divergence.kind == MG_DIVERGENCE_LINE && divergence.seq + MG_RECORD_RING < seq);
    trace.note = name_divergence(analysis, ranks, &divergence);
    for (int side = 0; side < (divergence.kind == MG_DIVERGENCE_COUNTS ? 1 : 2); side++) {
        const struct mg_op *call = &divergence.calls[side];
        if (call->kind && call->site)
            *MG_PUSH(&analysis->arena, trace.origins) = (struct mg_site){
                .ranks = callers_of(analysis, sides[side], ranks[side], call),
                .role = is_old ? MG_SITE_SHIFT : MG_SITE_PARTING,
                .call = call->call,
                .location = call->site,
                .state = name_state(analysis, &divergence, call),
                .frame =
                    parting_frame(&analysis->job->locations, call->site, divergence.rivals[side]),
                .is_in_note = true,
            };
    }
    return trace;
}
