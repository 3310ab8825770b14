/* Lets a thread repeat a look-up in the shared tables without their lock. Application thread.

   This is for the calls that the call cache cannot describe, such as MPI_Gatherv. A memo holds for
   one generation of that cache. */
#pragma once

#include "interpose/objects/recorder.h"

enum mg_memo_kind { MG_MEMO_COMM = 1, MG_MEMO_TYPE, MG_MEMO_CHANNEL, MG_MEMO_SITE_TOTAL };

/* The memo for a look-up, in which the caller stores the result if `found` is null. Where the
   tables need no lock, they are as quick, and this returns null. */
MG_INLINE struct mg_memo *mg_memo_find(enum mg_memo_kind kind, uint64_t first, uint64_t second,
                                       uint64_t third)
{
    if (MG_LIKELY(!mg_tables_need_lock()) || !mg_context.recorder)
        return NULL;
    uint64_t key = mg_cache_fingerprint(kind, first, second, 0, 0, third);
    struct mg_memo *memo = &mg_context.recorder->memos[key >> (64 - MG_MEMO_BITS) & ~1U];

    /* A key may be in either slot of a pair. A new one pushes out the older. */
    if (memo[1].key == key)
        return &memo[1];
    if (memo->key != key) {
        memo[1] = *memo;
        *memo = (struct mg_memo){ key, NULL };
    }
    return memo;
}

MG_INLINE void *mg_memo_keep(struct mg_memo *memo, void *found)
{
    if (memo)
        memo->found = found;
    return found;
}
