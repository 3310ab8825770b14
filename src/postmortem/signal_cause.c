/* Says in words what a fatal signal means. Monitor or offline. */
#include "postmortem/ending.h"

#include "base/units.h"
#include "calls/calls.h"

#include <inttypes.h>
#include <signal.h>
#include <string.h>

enum {
    NULL_REACH_BYTES = 64 << 10, /* nothing is ever mapped below this */
    RECURSION_FRAMES = 16,
};

/* Farther from a mapping than this, an address has nothing to do with it. */
#define NEAR_BYTES (UINT64_C(1) << 32)

struct cause {
    const struct mg_job *job;
    const struct mg_death *death;
    struct mg_findings *findings;
    struct mg_finding *finding;
    struct mg_arena *arena;
};

#define NOTE(cause, ...) mg_findings_add_note((cause)->findings, (cause)->finding, __VA_ARGS__)

static bool has_address(const struct mg_death *death)
{
    return (death->signal == SIGSEGV || death->signal == SIGBUS) && death->code > 0 &&
           death->code != SI_KERNEL;
}

static bool is_null(const struct mg_death *death)
{
    return has_address(death) && death->address < NULL_REACH_BYTES;
}

/* Whether a Fortran call seems to lack `ierror`. The binding's last step stores the error code,
   through whatever lay where that argument should have been. Some bindings never make the C
   call. */
static bool lacks_ierror(const struct mg_job *job, const struct mg_death *death)
{
    const struct mg_location *top =
        death->frame_count ? mg_locations_find(&job->locations, death->frames[0]) : NULL;
    if ((death->signal != SIGSEGV && death->signal != SIGBUS) || death->code <= 0 || !top ||
        top->owner != MG_OWNER_MPI || (death->flags & MG_DEATH_STACK_OVERFLOW))
        return false;
    if (death->flags & MG_DEATH_AFTER_C_CALL)
        return death->access != MG_ACCESS_READ;
    return (death->flags & MG_DEATH_IN_BINDING) && death->access == MG_ACCESS_WRITE;
}

static bool is_heap_complaint(const char *text)
{
    static const char *const words[] = { "free(): ",  "malloc(): ",        "realloc(): ",
                                         "corrupted", "double free",       "munmap_chunk",
                                         "sysmalloc", "malloc_consolidate" };
    for (size_t i = 0; i < MG_LENGTH(words); i++)
        if (strstr(text, words[i]))
            return true;
    return false;
}

static bool is_uncaught_exception(const struct mg_job *job, const struct mg_death *death)
{
    for (uint32_t i = 0; i < death->frame_count; i++) {
        const char *function = mg_locations_source(&job->locations, death->frames[i])->function;
        if (function && strncmp(function, "std::terminate", strlen("std::terminate")) == 0)
            return true;
    }
    return false;
}

static const char *arithmetic_phrase(int code)
{
    static const char *const phrases[] = {
        [FPE_INTDIV] = "integer division by zero",
        [FPE_INTOVF] = "integer overflow",
        [FPE_FLTDIV] = "floating-point division by zero",
        [FPE_FLTOVF] = "floating-point overflow",
        [FPE_FLTUND] = "floating-point underflow",
        [FPE_FLTRES] = "inexact floating-point result",
        [FPE_FLTINV] = "invalid floating-point operation",
    };
    return (size_t)code < MG_LENGTH(phrases) ? phrases[code] : NULL;
}

const char *mg_signal_cause_brief(const struct mg_job *job, const struct mg_death *death)
{
    if (death->sender_pid)
        return "sent by another process";
    if (death->flags & MG_DEATH_STACK_OVERFLOW)
        return "stack overflow";
    if (lacks_ierror(job, death))
        return "ierror is probably missing";
    if (is_null(death))
        return "null pointer";
    switch (death->signal) {
    case SIGFPE:
        return arithmetic_phrase(death->code);
    case SIGABRT:
        if (is_uncaught_exception(job, death))
            return "uncaught C++ exception";
        if (strstr(death->text, "Assertion `") && !is_heap_complaint(death->text))
            return "failed assertion";
        return is_heap_complaint(death->text) ? "damaged heap" : NULL;
    case SIGILL:
        return death->code > 0 ? "illegal instruction" : NULL;
    case SIGPIPE:
        return "broken pipe";
    case SIGXCPU:
        return "CPU time limit";
    default:
        return NULL;
    }
}

