/* Which step of one rank met which step of another. Monitor or offline.

   MPI matches in order: the nth message of a channel meets the nth receive, and the nth collective
   on a communicator meets the other members' nth. Such a double row of steps is a stream. The
   records count each end's steps from the start, so a trail can be numbered from its end. */
#pragma once

#include "hang_detect/history/scene.h"

struct mg_stream_end {
    const struct mg_past *past;
    uint64_t total;          /* steps since the job began */
    MG_LIST(uint32_t) steps; /* the latest of them, as indices in `past` */
};

struct mg_stream {
    struct mg_stream_end ends[2]; /* of messages, the sender's and then the receiver's */
    uint64_t comm_id;
    int32_t tag;
    uint32_t other_tag; /* the position from 1 of a stream that differs only in that; or 0 */
    uint32_t wildcard;  /* the receiver's latest step that may have used this or another stream */
    struct mg_step starved; /* the receive or probe that waits here in vain; or blank */
    uint32_t
        overtaken; /* if so, the sender's first step that sent it something else, also in vain */
    bool is_collective;
    bool is_loose; /* wildcards or missing counts hide which steps met */
};

struct mg_streams {
    MG_LIST(struct mg_stream) all;
    struct mg_idmap tallies; /* how often sites have met, and how often their sizes were equal */
};

void mg_streams_build(struct mg_streams *streams, const struct mg_scene *scene);

/* The number of the end's first step that is on the trail. Numbers start at 0. */
static inline uint64_t mg_stream_first(const struct mg_stream_end *end)
{
    return end->total - end->steps.count;
}

/* The index in the end's past of its step with this number, or 0 if that is not on the trail. */
static inline uint32_t mg_stream_index(const struct mg_stream_end *end, uint64_t number)
{
    uint64_t at = number - mg_stream_first(end);

    return at < end->steps.count ? end->steps.items[at] : 0;
}

/* How ill two steps fit together. */
enum {
    MG_MISFIT_SITES = 2,     /* each has always met other sites */
    MG_MISFIT_SIZE = 2,      /* the receive usually gets just what it asks for */
    MG_MISFIT_IMPOSSIBLE = 5 /* MPI does not allow it */
};

/* For the steps with these numbers at the two ends; 0 if one is not on the trail. */
int mg_streams_misfit(const struct mg_streams *streams, const struct mg_stream *stream,
                      uint64_t first_number, uint64_t second_number);

/* Positive if steps from these two sites are known to meet, and negative if they are known to meet
   others. */
int mg_streams_affinity(const struct mg_streams *streams, const struct mg_step *a,
                        const struct mg_step *b);

/* `reach` has an index for each past of the scene: its first step that has been influenced, or
   UINT32_MAX. This passes the influence on along all streams. */
void mg_streams_spread(const struct mg_streams *streams, const struct mg_scene *scene,
                       uint32_t *reach);
