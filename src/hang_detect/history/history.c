/* Puts what the ranks' pasts show into a finding. Monitor or offline.

   History is evidence and never proof. So it makes no finding of its own, and changes no kind. */
#include "hang_detect/hang_detect.h"

#include "base/units.h"
#include "calls/calls.h"
#include "hang_detect/describe/words.h"
#include "hang_detect/history/departure.h"
#include "hang_detect/history/other_ends.h"
#include "hang_detect/history/sentences.h"
#include "hang_detect/history/truncation.h"
#include "snapshot/model/path.h"

#include <inttypes.h>

struct teller {
    struct mg_analysis analysis;
    struct mg_findings *findings;
    struct mg_finding *finding;
    struct mg_scene scene;
    struct mg_streams streams;
    struct mg_truncation truncation;
    size_t notes, sites; /* that have been put ahead of the finding's own */
};

static void add_note(struct teller *teller, const char *text)
{
    struct mg_finding *finding = teller->finding;

    mg_findings_add_note(teller->findings, finding, "%s", text);
    const char **at = &finding->notes.items[teller->notes++];
    text = finding->notes.items[finding->notes.count - 1];
    memmove(at + 1, at, (finding->notes.count - teller->notes) * sizeof *at);
    *at = text;
}

static void add_origin(struct teller *teller, const struct mg_rank *rank,
                       const struct mg_step *step, const char *verb, size_t position,
                       bool is_in_note)
{
    struct mg_arena *arena = &teller->findings->arena;
    struct mg_finding *finding = teller->finding;

    if (!step->site)
        return;
    if (finding->sites.count < MG_FINDING_MOST_SITES)
        (void)MG_PUSH(arena, finding->sites);
    position = position < finding->sites.count ? position : finding->sites.count - 1;
    struct mg_site *at = &finding->sites.items[position];
    memmove(at + 1, at, (finding->sites.count - 1 - position) * sizeof *at);
    *at =
        (struct mg_site){ .ranks = mg_rankset_of(arena, rank->world_rank),
                          .role = MG_SITE_ORIGIN,
                          .call = step->call,
                          .location = step->site,
                          .state = mg_arena_printf(arena, "%s %s", verb, mg_call_name(step->call)),
                          .is_in_note = is_in_note };
}

/* Former culprits become victims. */
static void set_culprits(struct teller *teller, struct mg_rankset culprits)
{
    struct mg_arena *arena = &teller->findings->arena;
    struct mg_finding *finding = teller->finding;
    struct mg_rankset all = { 0 };

    mg_rankset_add_all(arena, &all, &finding->victims);
    mg_rankset_add_all(arena, &all, &finding->culprits);
    finding->culprits = culprits;
    finding->victims = (struct mg_rankset){ 0 };
    MG_EACH (span, all.spans)
        for (int64_t at = span->first; at <= span->last; at++)
            if (!mg_rankset_has(&culprits, (int32_t)at))
                mg_rankset_add(arena, &finding->victims, (int32_t)at);
}

static void add_culprit(struct teller *teller, const struct mg_rank *rank)
{
    struct mg_rankset culprits = mg_rankset_of(&teller->findings->arena, rank->world_rank);

    mg_rankset_add_all(&teller->findings->arena, &culprits, &teller->finding->culprits);
    set_culprits(teller, culprits);
}

static void add_departure_site(struct teller *teller, const struct mg_departure *departure,
                               size_t position, bool is_in_note)
{
    static const char *const verbs[] = { "skipped", "made an extra", "misaddressed" };

    add_origin(teller, departure->past->rank, mg_sentence_subject(departure),
               verbs[departure->kind], position, is_in_note);
}