static const char *mapping_phrase(struct mg_arena *arena, const struct mg_death_mapping *mapping)
{
    const char *what = mapping->name;
    if (strcmp(what, "[heap]") == 0)
        what = "the heap";
    else if (strcmp(what, "[stack]") == 0)
        what = "the stack";
    else if (!*what)
        what = "an anonymous mapping";
    return mg_arena_printf(arena, "%s (%s at 0x%" PRIx64 ")", what, mapping->permissions,
                           mapping->start);
}

static bool is_accessible(const struct mg_death_mapping *mapping)
{
    return mapping->end && mapping->permissions[0] == 'r';
}

/* "4096 bytes past the end of ...", or null if nothing usable is near. */
static const char *neighbour_phrase(struct mg_arena *arena, const struct mg_death *death)
{
    uint64_t past = is_accessible(&death->below) ? death->address - death->below.end : NEAR_BYTES;
    uint64_t before =
        is_accessible(&death->above) ? death->above.start - death->address : NEAR_BYTES;
    if (past >= NEAR_BYTES && before >= NEAR_BYTES)
        return NULL;
    if (past == 0)
        return mg_arena_printf(arena, "just past the end of %s",
                               mapping_phrase(arena, &death->below));
    if (past <= before)
        return mg_arena_printf(arena, "%s past the end of %s", mg_units_bytes(arena, past),
                               mapping_phrase(arena, &death->below));
    return mg_arena_printf(arena, "%s before the start of %s", mg_units_bytes(arena, before),
                           mapping_phrase(arena, &death->above));
}

static const char *address_phrase(struct mg_arena *arena, const struct mg_death *death)
{
    if (is_null(death))
        return death->address ? "a null pointer with a small offset" : "a null pointer";
    const struct mg_death_mapping *within = &death->within;
    if (is_accessible(within)) {
        const char *lack = death->signal == SIGBUS          ? ""
                           : death->access == MG_ACCESS_RUN ? ", which holds no code"
                           : within->permissions[1] != 'w'  ? ", which is read-only"
                                                            : "";
        return mg_arena_printf(arena, "in %s%s", mapping_phrase(arena, within), lack);
    }
    const char *where = within->end ? "inaccessible" : "not mapped";
    const char *neighbour = neighbour_phrase(arena, death);
    return neighbour ? mg_arena_printf(arena, "%s, %s", where, neighbour)
                     : mg_arena_printf(arena, "%s, and far from any usable memory", where);
}

static void explain_address(const struct cause *cause)
{
    static const char *const verbs[MG_ACCESSES] = {
        [MG_ACCESS_UNKNOWN] = "touched",
        [MG_ACCESS_READ] = "read",
        [MG_ACCESS_WRITE] = "wrote to",
        [MG_ACCESS_RUN] = "jumped to",
    };
    const struct mg_death *death = cause->death;
    if (death->code == SI_KERNEL)
        NOTE(cause, "the processor gave no address: the pointer is garbage, or misaligned for a "
                    "vector instruction");
    if (!has_address(death))
        return;
    if (lacks_ierror(cause->job, death))
        NOTE(cause, "it %s address 0x%" PRIx64 ", which it took for that of ierror",
             verbs[death->access], death->address);
    else
        NOTE(cause, "it %s address 0x%" PRIx64 ": %s", verbs[death->access], death->address,
             address_phrase(cause->arena, death));
    if (death->signal != SIGBUS)
        return;
    if (death->code == BUS_ADRERR)
        NOTE(cause, "the file behind that mapping is too short, or its file system is full");
    else
        NOTE(cause, "%s",
             death->code == BUS_ADRALN ? "the address is misaligned"
                                       : "the kernel reports a hardware or device error there");
}

static bool is_recursing(const struct mg_death *death)
{
    uint32_t repeats = 0;
    for (uint32_t i = 0; i < death->frame_count; i++)
        repeats += death->frames[i] && death->frames[i] == death->frames[death->frame_count - 1];
    return death->frame_count == MG_DEATH_FRAMES && repeats * RECURSION_FRAMES >= MG_DEATH_FRAMES;
}

