/* Compares a collective's arguments among all members, before MPI gets the call. Application
   thread; these take the tables' lock unless one says otherwise.

   The members tally their memos by recursive doubling. Only if the tally does not balance is a memo
   sent for each pair. After any disagreement a second round keeps all members from MPI until the
   culprits have reported. */
#ifndef MG_USAGE_CHECK_EXCHANGE_H
#define MG_USAGE_CHECK_EXCHANGE_H

#include "usage_check/tally.h"
#include "usage_check/teams.h"

struct mg_exchange;

/* Of `own`, set the site, call, root, reduction, amount and flags; this fills in the rest. Takes
   over `transfers`, which is from mg_strict_alloc or null. Returns null without memory. Follow it
   with one of the next two. */
struct mg_exchange *mg_exchange_start(struct mg_team *team, struct mg_memo *own,
                                      struct mg_transfer *transfers, size_t transfer_count,
                                      struct mg_place place);

/* Lets it run its course whenever memos are read. */
void mg_exchange_leave(struct mg_exchange *exchange);

/* Waits for all members to arrive, unless the wait is waived or given up. In the last case alone it
   returns false; then make the program's call, and follow it with mg_exchange_judge. */
bool mg_exchange_await(struct mg_exchange *exchange, bool synchronise);
void mg_exchange_judge(struct mg_exchange *exchange);

/* Sends the other members an MG_MEMO_WAIVER or MG_MEMO_OUT_OF_STEP for the team's next exchange. */
void mg_exchange_waive(struct mg_team *team, enum mg_memo_kind kind);

/* Under the lock. */
void mg_exchange_take_memo(const struct mg_memo *memo);

/* Whether any is still under way, so that memos should be read. */
bool mg_exchange_any_is_open(void);

/* At the end, when every rank has started all that it ever will. */
void mg_exchange_finish_all(void);

#endif
