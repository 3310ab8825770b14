/* Corrects the record after a collective on the program's data has failed. Application thread. */
#pragma once

#include "interpose/objects/comms.h"

/* The call as it was counted. */
struct mg_counted {
    struct mg_comm_state *comm;
    const struct mg_cache_entry *cached; /* null if a callback has run, which may have changed it */
    struct mg_op *op;                    /* in the ring */
    uint64_t size_balance, type_balance;
};

/* A call that MPI refused is taken back, as no other member has seen it. Where it is unknown
   whether MPI counted the call, nothing more is proved on its communicator. */
MG_COLD void mg_collective_correct(const struct mg_counted *call, int result);
