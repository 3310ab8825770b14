/* Tests the freed receives, and delivers their shadows. Application thread. */
#include "strict/tracking/freed_receives.h"

struct freed_receive {
    STAILQ_ENTRY(freed_receive) link;
    MPI_Request request;
    struct mg_loans *loans;
};

static STAILQ_HEAD(, freed_receive) receives = STAILQ_HEAD_INITIALIZER(receives);
static _Atomic size_t receive_count; /* with the one that is being tested; read without the lock */

/* Held while testing, so that no thread returns to the program while another has yet to deliver. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

uint64_t mg_received_bytes(const MPI_Status *status, int result)
{
    int cancelled = 0, bytes = 0;

    if (!status || result != MPI_SUCCESS)
        return 0;
    MG_REAL(Test_cancelled)((void *)status, &cancelled);
    MG_REAL(Get_count)((void *)status, MPI_BYTE, &bytes);
    return cancelled || bytes < 0 ? 0 : (uint64_t)bytes;
}

static struct freed_receive *take(void)
{
    MG_TABLES_LOCKED;
    struct freed_receive *receive = STAILQ_FIRST(&receives);

    if (receive)
        STAILQ_REMOVE_HEAD(&receives, link);
    return receive;
}

bool mg_freed_receives_adopt(MPI_Request request, struct mg_loans *loans)
{
    struct freed_receive *receive = mg_pool_alloc(sizeof *receive);

    if (!receive)
        return false;
    *receive = (struct freed_receive){ .request = request, .loans = loans };
    mg_loans_abandon(loans);
    STAILQ_INSERT_TAIL(&receives, receive, link);
    receive_count++;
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
            STAILQ_INSERT_TAIL(&receives, receive, link);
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
        receive_count--;
    }
}

/* In a callback, the thread may hold this mutex, or a lock of MPI's that its holder needs. */
void mg_freed_receives_tend(const struct mg_checked_call *call)
{
    if (MG_LIKELY(receive_count == 0) ||
        (call->in_callback ? pthread_mutex_trylock(&mutex) : pthread_mutex_lock(&mutex)) != 0)
        return;
    test_all(false);
    pthread_mutex_unlock(&mutex);
}

void mg_freed_receives_finish_all(void)
{
    test_all(true);
}
