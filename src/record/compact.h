/* Compact entries, for calls that the rank's first thread makes again and again. Any context.

   The operation is written once, as a template. After that a call's entry in the ring needs only
   `order`, whose top bits name the template, and for a send or a collective `seq`. The rest of
   the entry is left over from earlier calls. Before the rank changes a template, it expands
   every entry that names it. Snapshots hold only whole operations. */
#pragma once

#include "record/seq_mask.h"

#include <stddef.h>

enum {
    MG_TEMPLATE_BITS = 8,
    MG_FAST_REQUESTS_BITS = 9,
    MG_COMPACT_ORDER_BITS = 63 - MG_TEMPLATE_BITS
};

struct mg_template {
    struct mg_op op;

    /* The sequence numbers at which this collective was made, and that are not yet in its
       communicator's digest. */
    uint64_t seq_mask;
    struct mg_terms terms;
};

/* A pending request as a compact entry. */
struct mg_compact_request {
    uint64_t order; /* names a template, or is 0 in a free slot */
    uint64_t seq;
    uint64_t awaited; /* as in struct mg_request_record */
};

struct mg_compact {
    uint64_t changes; /* rises before a template changes */
    struct mg_template templates[1 << MG_TEMPLATE_BITS];
    struct mg_compact_request requests[1 << MG_FAST_REQUESTS_BITS];
};

/* What to add to `order` to name a template. */
static inline uint64_t mg_compact_mark(unsigned template_index)
{
    return (uint64_t)(1U << MG_TEMPLATE_BITS | template_index) << MG_COMPACT_ORDER_BITS;
}

static inline bool mg_compact_is_used_by(uint64_t order)
{
    return order >> 63;
}

/* Safe for any `order`. */
static inline struct mg_op mg_compact_expand(const struct mg_compact *compact, uint64_t order,
                                             uint64_t seq)
{
    struct mg_op op =
        compact->templates[(order >> MG_COMPACT_ORDER_BITS) % (1 << MG_TEMPLATE_BITS)].op;

    op.order = order % (UINT64_C(1) << MG_COMPACT_ORDER_BITS);
    op.seq = mg_op_is_send(op.kind) || mg_op_is_collective(op.kind) ? seq : 0;
    return op;
}

/* An entry of the ring, in whichever form it is. */
static inline struct mg_op mg_compact_read(const struct mg_compact *compact,
                                           const struct mg_op *entry)
{
    return mg_compact_is_used_by(entry->order)
               ? mg_compact_expand(compact, entry->order, entry->seq)
               : *entry;
}

/* Adds to copies of a communicator and its site totals the collectives that only the templates
   show. While the rank runs, the result holds if neither `changes` nor the digest has changed
   meanwhile.
 */
void mg_compact_add_seq_mask(const struct mg_compact *compact, struct mg_comm *comm,
                             struct mg_site_total *site_totals, size_t site_total_count);

/* The `posted` of a request that the first thread makes at this progress. The room in between is
   for a call that starts many. */
static inline uint64_t mg_compact_posted(uint64_t progress)
{
    return progress << 12;
}
