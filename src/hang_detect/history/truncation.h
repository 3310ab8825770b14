/* Finds the message that was too long for a failed rank's receive. Monitor or offline. */
#pragma once

#include "hang_detect/analysis.h"

struct mg_truncation {
    const struct mg_rank *sender; /* null if no such message is on record */
    struct mg_step send;
    const struct mg_op *receive;
};

struct mg_truncation mg_truncation_find(struct mg_analysis *analysis, const struct mg_rank *rank);
