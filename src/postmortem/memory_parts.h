/* What the parts of the memory explanation share. Monitor or offline. */
#pragma once

#include "postmortem/memory.h"

/* One failed rank, and the finding that is being written about it. */
struct mg_memory_case {
    const struct mg_job *job;
    const struct mg_rank *rank;
    struct mg_findings *findings;
    struct mg_finding *finding;
    struct mg_arena *arena; /* of the findings */
};

#define MG_MEMORY_NOTE(failure, ...)                                                               \
    mg_findings_add_note((failure)->findings, (failure)->finding, __VA_ARGS__)

/* Adds an earlier line of `world_rank` to the finding's sites, unless the location is unknown. */
void mg_memory_add_origin(const struct mg_memory_case *failure, int32_t world_rank, uint16_t call,
                          uint64_t location, const char *state);

/* The frame of a stored stack that a person should open. */
uint64_t mg_memory_pick_frame(const struct mg_job *job, const uint64_t frames[MG_MEMORY_FRAMES]);

/* Whether the frame is in code of the program or of a library that it chose. */
bool mg_memory_is_own_frame(const struct mg_job *job, uint64_t frame);

/* The refusal that the rank's death followed from, or null. */
const struct mg_refusal *mg_memory_fatal_refusal(const struct mg_job *job,
                                                 const struct mg_rank *rank);

/* The limit that the rank died at although no allocator refused it, or MG_LIMIT_SYSTEM. */
enum mg_limit mg_memory_fatal_limit(const struct mg_job *job, const struct mg_rank *rank);

/* A refusal in the MPI call that a thread of the rank is still in, or null. With `also_before`, an
   earlier refusal counts too, if no later request replaced it and the thread has completed no MPI
   call since. */
const struct mg_refusal *mg_memory_standing_refusal(const struct mg_rank *rank, bool also_before);

/* How much the resident size rose in the later half of the rank's life, if that was by a quarter or
   more; else 0. */
uint64_t mg_memory_late_growth_bytes(const struct mg_rank *rank);

/* Whether the rank died in an MPI call, and not by its own request or for its own bad arguments. */
bool mg_memory_mpi_failed(const struct mg_rank *rank);

/* Each adds notes, and the lines to open, where it has something to say. */
void mg_memory_note_growth(const struct mg_memory_case *failure);
void mg_memory_note_curve(const struct mg_memory_case *failure);
void mg_memory_note_holders(const struct mg_memory_case *failure, uint64_t least_bytes);
void mg_memory_note_mpi_resources(const struct mg_memory_case *failure);
