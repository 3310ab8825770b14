/* Checks of the record for programs in other languages. */
#include "own_record.h"

void expect_collectives(const int *count)
{
    CHECK(world_collectives() == (uint64_t)*count);
}

/* Every call so far came from the program itself, and not from a binding or a tool. */
void expect_own_sites(void)
{
    for (int i = 0; i < 2 * MG_RECORD_RING; i++) {
        struct mg_op op = record()->threads[0].ring[i];

        CHECK(op.kind == MG_OP_NONE || site_is_in_program(op.site));
    }
}

/* The latest two collectives came from different lines, which the call cache has kept apart. */
void expect_two_shortcuts(void)
{
    const struct mg_thread_record *thread = &record()->threads[0];
    uint64_t sites[2];

    for (int i = 0; i < 2; i++) {
        const struct mg_op *entry = &thread->ring[(thread->collectives - 1 - i) % MG_RECORD_RING];

        sites[i] = mg_site_address(&record()->paths, entry->site);
    }
    CHECK(sites[0] != sites[1]);
}

void expect_messages_to_self(const int *count)
{
    CHECK(messages(MG_CHANNEL_SENT, 0, 1) == (uint64_t)*count);
    CHECK(messages(MG_CHANNEL_RECEIVED, 0, 1) == (uint64_t)*count && pending() == 0);
}

void barrier_from_c(void)
{
    MPI_Barrier(MPI_COMM_WORLD);
}
