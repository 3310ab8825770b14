/* A stack as a person wants to read it. Monitor or offline.

   Each inlined call gets a frame, and the start-up code is dropped. The frames inside MPI, the
   guard or a language's runtime are folded into one, named after the call that entered it. This
   shortens the stack, and makes the stacks of ranks equal when they spin in the same call. */
#pragma once

#include "findings/findings.h"
#include "snapshot/model/snapshot.h"

struct mg_shown_frame {
    struct mg_source source;
    const struct mg_location *location; /* null for a fold, or where nothing is known */
    enum mg_owner owner;
    bool inlined;           /* into the frame that called it */
    uint32_t repeats;       /* above 1 where a function has called itself from this line */
    struct mg_stack folded; /* what a fold stands for; a view of the original stack */
};

struct mg_frames {
    MG_LIST(struct mg_shown_frame) all; /* outermost first */
};

/* `call` is the MPI call that the thread is in, or 0. */
struct mg_frames mg_frames_fold(struct mg_arena *arena, const struct mg_locations *table,
                                struct mg_stack stack, uint16_t call);

/* The finding's backtrace, folded. It never starts in mpiguard. */
struct mg_frames mg_frames_of_finding(struct mg_arena *arena, const struct mg_job *job,
                                      const struct mg_finding *finding);

/* Equal for frames that read the same, such as two instructions of one line. */
uint64_t mg_frame_key(const struct mg_shown_frame *frame);

/* "solver.c:24", "app+0x12f4", or for a fold "inside MPI"; with a word on inlining and repeats. */
const char *mg_frame_place(struct mg_arena *arena, const struct mg_shown_frame *frame);
