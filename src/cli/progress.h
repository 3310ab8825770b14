/* The line that tells how far a long merge of snapshots has come. Offline. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

struct mg_progress {
    FILE *out;
    bool on_terminal, line_is_open;
    uint64_t shown_at_ms; /* at first, when the merge began */
};

/* Call it for every file. A short merge prints nothing. */
void mg_progress_show(struct mg_progress *progress, size_t files_done, size_t files,
                      uint64_t now_ms);

/* Erases the line, so that other output can follow. */
void mg_progress_clear(struct mg_progress *progress);
