/* Finds the step that a rank left out or added, so that matching went wrong. Monitor or offline.

   A departure needs two kinds of evidence. Undoing it must mend a stream: steps that fitted ill
   then fit, or a step that lacks a partner gets one. And undoing it must make the rank's past more
   usual. A stream alone cannot tell a skipped send from an extra receive, and correct programs do
   unusual things all the time. */
#pragma once

#include "hang_detect/history/habit.h"
#include "hang_detect/history/streams.h"

enum mg_departure_kind { MG_DEPARTURE_SKIPPED, MG_DEPARTURE_EXTRA, MG_DEPARTURE_MISADDRESSED };

/* Weights of evidence. */
enum { MG_WEIGHT_ENOUGH = 14, MG_WEIGHT_SURE = 18 };

struct mg_departure {
    enum mg_departure_kind kind;
    const struct mg_past *past;
    uint32_t index; /* of the step, or of the one after the skipped one */
    const struct mg_stream *stream;
    int side;        /* the rank's end of it */
    uint64_t number; /* of the step in the stream */
    int mended;      /* how much less the stream's steps misfit without the departure */
    struct mg_habit habit;
    int weight; /* of all the evidence */
};

struct mg_departures {
    MG_LIST(struct mg_departure) all;
};

/* Returns the likeliest cause and then, one for each rank, any others that are about as likely.
   With `is_hung`, a step without a partner counts as a fault. Otherwise its partner may be on the
   way. */
struct mg_departures mg_departures_find(struct mg_scene *scene, const struct mg_streams *streams,
                                        bool is_hung);

/* Appends the steps whose peer, root, tag or communicator was not the usual one. */
void mg_departures_add_misaddressed(const struct mg_scene *scene, const struct mg_streams *streams,
                                    struct mg_departures *found);

/* Fills `reach` as mg_streams_spread does, with what the departure may have caused. */
void mg_departure_reach(const struct mg_scene *scene, const struct mg_streams *streams,
                        const struct mg_departure *departure, uint32_t reach[MG_SCENE_MOST_RANKS]);
