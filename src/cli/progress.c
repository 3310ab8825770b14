/* The line that tells how far a long merge of snapshots has come. Offline. */
#include "cli/progress.h"

/* A terminal's line is redrawn; a log gets a new line each time, and so fewer. */
enum { TERMINAL_PAUSE_MS = 250, LOG_PAUSE_MS = 2000 };

void mg_progress_show(struct mg_progress *progress, size_t files_done, size_t files,
                      uint64_t now_ms)
{
    uint64_t pause_ms = progress->on_terminal ? TERMINAL_PAUSE_MS : LOG_PAUSE_MS;
    bool finishes_line = progress->line_is_open && files_done == files;

    if (now_ms - progress->shown_at_ms < pause_ms && !finishes_line)
        return;
    progress->shown_at_ms = now_ms;
    progress->line_is_open = progress->on_terminal;
    fprintf(progress->out, "%smpiguard: read %zu of %zu snapshots%s%s",
            progress->on_terminal ? "\r" : "", files_done, files,
            files_done == files ? ", analysing" : "", progress->on_terminal ? "" : "\n");
}

void mg_progress_clear(struct mg_progress *progress)
{
    if (progress->line_is_open)
        fputs("\r\033[K", progress->out);
    progress->line_is_open = false;
}
