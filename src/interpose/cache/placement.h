/* Where the fast wrappers lie within a page.

   They compete with MPI's code for the sets of the processor's caches, so unrelated changes must
   not move them. Those of collectives and those of messages each have a section, at a fixed offset.
   The offsets were chosen by measuring on the machine of docs/performance.md. With another
   processor or another build of MPI, they are as good as any others. */
#pragma once

#include "interpose/objects/abi.h"

#if defined(OPEN_MPI)
#define MG_OFFSET_OF_collectives "2128"
#define MG_OFFSET_OF_messages "2240"
#else
#define MG_OFFSET_OF_collectives "3536"
#define MG_OFFSET_OF_messages "1104"
#endif

#define MG_FAST_WRAPPER(group) __attribute__((section("mg_fast_" #group)))
#define MG_BEGIN_FAST_WRAPPERS(group)                                                              \
    __asm__(".pushsection mg_fast_" #group ", \"ax\"; .balign 4096; .skip " MG_OFFSET_OF_##group   \
            "; .popsection")