/* Tells of the first two steps that met by mistake. */
static void note_shift(struct teller *teller, const struct mg_departure *departure)
{
    struct mg_analysis *analysis = &teller->analysis;
    const struct mg_stream_end *ends = departure->stream->ends;
    const struct mg_step *steps[2];
    const char *names[2];

    for (int side = 0; side < 2; side++)
        steps[side] = &ends[side].past->steps[mg_stream_index(&ends[side], departure->number)];
    if (departure->kind == MG_DEPARTURE_MISADDRESSED || departure->stream->is_loose ||
        !steps[0]->kind || !steps[1]->kind)
        return;
    if (steps[0]->site == steps[1]->site && steps[0]->call == steps[1]->call) {
        add_note(teller, "from there on, calls of different rounds were matched with each other");
        return;
    }
    for (int side = 0; side < 2; side++)
        names[side] = mg_words(
            analysis, "rank %" PRId32 "'s %s", ends[side].past->rank->world_rank,
            mg_sentence_step_apart(analysis, ends[side].past, steps[side], steps[!side], true));
    add_note(teller,
             mg_words(analysis, "from there on, calls were matched out of step: first %s with %s",
                      names[departure->side], names[!departure->side]));
}

/* The rank depends on others to go on, or has finished. One that works between its polls may just
   as well be stuck in that work. */
static bool is_held(const struct teller *teller, const struct mg_rank *rank, int weight)
{
    MG_EACH (thread, rank->threads)
        if (thread->activity == MG_ACTIVITY_POLLING ||
            (mg_analysis_blocks_on_call(thread) && thread->call.kind != MG_OP_OTHER) ||
            (thread->missed.count && weight >= MG_WEIGHT_SURE))
            return rank->life != MG_LIFE_STOPPED;
    return mg_analysis_has_finished(rank) || teller->finding->kind == MG_FINDING_MISMATCH;
}

static bool is_hung(const struct mg_finding *finding)
{
    return mg_finding_is(finding, MG_KIND_HANG | MG_KIND_MAY_DEADLOCK);
}

/* Which ranks of the scene are where they are because of the departure. A rank that waits may have
   missed a step. One that has failed, or is stuck in its own code, must have got the wrong data. */
static void find_effects(const struct teller *teller, const struct mg_departure *cause,
                         bool effects[MG_SCENE_MOST_RANKS])
{
    const struct mg_scene *scene = &teller->scene;
    uint32_t reach[MG_SCENE_MOST_RANKS];
    bool is_garbled = cause->mended >= MG_MISFIT_IMPOSSIBLE ||
                      (cause->mended > 0 && cause->weight >= MG_WEIGHT_SURE);
    bool waits[MG_SCENE_MOST_RANKS] = { 0 };

    mg_departure_reach(scene, &teller->streams, cause, reach);
    for (size_t i = 0; i < scene->count; i++) {
        waits[i] = is_hung(teller->finding) && is_held(teller, scene->pasts[i].rank, cause->weight);
        effects[i] = &scene->pasts[i] == cause->past
                         ? waits[i] || is_garbled
                         : reach[i] != UINT32_MAX && (waits[i] || is_garbled);
    }
    size_t far = (size_t)(cause->stream->ends[!cause->side].past - scene->pasts);
    effects[far] |= waits[far];
    for (size_t round = 0; round < scene->count; round++) {
        MG_EACH (stream, teller->streams.all) {
            size_t a = (size_t)(stream->ends[0].past - scene->pasts);
            size_t b = (size_t)(stream->ends[1].past - scene->pasts);
            if ((stream->starved.kind || stream->ends[0].total != stream->ends[1].total) &&
                waits[a] && waits[b] && (effects[a] || effects[b]))
                effects[a] = effects[b] = true;
        }
    }
}

/* The culprits that the departure leaves, itself included; none if it explains none of them. Those
   outside the scene are taken to be like those in it. */
static struct mg_rankset narrow(const struct teller *teller, const struct mg_departure *cause)
{
    const struct mg_rankset *before = &teller->finding->culprits;
    struct mg_arena *arena = &teller->findings->arena;
    struct mg_rankset left = { 0 };
    bool effects[MG_SCENE_MOST_RANKS] = { 0 };
    bool explains = !before->spans.count && cause->weight >= MG_WEIGHT_SURE;

