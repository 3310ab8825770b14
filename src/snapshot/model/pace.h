/* Where a rank's time went, as the monitor sampled it. Monitor or offline.

   These structs are stored as they are: append fields, and never reorder or remove one. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    MG_PACE_INTERVALS = 64,
    MG_PACE_UNSEEN = 255, /* in place of a percentage */
    MG_PACE_SPOTS = 16,
    MG_PACE_FRAMES = 48,
    MG_PACE_DOING_BYTES = 200,
};

/* A stretch of one host's run. They follow each other without a gap, up to the snapshot. */
struct mg_interval {
    uint64_t duration_ms;
    uint64_t samples; /* how many of equal weight would be as exact as those that were taken */
    uint64_t calls;   /* by all ranks of the host */
};

struct mg_rank_pace {
    uint64_t seen_ms, waited_ms; /* since MPI_Init returned */
    uint64_t calls;
    uint64_t longest_pause_ms; /* between two steps of progress; the present pause is left out */
    uint64_t peak_resident_bytes;
    uint64_t loop_calls;                /* how many of the latest calls were seen to repeat */
    uint8_t waiting[MG_PACE_INTERVALS]; /* percent, for each interval of its host */
};

/* Whom the calls of one site waited for. */
enum mg_awaited {
    MG_AWAITED_NOBODY,
    MG_AWAITED_PEER,     /* always the same one */
    MG_AWAITED_PARTNERS, /* some of the ranks with which it exchanges messages */
    MG_AWAITED_MEMBERS,  /* some members of the communicator */
};

struct mg_site_share {
    uint64_t site, comm_id;
    uint64_t waited_ms;
    uint32_t recent_ms; /* the same, but it fades: compare it only between the sites of a rank */
    int32_t peer;       /* comm_rank */
    uint16_t call;
    uint8_t awaited; /* enum mg_awaited */
    uint8_t in_loop; /* one of the sites that `loop_calls` repeat */
    uint32_t reserved;
};

/* One sample of where a rank was outside MPI. */
struct mg_sighting {
    uint64_t location; /* the innermost frame of the program or of a library; or 0 */
    uint64_t age_ms;
};

/* What a thread got from its host during `span_ms`. */
struct mg_host_service {
    uint64_t span_ms;
    uint64_t run_ms, queued_ms; /* on a processor, and waiting for one */
    uint64_t throttled_ms;      /* its cgroup was over its processor quota */
    uint64_t major_faults;
};

/* Only a rank that was busier than the others, or quiet for a while, has these. */
struct mg_sightings {
    struct mg_sighting spots[MG_PACE_SPOTS]; /* the latest first */
    uint32_t spot_count;
    uint32_t in_disk_wait; /* a bit for each spot: the thread was in uninterruptible sleep */
    struct mg_host_service service;
    uint32_t clock_mhz, full_clock_mhz; /* of its processor; 0 if unknown */

    /* Of the latest spot. */
    uint64_t frames[MG_PACE_FRAMES];   /* innermost first, up to the first 0 */
    char blocked[MG_PACE_DOING_BYTES]; /* what it was doing when last found asleep; or "" */
};

static inline bool mg_sightings_sanitize(void *item)
{
    struct mg_sightings *sightings = item;

    sightings->blocked[sizeof sightings->blocked - 1] = '\0';
    return sightings->spot_count <= MG_PACE_SPOTS;
}
