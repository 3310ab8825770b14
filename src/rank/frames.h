/* Finds a frame of the calling thread's stack, for strict mode. Application thread. */
#pragma once

#include "base/compiler.h"
#include "record/inquiry.h"

#include <stdbool.h>

struct mg_stack_frame {
    uint64_t return_address; /* into its function */
    uint64_t caller;         /* its own return address */
    uint64_t start, cfa;     /* its lowest address, and where it ends */
    uint64_t registers[MG_INQUIRY_REGISTERS];
};

/* The innermost frame that has `word` as its return address, or holds the byte at that address.
   Returns false if there is none, or if the way there is not certain. */
MG_EXPORT bool mg_frames_find(uint64_t word, struct mg_stack_frame *frame);
