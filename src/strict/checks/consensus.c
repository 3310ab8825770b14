/* The majority vote and the balances of a consensus. Application thread. */
#include "strict/checks/consensus.h"

#include "record/comm.h"
#include "strict/tracking/regions.h"

#include <stdlib.h>

bool mg_consensus_agrees(const struct mg_announcement *a, const struct mg_announcement *b)
{
    if (!mg_call_matches(a->call, b->call))
        return false;
    return (a->flags | b->flags) & MG_COMPARISON_VAGUE ||
           ((a->root == b->root || a->root < 0 || b->root < 0) &&
            (a->reduction == b->reduction || !a->reduction || !b->reduction) &&
            mg_amounts_agree(&a->amount, &b->amount));
}

static unsigned vagueness(const struct mg_announcement *announcement)
{
    return (announcement->flags & MG_COMPARISON_VAGUE ? 8U : 0) +
           (announcement->amount.flags & MG_OP_UNSIZED ? 4 : 0) +
           (announcement->amount.flags & MG_OP_UNTYPED ? 2 : 0) + (announcement->root < 0);
}

/* Both partners must get the same result, so a tie goes to the lower member's announcement. */
void mg_consensus_merge(struct mg_announcement *sum, const struct mg_announcement *other,
                        bool other_is_lower)
{
    const struct mg_announcement *low = other_is_lower ? other : sum,
                                 *high = other_is_lower ? sum : other;
    bool agreed = mg_consensus_agrees(low, high);
    bool high_wins = agreed ? vagueness(high) < vagueness(low) : high->votes > low->votes;
    const struct mg_announcement *winner = high_wins ? high : low;
    unsigned flags = winner->flags | ((low->flags | high->flags) & ~MG_COMPARISON_VAGUE);
    int32_t votes = agreed ? low->votes + high->votes : abs(low->votes - high->votes);
    uint64_t size_balance = sum->size_balance + (other->has_balances ? other->size_balance : 0);
    uint64_t type_balance = sum->type_balance + (other->has_balances ? other->type_balance : 0);

    if (!agreed)
        flags |= MG_COMPARISON_DISAGREES;
    if (!mg_call_matches(low->call, high->call))
        flags |= MG_COMPARISON_CALLS_DIFFER;
    if (winner != sum)
        *sum = *winner;
    sum->flags = (uint8_t)flags;
    sum->votes = votes;
    sum->size_balance = size_balance;
    sum->type_balance = type_balance;
    sum->has_balances = size_balance || type_balance;
}

void mg_consensus_add_transfer(struct mg_announcement *announcement,
                               const struct mg_transfer *transfer, int32_t own)
{
    uint64_t weight = transfer->is_sent ? mg_pair_weight(own, transfer->member)
                                        : -mg_pair_weight(transfer->member, own);

    announcement->has_balances = true;
    announcement->size_balance += weight * transfer->amount.bytes;
    announcement->type_balance += weight * transfer->amount.signature;
    if (transfer->amount.flags & MG_OP_UNSIZED)
        announcement->flags |= MG_COMPARISON_UNSIZED;
    if (transfer->amount.flags & MG_OP_UNTYPED)
        announcement->flags |= MG_COMPARISON_UNTYPED;
}

bool mg_consensus_is_balanced(const struct mg_announcement *sum)
{
    return !sum->has_balances || sum->flags & MG_COMPARISON_UNSIZED ||
           (sum->size_balance == 0 &&
            (sum->flags & MG_COMPARISON_UNTYPED || sum->type_balance == 0));
}
