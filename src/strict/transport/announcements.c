/* Carries announcements between the ranks. Application thread. */
#include "strict/transport/announcements.h"

#include "base/clock.h"
#include "interpose/objects/tables.h"
#include "rank/rank.h"
#include "strict/checks/collective_compare.h"
#include "strict/checks/conflicts.h"
#include "strict/checks/matching.h"
#include "strict/checks/nan.h"
#include "strict/transport/mailboxes.h"

#include <stdatomic.h>
#include <string.h>
#include <sys/queue.h>

enum { CLOSING_WAIT_MS = 1000 };

/* These looks take about as long as one call of MPI's progress engine, during which an announcement
   would stay unread. */
enum { LOOKS_PER_POLL = 32 };

/* An announcement that goes through MPI. */
struct letter {
    STAILQ_ENTRY(letter) link;
    MPI_Request request;
    int32_t world_rank;
    struct mg_announcement announcement;
};

STAILQ_HEAD(letters, letter);

struct mg_announcements mg_announcements;

static MPI_Comm comm;
static struct letters queued = STAILQ_HEAD_INITIALIZER(queued);
static struct letters in_flight = STAILQ_HEAD_INITIALIZER(in_flight);
static _Atomic bool may_have_queued; /* is read without the lock */

static MPI_Request inbox;
static struct mg_announcement incoming;
static bool is_reading; /* one thread at a time, which keeps the announcements in order */

/* Announcements of messages and accesses, counted so that the last of them can be awaited at the
 * end. */
static uint32_t *sent_to, read_count;
static _Atomic bool has_spread_incompleteness;

static bool is_counted(const struct mg_announcement *announcement)
{
    return announcement->kind <= MG_ANNOUNCEMENT_ACCESS;
}

void mg_announcements_open(void)
{
    MG_REAL(Comm_rank)(MPI_COMM_WORLD, &mg_announcements.world_rank);
    MG_REAL(Comm_size)(MPI_COMM_WORLD, &mg_announcements.world_size);
    mg_rank_identify(mg_announcements.world_rank, mg_announcements.world_size);
    size_t bytes = (size_t)mg_announcements.world_size * sizeof *sent_to;

    sent_to = mg_pool_alloc(bytes);
    if (!sent_to || (mg_announcements.world_size > 1 && !mg_rank_handshake())) {
        mg_rank_warn_once("handshake", "not every rank answered strict mode's handshake, so "
                                       "arguments are not compared between ranks");
        return;
    }
    memset(sent_to, 0, bytes);
    if (MG_REAL(Comm_dup)(MPI_COMM_WORLD, &comm) != MPI_SUCCESS)
        return;
    MG_REAL(Comm_set_errhandler)(comm, MPI_ERRORS_RETURN);
    inbox = MPI_REQUEST_NULL;
    mg_mailboxes_open(comm);
    mg_announcements.is_open = true;
}

MG_INLINE struct letter *take_first(struct letters *letters)
{
    MG_TABLES_LOCKED;
    struct letter *letter = STAILQ_FIRST(letters);

    if (letter)
        STAILQ_REMOVE_HEAD(letters, link);
    return letter;
}

/* Frees a letter whose send has completed, and returns true. Any other goes on the list
   `in_flight`. */
static bool test_letter(struct letter *letter)
{
    int done = mg_abi_request_is_born_complete(letter->request);

    if (!done)
        MG_REAL(Test)(&letter->request, &done, MPI_STATUS_IGNORE);
    if (done) {
        mg_pool_free(letter);
        return true;
    }
    MG_TABLES_LOCKED;
    STAILQ_INSERT_TAIL(&in_flight, letter, link);
    return false;
}

static void test_earlier_letters(void)
{
    for (struct letter *letter; (letter = take_first(&in_flight)) && test_letter(letter);)
        continue;
}

static MG_NOINLINE void post(struct letter *letter)
{
    int bytes = letter->announcement.has_balances ? sizeof letter->announcement
                                                  : MG_SHORT_ANNOUNCEMENT_BYTES;

    MG_REAL(Isend)
    (&letter->announcement, bytes, MPI_BYTE, letter->world_rank, 0, comm, &letter->request);
    test_earlier_letters();
    test_letter(letter);
}

/* Tries the receiver's mailbox first. Returns a letter to send through MPI, or null if none is
   needed. */
static struct letter *write_letter(int32_t world_rank, const struct mg_announcement *announcement)
{
    if (mg_mailboxes_put(world_rank, announcement))
        return NULL;
    struct letter *letter = mg_pool_alloc(sizeof *letter);

    if (letter)
        *letter = (struct letter){ .request = MPI_REQUEST_NULL,
                                   .world_rank = world_rank,
                                   .announcement = *announcement };
    return letter;
}

void mg_announcements_send(int32_t world_rank, const struct mg_announcement *announcement)
{
    struct letter *letter = write_letter(world_rank, announcement);

    if (is_counted(announcement)) {
        MG_TABLES_LOCKED;
        sent_to[world_rank]++;
    }
    if (letter)
        post(letter);
}

void mg_announcements_queue(int32_t world_rank, const struct mg_announcement *announcement)
{
    struct letter *letter = write_letter(world_rank, announcement);

    sent_to[world_rank] += is_counted(announcement);
    if (!letter)
        return;
    STAILQ_INSERT_TAIL(&queued, letter, link);
    may_have_queued = true;
}