    find_effects(teller, cause, effects);
    for (size_t i = 0; i < teller->scene.count; i++) {
        int32_t world_rank = teller->scene.pasts[i].rank->world_rank;
        if (mg_rankset_has(before, world_rank) && !effects[i])
            mg_rankset_add(arena, &left, world_rank);
        explains |= mg_rankset_has(before, world_rank) && effects[i];
    }
    if (!explains)
        return (struct mg_rankset){ 0 };
    if (left.spans.count)
        MG_EACH (span, before->spans)
            for (int64_t at = span->first; at <= span->last; at++)
                if (!mg_scene_past(&teller->scene, (int32_t)at))
                    mg_rankset_add(arena, &left, (int32_t)at);
    mg_rankset_add(arena, &left, cause->past->rank->world_rank);
    return left;
}

static void drop_notes(struct mg_finding *finding, const char *start)
{
    size_t kept = 0;

    MG_EACH (note, finding->notes)
        if (strncmp(*note, start, strlen(start)) != 0)
            finding->notes.items[kept++] = *note;
    finding->notes.count = kept;
}

/* Takes back what the finding said about naming both sides, or the wrong one. */
static void drop_doubts(struct mg_finding *finding)
{
    finding->provisional = false;
    drop_notes(finding, MG_PHRASE_OPEN_VOTE);
    drop_notes(finding, MG_PHRASE_NO_MAJORITY);
    drop_notes(finding, MG_PHRASE_BOTH_ENDS);
    drop_notes(finding, MG_PHRASE_NOBODY);
}

/* The site at which the culprits' call paths first differed from the others', long ago; or null. */
static const struct mg_site *find_trace(const struct mg_finding *finding)
{
    MG_EACH (site, finding->sites)
        if (site->role == MG_SITE_SHIFT && mg_rankset_equals(&site->ranks, &finding->culprits))
            return site;
    return NULL;
}

/* A departure is one step. Where a helper has added several, the paths' counts know better. */
static bool is_overruled(const struct teller *teller, const struct mg_departure *cause)
{
    const struct mg_site *trace = find_trace(teller->finding);

    return trace && cause->stream->is_collective && cause->kind != MG_DEPARTURE_MISADDRESSED &&
           !mg_path_reads_as(&teller->analysis.job->locations, trace->location,
                             mg_sentence_subject(cause)->site);
}

/* Takes back the leads that the departure makes needless. The row of a trace stays if `sentence`
   lacks the line at which the paths parted. */
static void drop_leads(struct teller *teller, const struct mg_departure *cause,
                       const char *sentence)
{
    const struct mg_locations *locations = &teller->analysis.job->locations;
    struct mg_path path;

    drop_notes(teller->finding, MG_PHRASE_LAST_CALL);
    MG_EACH (site, teller->finding->sites) {
        if (site->role < MG_SITE_PARTING ||
            !mg_path_reads_as(locations, site->location, mg_sentence_subject(cause)->site))
            continue;
        drop_notes(teller->finding, MG_PHRASE_EARLIER);
        mg_path_read(locations, site->location, &path);
        if (site->frame && site->frame <= path.count)
            site->is_in_note =
                strstr(sentence, mg_path_level_phrase(&teller->analysis.arena,
                                                      &path.frames[site->frame - 1]));
    }
}

