/* Searches the peer's trail for the line. Monitor or offline. */
#include "verdict/peer_site.h"

#include "snapshot/model/path.h"
#include "snapshot/reader/trail.h"
#include "verdict/usage.h"

uint64_t mg_peer_site_find(const struct mg_job *job, int32_t peer_world_rank, uint16_t call,
                           uint64_t line)
{
    const struct mg_rank *peer = mg_job_rank(job, peer_world_rank);
    uint64_t found = 0;

    if (!peer || !mg_trail_is_whole(job, peer) || mg_usage_is_threaded(peer))
        return line;
    MG_EACH (step, peer->trail) {
        if (step->call != call || step->site == found ||
            !mg_locations_same_address(&job->locations, step->site, line))
            continue;
        if (found && !mg_path_reads_as(&job->locations, found, step->site))
            return line;
        found = step->site;
    }
    return found ? found : line;
}
