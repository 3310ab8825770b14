/* Says what a rank did against its habit. Monitor or offline. */
#pragma once

#include "hang_detect/history/departure.h"

/* "MPI_Send at comm.cpp:310" */
const char *mg_sentence_step(struct mg_analysis *analysis, const struct mg_step *step);

/* The same, with the caller that tells the step from others at its line. Unless the verdict has a
   row for the step, a caller is named in any case. */
const char *mg_sentence_step_apart(struct mg_analysis *analysis, const struct mg_past *past,
                                   const struct mg_step *step, const struct mg_step *other,
                                   bool has_row);

/* The step that was skipped, added or misaddressed. */
const struct mg_step *mg_sentence_subject(const struct mg_departure *departure);

/* "rank 2 skipped the MPI_Send at ..." */
const char *mg_sentence_departure(struct mg_analysis *analysis,
                                  const struct mg_departure *departure, bool has_row);
