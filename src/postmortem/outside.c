/* Tells a rank that was killed from a job that was ended. Monitor or offline.

   A launcher answers one rank's death by killing the rest, so both end with everybody dead. A rank
   is named only if others are known to have been well while it died. */
#include "calls/calls.h"
#include "postmortem/fate.h"
#include "postmortem/memory.h"

#include <signal.h>
#include <string.h>

enum {
    AT_ONCE_MS = 50,        /* one loop of kills on a busy host */
    HOSTS_AT_ONCE_MS = 500, /* the same across hosts, whose clocks also differ */
};

/* The deaths on one host. */
struct toll {
    const struct mg_fate *first;     /* or null */
    size_t first_count, later_count; /* by `wave` */
    bool signalled_first; /* a lesser signal came first, so its SIGKILLs are the launcher's */
    bool outlived;        /* a rank there was well while the first ones died */
};

static bool is_soon_after(const struct mg_fate *fate, const struct mg_fate *first)
{
    uint64_t limit_ms = fate->rank->host == first->rank->host ? AT_ONCE_MS : HOSTS_AT_ONCE_MS;
    if (fate->at_ns && first->at_ns)
        return fate->at_ns <= first->at_ns + limit_ms * MG_NS_PER_MS;
    return fate->rank->host != first->rank->host ||
           fate->rank->process.gone_at_ms <= first->rank->process.gone_at_ms + limit_ms;
}

static bool died_before(const struct mg_fate *a, const struct mg_fate *b)
{
    if (a->at_ns && b->at_ns)
        return a->at_ns < b->at_ns;
    return a->rank->host == b->rank->host && !a->recorded && !b->recorded &&
           a->rank->process.gone_at_ms < b->rank->process.gone_at_ms;
}

/* Hydra kills within a millisecond. Open MPI's launcher takes its time, and begins with SIGTERM. */
static bool launcher_kills_at_once(const struct mg_job *job)
{
    return !job->mpi_library || !strstr(job->mpi_library, "Open MPI");
}

/* A first wave of several ranks, and of half or more, is a loop of kills that the launcher has
   overtaken. */
static bool has_clear_waves(const struct toll *toll)
{
    return toll->later_count > 0 &&
           (toll->first_count < 2 || toll->first_count < toll->later_count);
}

static bool is_in_first_wave(const struct mg_job *job, const struct mg_fate *fate,
                             const struct toll *toll)
{
    if (!mg_fate_is_from_outside(fate))
        return false;
    if (has_clear_waves(toll) && launcher_kills_at_once(job))
        return fate->death->wave == MG_WAVE_FIRST;

    /* On a busy host a rank that was doomed with the first may wait long for its turn to die. */
    const struct mg_fate *first = toll->first;
    bool doomed_together = !first->recorded && first->death->wave == MG_WAVE_FIRST &&
                           fate->death->wave == MG_WAVE_FIRST;
    return doomed_together || is_soon_after(fate, first);
}

static struct toll *count_tolls(const struct mg_inquest *inquest)
{
    const struct mg_job *job = inquest->job;
    struct toll *tolls = MG_NEW(inquest->arena, struct toll, job->hosts.count);
    MG_EACH (fate, inquest->fates) {
        struct toll *toll = &tolls[fate->rank->host];
        toll->first_count += fate->death->wave == MG_WAVE_FIRST;
        toll->later_count += fate->death->wave == MG_WAVE_LATER;
        if (mg_fate_is_from_outside(fate) && (!toll->first || died_before(fate, toll->first)))
            toll->first = fate;
    }
    MG_EACH (fate, inquest->fates) {
        struct toll *toll = &tolls[fate->rank->host];
        if (!toll->first || fate->kind == MG_FATE_FINISHED)
            continue;
        if (is_in_first_wave(job, fate, toll))
            toll->signalled_first |= fate->kind == MG_FATE_SIGNALLED;
        else
            toll->outlived = true;
    }
    return tolls;
}

static bool is_outlived_elsewhere(const struct mg_inquest *inquest, const struct mg_fate *first)
{
    MG_EACH (fate, inquest->fates) {
        if (fate->rank->host == first->rank->host || fate->kind == MG_FATE_FINISHED)
            continue;
        bool asked_to_end = first->signal == SIGKILL && fate->kind == MG_FATE_SIGNALLED;
        if (!mg_fate_is_from_outside(fate) || asked_to_end || !is_soon_after(fate, first))
            return true;
    }
    return false;
}

