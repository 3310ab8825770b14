/* Tells a rank that was killed from a job that was ended. Monitor or offline.

   When one rank dies the launcher kills the rest, so in both cases all ranks end up dead. A rank is
   named only if others are known to have been alive and well when it died. */
#include "calls/calls.h"
#include "findings/phrases.h"
#include "postmortem/ending.h"
#include "postmortem/memory.h"

#include <signal.h>
#include <string.h>

enum {
    AT_ONCE_MS = 50,        /* one loop of kills on a busy host */
    HOSTS_AT_ONCE_MS = 500, /* the same across hosts, whose clocks also differ */
};

/* The deaths on one host. */
struct deaths {
    const struct mg_ending *first;   /* or null */
    size_t first_count, later_count; /* by `wave` */
    bool signalled_first; /* another signal came first, so the SIGKILLs are the launcher's */
    bool outlived;        /* a rank there was well while the first ones died */
};

static bool is_soon_after(const struct mg_ending *ending, const struct mg_ending *first)
{
    uint64_t limit_ms = ending->rank->host == first->rank->host ? AT_ONCE_MS : HOSTS_AT_ONCE_MS;
    if (ending->at_ns && first->at_ns)
        return ending->at_ns <= first->at_ns + limit_ms * MG_NS_PER_MS;
    return ending->rank->host != first->rank->host ||
           ending->rank->process.gone_at_ms <= first->rank->process.gone_at_ms + limit_ms;
}

static bool died_before(const struct mg_ending *a, const struct mg_ending *b)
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

/* Whether the ranks clearly died in two waves. If the first wave has several ranks, and half or
   more of all, then somebody was killing all ranks and the launcher merely killed the last ones
   sooner. */
static bool has_clear_waves(const struct deaths *deaths)
{
    return deaths->later_count > 0 &&
           (deaths->first_count < 2 || deaths->first_count < deaths->later_count);
}

static bool is_in_first_wave(const struct mg_job *job, const struct mg_ending *ending,
                             const struct deaths *deaths)
{
    if (!mg_ending_is_from_outside(ending))
        return false;
    if (has_clear_waves(deaths) && launcher_kills_at_once(job))
        return ending->death->wave == MG_WAVE_FIRST;

    /* On a busy host, a rank that was killed together with the first may wait long for a CPU to die
       on. */
    const struct mg_ending *first = deaths->first;
    bool killed_together = !first->recorded && first->death->wave == MG_WAVE_FIRST &&
                           ending->death->wave == MG_WAVE_FIRST;
    return killed_together || is_soon_after(ending, first);
}

static struct deaths *count_deaths_by_host(const struct mg_postmortem *postmortem)
{
    const struct mg_job *job = postmortem->job;
    struct deaths *hosts = MG_NEW(postmortem->arena, struct deaths, job->hosts.count);
    MG_EACH (ending, postmortem->endings) {
        struct deaths *deaths = &hosts[ending->rank->host];
        deaths->first_count += ending->death->wave == MG_WAVE_FIRST;
        deaths->later_count += ending->death->wave == MG_WAVE_LATER;
        if (mg_ending_is_from_outside(ending) &&
            (!deaths->first || died_before(ending, deaths->first)))
            deaths->first = ending;
    }
    MG_EACH (ending, postmortem->endings) {
        struct deaths *deaths = &hosts[ending->rank->host];
        if (!deaths->first || ending->kind == MG_ENDING_FINISHED)
            continue;
        if (is_in_first_wave(job, ending, deaths))
            deaths->signalled_first |= ending->kind == MG_ENDING_SIGNALLED;
        else
            deaths->outlived = true;
    }
    return hosts;
}

static bool is_outlived_elsewhere(const struct mg_postmortem *postmortem,
                                  const struct mg_ending *first)
{
    MG_EACH (ending, postmortem->endings) {
        if (ending->rank->host == first->rank->host || ending->kind == MG_ENDING_FINISHED)
            continue;
        bool asked_to_end = first->signal == SIGKILL && ending->kind == MG_ENDING_SIGNALLED;
        if (!mg_ending_is_from_outside(ending) || asked_to_end || !is_soon_after(ending, first))
            return true;
    }
    return false;
}

