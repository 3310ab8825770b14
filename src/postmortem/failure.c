/* Writes the finding for a crash, an early exit, an MPI error or MPI_Abort. Monitor or offline. */
#include "postmortem/ending.h"

#include "calls/calls.h"

#include <signal.h>
#include <string.h>

enum { MOST_ERROR_LINES = 8 };

struct failure {
    const struct mg_postmortem *postmortem;
    struct mg_arena *arena;
    struct mg_finding *finding; /* from `begin` on */
    const struct mg_ending *ending;
    const struct mg_rankset *culprits;
    const char *who;          /* the culprits that failed in exactly this way */
    struct mg_rankset others; /* the rest */
};

#define NOTE(failure, ...)                                                                         \
    mg_findings_add_note((failure)->postmortem->findings, (failure)->finding, __VA_ARGS__)
#define TEXT(failure, ...) mg_arena_printf((failure)->arena, __VA_ARGS__)

/* Of MPI's error text. MPICH appends a stack of errors, a line each. */
static size_t first_line_length(const char *text)
{
    const char *stack = strstr(text, ", error stack:");
    size_t length = strcspn(text, "\n");
    return stack && (size_t)(stack - text) < length ? (size_t)(stack - text) : length;
}

/* Whether the summary of one of two similar failures would be true of the other. */
static bool have_same_details(const struct mg_job *job, const struct mg_ending *a,
                              const struct mg_ending *b)
{
    const struct mg_death *x = a->death, *y = b->death;

    if (a->status != b->status || x->call != y->call ||
        ((x->flags ^ y->flags) & MG_DEATH_NO_STATUS))
        return false;
    if (a->kind == MG_ENDING_MPI_ABORT)
        return x->code == y->code;
    if (a->kind == MG_ENDING_MPI_ERROR)
        return first_line_length(x->text) == first_line_length(y->text) &&
               strncmp(x->text, y->text, first_line_length(x->text)) == 0;
    if (a->kind != MG_ENDING_CRASH || !a->recorded)
        return true;
    const char *of_a = mg_signal_cause_brief(job, x), *of_b = mg_signal_cause_brief(job, y);
    return of_a && of_b ? strcmp(of_a, of_b) == 0 : of_a == of_b;
}

static const char *others_phrase(const struct failure *failure)
{
    static const char *const differences[] = { [MG_ENDING_CRASH] = "crashed too, but not alike",
                                               [MG_ENDING_EXIT] = "did so with another status",
                                               [MG_ENDING_MPI_ERROR] = "met another error there",
                                               [MG_ENDING_MPI_ABORT] = "did so with another code" };

    if (!failure->others.spans.count)
        return "";
    return TEXT(failure, "; %s %s", mg_rankset_phrase(failure->arena, &failure->others),
                differences[failure->ending->kind]);
}

/* " in solve at solver.c:24", or as much of it as is known. */
static const char *place_phrase(const struct failure *failure, bool with_function)
{
    const struct mg_locations *table = &failure->postmortem->job->locations;
    uint64_t location = failure->ending->location;
    if (!location)
        return "";
    const struct mg_source *source = mg_locations_source(table, location);

    /* A place without a line names its function itself. */
    const char *function = with_function && source->line ? source->function : NULL;
    const char *place = mg_locations_phrase(failure->arena, table, location);
    if (!function || !*function)
        return TEXT(failure, " at %s", place);

    /* A C++ parameter list can run to hundreds of characters. */
    int length = *function == '(' ? (int)strlen(function) : (int)strcspn(function, "(");
    return TEXT(failure, " in %.*s at %s", length, function, place);
}

static const char *phase_phrase(const struct mg_ending *ending)
{
    if (ending->death->flags & MG_DEATH_NOT_A_RANK)
        return "";
    if (ending->rank->phase == MG_PHASE_BEFORE_INIT)
        return ", before MPI_Init";
    return ending->rank->phase == MG_PHASE_FINALIZED ? ", after MPI_Finalize" : "";
}