/* The host whose first deaths began it all, or null if nothing sets any apart. */
static const struct toll *find_origin(const struct mg_inquest *inquest, const struct toll *tolls,
                                      const struct mg_fate *earliest)
{
    const struct toll *found = NULL;
    for (size_t i = 0; i < inquest->job->hosts.count; i++) {
        const struct toll *toll = &tolls[i];
        if (!toll->first || !toll->outlived || !is_soon_after(toll->first, earliest))
            continue;
        if (!found || (found->signalled_first && !toll->signalled_first) ||
            (found->signalled_first == toll->signalled_first &&
             died_before(toll->first, found->first)))
            found = toll;
    }
    const struct toll *own = &tolls[earliest->rank->host];
    if ((!found || (found->signalled_first && !own->signalled_first)) &&
        is_outlived_elsewhere(inquest, earliest))
        return own;
    return found;
}

static uint64_t resident_bytes(const struct mg_rank *rank)
{
    uint64_t most = 0;
    MG_EACH (sample, rank->process.samples)
        most = sample->resident_bytes > most ? sample->resident_bytes : most;
    return most;
}

/* The kernel takes the largest. Null if it has killed nobody. */
static const struct mg_fate *find_oom_victim(const struct mg_inquest *inquest)
{
    const struct mg_fate *found = NULL;
    MG_EACH (fate, inquest->fates)
        if (fate->kind == MG_FATE_KILLED && inquest->job->hosts.items[fate->rank->host].oom_kills &&
            (!found || resident_bytes(fate->rank) > resident_bytes(found->rank)))
            found = fate;
    return found;
}

static struct mg_finding *add_killed(const struct mg_inquest *inquest, const struct mg_fate *fate,
                                     struct mg_rankset culprits)
{
    struct mg_findings *findings = inquest->findings;
    const char *who = mg_rankset_phrase(inquest->arena, &culprits);
    const char *was = mg_rankset_count(&culprits) > 1 ? "were" : "was";
    struct mg_finding *finding =
        fate->signal ? mg_findings_add(findings, MG_FINDING_KILLED,
                                       "%s %s killed by SIGKILL while the others lived", who, was)
                     : mg_findings_add(findings, MG_FINDING_KILLED,
                                       "%s died without a word while the others lived, probably of "
                                       "SIGKILL",
                                       who);
    finding->culprits = culprits;
    mg_whereabouts_add_last_seen(inquest, finding);
    mg_postmortem_explain_memory(inquest->job, fate->rank, findings, finding);
    if (finding->kind == MG_FINDING_KILLED)
        mg_findings_add_note(findings, finding,
                             "the sender is unknown: usually the kernel when memory runs out (see "
                             "dmesg on %s), a scheduler, or a person",
                             inquest->job->hosts.items[fate->rank->host].name);
    return finding;
}

static int ending_signal(const struct mg_inquest *inquest, const struct mg_fate *earliest)
{
    const struct mg_fate *signalled = NULL;
    MG_EACH (fate, inquest->fates)
        if (fate->kind == MG_FATE_SIGNALLED && (!signalled || died_before(fate, signalled)))
            signalled = fate;
    if (signalled)
        return signalled->signal;
    MG_EACH (host, inquest->job->hosts)
        if (host->ending_signal)
            return host->ending_signal;
    return earliest ? earliest->signal : 0;
}

static const char *usual_sender(int signal_number)
{
    switch (signal_number) {
    case SIGINT:
        return "that is what Ctrl-C sends";
    case SIGHUP:
        return "that is what a closed terminal or a lost connection sends";
    case SIGTERM:
        return "launchers and schedulers send that on Ctrl-C, a cancellation or a time limit";
    case SIGKILL:
    case 0:
        return "all ranks died at once, as at a launcher's or a scheduler's time limit";
    default:
        return "the program has no handler for that signal, which a scheduler may send as a "
               "warning";
    }
}

static bool are_all_starting(const struct mg_job *job)
{
    MG_EACH (rank, job->ranks)
        if (rank->phase > MG_PHASE_IN_INIT)
            return false;
    return true;
}

