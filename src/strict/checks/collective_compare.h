/* Compares a collective's arguments among all members, before MPI gets the call. Application
   thread; these take the tables' lock unless one says otherwise.

   The members merge their announcements into a consensus, by recursive doubling. If the amounts
   sent and expected do not balance, each pair of members then compares its own. After any
   disagreement, a second round keeps all members out of MPI until those at fault have reported.

   A member that is in MPI answers nothing, so the others must know in time that it has gone ahead.
   One that means to do so starts with MG_COMPARISON_PARTIAL. Any other tells every member. */
#pragma once

#include "strict/checks/consensus.h"
#include "strict/tracking/communicators.h"

struct mg_comparison;

/* Of `own`, set the site, call, root, reduction, amount and flags; this fills in the rest. Takes
   over `transfers`, which is from mg_pool_alloc or null. Returns null without memory. Follow it
   with one of the next two. */
struct mg_comparison *mg_comparison_start(struct mg_communicator *comm, struct mg_announcement *own,
                                          struct mg_transfer *transfers, size_t transfer_count,
                                          struct mg_fault_place place);

/* Does not wait. The comparison goes on whenever announcements are read. */
void mg_comparison_leave(struct mg_comparison *comparison);

/* Waits for all members to arrive, unless it started as partial, or the wait is waived or given up.
   In the last case alone it returns false; then make the program's call, and follow it with
   mg_comparison_judge. */
bool mg_comparison_await(struct mg_comparison *comparison, bool synchronise);
void mg_comparison_judge(struct mg_comparison *comparison);

/* Sends the other members an MG_ANNOUNCEMENT_WAIVER or MG_ANNOUNCEMENT_OUT_OF_STEP for the
   communicator's next comparison. */
void mg_comparison_waive(struct mg_communicator *comm, enum mg_announcement_kind kind);

/* Under the lock. */
void mg_comparison_take_announcement(const struct mg_announcement *announcement);

/* Whether any is still under way, so that announcements should be read. */
bool mg_comparison_any_is_open(void);

/* At the end, when every rank has started all that it ever will. */
void mg_comparison_finish_all(void);
