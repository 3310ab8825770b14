/* Changes a loaded job at random. In its stored form nearly any change breaks a section, and so
   never gets past the reader. */
#pragma once

#include "snapshot/model/snapshot.h"

/* libFuzzer's own mutations, which know the values that the code has compared with. */
size_t LLVMFuzzerMutate(uint8_t *data, size_t bytes, size_t most_bytes);

/* The job can then be written, but need not be sound. It has at least one rank. */
void mg_fuzz_mutate_job(struct mg_job *job, unsigned *seed);
