/* Sums up the memos of a collective's members in one. Application thread.

   The sum says whether any two disagree, and holds the majority's version (by Boyer and Moore's
   vote) and, where amounts go pair by pair, the balances of struct mg_comm. */
#ifndef MG_USAGE_CHECK_TALLY_H
#define MG_USAGE_CHECK_TALLY_H

#include "usage_check/memos.h"

/* In `flags` of a memo. */
enum mg_exchange_flag {
    MG_EXCHANGE_VAGUE = 1 << 0,     /* its arguments were invalid, so only the call counts */
    MG_EXCHANGE_DISAGREES = 1 << 1, /* some two members do */
    MG_EXCHANGE_CALLS_DIFFER = 1 << 2,
    MG_EXCHANGE_PARTIAL = 1 << 3, /* a member went ahead without waiting, so nothing is known */
    MG_EXCHANGE_UNSIZED = 1 << 4, /* neither sum means anything */
    MG_EXCHANGE_UNTYPED = 1 << 5, /* the sum over types means nothing */
};

/* What this rank sends to one member, or expects from it. */
struct mg_transfer {
    struct mg_amount amount;
    int32_t member;
    bool is_sent;
};

bool mg_tally_agrees(const struct mg_memo *a, const struct mg_memo *b);

/* `other` stands for members that `sum` does not, all lower than its own or all higher. */
void mg_tally_merge(struct mg_memo *sum, const struct mg_memo *other, bool other_is_lower);

/* `own` is the index of the member whose memo it is. */
void mg_tally_add_transfer(struct mg_memo *memo, const struct mg_transfer *transfer, int32_t own);

/* Whether what all members send may be what they expect. */
bool mg_tally_is_balanced(const struct mg_memo *sum);

#endif
