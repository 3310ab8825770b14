/* Tests the freed receives, and delivers their shadows. Application thread. */
#include "strict/tracking/freed_receives.h"

struct freed_receive {
    STAILQ_ENTRY(freed_receive) link;
    MPI_Request request;
    struct mg_loans *loans;
};

static STAILQ_HEAD(, freed_receive) receives = STAILQ_HEAD_INITIALIZER(receives);
static _Atomic size_t receive_count; /* is read without the lock */

uint64_t mg_received_bytes(const MPI_Status *status, int result)
{
    int cancelled = 0, bytes = 0;

    if (!status || result != MPI_SUCCESS)
        return 0;
    MG_REAL(Test_cancelled)((void *)status, &cancelled);
    MG_REAL(Get_count)((void *)status, MPI_BYTE, &bytes);
    return cancelled || bytes < 0 ? 0 : (uint64_t)bytes;
}

static void put(struct freed_receive *receive)
{
    STAILQ_INSERT_TAIL(&receives, receive, link);
    receive_count++;
}

static struct freed_receive *take(void)
{
    MG_TABLES_LOCKED;
    struct freed_receive *receive = STAILQ_FIRST(&receives);

    if (receive)
        STAILQ_REMOVE_HEAD(&receives, link);
    receive_count -= receive != NULL;
    return receive;
}

bool mg_freed_receives_adopt(MPI_Request request, struct mg_loans *loans)
{
    struct freed_receive *receive = mg_pool_alloc(sizeof *receive);

    if (!receive)
        return false;
    *receive = (struct freed_receive){ .request = request, .loans = loans };
    mg_loans_abandon(loans);
    put(receive);
    return true;
}

/* If it has not completed when it must end, MPI keeps the shadow for good. */
static MG_COLD void test_all(bool must_end)
{
    struct freed_receive *receive;

    for (size_t left = receive_count; left > 0 && (receive = take()); left--) {
        MPI_Status status;
        int done = 0, result = MG_REAL(Request_get_status)(receive->request, &done, &status);

        if (!done && !must_end) {
            MG_TABLES_LOCKED;
            put(receive);
            continue;
        }
        uint64_t bytes = done ? mg_received_bytes(&status, result) : 0;

        MG_REAL(Request_free)(&receive->request);
        MG_TABLES_LOCKED;
        if (done) {
            mg_loans_deliver(receive->loans, bytes);
            mg_loans_drop(receive->loans);
        }
        mg_pool_free(receive);
    }
}

void mg_freed_receives_tend(void)
{
    if (MG_UNLIKELY(receive_count > 0))
        test_all(false);
}

void mg_freed_receives_finish_all(void)
{
    test_all(true);
}