static bool tell_cause(struct teller *teller, const struct mg_departure *cause)
{
    struct mg_analysis *analysis = &teller->analysis;
    struct mg_finding *finding = teller->finding;
    struct mg_rankset culprits = narrow(teller, cause);

    if (!culprits.spans.count)
        return false;
    bool is_news = !mg_rankset_equals(&culprits, &finding->culprits);
    if (!is_news && is_overruled(teller, cause))
        return true;
    const char *sentence = mg_sentence_departure(analysis, cause, is_news);

    drop_leads(teller, cause, sentence);
    if (is_news || mg_rankset_count(&culprits) == 1)
        drop_doubts(finding);
    if (!is_news) {
        add_note(teller, sentence);
        if (cause->kind == MG_DEPARTURE_SKIPPED || cause->index + 1 < cause->past->count)
            add_departure_site(teller, cause, 1, true);
        return true;
    }
    add_note(teller, mg_words(analysis, "as a result, %s", finding->summary));
    finding->summary = mg_arena_printf(&teller->findings->arena, "%s", sentence);
    set_culprits(teller, culprits);
    add_departure_site(teller, cause, teller->sites++, false);
    if (!teller->truncation.sender)
        note_shift(teller, cause);
    add_note(teller, "the culprit is inferred from the ranks' earlier calls, which is not a proof");
    return true;
}

/* Departures that are too weak or too close to decide clear nobody. They name the other end of a
   wildcard, or give the reader a lead. */
static void tell_leads(struct teller *teller, const struct mg_departures *found)
{
    enum { MOST_TOLD = 2 };
    const char *text = NULL;
    size_t count = 0;

    if (find_trace(teller->finding))
        return;
    MG_EACH (lead, found->all) {
        if ((lead->weight < (lead->stream->starved.peer == MG_PEER_ANY ? MG_WEIGHT_ENOUGH / 2
                                                                       : MG_WEIGHT_ENOUGH)) ||
            !narrow(teller, lead).spans.count)
            continue;
        add_culprit(teller, lead->past->rank);
        const char *name = mg_sentence_departure(&teller->analysis, lead, true);
        if (++count <= MOST_TOLD)
            text = text ? mg_words(&teller->analysis, "%s; or %s", text, name) : name;
    }
    if (text)
        mg_findings_add_note(teller->findings, teller->finding,
                             "the earlier calls do not decide who went wrong: perhaps %s", text);
}

static void tell_other_ends(struct teller *teller)
{
    struct mg_other_ends ends =
        mg_other_ends_find(&teller->scene, &teller->streams, &teller->finding->culprits);

    if (!ends.reason)
        return;
    mg_findings_add_note(teller->findings, teller->finding, "%s may be the other end: %s",
                         mg_words_ranks(&teller->analysis, &ends.ranks), ends.reason);
    MG_EACH (span, ends.ranks.spans)
        for (int32_t at = span->first; at <= span->last; at++)
            add_culprit(teller, mg_analysis_rank(&teller->analysis, at));
}

/* The culprits are the two ends of a message that one waits for and the other has not sent. If each
   waits for the other, they may both be wrong. */
static bool are_both_ends_blamed(const struct teller *teller)
{
    const struct mg_rankset *culprits = &teller->finding->culprits;
    size_t messages = 0;

    MG_EACH (stream, teller->streams.all)
        messages += stream->starved.kind && stream->ends[0].past != stream->ends[1].past &&
                    mg_rankset_has(culprits, stream->ends[0].past->rank->world_rank) &&
                    mg_rankset_has(culprits, stream->ends[1].past->rank->world_rank);
    return messages == 1 && mg_rankset_count(culprits) == 2 &&
           mg_finding_is(teller->finding, MG_KIND_HANG);
}

static void tell_outlier(struct teller *teller)
{
    set_culprits(teller, teller->finding->outlier);
    add_note(teller,
             mg_words(&teller->analysis,
                      "%s is named alone: it is at odds with several ranks that run the same code",
                      mg_words_ranks(&teller->analysis, &teller->finding->outlier)));
}

/* After a shift that is older than the trails, the rank that is ahead leaves its loop while the
   others have calls to make. That looks as if it had skipped the last of them. */
static void drop_ends_of_loops(const struct mg_finding *finding, struct mg_departures *found)
{
    bool is_shifted = false;
    size_t kept = 0;

    MG_EACH (site, finding->sites)
        is_shifted |= site->role == MG_SITE_SHIFT;
    MG_EACH (departure, found->all)
        if (!is_shifted || !departure->stream->is_collective || departure->habit.resumes)
            found->all.items[kept++] = *departure;
    found->all.count = kept;
}

