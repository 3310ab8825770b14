/* Keeps the errors that MPI returned to the program as clues. Application thread.

   One error often leads to more, as when a file that could not be opened is read. So the first of
   the recent ones is kept, and also the latest. */
#include "interpose/errors/errors.h"

#include "interpose/objects/recorder.h"
#include "rank/rank.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { OPENED_NAME = 1 }; /* among the arguments of MPI_File_open */

/* A callback may return any number, and MPI may answer one that it does not know with an error. */
static bool can_ask_about(const struct mg_frame *frame, int code)
{
    uint32_t phase = mg_record->mpi.phase;

    return (phase == MG_PHASE_RUNNING || phase == MG_PHASE_FINALIZE_CALLBACKS) &&
           mg_errors_is_known(code, frame && (frame->duties & MG_FRAME_INTERRUPTED));
}

static int class_of(const struct mg_frame *frame, int code)
{
    int error_class = MPI_ERR_UNKNOWN;

    if (can_ask_about(frame, code))
        MG_REAL(Error_class)(code, &error_class);
    return error_class;
}

enum mg_failure mg_errors_judge_collective(int code)
{
    int error_class = class_of(NULL, code);

#ifndef MG_ERRORS_OPEN_MPI
    /* MPICH's class for a message that is too short, and for an error on another member. */
    if (error_class == MPI_ERR_OTHER)
        return MG_FAILURE_COUNTED;
#endif
    return error_class == MPI_ERR_TRUNCATE     ? MG_FAILURE_COUNTED
           : mg_errors_is_refusal(error_class) ? MG_FAILURE_REFUSED
                                               : MG_FAILURE_UNKNOWN;
}

/* MPICH's text is a summary and a stack of "function(line): reason", whose last says the most. */
static void write_text(struct mg_clue *clue, int code)
{
    char text[MG_ERRORS_TEXT_BYTES] = "";
    int length = 0;

    MG_REAL(Error_string)(code, text, &length);
    const char *last_line = strrchr(text, '\n');
    const char *reason = last_line ? strstr(last_line, ": ") : NULL;
    char *stack = strstr(text, ", error stack:");

    text[stack ? (size_t)(stack - text) : strcspn(text, "\n")] = '\0';
    snprintf(clue->detail, sizeof clue->detail, "%.100s%.150s", text, reason ? reason : "");
}

static void describe(struct mg_clue *clue, const struct mg_frame *frame, int code)
{
    const char *call = mg_call_name(frame->call);

    /* Unless MPI refused the arguments, it has read the name already. */
    if (frame->call == MG_CALL_File_open && frame->args[OPENED_NAME] &&
        !mg_errors_is_refusal(class_of(frame, code)))
        snprintf(clue->what, sizeof clue->what, "%s of \"%.110s\" returned an error", call,
                 (const char *)(uintptr_t)frame->args[OPENED_NAME]);
    else
        snprintf(clue->what, sizeof clue->what, "%s returned an error", call);
    if (can_ask_about(frame, code))
        write_text(clue, code);
    else
        snprintf(clue->detail, sizeof clue->detail, "error code %d", code);
}

void mg_errors_note_returned(const struct mg_frame *frame, int code)
{
    /* Programs delete a file before they write it, whether it exists or not. */
    if (!mg_record || frame->call == MG_CALL_File_delete)
        return;
    int saved_errno = errno;
    const struct mg_clue *first = &mg_record->clues[MG_CLUE_RETURNED_ERROR];
    struct mg_clue clue = { .sites = { frame->path },
                            .call = frame->call,
                            .kind = MG_CLUE_LATEST_ERROR };
    mg_record_date_clue(mg_record, &clue, (uint32_t)gettid());

    if (!first->kind || first->tid != clue.tid ||
        clue.progress - first->progress > MG_CLUE_RECENT_PROGRESS) {
        clue.kind = MG_CLUE_RETURNED_ERROR;
        mg_clue_withdraw(mg_record->clues, MG_CLUE_LATEST_ERROR);
    }
    describe(&clue, frame, code);
    mg_rank_note_modules();
    mg_clue_write(mg_record->clues, &clue);
    errno = saved_errno;
}
