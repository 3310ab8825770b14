/* Words the finding for a crash, an early exit, an MPI error or MPI_Abort. Monitor or offline. */
#include "postmortem/fate.h"

#include "calls/calls.h"

#include <signal.h>
#include <string.h>

enum { MOST_ERROR_LINES = 8 };

struct wording {
    const struct mg_inquest *inquest;
    const struct mg_fate *fate;
    const struct mg_rankset *culprits;
    const char *who;          /* those of them that all of the fate's details are true of */
    struct mg_rankset others; /* the rest */
};

/* Of MPI's error text. MPICH appends a stack of errors, a line each. */
static size_t first_line_length(const char *text)
{
    const char *stack = strstr(text, ", error stack:");
    size_t length = strcspn(text, "\n");
    return stack && (size_t)(stack - text) < length ? (size_t)(stack - text) : length;
}

/* Whether the summary of one of two like failures would be true of the other. */
static bool have_same_details(const struct mg_job *job, const struct mg_fate *a,
                              const struct mg_fate *b)
{
    const struct mg_death *x = a->death, *y = b->death;

    if (a->status != b->status || x->call != y->call ||
        ((x->flags ^ y->flags) & MG_DEATH_NO_STATUS))
        return false;
    if (a->kind == MG_FATE_MPI_ABORT)
        return x->code == y->code;
    if (a->kind == MG_FATE_MPI_ERROR)
        return first_line_length(x->text) == first_line_length(y->text) &&
               strncmp(x->text, y->text, first_line_length(x->text)) == 0;
    if (a->kind != MG_FATE_CRASH || !a->recorded)
        return true;
    const char *of_a = mg_signal_cause_brief(job, x), *of_b = mg_signal_cause_brief(job, y);
    return of_a && of_b ? strcmp(of_a, of_b) == 0 : of_a == of_b;
}

static const char *others_phrase(const struct wording *wording)
{
    static const char *const differences[] = { [MG_FATE_CRASH] = "crashed too, but not alike",
                                               [MG_FATE_EXIT] = "did so with another status",
                                               [MG_FATE_MPI_ERROR] = "met another error there",
                                               [MG_FATE_MPI_ABORT] = "did so with another code" };
    struct mg_arena *arena = wording->inquest->arena;

    if (!wording->others.spans.count)
        return "";
    return mg_arena_printf(arena, "; %s %s", mg_rankset_phrase(arena, &wording->others),
                           differences[wording->fate->kind]);
}

/* " in solve at solver.c:24", or as much of it as is known. */
static const char *place_phrase(const struct wording *wording, bool with_function)
{
    const struct mg_locations *table = &wording->inquest->job->locations;
    struct mg_arena *arena = wording->inquest->arena;
    uint64_t location = wording->fate->location;
    if (!location)
        return "";
    const char *function = with_function ? mg_locations_source(table, location)->function : NULL;

    const char *place = mg_locations_phrase(arena, table, location);
    if (!function || !*function)
        return mg_arena_printf(arena, " at %s", place);

    /* A C++ parameter list can run to hundreds of characters. */
    int length = *function == '(' ? (int)strlen(function) : (int)strcspn(function, "(");
    return mg_arena_printf(arena, " in %.*s at %s", length, function, place);
}

static const char *phase_phrase(const struct mg_fate *fate)
{
    if (fate->death->flags & MG_DEATH_NOT_A_RANK)
        return "";
    if (fate->rank->phase == MG_PHASE_BEFORE_INIT)
        return ", before MPI_Init";
    return fate->rank->phase == MG_PHASE_FINALIZED ? ", after MPI_Finalize" : "";
}

/* The stack of an exit begins in the code that noticed it. */
static uint32_t first_shown_frame(const struct mg_job *job, const struct mg_fate *fate)
{
    uint32_t first = 0;
    for (; fate->kind == MG_FATE_EXIT && first < fate->death->frame_count; first++) {
        const struct mg_location *location =
            mg_locations_find(&job->locations, fate->death->frames[first]);
        if (!location || location->owner != MG_OWNER_GUARD)
            break;
    }
    return first;
}

static struct mg_finding *begin(const struct wording *wording, enum mg_finding_kind kind,
                                const char *summary, const char *state)
{
    const struct mg_inquest *inquest = wording->inquest;
    const struct mg_fate *fate = wording->fate;
    struct mg_finding *finding =
        mg_findings_add(inquest->findings, kind, "%s%s", summary, others_phrase(wording));
    mg_rankset_add_all(inquest->arena, &finding->culprits, wording->culprits);

    struct mg_site site = { *wording->culprits, MG_SITE_FAILED, (uint16_t)fate->death->call,
                            fate->location, state };
    if (fate->location)
        mg_findings_add_site(inquest->findings, finding, &site);
    else
        mg_whereabouts_add_last_seen(inquest, finding);
    for (uint32_t i = first_shown_frame(inquest->job, fate);
         fate->recorded && i < fate->death->frame_count; i++)
        *MG_PUSH(inquest->arena, finding->backtrace) = fate->death->frames[i];
    return finding;
}

