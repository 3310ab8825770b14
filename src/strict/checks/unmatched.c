/* Explains the announcements that no finished receive has taken: after a truncation, and at the
   end. Application thread. */
#include "strict/checks/receives.h"
#include "strict/tracking/sites.h"

#include <inttypes.h>

/* An announcement leaves before its message, but nothing makes it arrive first. */
enum { LATE_ANNOUNCEMENT_WAIT_MS = 50 };

static void explain_by_channel(const struct mg_receive_channel *channel)
{
    const struct mg_queued *queued = STAILQ_FIRST(&channel->announcements);
    const struct mg_posted_receive *receive;
    unsigned used = 0;

    TAILQ_FOREACH(receive, &channel->posted_receives, link)
    {
        if (receive->state == MG_RECEIVE_WITHDRAWN)
            continue;
        if (!queued || receive->from.comm->unordered || mg_receives_has_earlier_rival(receive))
            return;
        if (mg_region_fit(&receive->into, &queued->announcement.amount) == MG_TOO_LARGE)
            mg_receives_report_misfit(receive, &queued->announcement, MG_TOO_LARGE);
        used = (used + 1) % queued->announcement.messages;
        if (used == 0)
            queued = STAILQ_NEXT(queued, link);
    }

    /* What is left over goes to a wildcard. It is certain which only if there is just one. */
    receive = mg_receives.latest_wildcard_comm
                  ? TAILQ_FIRST(&mg_receives.latest_wildcard_comm->wildcards)
                  : NULL;
    if (queued && receive && !TAILQ_NEXT(receive, link) &&
        mg_receives.latest_wildcard_comm->id == channel->comm_id &&
        mg_receives_accepts(&receive->from, queued->announcement.sender,
                            queued->announcement.tag) &&
        mg_region_fit(&receive->into, &queued->announcement.amount) == MG_TOO_LARGE)
        mg_receives_report_misfit(receive, &queued->announcement, MG_TOO_LARGE);
}

void mg_matching_explain_truncation(void)
{
    const struct mg_receive_channel *channel;

    for (uint64_t until_ms = mg_clock_ms() + LATE_ANNOUNCEMENT_WAIT_MS; mg_clock_ms() < until_ms;)
        mg_announcements_poll();
    MG_TABLES_LOCKED;
    LIST_FOREACH(channel, &mg_receives.channels, link)
    if (!channel->unordered && !mg_tables_are_incomplete)
        explain_by_channel(channel);
}

static void report_unreceived(const struct mg_announcement *announcement)
{
    struct mg_fault fault = { .check = MG_USAGE_UNRECEIVED_MESSAGE,
                              .at = { mg_sites_localise(announcement->site), announcement->call },
                              .flags = MG_USAGE_AT_PEER,
                              .has_peer = true,
                              .peer_world_rank = announcement->world_rank,
                              .silenced_by_peer = mg_sites_silenced_by_peer(announcement->site),
                              .variant = (uint64_t)announcement->world_rank };

    mg_fault_report(
        &fault,
        "sent %s with tag %" PRId32 " that rank %" PRId32 " had not received by MPI_Finalize",
        announcement->amount.bytes ? mg_amount_text(announcement->amount).text : "an empty message",
        announcement->tag, mg_announcements.world_rank);
}

/* A message that has a receive, however unfinished, is left to the check of requests. */
void mg_matching_report_unreceived(void)
{
    MG_TABLES_LOCKED;
    const struct mg_receive_channel *channel;
    const struct mg_queued *queued;
    const struct mg_communicator *comm = mg_receives.latest_wildcard_comm;

    if (mg_receives.has_lost_wildcard || mg_tables_are_incomplete)
        return;
    LIST_FOREACH(channel, &mg_receives.channels, link)
    {
        bool is_awaited = !TAILQ_EMPTY(&channel->posted_receives) ||
                          (comm && comm->id == channel->comm_id && !TAILQ_EMPTY(&comm->wildcards));

        if (channel->uncounted || is_awaited)
            continue;
        STAILQ_FOREACH(queued, &channel->announcements, link)
        for (unsigned i = 0; i < queued->announcement.messages; i++)
            report_unreceived(&queued->announcement);
    }
}
