/* Pairs each message that the rank receives with its sender's announcement, and compares their
   types. Application thread; these take the tables' lock unless one says otherwise.

   A channel is one communicator, source and tag. Its messages never overtake each other, and go to
   the receives in the order of posting. So its nth announcement belongs to its nth receive. Nothing
   waits for an announcement: whichever of the two comes second makes the comparison. */
#pragma once

#include "strict/tracking/call.h"
#include "strict/transport/announcements.h"

/* One receive, from its posting until it has been compared. Functions that take one accept null. */
struct mg_posted_receive;

struct mg_envelope {
    struct mg_communicator *comm;
    int peer, tag;
};

/* Call before MPI gets the receive. `into` is null for a matching probe. Returns null if there will
   be nothing to compare. */
struct mg_posted_receive *mg_matching_post(const struct mg_envelope *from,
                                           const struct mg_region *into,
                                           struct mg_fault_place place);

/* Call once a non-blocking call has returned, so that its place in the order is fixed. */
void mg_matching_posted(struct mg_posted_receive *posted_receive);

/* Call the first when a matching probe has found its message, and the second when that message is
   given a buffer. */
void mg_matching_probed(struct mg_posted_receive *posted_receive, const MPI_Status *status);
void mg_matching_aim(struct mg_posted_receive *posted_receive, const struct mg_region *into,
                     struct mg_fault_place place);

/* Each of these three ends the caller's use of the posted receive. Complete: `call` has ended it
   with this result. Withdraw: it took no message. Abandon: it takes a message, but its status will
   not be seen. */
void mg_matching_complete(struct mg_posted_receive *posted_receive, const MPI_Status *status,
                          int result, const struct mg_checked_call *call);
void mg_matching_withdraw(struct mg_posted_receive *posted_receive);
void mg_matching_abandon(struct mg_posted_receive *posted_receive);

/* Under the lock. */
void mg_matching_take_announcement(const struct mg_announcement *announcement);

/* MPI is about to end the job over a truncated message, from inside the receive. */
void mg_matching_explain_truncation(void);

/* At the end, when all announcements have been read. */
void mg_matching_report_unreceived(void);
