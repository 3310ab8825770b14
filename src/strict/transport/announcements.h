/* Announcements are the small messages in which ranks tell each other what they passed to MPI.
   Application thread; call these without the tables' lock unless one says otherwise.

   Within a host they go through mailboxes. The others go over one private copy of MPI_COMM_WORLD,
   so they never meet the program's messages and use up only one communicator. Sending one never
   waits. They are read whenever a check needs them. */
#pragma once

#include "interpose/objects/types.h"

#include <stddef.h>

enum mg_announcement_kind {
    MG_ANNOUNCEMENT_MESSAGE,     /* goes ahead of a point-to-point message */
    MG_ANNOUNCEMENT_DISORDER,    /* the announcements of this channel no longer line up with its
                                    messages */
    MG_ANNOUNCEMENT_ACCESS,      /* of a window, or an assertion about one; see conflicts.h */
    MG_ANNOUNCEMENT_STEP,        /* one step of the comparison of a collective */
    MG_ANNOUNCEMENT_PAIR,        /* what a collective sends to this very rank */
    MG_ANNOUNCEMENT_WAIVER,      /* do not wait for the sender in this comparison */
    MG_ANNOUNCEMENT_OUT_OF_STEP, /* nor in any later one */
    MG_ANNOUNCEMENT_GONE_AHEAD,  /* the sender has given up its wait, and will explain nothing */
    MG_ANNOUNCEMENT_NAN,         /* the sender has put one into a persistent reduction */
    MG_ANNOUNCEMENT_GIVE_UP,     /* the sender's tables are incomplete: wait for none of its
                                    announcements */
};

/* Most of the cost of a mailbox is in moving cache lines between cores. So all but the balances fit
   in one line. See collective_compare.h and consensus.h for the fields of a collective. */
struct mg_announcement {
    uint64_t comm_id;
    uint64_t site; /* portable; see sites.h */
    struct mg_amount amount;
    int32_t sender; /* of a message, its comm_rank; otherwise the member that the announcement
                       describes */
    union {
        int32_t tag;
        int32_t root; /* a member's index, or -1 */
    };
    union {
        int32_t world_rank; /* of a message's sender */
        uint32_t collective;
    };
    union {
        uint32_t messages; /* how many in a row it stands for */
        int32_t votes;
    };
    uint16_t call;
    uint8_t kind; /* enum mg_announcement_kind */
    uint8_t step, reduction, flags;
    bool has_balances; /* otherwise they count as 0, and are not sent */
    uint8_t stamp;     /* the mailbox's */
    uint64_t size_balance, type_balance;
};

enum { MG_SHORT_ANNOUNCEMENT_BYTES = offsetof(struct mg_announcement, size_balance) };

/* In `flags` of a message's announcement: the sender has heard nothing since the last meeting. */
enum { MG_MESSAGE_FROM_DEAF = 1 };

struct mg_announcements {
    bool is_open;
    int32_t world_rank, world_size;
};

extern __attribute__((visibility("hidden"))) struct mg_announcements mg_announcements;

/* Makes the handshake, and sets `is_open` if every rank has answered. */
void mg_announcements_open(void);

void mg_announcements_send(int32_t world_rank, const struct mg_announcement *announcement);

/* Under the lock. The announcement leaves at the next flush or read. */
void mg_announcements_queue(int32_t world_rank, const struct mg_announcement *announcement);
void mg_announcements_flush(void);

/* Hands one or more announcements that have arrived to their checks. Returns false if there was
   none. */
bool mg_announcements_read(void);

/* The same, for a loop that waits. It also lets MPI make progress, which other ranks may depend
   on. */
bool mg_announcements_poll(void);

/* Tells the other ranks, once, if the tables have become incomplete. */
void mg_announcements_spread_incompleteness(void);

/* Both are collective over the job. After the first, all announcements of messages and accesses are
 * read. */
void mg_announcements_drain(void);
void mg_announcements_close(void);
