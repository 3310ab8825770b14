/* Lets a test program look at its own record, and check what it finds there. */
#define _GNU_SOURCE
#include "calls/calls.h"
#include "record/layout.h"

#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(holds)                                                                               \
    ((holds) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #holds), exit(3)))

static inline const struct mg_record *record(void)
{
    const struct mg_record *(*get)(void) = dlsym(RTLD_DEFAULT, "mg_rank_record");

    CHECK(get && get());
    return get();
}

static inline const struct mg_op *latest(void)
{
    static struct mg_op found;

    found.order = 0;
    for (int i = 0; i < 2 * MG_RECORD_RING; i++) {
        struct mg_op op = record()->threads[0].ring[i];

        if (op.order > found.order)
            found = op;
    }
    return &found;
}

static inline const struct mg_comm *comm_with_id(uint64_t id)
{
    for (uint32_t i = 0; i < record()->mpi.comms_used; i++)
        if (record()->comms[i].id == id)
            return &record()->comms[i];
    CHECK(!"the record shows the communicator");
    return NULL;
}

static inline uint64_t world_collectives(void)
{
    return comm_with_id(MG_COMM_ID_WORLD)->digest.seq;
}

static inline uint64_t messages(enum mg_channel_kind kind, int peer, int tag)
{
    for (uint32_t i = 0; i < record()->mpi.channels_used; i++) {
        const struct mg_channel *channel = &record()->channels[i];

        if (channel->comm_id == MG_COMM_ID_WORLD && channel->kind == kind &&
            channel->peer == peer && channel->tag == tag)
            return channel->count;
    }
    return 0;
}

static inline int pending(void)
{
    int count = 0;

    for (uint32_t i = 0; i < record()->mpi.requests_used; i++)
        count += record()->requests[i].op.kind != MG_OP_NONE;
    return count;
}

static inline int site_is_in_program(uint64_t site)
{
    Dl_info program, called_from;

    site = mg_site_address(&record()->paths, site);
    return dladdr((void *)record, &program) && dladdr((void *)site, &called_from) &&
           program.dli_fbase == called_from.dli_fbase;
}
