/* Words the differences between two announcements. Application thread. */
#include "strict/checks/dissent.h"

#include "strict/tracking/regions.h"
#include "strict/tracking/sites.h"

#include <inttypes.h>

/* Each takes an entry of the record. Further lines share one entry for each MPI function. */
enum { MOST_SILENT_LINES = 16 };

static struct mg_fault mismatch_with(const struct mg_communicator *comm,
                                     struct mg_fault_place place,
                                     const struct mg_announcement *other)
{
    return (struct mg_fault){ .check = MG_USAGE_COLLECTIVE_MISMATCH,
                              .at = place,
                              .other = { mg_sites_localise(other->site), other->call },
                              .silenced_by_peer = mg_sites_silenced_by_peer(other->site),
                              .has_peer = true,
                              .peer_world_rank = mg_communicator_world_rank(comm, other->sender) };
}

void mg_dissent_report(const struct mg_communicator *comm, struct mg_fault_place place,
                       const struct mg_announcement *own, const struct mg_announcement *consensus)
{
    struct mg_fault fault = mismatch_with(comm, place, consensus);
    int32_t peer = fault.peer_world_rank;

    if (consensus->votes == 0)
        fault.flags = MG_USAGE_BLAMES_PEER;
    if (!mg_call_matches(own->call, consensus->call))
        mg_fault_report(&fault, "meets %s on rank %" PRId32, mg_call_name(consensus->call), peer);
    else if (own->root != consensus->root && own->root >= 0 && consensus->root >= 0)
        mg_fault_report(&fault,
                        "takes world rank %" PRId32 " as root, but rank %" PRId32 " takes %" PRId32,
                        mg_communicator_world_rank(comm, own->root), peer,
                        mg_communicator_world_rank(comm, consensus->root));
    else if (own->reduction != consensus->reduction && own->reduction && consensus->reduction)
        mg_fault_report(&fault, "reduces with %s, but rank %" PRId32 " with %s",
                        mg_reduction_name(own->reduction), peer,
                        mg_reduction_name(consensus->reduction));
    else
        mg_fault_report(&fault, "passes %s, but rank %" PRId32 " passes %s",
                        mg_amount_text(own->amount).text, peer,
                        mg_amount_text(consensus->amount).text);
}

/* A rank may be a neighbour twice, and then either amount is accepted. */
void mg_dissent_check_pair(const struct mg_communicator *comm, struct mg_fault_place place,
                           const struct mg_transfer *transfers, size_t transfer_count,
                           const struct mg_announcement *announcement)
{
    struct mg_amount expected = { 0 };
    bool agreed = false;

    for (size_t i = 0; i < transfer_count; i++) {
        const struct mg_transfer *transfer = &transfers[i];

        if (!transfer->is_sent && transfer->member == announcement->sender) {
            expected = transfer->amount;
            agreed = agreed || mg_amounts_agree(&expected, &announcement->amount);
        }
    }
    if (agreed || mg_amounts_agree(&expected, &announcement->amount))
        return;
    struct mg_fault fault = mismatch_with(comm, place, announcement);

    fault.flags = MG_USAGE_BLAMES_PEER;
    mg_fault_report(&fault, "expects %s from rank %" PRId32 ", which sends %s",
                    mg_amount_text(expected).text, fault.peer_world_rank,
                    mg_amount_text(announcement->amount).text);
}

void mg_dissent_note_silence(struct mg_fault_place place)
{
    static unsigned lines;
    struct mg_call_site *line = mg_sites_find(place.site)->line;
    MG_TABLES_LOCKED;

    if (line->has_noted_silence)
        return;
    line->has_noted_silence = true;
    mg_fault_report(
        &(struct mg_fault){ .check = MG_USAGE_COLLECTIVE_MISMATCH,
                            .at = { ++lines <= MOST_SILENT_LINES ? place.site : 0, place.call },
                            .flags = MG_USAGE_SILENCED,
                            .variant = 1 },
        "may differ between ranks");
}