/* The host whose deaths caused the others, or null if no host's deaths stand out. */
static const struct deaths *find_origin(const struct mg_postmortem *postmortem,
                                        const struct deaths *hosts,
                                        const struct mg_ending *earliest)
{
    const struct deaths *found = NULL;
    for (size_t i = 0; i < postmortem->job->hosts.count; i++) {
        const struct deaths *deaths = &hosts[i];
        if (!deaths->first || !deaths->outlived || !is_soon_after(deaths->first, earliest))
            continue;
        if (!found || (found->signalled_first && !deaths->signalled_first) ||
            (found->signalled_first == deaths->signalled_first &&
             died_before(deaths->first, found->first)))
            found = deaths;
    }
    const struct deaths *own = &hosts[earliest->rank->host];
    if ((!found || (found->signalled_first && !own->signalled_first)) &&
        is_outlived_elsewhere(postmortem, earliest))
        return own;
    return found;
}

/* The out-of-memory killer picks the largest process. Null if it has killed none. */
static const struct mg_ending *find_oom_victim(const struct mg_postmortem *postmortem)
{
    const struct mg_ending *found = NULL;
    MG_EACH (ending, postmortem->endings)
        if (ending->kind == MG_ENDING_KILLED &&
            postmortem->job->hosts.items[ending->rank->host].oom_kills &&
            (!found ||
             mg_rank_peak_resident_bytes(ending->rank) > mg_rank_peak_resident_bytes(found->rank)))
            found = ending;
    return found;
}

static struct mg_finding *add_killed(const struct mg_postmortem *postmortem,
                                     const struct mg_ending *ending, struct mg_rankset culprits)
{
    struct mg_findings *findings = postmortem->findings;
    const char *who = mg_rankset_phrase(postmortem->arena, &culprits);
    const char *was = mg_phrase_agree(&culprits, "was", "were");
    struct mg_finding *finding =
        ending->signal
            ? mg_findings_add(findings, MG_FINDING_KILLED,
                              "%s %s killed by SIGKILL while the others lived", who, was)
            : mg_findings_add(findings, MG_FINDING_KILLED,
                              "%s died without a word while the others lived, probably of "
                              "SIGKILL",
                              who);
    finding->culprits = culprits;
    mg_last_seen_add_culprits(postmortem, finding);
    mg_postmortem_explain_memory(postmortem->job, ending->rank, findings, finding);
    if (finding->kind == MG_FINDING_KILLED)
        mg_findings_add_note(findings, finding,
                             "the sender is unknown: usually the kernel when memory runs out (see "
                             "dmesg on %s), a scheduler, or a person",
                             postmortem->job->hosts.items[ending->rank->host].name);
    return finding;
}