/* Returns whether one departure is the cause. */
static bool tell_departures(struct teller *teller)
{
    const struct mg_finding *finding = teller->finding;

    mg_scene_build(&teller->scene, &teller->analysis,
                   finding->culprits.spans.count ? &finding->culprits : &finding->victims);
    if (teller->scene.count < 2)
        return false;
    mg_streams_build(&teller->streams, &teller->scene);
    struct mg_departures found =
        mg_departures_find(&teller->scene, &teller->streams, is_hung(finding));
    drop_ends_of_loops(finding, &found);
    if (found.all.count == 1 && found.all.items[0].weight >= MG_WEIGHT_ENOUGH &&
        tell_cause(teller, found.all.items))
        return true;
    size_t notes = finding->notes.count;
    if (is_hung(finding))
        tell_other_ends(teller);
    tell_leads(teller, &found);
    if (finding->notes.count != notes)
        return false;
    if (finding->outlier.spans.count)
        tell_outlier(teller);
    else if (are_both_ends_blamed(teller))
        mg_findings_add_note(teller->findings, teller->finding, MG_PHRASE_BOTH_ENDS);
    return false;
}

static void tell_truncation(struct teller *teller, const struct mg_rank *failed, bool is_decided)
{
    const struct mg_truncation *found = &teller->truncation;
    struct mg_analysis *analysis = &teller->analysis;
    struct mg_step receive = mg_step_of(found->receive);

    teller->notes = is_decided && teller->sites;
    add_note(teller,
             mg_words(analysis,
                      "rank %" PRId32 " sent %s with %s, but rank %" PRId32 "'s %s has room for %s",
                      found->sender->world_rank,
                      mg_units_bytes(&analysis->arena, found->send.bytes),
                      mg_sentence_step(analysis, &found->send), failed->world_rank,
                      mg_sentence_step(analysis, &receive),
                      mg_units_bytes(&analysis->arena, found->receive->bytes)));
    add_origin(teller, found->sender, &found->send, "sent with", teller->sites + 1, false);
    if (is_decided || found->sender == failed)
        return;
    add_culprit(teller, found->sender);
    add_note(teller, MG_PHRASE_BOTH_ENDS);
}

/* A request for more than all that the rank has may have its size from the wrong message. */
static bool was_refused_outsized_block(const struct mg_rank *rank)
{
    for (size_t i = 0; rank && rank->memory && i < MG_MEMORY_REFUSALS; i++) {
        const struct mg_refusal *refusal = &rank->memory->refusals[i];
        if (refusal->number && mg_memory_refused_bytes(refusal) > refusal->stock.virtual_bytes)
            return true;
    }
    return false;
}

static bool may_follow_from_departure(const struct mg_finding *finding,
                                      const struct mg_rank *failed)
{
    if (finding->kind == MG_FINDING_OUT_OF_MEMORY)
        return was_refused_outsized_block(failed);
    return is_hung(finding) || finding->kind == MG_FINDING_EARLY_EXIT ||
           mg_finding_is(finding, MG_KIND_AFTER_MISUSE);
}

void mg_history_blame(const struct mg_job *job, const struct mg_rank *failed,
                      struct mg_findings *findings)
{
    struct mg_finding *finding = findings->all.items;

    if (!findings->all.count || finding->check || !may_follow_from_departure(finding, failed))
        return;
    struct teller teller = { { .job = job, .as_last_seen = true }, findings, .finding = finding };

    /* An MPI library may write past the end of the buffer before it notices the length. */
    if (failed && !is_hung(finding) &&
        (finding->kind == MG_FINDING_CRASH ||
         (failed->death && (failed->death->flags & MG_DEATH_TRUNCATED))))
        teller.truncation = mg_truncation_find(&teller.analysis, failed);
    bool is_decided = tell_departures(&teller);
    if (failed && teller.truncation.sender)
        tell_truncation(&teller, failed, is_decided);
    mg_arena_free(&teller.analysis.arena);
}