static void explain_overflow(const struct cause *cause)
{
    const struct mg_death *death = cause->death;
    const char *setting = death->flags & MG_DEATH_MAIN_THREAD
                              ? "ulimit -s"
                              : "OMP_STACKSIZE, ulimit -s or pthread_attr_setstacksize";
    const char *used = mg_units_bytes(cause->arena, death->stack_used_bytes);
    if (!death->stack_limit_bytes)
        NOTE(cause, "stack overflow: the limit is set by %s", setting);
    else if (death->stack_limit_bytes == UINT64_MAX)
        NOTE(cause, "stack overflow: it could not grow to %s, though ulimit -s is unlimited", used);
    else if (death->stack_used_bytes > death->stack_limit_bytes)
        NOTE(cause, "stack overflow: it needed %s, and the limit is %s (%s)", used,
             mg_units_bytes(cause->arena, death->stack_limit_bytes), setting);
    else
        NOTE(cause, "stack overflow: the limit is %s (%s)",
             mg_units_bytes(cause->arena, death->stack_limit_bytes), setting);
    NOTE(cause, "%s",
         is_recursing(death) ? "the same calls fill the stack: look for a recursion with no end"
                             : "raise the limit, or move large local arrays to the heap");
}

static void explain_abort(const struct cause *cause)
{
    const char *text = cause->death->text;
    if (!*text) {
        NOTE(cause, "the program or a library called abort: look for its own message above");
        return;
    }
    NOTE(cause, "the C library says: %.*s", (int)strcspn(text, "\n"), text);
    if (is_heap_complaint(text))
        NOTE(cause, "the damage came earlier, by a write past a block or a second free: "
                    "MPIGUARD_CHECK=strict checks MPI's buffers, and -fsanitize=address the rest");
}

static void explain_pipe(const struct cause *cause)
{
    static const char *const names[] = { "", "standard output, ", "standard error, " };
    const struct mg_death *death = cause->death;
    if (death->descriptor < 0)
        NOTE(cause, "it wrote to a pipe or socket whose reader had gone");
    else
        NOTE(cause, "it wrote to descriptor %d (%s%s), whose reader had gone", death->descriptor,
             (size_t)death->descriptor < MG_LENGTH(names) ? names[death->descriptor] : "",
             death->text);
}

static void explain_signal(const struct cause *cause)
{
    const struct mg_death *death = cause->death;
    if (death->sender_pid)
        NOTE(cause, "process %d sent the signal; the backtrace shows only where it arrived",
             death->sender_pid);
    else if (death->flags & MG_DEATH_STACK_OVERFLOW)
        explain_overflow(cause);
    else if (death->signal == SIGABRT)
        explain_abort(cause);
    else if (death->signal == SIGPIPE)
        explain_pipe(cause);
    else if (death->signal == SIGXCPU)
        NOTE(cause, "it used up its processor time (ulimit -t)");
    else if (death->code <= 0)
        NOTE(cause, "the program raised the signal itself");
    else if (death->signal == SIGILL)
        NOTE(cause, "the code was built for a newer processor, or the compiler put a trap where "
                    "the behaviour is undefined");
    else if (death->signal == SIGSYS)
        NOTE(cause, "a system call was forbidden, as by a container's seccomp filter");
    else if (death->signal != SIGFPE)
        explain_address(cause);
}

void mg_signal_cause_explain(const struct mg_postmortem *postmortem, const struct mg_ending *ending,
                             struct mg_finding *finding)
{
    const struct mg_death *death = ending->death;
    const struct cause cause = { postmortem->job, death, postmortem->findings, finding,
                                 postmortem->arena };
    if (lacks_ierror(postmortem->job, death))
        NOTE(&cause,
             "the Fortran call of %s probably lacks its last argument, ierror; with `use mpi` or "
             "`use mpi_f08` the compiler would check",
             mg_call_name(death->call));
    explain_signal(&cause);
    if (death->flags & MG_DEATH_REPEATING)
        NOTE(&cause, "the program's handler kept returning to the same fault with nothing changed, "
                     "so mpiguard let the signal end the rank");
    else if (death->flags & MG_DEATH_VIA_HANDLER)
        NOTE(&cause, "a handler for the signal ran, and did not recover");
}
