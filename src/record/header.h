/* The head of a record: whose it is, and the few words that the monitor writes back. Any context.
 */
#ifndef MG_RECORD_HEADER_H
#define MG_RECORD_HEADER_H

#include <stdint.h>

struct mg_record_header {
    uint64_t magic;   /* stored last, once the rest of the header is there */
    uint32_t version; /* MG_RECORD_VERSION */
    int32_t pid;
    int32_t world_rank, world_size; /* the launcher's word until MPI gives its own; -1: unknown */

    /* The rank raises `alerts` when it has written something that cannot wait, such as its death.
       The monitor copies the value to `alerts_served` once it has dealt with it. */
    uint32_t alerts, alerts_served;
};

#endif
