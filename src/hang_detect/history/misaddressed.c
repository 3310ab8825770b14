/* Decides near misses by habit. Monitor or offline.

   A message that nobody receives and a receive that gets nothing may be meant for each other. If
   one of the two used to have the other's peer, tag and communicator, that one has gone wrong. */
#include "hang_detect/history/departure.h"

enum { LEAST_TIMES = 2, MOST_STARVED = 64 };

/* The step at this end of `used` has no partner. Counts back how often the same call, after the
   same step, went into `meant`. */
static struct mg_departure weigh(const struct mg_stream *used, const struct mg_stream *meant,
                                 int side)
{
    const struct mg_past *past = used->ends[side].past;
    uint32_t index = mg_stream_index(&used->ends[side], used->ends[!side].total);
    struct mg_departure departure = { MG_DEPARTURE_MISADDRESSED, past, index, meant, .side = side };

    for (uint32_t at = index; past == meant->ends[side].past && at-- > 1;) {
        const struct mg_step *step = &past->steps[at];
        if (past->keys[MG_LIKE_SITE][at] != past->keys[MG_LIKE_SITE][index] ||
            past->keys[MG_LIKE_PEER][at - 1] != past->keys[MG_LIKE_PEER][index - 1])
            continue;
        if (step->comm_id != meant->comm_id || step->tag != meant->tag ||
            (step->peer != MG_PEER_ANY &&
             past->peers[at] != meant->ends[!side].past->rank->world_rank))
            break;
        if (!departure.habit.times++)
            departure.habit.index = at;
    }
    departure.habit.past = past;
    departure.weight = MG_WEIGHT_ENOUGH + 2 * worth_of(departure.habit.times);
    return departure;
}

void mg_departures_add_misaddressed(const struct mg_scene *scene, const struct mg_streams *streams,
                                    struct mg_departures *found)
{
    size_t tried = 0;

    MG_EACH (starved, streams->all) {
        if (!starved->starved.kind || ++tried > MOST_STARVED)
            continue;
        MG_EACH (sent, streams->all) {
            if (!mg_stream_nearly_feeds(sent, starved))
                continue;
            struct mg_departure ends[2] = { weigh(sent, starved, 0), weigh(starved, sent, 1) };
            for (int side = 0; side < 2; side++)
                if (ends[side].habit.times >= LEAST_TIMES)
                    *MG_PUSH(&scene->analysis->arena, found->all) = ends[side];
        }
    }
}
