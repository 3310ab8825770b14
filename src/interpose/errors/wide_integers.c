/* Notices arrays of 8-byte Fortran integers that are passed as counts. Application thread.

   MPI reads each such integer as two: its value, and then 0. A single count survives that, so a
   program that was compiled with -fdefault-integer-8 works until its first v collective. */
#include "interpose/errors/errors.h"

#include "interpose/objects/recorder.h"

#include <unistd.h>

static bool has_zero_halves(const int *values, int32_t length)
{
    for (int32_t i = 1; i < length; i += 2)
        if (values[i] != 0)
            return false;
    return true;
}

/* The array that follows the counts among the arguments, if it is their displacements. */
static const int *find_displacements(const struct mg_frame *frame, const int *counts)
{
    struct mg_params params = mg_call_params(frame->call);

    for (size_t i = 0; i + 1 < params.count; i++)
        if (frame->args[i] == MG_WORD(counts) && params.items[i + 1].role == MG_ROLE_DISPLS)
            return (const int *)(uintptr_t)frame->args[i + 1];
    return NULL;
}

void mg_errors_check_width(const struct mg_frame *frame, const int *counts, int32_t length)
{
    if (!counts || length < 2 || counts[0] <= 0 || !has_zero_halves(counts, length))
        return;

    /* Every other rank may get nothing on purpose, but then its place is rarely 0 as well. */
    const int *displacements = find_displacements(frame, counts);
    if (displacements && !has_zero_halves(displacements, length))
        return;
    struct mg_clue clue = { .sites = { frame->path },
                            .call = frame->call,
                            .kind = MG_CLUE_WIDE_INTEGERS,
                            .what = "the counts look like 8-byte integers",
                            .detail = "every second one is 0; MPI takes 4-byte INTEGER, so "
                                      "look for INTEGER(8), -i8 or -fdefault-integer-8" };
    mg_record_date_clue(mg_record, &clue, (uint32_t)gettid());
    mg_clue_write(mg_record->clues, &clue);
}
