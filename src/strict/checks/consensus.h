/* Merges the announcements of a collective's members into one, the consensus. Application thread.

   The consensus says whether any two members disagree, and holds the majority's arguments, found by
   Boyer and Moore's majority vote. Where amounts differ from pair to pair, it also holds balances
   like those of struct mg_comm. */
#pragma once

#include "strict/transport/announcements.h"

/* In `flags` of an announcement. */
enum mg_comparison_flag {
    MG_COMPARISON_VAGUE = 1 << 0,     /* its arguments were invalid, so only the call counts */
    MG_COMPARISON_DISAGREES = 1 << 1, /* some two members do */
    MG_COMPARISON_CALLS_DIFFER = 1 << 2,
    MG_COMPARISON_PARTIAL = 1 << 3, /* a member does not wait, so nothing is known */
    MG_COMPARISON_UNSIZED = 1 << 4, /* neither sum means anything */
    MG_COMPARISON_UNTYPED = 1 << 5, /* the sum over types means nothing */
    MG_COMPARISON_HAS_NAN = 1 << 6, /* a member has put one into the reduction */
};

/* What this rank sends to one member, or expects from it. */
struct mg_transfer {
    struct mg_amount amount;
    int32_t member;
    bool is_sent;
};

bool mg_consensus_agrees(const struct mg_announcement *a, const struct mg_announcement *b);

/* `other` stands for members that `sum` does not, all lower than its own or all higher. */
void mg_consensus_merge(struct mg_announcement *sum, const struct mg_announcement *other,
                        bool other_is_lower);

/* `own` is the index of the member whose announcement it is. */
void mg_consensus_add_transfer(struct mg_announcement *announcement,
                               const struct mg_transfer *transfer, int32_t own);

/* Whether what all members send may be what they expect. */
bool mg_consensus_is_balanced(const struct mg_announcement *sum);