/* `first_ranks` is empty unless the others outlived them. */
static struct mg_finding *add_terminated(const struct mg_inquest *inquest, int signal_number,
                                         const struct mg_rankset *first_ranks)
{
    struct mg_arena *arena = inquest->arena;
    const char *how =
        signal_number ? mg_arena_printf(arena, " by %s", mg_fate_signal_name(arena, signal_number))
                      : "";
    struct mg_finding *finding = mg_findings_add(inquest->findings, MG_FINDING_TERMINATED,
                                                 "the job was ended from outside%s", how);
    if (are_all_starting(inquest->job) && signal_number != SIGINT)
        mg_findings_add_note(inquest->findings, finding,
                             "no rank had got past MPI_Init: the launcher also does this when MPI "
                             "cannot start or a rank exits before it, so look for a message above");
    mg_findings_add_note(inquest->findings, finding, "%s", usual_sender(signal_number));
    if (first_ranks->spans.count)
        mg_findings_add_note(inquest->findings, finding, "%s went first, while the others lived",
                             mg_rankset_phrase(arena, first_ranks));
    return finding;
}

static struct mg_finding *judge(const struct mg_inquest *inquest)
{
    const struct mg_job *job = inquest->job;
    const struct toll *tolls = count_tolls(inquest);
    const struct mg_fate *earliest = NULL, *example = NULL;
    for (size_t i = 0; i < job->hosts.count; i++)
        if (tolls[i].first && (!earliest || died_before(tolls[i].first, earliest)))
            earliest = tolls[i].first;
    const struct toll *origin = earliest ? find_origin(inquest, tolls, earliest) : NULL;

    struct mg_rankset first_ranks = { 0 };
    MG_EACH (fate, inquest->fates) {
        if (!origin || &tolls[fate->rank->host] != origin || !is_in_first_wave(job, fate, origin) ||
            (origin->signalled_first && fate->kind != MG_FATE_SIGNALLED))
            continue;
        mg_rankset_add(inquest->arena, &first_ranks, fate->rank->world_rank);
        example = example ? example : fate;
    }
    if (example && example->kind == MG_FATE_KILLED)
        return add_killed(inquest, example, first_ranks);
    if (example && !mg_fate_is_request_to_end(example->signal)) {
        struct mg_fate crash = *example;
        crash.kind = MG_FATE_CRASH;
        return mg_failure_add(inquest, &crash, &first_ranks);
    }

    int signal_number = ending_signal(inquest, earliest);
    const struct mg_fate *victim = find_oom_victim(inquest);
    if (victim && (signal_number == SIGKILL || signal_number == 0))
        return add_killed(inquest, victim, mg_rankset_of(inquest->arena, victim->rank->world_rank));
    return add_terminated(inquest, signal_number, &first_ranks);
}

struct mg_finding *mg_outside_add(const struct mg_inquest *inquest)
{
    struct mg_finding *finding = judge(inquest);
    mg_whereabouts_add_others(inquest, finding, &finding->culprits);
    return finding;
}

void mg_outside_add_orphans(const struct mg_inquest *inquest, const struct mg_fate *first)
{
    const struct mg_job *job = inquest->job;
    bool starting = are_all_starting(job);
    struct mg_finding *finding =
        mg_findings_add(inquest->findings, MG_FINDING_TERMINATED, "the launcher died on %s %s",
                        job->hosts.items[first->rank->host].name,
                        starting ? "before any rank had got past MPI_Init" : "while the job ran");
    const char *end =
        first->kind == MG_FATE_CRASH ? "met a broken pipe"
        : first->kind == MG_FATE_EXIT || !first->death->call
            ? "exited"
            : mg_arena_printf(inquest->arena, "failed in %s", mg_call_name(first->death->call));

    mg_findings_add_note(inquest->findings, finding,
                         "it crashed or was killed%s: look for its own message above",
                         starting ? ", perhaps over an error in MPI's start" : "");
    mg_findings_add_note(inquest->findings, finding,
                         "no rank is blamed: only afterwards rank %d %s", first->rank->world_rank,
                         end);
    mg_whereabouts_add_others(inquest, finding, &finding->culprits);
}

void mg_outside_add_deserted(const struct mg_inquest *inquest)
{
    struct mg_finding *finding =
        mg_findings_add(inquest->findings, MG_FINDING_TERMINATED, "the job was ended from outside");
    mg_findings_add_note(inquest->findings, finding,
                         "the launcher left before its ranks, as it does at a second signal: "
                         "timeout(1) sends two, and so does Ctrl-C pressed twice");
    mg_findings_add_note(inquest->findings, finding,
                         "if nobody ended the job, look for the launcher's own message above");
    mg_whereabouts_add_others(inquest, finding, &finding->culprits);
}
