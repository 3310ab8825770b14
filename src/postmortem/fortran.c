/* Tells a Fortran runtime error from STOP, by the functions of the runtime on the stack. Monitor or
   offline. */
#include "postmortem/ending.h"

#include <signal.h>
#include <string.h>

/* By the starts of their names: of GNU, Intel and LLVM. */
static const char *const reporters[] = {
    "_gfortran_runtime_error",
    "_gfortran_generate_error",
    "_gfortran_os_error",
    "_gfortran_internal_error",
    "for__issue_diagnostic",
    "for_emit_diagnostic",
    "Fortran::runtime::Terminator::Crash",
};

static bool reports_errors(const char *function)
{
    for (size_t i = 0; function && i < MG_LENGTH(reporters); i++)
        if (strncmp(function, reporters[i], strlen(reporters[i])) == 0)
            return true;
    return false;
}

bool mg_fortran_is_runtime_error(const struct mg_job *job, const struct mg_ending *ending)
{
    const struct mg_death *death = ending->death;

    /* LLVM's runtime aborts. An abort with a text is the C library's, over a damaged heap. */
    bool is_orderly =
        ending->kind == MG_ENDING_EXIT ||
        (ending->kind == MG_ENDING_CRASH && ending->signal == SIGABRT && !*death->text);

    for (uint32_t i = 0; is_orderly && i < death->frame_count; i++)
        if (reports_errors(mg_locations_source(&job->locations, death->frames[i])->function))
            return true;
    return false;
}