void mg_announcements_flush(void)
{
    if (MG_LIKELY(!may_have_queued))
        return;
    may_have_queued = false;
    for (struct letter *letter; (letter = take_first(&queued));)
        post(letter);
}

static void deliver(const struct mg_announcement *announcement)
{
    read_count += is_counted(announcement);
    if (announcement->kind == MG_ANNOUNCEMENT_ACCESS) {
        mg_conflicts_take_announcement(announcement);
    } else if (is_counted(announcement)) {
        mg_matching_take_announcement(announcement);
    } else if (announcement->kind == MG_ANNOUNCEMENT_NAN) {
        mg_nan_note_elsewhere();
    } else if (announcement->kind == MG_ANNOUNCEMENT_GIVE_UP) {
        mg_tables_are_incomplete = has_spread_incompleteness = true;
    } else {
        mg_comparison_take_announcement(announcement);
    }
}

/* With threads, a later announcement may say that an earlier one is out of order, so all are read
   together. */
static bool read_mailbox(void)
{
    bool shared = mg_tables_need_lock();
    bool has_mail = mg_mailboxes_have_mail();

    if (has_mail || shared) {
        MG_TABLES_LOCKED;
        mg_mailboxes_empty(deliver, shared);
    }
    return has_mail;
}

/* The receive is posted only on demand, since a pending wildcard slows MPI's matching. */
static MG_NOINLINE bool read_letter(void)
{
    bool shared = mg_tables_need_lock();
    MPI_Status status;
    int arrived = 0;

    if (shared && __atomic_test_and_set(&is_reading, __ATOMIC_ACQUIRE))
        return false;
    if (inbox == MPI_REQUEST_NULL)
        MG_REAL(Irecv)(&incoming, sizeof incoming, MPI_BYTE, MPI_ANY_SOURCE, 0, comm, &inbox);
    MG_REAL(Test)(&inbox, &arrived, &status);
    if (arrived) {
        MG_TABLES_LOCKED;

        /* What its sender has put in the mailbox is older. */
        mg_mailboxes_empty(deliver, true);
        deliver(&incoming);
        mg_mailboxes_note_detour(status.MPI_SOURCE);
    }
    if (shared)
        __atomic_clear(&is_reading, __ATOMIC_RELEASE);
    return arrived;
}

bool mg_announcements_read(void)
{
    if (!mg_announcements.is_open)
        return false;
    bool arrived = read_mailbox() || (mg_mailboxes_are_bypassed() && read_letter());

    mg_announcements_flush();
    return arrived;
}

bool mg_announcements_poll(void)
{
    int found = 0;

    for (int i = 0; i < LOOKS_PER_POLL && !mg_mailboxes_have_mail(); i++)
        continue;
    if (mg_announcements_read())
        return true;
    if (mg_announcements.is_open && !mg_mailboxes_are_bypassed())
        MG_REAL(Iprobe)(MPI_ANY_SOURCE, 0, comm, &found, MPI_STATUS_IGNORE);
    return false;
}

/* From static memory, since there may be no other. */
void mg_announcements_spread_incompleteness(void)
{
    static const struct mg_announcement announcement = { .kind = MG_ANNOUNCEMENT_GIVE_UP };

    if (!mg_announcements.is_open || atomic_exchange(&has_spread_incompleteness, true))
        return;
    for (int32_t world_rank = 0; world_rank < mg_announcements.world_size; world_rank++) {
        MPI_Request request;

        if (!mg_mailboxes_put(world_rank, &announcement) &&
            MG_REAL(Isend)(&announcement, sizeof announcement, MPI_BYTE, world_rank, 0, comm,
                           &request) == MPI_SUCCESS)
            MG_REAL(Request_free)(&request);
    }
}

/* Other ranks may need this one to pass their announcements on. */
static void read_until_complete(MPI_Request *request)
{
    for (int done = 0; !done;) {
        mg_announcements_read();
        if (MG_REAL(Test)(request, &done, MPI_STATUS_IGNORE) != MPI_SUCCESS)
            return;
    }
}

void mg_announcements_drain(void)
{
    MPI_Request request = MPI_REQUEST_NULL;
    uint32_t expected = 0;

    MG_REAL(Ireduce_scatter_block)(sent_to, &expected, 1, MPI_UINT32_T, MPI_SUM, comm, &request);
    read_until_complete(&request);
    while (read_count != expected && !mg_tables_are_incomplete)
        mg_announcements_poll();
}

void mg_announcements_close(void)
{
    MPI_Request request = MPI_REQUEST_NULL;

    MG_REAL(Ibarrier)(comm, &request);
    read_until_complete(&request);
    while (mg_announcements_read())
        continue;
    mg_announcements.is_open = false;
    mg_mailboxes_close();
    for (uint64_t until_ms = mg_clock_ms() + CLOSING_WAIT_MS;
         !STAILQ_EMPTY(&in_flight) && mg_clock_ms() < until_ms;)
        test_earlier_letters();
    if (inbox != MPI_REQUEST_NULL)
        MG_REAL(Cancel)(&inbox);
    MG_REAL(Wait)(&inbox, MPI_STATUS_IGNORE);
    MG_REAL(Comm_free)(&comm);
}
