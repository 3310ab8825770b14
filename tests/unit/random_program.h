/* Seeded random MPI programs, for the simulator and for the interpreter that runs them as jobs.

   A program is made of events, each of which adds steps to the ranks that take part. Doing the
   events in order completes them all even if every send and collective synchronises, so the program
   is correct. It needs nothing but libc. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { PROGRAM_RANKS = 6, PROGRAM_COMMS = 4, PROGRAM_STEPS = 160, ANY = -1 };

enum action {
    DO_SEND,
    DO_SSEND,
    DO_RECV,
    DO_PROBE,
    DO_SENDRECV,
    DO_BARRIER,
    DO_ALLREDUCE,
    DO_BCAST,
    DO_REDUCE,
    DO_SCAN,
    DO_WAITALL, /* this and the next two complete all the rank's requests */
    DO_WAITANY,
    DO_TEST,
    DO_DELAY,
};

struct step {
    enum action action;
    bool nonblocking;
    bool large;       /* too large for MPI to buffer */
    int comm;         /* index; 0 is MPI_COMM_WORLD */
    int peer, source; /* comm ranks or ANY: the peer or root, and a Sendrecv's source */
    int tag;          /* or ANY */
    int event;        /* stands for the source line */
};

struct script {
    int count;
    struct step steps[PROGRAM_STEPS];
};

struct program {
    int ranks, comms;
    int sizes[PROGRAM_COMMS];
    int32_t members[PROGRAM_COMMS][PROGRAM_RANKS];
    struct script scripts[PROGRAM_RANKS];
};

enum fault {
    FAULT_DROP_SEND, /* the one that is sure to hang, under any MPI */
    FAULT_DROP,
    FAULT_REPEAT,
    FAULT_SWAP,
    FAULT_TAG,
    FAULT_PEER,
    FAULT_COMM,
    FAULTS
};

static inline bool is_collective(enum action action)
{
    return action >= DO_BARRIER && action <= DO_SCAN;
}

/* A number below `limit`. */
int random_below(uint64_t *seed, int limit);

void program_generate(struct program *program, uint64_t *seed, int ranks);

/* Makes the program the body of a loop. Returns false, with no change, if it is too long. */
bool program_loop(struct program *program, int rounds);

/* Changes one step of one rank. Returns that rank, or -1 if no step lends itself to the fault. */
int program_break(struct program *program, uint64_t *seed, enum fault fault);

/* -1 if the rank is no member. */
int program_comm_rank(const struct program *program, int comm, int world_rank);