static void note_call(const struct wording *wording, struct mg_finding *finding)
{
    const struct mg_inquest *inquest = wording->inquest;
    const struct mg_rank *rank = wording->fate->rank;
    if (!wording->fate->death->argument_count)
        return;
    mg_arguments_point_out(inquest, rank, finding);
    mg_findings_add_note(inquest->findings, finding, "rank %d called %s", rank->world_rank,
                         mg_postmortem_call_phrase(inquest->arena, rank));
}

static const char *advice_on_silent_crash(int signal_number)
{
    if (signal_number == SIGXFSZ)
        return "a file grew past the limit on file size (ulimit -f)";
    if (signal_number == SIGSEGV)
        return "there is no backtrace, since no handler could run: the signal was blocked or "
               "ignored, or a thread with no signal stack overflowed its own";
    return "there is no backtrace, since mpiguard did not receive the signal";
}

static struct mg_finding *add_crash(const struct wording *wording)
{
    const struct mg_inquest *inquest = wording->inquest;
    const struct mg_fate *fate = wording->fate;
    const struct mg_death *death = fate->death;
    struct mg_arena *arena = inquest->arena;
    const char *name = mg_fate_signal_name(arena, fate->signal);
    const char *brief = fate->recorded ? mg_signal_cause_brief(inquest->job, death) : NULL;
    const char *cause = brief ? mg_arena_printf(arena, " (%s)", brief) : "";
    const char *call =
        death->call ? mg_arena_printf(arena, " in %s", mg_call_name(death->call)) : "";
    bool at_call = death->call && fate->location == death->call_site;

    const char *summary =
        mg_arena_printf(arena, "%s crashed with %s%s%s%s%s", wording->who, name, cause,
                        at_call ? call : "", place_phrase(wording, !at_call), phase_phrase(fate));
    const char *state = death->call ? mg_arena_printf(arena, "crashed%s", call)
                                    : mg_arena_printf(arena, "crashed with %s", name);
    struct mg_finding *finding = begin(wording, MG_FINDING_CRASH, summary, state);
    if (!fate->recorded) {
        mg_findings_add_note(inquest->findings, finding, "%s",
                             advice_on_silent_crash(fate->signal));
        return finding;
    }
    mg_signal_cause_explain(inquest, fate, finding);
    note_call(wording, finding);
    return finding;
}

static struct mg_finding *add_exit(const struct wording *wording)
{
    const struct mg_inquest *inquest = wording->inquest;
    const struct mg_fate *fate = wording->fate;
    struct mg_arena *arena = inquest->arena;
    const char *status = fate->death->flags & MG_DEATH_NO_STATUS
                             ? ""
                             : mg_arena_printf(arena, " with status %d", fate->status);
    const char *missing =
        fate->rank->uses_sessions ? "MPI_Finalize or MPI_Session_finalize" : "MPI_Finalize";
    const char *lack = fate->rank->phase == MG_PHASE_BEFORE_INIT ? ", before MPI_Init"
                       : fate->rank->phase >= MG_PHASE_FINALIZE_CALLBACKS
                           ? ", in the middle of MPI_Finalize"
                           : mg_arena_printf(arena, " without calling %s", missing);
    const char *summary = mg_arena_printf(arena, "%s exited%s%s%s", wording->who, status,
                                          place_phrase(wording, false), lack);
    struct mg_finding *finding =
        begin(wording, MG_FINDING_EARLY_EXIT, summary,
              mg_arena_printf(arena, "exited%s", wording->others.spans.count ? "" : status));

    if (!fate->recorded)
        mg_findings_add_note(inquest->findings, finding,
                             "it left by a bare system call, as sanitizers do: look for its own "
                             "message above");
    else if (!fate->location && fate->death->frame_count)
        mg_findings_add_note(inquest->findings, finding,
                             "it returned from the main program, so the line is not known");
    if (fate->rank->phase == MG_PHASE_RUNNING)
        mg_findings_add_note(inquest->findings, finding,
                             "to end the whole job from one rank, call MPI_Abort; otherwise every "
                             "rank must call %s",
                             missing);
    return finding;
}

static void note_further_lines(const struct mg_inquest *inquest, struct mg_finding *finding,
                               const char *text)
{
    for (int lines = 0; lines < MOST_ERROR_LINES && (text = strchr(text, '\n')); lines++) {
        int length = (int)strcspn(++text, "\n");
        if (length > 1 &&
            strncmp(text + length - 2, ": ", 2) != 0) /* more than a function's name */
            mg_findings_add_note(inquest->findings, finding, "MPI says: %.*s", length, text);
    }
}

