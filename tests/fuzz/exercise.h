/* What the fuzzers share. */
#pragma once

#include "snapshot/model/snapshot.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes);

/* Aborts with the complaint unless `holds`. */
void mg_fuzz_require(bool holds, const char *complaint);

/* Stores and reloads the job, finds its verdict and renders that in every format. Aborts if the
   stored job is refused, a finding blames a rank outside the job, or the output is not plain text.
 */
void mg_fuzz_exercise(const struct mg_job *job);
