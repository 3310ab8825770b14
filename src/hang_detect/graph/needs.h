/* What a waiting thread needs from other ranks, by MPI's matching rules. Monitor or offline.

   A need is one operation that the thread waits for, with the ranks that must act for it to
   complete, and how certain that is. */
#pragma once

#include "hang_detect/matching/comms.h"

enum mg_certainty {
    MG_NEED_SURE,        /* the operation cannot complete until they act */
    MG_NEED_LIKELY,      /* MPI may let it complete; if it has not, it will not until they act */
    MG_NEED_UNSURE,      /* the record cannot tell: grounds for suspicion, never for proof */
    MG_NEED_IN_PROGRESS, /* everybody has done their part, and the rest is up to MPI */
    MG_NEED_MET,         /* complete by now */
    MG_NEED_BUFFERED,    /* a send that needs no partner to complete */
    MG_NEED_CERTAINTIES
};

enum mg_whom {
    MG_WHOM_NOBODY,
    MG_WHOM_UNRECORDED, /* the record does not describe what the call waits for */
    MG_WHOM_UNKNOWN,    /* a process that the snapshot does not show */
    MG_WHOM_RANK,
    MG_WHOM_ANY_MEMBER, /* of `membership` */
    MG_WHOM_ALL_BEHIND, /* the members of `membership` that have not entered the collective */
    MG_WHOM_ANY_BEHIND,
    MG_WHOM_ABSENT,      /* members of `membership` that entered it, but left MPI or stopped */
    MG_WHOM_DISAGREEING, /* the members that made another call than `side` did */
    MG_WHOM_MISALIGNED,  /* any member of `comm`, after their calls have differed */
    MG_WHOM_UNSTARTED,   /* the ranks that have not called MPI_Init */
    MG_WHOM_UNFINISHED   /* the ranks that have not called MPI_Finalize */
};

struct mg_need {
    const struct mg_op *op;
    enum mg_certainty certainty;
    enum mg_whom whom;
    bool unmatched; /* a message without a partner, or a lock that `rank` holds */
    bool requested; /* `op` was posted earlier than the call that waits for it */
    const struct mg_rank *rank;
    const struct mg_op *held; /* that rank's lock */
    struct mg_job_comm *comm;
    struct mg_membership *membership;
    struct mg_side *side;
};

/* All zero is empty. Reusing one keeps its memory. */
struct mg_needs {
    MG_LIST(struct mg_need) all;
    bool any;      /* one of them would let the thread go on, rather than all */
    bool provable; /* the thread cannot go on otherwise */
};

/* Replaces `needs` with those that explain why the thread still waits: the sure ones if it cannot
   do without them, and otherwise whatever it may be waiting for. */
void mg_needs_list(struct mg_analysis *analysis, const struct mg_rank *rank,
                   const struct mg_thread *thread, struct mg_needs *needs);

/* The record does not say what the thread is waiting for. */
bool mg_needs_are_unrecorded(const struct mg_needs *needs);

/* The parts of mg_needs_list, one for each sort of operation. They append copies of `need`, whose
   `op`, `requested` and `comm` are set. */
void mg_needs_of_collective(struct mg_analysis *analysis, const struct mg_rank *rank,
                            struct mg_need need, struct mg_needs *needs);
void mg_needs_of_lock(struct mg_analysis *analysis, const struct mg_rank *rank, struct mg_need need,
                      struct mg_needs *needs);
void mg_needs_add(struct mg_analysis *analysis, struct mg_needs *needs, struct mg_need need,
                  enum mg_certainty certainty, enum mg_whom whom);

/* The same for one rank, which may be null if it is unknown. */
void mg_needs_add_rank(struct mg_analysis *analysis, struct mg_needs *needs, struct mg_need need,
                       enum mg_certainty certainty, const struct mg_rank *rank);

/* A transfer up to this size is over well within the time that makes a rank steady. */
enum { MG_QUICK_TRANSFER_BYTES = 1 << 20 };
