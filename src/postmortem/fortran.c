/* Tells a Fortran runtime error from STOP, by the function of the runtime that the program had
   called. Monitor or offline. */
#include "postmortem/ending.h"

#include <signal.h>
#include <string.h>

/* By the start of its name. The first match counts, and null means that the program asked to end.
 */
static const struct {
    const char *prefix, *what;
} entries[] = {
    /* GNU */
    { "_gfortran_stop", NULL },
    { "_gfortran_error_stop", NULL },
    { "_gfortran_exit", NULL },
    { "_gfortran_abort", NULL },
    { "_gfortran_caf_", NULL },
    { "_gfortran_st_", " in input or output" },
    { "_gfortran_transfer_", " in input or output" },
    { "_gfortran_", "" },

    /* Intel */
    { "for__issue_diagnostic", "" },
    { "for_emit_diagnostic", "" },

    /* LLVM */
    { "Fortran::runtime::Terminator::Crash", "" },
    { "_FortranAReportFatalUserError", "" },
};

const char *mg_fortran_runtime_error(const struct mg_job *job, const struct mg_ending *ending)
{
    const struct mg_death *death = ending->death;
    bool by_runtime = ending->kind == MG_ENDING_EXIT
                          ? ending->status != 0 && !ending->signal
                          : ending->kind == MG_ENDING_CRASH && ending->signal == SIGABRT;
    const char *what = NULL;

    /* The outermost function of the runtime knows the statement. Beyond the program's innermost
       frame lie only those that have called it back. */
    for (uint32_t i = 0; by_runtime && i < death->frame_count; i++) {
        const char *function = mg_locations_source(&job->locations, death->frames[i])->function;
        size_t entry = 0;
        while (function && entry < MG_LENGTH(entries) &&
               strncmp(function, entries[entry].prefix, strlen(entries[entry].prefix)) != 0)
            entry++;
        if (function && entry < MG_LENGTH(entries))
            what = entries[entry].what;
        else if (death->frames[i] == ending->location && what)
            break;
    }

    /* Within GNU's runtime, an abort is malloc's complaint and not the runtime's. */
    return ending->kind == MG_ENDING_CRASH && *death->text ? NULL : what;
}
