/* Writes a rank's faults into its record, once for each check and line. Application thread. */
#pragma once

#include "rank/context.h"
#include "record/usage.h"

/* A call and its site, which is a call path or a return address. All zero is unknown. */
struct mg_fault_place {
    uint64_t site;
    unsigned call;
};

struct mg_fault {
    enum mg_usage_check check;
    struct mg_fault_place at, other;
    unsigned flags; /* enum mg_usage_flag */
    bool has_peer;
    int32_t peer_world_rank;
    uint64_t silenced_by_peer; /* a bit for each check that another rank's callers have silenced */
    uint64_t variant; /* tells apart faults of one check at one line that each deserve an entry */
};

static inline struct mg_fault_place mg_place_of(const struct mg_frame *frame)
{
    return (struct mg_fault_place){ frame->path, frame->call };
}

/* The text continues "MPI_Send at solver.c:24 ". Keeps errno, and never calls MPI. */
MG_COLD void mg_fault_report(const struct mg_fault *fault, const char *format, ...) MG_PRINTF(2, 3);

/* For a fault that involves one line alone. */
#define MG_FAULT(which, place, ...)                                                                \
    mg_fault_report(&(struct mg_fault){ .check = (which), .at = (place) }, __VA_ARGS__)

/* Faults between these two calls are announced to the monitor together, at the end. */
void mg_faults_begin_batch(void);
void mg_faults_end_batch(void);