static void begin(struct failure *failure, enum mg_finding_kind kind, const char *summary,
                  const char *state)
{
    const struct mg_postmortem *postmortem = failure->postmortem;
    const struct mg_ending *ending = failure->ending;
    struct mg_finding *finding = failure->finding =
        mg_findings_add(postmortem->findings, kind, "%s%s", summary, others_phrase(failure));
    mg_rankset_add_all(postmortem->arena, &finding->culprits, failure->culprits);

    struct mg_site site = { *failure->culprits, MG_SITE_FAILED, (uint16_t)ending->death->call,
                            ending->location, .state = state };
    if (ending->location)
        mg_findings_add_site(postmortem->findings, finding, &site);
    else
        mg_last_seen_add_culprits(postmortem, finding);
    for (uint32_t i = 0; ending->recorded && i < ending->death->frame_count; i++)
        *MG_PUSH(postmortem->arena, finding->backtrace) = ending->death->frames[i];
}

static void note_call(const struct failure *failure)
{
    const struct mg_postmortem *postmortem = failure->postmortem;
    const struct mg_rank *rank = failure->ending->rank;
    if (!failure->ending->death->argument_count)
        return;
    mg_arguments_point_out(postmortem, rank, failure->finding);
    NOTE(failure, "rank %d called %s", rank->world_rank,
         mg_postmortem_call_phrase(postmortem->arena, rank));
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

static void add_crash(struct failure *failure)
{
    const struct mg_postmortem *postmortem = failure->postmortem;
    const struct mg_ending *ending = failure->ending;
    const struct mg_death *death = ending->death;
    const char *name = mg_ending_signal_name(failure->arena, ending->signal);
    const char *brief = ending->recorded ? mg_signal_cause_brief(postmortem->job, death) : NULL;
    const char *cause = brief ? TEXT(failure, " (%s)", brief) : "";
    const char *call = death->call ? TEXT(failure, " in %s", mg_call_name(death->call)) : "";
    bool at_call = death->call && ending->location == death->call_site;

    const char *summary =
        TEXT(failure, "%s crashed with %s%s%s%s%s", failure->who, name, cause, at_call ? call : "",
             place_phrase(failure, !at_call), phase_phrase(ending));
    const char *state =
        death->call ? TEXT(failure, "crashed%s", call) : TEXT(failure, "crashed with %s", name);
    begin(failure, MG_FINDING_CRASH, summary, state);
    if (!ending->recorded) {
        NOTE(failure, "%s", advice_on_silent_crash(ending->signal));
        return;
    }
    mg_signal_cause_explain(postmortem, ending, failure->finding);
    note_call(failure);
}

static void add_exit(struct failure *failure)
{
    const struct mg_ending *ending = failure->ending;
    const char *status = ending->death->flags & MG_DEATH_NO_STATUS
                             ? ""
                             : TEXT(failure, " with status %d", ending->status);
    const char *missing =
        ending->rank->uses_sessions ? "MPI_Finalize or MPI_Session_finalize" : "MPI_Finalize";
    const char *lack = ending->death->flags & MG_DEATH_IF_AWAITED
                           ? ", before MPI_Init, where the others wait"
                       : ending->rank->phase == MG_PHASE_BEFORE_INIT ? ", before MPI_Init"
                       : ending->rank->phase >= MG_PHASE_FINALIZE_CALLBACKS
                           ? ", in the middle of MPI_Finalize"
                           : TEXT(failure, " without calling %s", missing);
    const char *summary =
        TEXT(failure, "%s exited%s%s%s", failure->who, status, place_phrase(failure, false), lack);
    begin(failure, MG_FINDING_EARLY_EXIT, summary,
          TEXT(failure, "exited%s", failure->others.spans.count ? "" : status));

    if (!ending->recorded)
        NOTE(failure, "it left by a bare system call, as sanitizers do: look for its own "
                      "message above");
    else if (!ending->location && ending->death->frame_count)
        NOTE(failure, "it returned from the main program, so the line is not known");
    if (ending->rank->phase == MG_PHASE_RUNNING)
        NOTE(failure,
             "to end the whole job from one rank, call MPI_Abort; otherwise every "
             "rank must call %s",
             missing);
}

/* The runtime has printed its message, and then called exit. */
static void add_runtime_error(struct failure *failure)
{
    begin(failure, MG_FINDING_CRASH,
          TEXT(failure, "%s stopped with a Fortran runtime error%s%s", failure->who,
               place_phrase(failure, true), phase_phrase(failure->ending)),
          "Fortran runtime error");
    NOTE(failure, "the runtime's own message, above, says what was wrong");
}

static void note_further_lines(const struct failure *failure, const char *text)
{
    for (int lines = 0; lines < MOST_ERROR_LINES && (text = strchr(text, '\n')); lines++) {
        int length = (int)strcspn(++text, "\n");
        if (length > 1 &&
            strncmp(text + length - 2, ": ", 2) != 0) /* more than a function's name */
            NOTE(failure, "MPI says: %.*s", length, text);
    }
}

static void add_mpi_error(struct failure *failure)
{
    const struct mg_ending *ending = failure->ending;
    const struct mg_death *death = ending->death;
    const char *call = death->call ? mg_call_name(death->call) : "MPI";
    const char *reason =
        death->kind == MG_DEATH_EXIT
            ? TEXT(failure, "the library exited with status %d", ending->status)
            : TEXT(failure, "%.*s", (int)first_line_length(death->text), death->text);
    const char *summary =
        TEXT(failure, "%s failed in %s%s%s%s%s", failure->who, call, place_phrase(failure, false),
             phase_phrase(ending), *reason ? ": " : "", reason);
    begin(failure, MG_FINDING_MPI_ERROR, summary, TEXT(failure, "failed in %s", call));
    note_call(failure);
    if (death->flags & MG_DEATH_TRUNCATED)
        NOTE(failure, "the message was longer than the receive allowed: compare the count "
                      "and the datatype with the sender's");
    note_further_lines(failure, death->text);
    if (ending->rank->phase == MG_PHASE_IN_INIT)
        NOTE(failure, "MPI could not start, and its own message says why: suspect its "
                      "settings, the network or a limit rather than the program");
}

static void add_abort(struct failure *failure)
{
    const char *summary = TEXT(failure, "%s called MPI_Abort with error code %d%s", failure->who,
                               failure->ending->death->code, place_phrase(failure, true));
    begin(failure, MG_FINDING_MPI_ERROR, summary, "in MPI_Abort");
    note_call(failure);

    /* The program has said why itself. A clue, or a lack of memory, takes this back. */
    failure->finding->brief = !failure->ending->signal;
}

static void note_circumstances(const struct failure *failure)
{
    const struct mg_postmortem *postmortem = failure->postmortem;
    const struct mg_ending *ending = failure->ending;
    const struct mg_death *death = ending->death;
    if (ending->kind != MG_ENDING_CRASH && ending->signal)
        NOTE(failure, "it did so in its handler for %s",
             mg_ending_signal_name(postmortem->arena, ending->signal));
    if (ending->recorded && !(death->flags & MG_DEATH_MAIN_THREAD))
        NOTE(failure, "it happened on thread %u (%s), not on the main thread", death->tid,
             death->thread_name);
    if (death->flags & MG_DEATH_HELD)
        NOTE(failure, "rank %d was held for a debugger: on %s, gdb -p %d", ending->rank->world_rank,
             postmortem->job->hosts.items[ending->rank->host].name, ending->rank->process.pid);
}

static const char *process_phrase(struct mg_arena *arena, const struct mg_process *process)
{
    const char *program = process->program ? process->program : "a process";
    return mg_arena_printf(arena, "%s (pid %d, no MPI rank)", basename(program), process->pid);
}

struct mg_finding *mg_failure_add(const struct mg_postmortem *postmortem,
                                  const struct mg_ending *ending, const struct mg_rankset *culprits)
{
    struct failure failure = { postmortem, postmortem->arena, .ending = ending,
                               .culprits = culprits };
    struct mg_rankset alike = { 0 };

    MG_EACH (other, postmortem->endings)
        if (mg_rankset_has(culprits, other->rank->world_rank))
            mg_rankset_add(postmortem->arena,
                           have_same_details(postmortem->job, ending, other) ? &alike
                                                                             : &failure.others,
                           other->rank->world_rank);
    failure.who = ending->death->flags & MG_DEATH_NOT_A_RANK
                      ? process_phrase(postmortem->arena, &ending->rank->process)
                      : mg_rankset_phrase(postmortem->arena, &alike);
    static void (*const add[])(struct failure *) = { [MG_ENDING_CRASH] = add_crash,
                                                     [MG_ENDING_EXIT] = add_exit,
                                                     [MG_ENDING_MPI_ERROR] = add_mpi_error,
                                                     [MG_ENDING_MPI_ABORT] = add_abort };
    if (mg_fortran_is_runtime_error(postmortem->job, ending))
        add_runtime_error(&failure);
    else
        add[ending->kind](&failure);
    note_circumstances(&failure);
    if (ending->kind == MG_ENDING_CRASH && ending->recorded && mg_rankset_count(culprits) > 1)
        NOTE(&failure, "these details are those of rank %d", ending->rank->world_rank);
    return failure.finding;
}