static struct mg_finding *add_mpi_error(const struct wording *wording)
{
    const struct mg_inquest *inquest = wording->inquest;
    const struct mg_fate *fate = wording->fate;
    const struct mg_death *death = fate->death;
    struct mg_arena *arena = inquest->arena;
    const char *call = death->call ? mg_call_name(death->call) : "MPI";
    const char *reason =
        death->kind == MG_DEATH_EXIT
            ? mg_arena_printf(arena, "the library exited with status %d", fate->status)
            : mg_arena_printf(arena, "%.*s", (int)first_line_length(death->text), death->text);
    const char *summary = mg_arena_printf(arena, "%s failed on %s%s%s%s%s", call, wording->who,
                                          place_phrase(wording, false), phase_phrase(fate),
                                          *reason ? ": " : "", reason);
    struct mg_finding *finding =
        begin(wording, MG_FINDING_MPI_ERROR, summary, mg_arena_printf(arena, "failed in %s", call));
    note_call(wording, finding);
    if (death->flags & MG_DEATH_TRUNCATED)
        mg_findings_add_note(inquest->findings, finding,
                             "the message was longer than the receive allowed: compare the count "
                             "and the datatype with the sender's");
    note_further_lines(inquest, finding, death->text);
    if (fate->rank->phase == MG_PHASE_IN_INIT)
        mg_findings_add_note(inquest->findings, finding,
                             "MPI could not start, and its own message says why: suspect its "
                             "settings, the network or a limit rather than the program");
    return finding;
}

static struct mg_finding *add_abort(const struct wording *wording)
{
    const char *summary =
        mg_arena_printf(wording->inquest->arena, "%s called MPI_Abort with error code %d%s",
                        wording->who, wording->fate->death->code, place_phrase(wording, true));
    struct mg_finding *finding = begin(wording, MG_FINDING_MPI_ERROR, summary, "in MPI_Abort");
    note_call(wording, finding);
    return finding;
}

static void note_circumstances(const struct wording *wording, struct mg_finding *finding)
{
    const struct mg_inquest *inquest = wording->inquest;
    const struct mg_fate *fate = wording->fate;
    const struct mg_death *death = fate->death;
    if (fate->kind != MG_FATE_CRASH && fate->signal)
        mg_findings_add_note(inquest->findings, finding, "it did so in its handler for %s",
                             mg_fate_signal_name(inquest->arena, fate->signal));
    if (fate->recorded && !(death->flags & MG_DEATH_MAIN_THREAD))
        mg_findings_add_note(inquest->findings, finding,
                             "it happened on thread %u (%s), not on the main thread", death->tid,
                             death->thread_name);
    if (death->flags & MG_DEATH_HELD)
        mg_findings_add_note(
            inquest->findings, finding, "rank %d was held for a debugger: on %s, gdb -p %d",
            fate->rank->world_rank, inquest->job->hosts.items[fate->rank->host].name,
            fate->rank->process.pid);
}

static const char *process_phrase(struct mg_arena *arena, const struct mg_process *process)
{
    const char *program = process->program ? process->program : "a process";
    const char *slash = strrchr(program, '/');
    return mg_arena_printf(arena, "%s (pid %d, no MPI rank)", slash ? slash + 1 : program,
                           process->pid);
}

struct mg_finding *mg_failure_add(const struct mg_inquest *inquest, const struct mg_fate *fate,
                                  const struct mg_rankset *culprits)
{
    struct wording wording = { inquest, fate, .culprits = culprits };
    struct mg_rankset alike = { 0 };

    MG_EACH (other, inquest->fates)
        if (mg_rankset_has(culprits, other->rank->world_rank))
            mg_rankset_add(inquest->arena,
                           have_same_details(inquest->job, fate, other) ? &alike : &wording.others,
                           other->rank->world_rank);
    wording.who = fate->death->flags & MG_DEATH_NOT_A_RANK
                      ? process_phrase(inquest->arena, &fate->rank->process)
                      : mg_rankset_phrase(inquest->arena, &alike);
    struct mg_finding *finding = fate->kind == MG_FATE_CRASH       ? add_crash(&wording)
                                 : fate->kind == MG_FATE_EXIT      ? add_exit(&wording)
                                 : fate->kind == MG_FATE_MPI_ABORT ? add_abort(&wording)
                                                                   : add_mpi_error(&wording);
    note_circumstances(&wording, finding);
    if (fate->kind == MG_FATE_CRASH && fate->recorded && mg_rankset_count(culprits) > 1)
        mg_findings_add_note(inquest->findings, finding, "these details are those of rank %d",
                             fate->rank->world_rank);
    return finding;
}