static int ending_signal(const struct mg_postmortem *postmortem, const struct mg_ending *earliest)
{
    const struct mg_ending *signalled = NULL;
    MG_EACH (ending, postmortem->endings)
        if (ending->kind == MG_ENDING_SIGNALLED && (!signalled || died_before(ending, signalled)))
            signalled = ending;
    if (signalled)
        return signalled->signal;
    MG_EACH (host, postmortem->job->hosts)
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
static struct mg_finding *add_terminated(const struct mg_postmortem *postmortem, int signal_number,
                                         const struct mg_rankset *first_ranks)
{
    struct mg_arena *arena = postmortem->arena;
    const char *how = signal_number ? mg_arena_printf(arena, " by %s",
                                                      mg_ending_signal_name(arena, signal_number))
                                    : "";
    struct mg_finding *finding = mg_findings_add(postmortem->findings, MG_FINDING_TERMINATED,
                                                 "the job was ended from outside%s", how);
    if (are_all_starting(postmortem->job) && signal_number != SIGINT)
        mg_findings_add_note(postmortem->findings, finding,
                             "no rank had got past MPI_Init: the launcher also does this when MPI "
                             "cannot start or a rank exits before it, so look for a message above");
    mg_findings_add_note(postmortem->findings, finding, "%s", usual_sender(signal_number));
    if (first_ranks->spans.count)
        mg_findings_add_note(postmortem->findings, finding, "%s went first, while the others lived",
                             mg_rankset_phrase(arena, first_ranks));
    return finding;
}

static struct mg_finding *judge(const struct mg_postmortem *postmortem)
{
    const struct mg_job *job = postmortem->job;
    const struct deaths *hosts = count_deaths_by_host(postmortem);
    const struct mg_ending *earliest = NULL, *example = NULL;
    for (size_t i = 0; i < job->hosts.count; i++)
        if (hosts[i].first && (!earliest || died_before(hosts[i].first, earliest)))
            earliest = hosts[i].first;
    const struct deaths *origin = earliest ? find_origin(postmortem, hosts, earliest) : NULL;

    struct mg_rankset first_ranks = { 0 };
    MG_EACH (ending, postmortem->endings) {
        if (!origin || &hosts[ending->rank->host] != origin ||
            !is_in_first_wave(job, ending, origin) ||
            (origin->signalled_first && ending->kind != MG_ENDING_SIGNALLED))
            continue;
        mg_rankset_add(postmortem->arena, &first_ranks, ending->rank->world_rank);
        example = example ? example : ending;
    }
    if (example && example->kind == MG_ENDING_KILLED)
        return add_killed(postmortem, example, first_ranks);
    if (example && !mg_ending_is_request_to_end(example->signal)) {
        struct mg_ending crash = *example;
        crash.kind = MG_ENDING_CRASH;
        return mg_failure_add(postmortem, &crash, &first_ranks);
    }

    int signal_number = ending_signal(postmortem, earliest);
    const struct mg_ending *victim = find_oom_victim(postmortem);
    if (victim && (signal_number == SIGKILL || signal_number == 0))
        return add_killed(postmortem, victim,
                          mg_rankset_of(postmortem->arena, victim->rank->world_rank));
    return add_terminated(postmortem, signal_number, &first_ranks);
}

struct mg_finding *mg_outside_add(const struct mg_postmortem *postmortem)
{
    struct mg_finding *finding = judge(postmortem);
    mg_last_seen_add_others(postmortem, finding, &finding->culprits);
    return finding;
}

void mg_outside_add_launcher_died(const struct mg_postmortem *postmortem,
                                  const struct mg_ending *first)
{
    const struct mg_job *job = postmortem->job;
    bool starting = are_all_starting(job);
    struct mg_finding *finding =
        mg_findings_add(postmortem->findings, MG_FINDING_TERMINATED, "the launcher died on %s %s",
                        job->hosts.items[first->rank->host].name,
                        starting ? "before any rank had got past MPI_Init" : "while the job ran");
    const char *end =
        first->kind == MG_ENDING_CRASH ? "met a broken pipe"
        : first->kind == MG_ENDING_EXIT || !first->death->call
            ? "exited"
            : mg_arena_printf(postmortem->arena, "failed in %s", mg_call_name(first->death->call));

    mg_findings_add_note(postmortem->findings, finding,
                         "it crashed or was killed%s: look for its own message above",
                         starting ? ", perhaps over an error in MPI's start" : "");
    mg_findings_add_note(postmortem->findings, finding,
                         "no rank is blamed: only afterwards rank %d %s", first->rank->world_rank,
                         end);
    mg_last_seen_add_others(postmortem, finding, &finding->culprits);
}

void mg_outside_add_launcher_left(const struct mg_postmortem *postmortem)
{
    struct mg_finding *finding = mg_findings_add(postmortem->findings, MG_FINDING_TERMINATED,
                                                 "the job was ended from outside");
    mg_findings_add_note(postmortem->findings, finding,
                         "the launcher left before its ranks, as it does at a second signal: "
                         "timeout(1) sends two, and so does Ctrl-C pressed twice");
    mg_findings_add_note(postmortem->findings, finding,
                         "if nobody ended the job, look for the launcher's own message above");
    mg_last_seen_add_others(postmortem, finding, &finding->culprits);
}

void mg_outside_add_launcher_vanished(const struct mg_postmortem *postmortem)
{
    struct mg_finding *finding = mg_findings_add(postmortem->findings, MG_FINDING_TERMINATED,
                                                 "the launcher ended before its ranks");
    mg_findings_add_note(postmortem->findings, finding,
                         "it crashed, was killed, or left at a second signal, as from timeout(1); "
                         "preload mpiguard into mpirun too, and the report says which");
    mg_last_seen_add_others(postmortem, finding, &finding->culprits);
}
