/* Votes and balances. Application thread. */
#include "usage_check/tally.h"

#include "record/comm.h"
#include "usage_check/regions.h"

#include <stdlib.h>

bool mg_tally_agrees(const struct mg_memo *a, const struct mg_memo *b)
{
    if (!mg_call_matches(a->call, b->call))
        return false;
    return (a->flags | b->flags) & MG_EXCHANGE_VAGUE ||
           ((a->root == b->root || a->root < 0 || b->root < 0) &&
            (a->reduction == b->reduction || !a->reduction || !b->reduction) &&
            mg_amounts_agree(&a->amount, &b->amount));
}

static unsigned vagueness(const struct mg_memo *memo)
{
    return (memo->flags & MG_EXCHANGE_VAGUE ? 8U : 0) +
           (memo->amount.flags & MG_OP_UNSIZED ? 4 : 0) +
           (memo->amount.flags & MG_OP_UNTYPED ? 2 : 0) + (memo->root < 0);
}

/* Both partners must get the same result, so a tie goes to the lower member's memo. */
void mg_tally_merge(struct mg_memo *sum, const struct mg_memo *other, bool other_is_lower)
{
    const struct mg_memo *low = other_is_lower ? other : sum, *high = other_is_lower ? sum : other;
    bool agreed = mg_tally_agrees(low, high);
    bool high_wins = agreed ? vagueness(high) < vagueness(low) : high->votes > low->votes;
    const struct mg_memo *winner = high_wins ? high : low;
    unsigned flags = winner->flags | ((low->flags | high->flags) & ~MG_EXCHANGE_VAGUE);
    int32_t votes = agreed ? low->votes + high->votes : abs(low->votes - high->votes);
    uint64_t size_balance = low->size_balance + high->size_balance;
    uint64_t type_balance = low->type_balance + high->type_balance;

    if (!agreed)
        flags |= MG_EXCHANGE_DISAGREES;
    if (!mg_call_matches(low->call, high->call))
        flags |= MG_EXCHANGE_CALLS_DIFFER;
    if (winner != sum)
        *sum = *winner;
    sum->flags = (uint8_t)flags;
    sum->votes = votes;
    sum->size_balance = size_balance;
    sum->type_balance = type_balance;
}

void mg_tally_add_transfer(struct mg_memo *memo, const struct mg_transfer *transfer, int32_t own)
{
    uint64_t weight = transfer->is_sent ? mg_pair_weight(own, transfer->member)
                                        : -mg_pair_weight(transfer->member, own);

    memo->size_balance += weight * transfer->amount.bytes;
    memo->type_balance += weight * transfer->amount.signature;
    if (transfer->amount.flags & MG_OP_UNSIZED)
        memo->flags |= MG_EXCHANGE_UNSIZED;
    if (transfer->amount.flags & MG_OP_UNTYPED)
        memo->flags |= MG_EXCHANGE_UNTYPED;
}

bool mg_tally_is_balanced(const struct mg_memo *sum)
{
    return sum->flags & MG_EXCHANGE_UNSIZED ||
           (sum->size_balance == 0 && (sum->flags & MG_EXCHANGE_UNTYPED || sum->type_balance == 0));
}
