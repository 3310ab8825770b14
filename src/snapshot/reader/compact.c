/* Reads the collectives that a record has only as compact entries. Monitor or offline. */
#include "record/compact.h"

#include "base/compiler.h"

static struct mg_site_total *find_site_total(struct mg_site_total *site_totals, size_t count,
                                             const struct mg_op *op)
{
    for (size_t i = 0; i < count; i++)
        if (site_totals[i].site == op->site && site_totals[i].call == op->call &&
            site_totals[i].reduction == op->reduction)
            return &site_totals[i];
    return NULL;
}

void mg_compact_add_seq_mask(const struct mg_compact *compact, struct mg_comm *comm,
                             struct mg_site_total *site_totals, size_t site_total_count)
{
    uint64_t masks[MG_LENGTH(compact->templates)], seq = comm->digest.seq, seen = 0;

    for (size_t i = 0; i < MG_LENGTH(masks); i++) {
        masks[i] = __atomic_load_n(&compact->templates[i].seq_mask, __ATOMIC_ACQUIRE);
        if (masks[i] && compact->templates[i].op.comm_id != comm->id)
            masks[i] = 0;
        seen |= masks[i];
    }

    /* The masks were read one by one, so only the sequence numbers before the first gap are
       certain. */
    uint64_t sure = 0;
    for (uint64_t bit = UINT64_C(1) << seq % MG_SEQ_MASK_IN_BLOCK; seen & bit; bit <<= 1) {
        sure |= bit;
        comm->digest.seq++;
    }
    for (size_t i = 0; i < MG_LENGTH(masks); i++) {
        if (!(masks[i] & sure))
            continue;
        struct mg_template copy = compact->templates[i];
        struct mg_site_total *total = find_site_total(site_totals, site_total_count, &copy.op),
                             nowhere = { 0 };

        mg_seq_mask_add(&comm->digest, total ? total : &nowhere, &copy.op, &copy.terms,
                        mg_seq_mask_after(seq, masks[i] & sure));
    }
}
