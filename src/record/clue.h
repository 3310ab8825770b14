/* A clue: a fact about one rank that may explain a finding. Shared by records and snapshots, and so
   part of the stored format. Any context.

   A rank writes its own clues into its record, and its monitor adds those that it sees from outside
   to the snapshot. verdict/clues.c decides which of them a finding shows. */
#pragma once

#include <stdint.h>

enum { MG_CLUE_SITES = 12, MG_CLUE_WHAT_BYTES = 160, MG_CLUE_DETAIL_BYTES = 256 };

/* An error is old news once its thread's progress has risen by this much: after 32 collectives, or
   about a thousand other calls. */
enum { MG_CLUE_RECENT_PROGRESS = 2048 };

/* Append, and never renumber. A reader passes over a kind that it does not know. */
enum mg_clue_kind {
    MG_CLUE_NONE,
    MG_CLUE_PYTHON_EXCEPTION,
    MG_CLUE_LIMIT,           /* on descriptors, processes or disk space */
    MG_CLUE_BLOCKED,         /* what a thread outside MPI waits for */
    MG_CLUE_EXCEPTION,       /* of C++, from its throw to the end of its catch block */
    MG_CLUE_RETURNED_ERROR,  /* the first of the latest errors that MPI returned */
    MG_CLUE_LATEST_ERROR,    /* the last of them, if that is another */
    MG_CLUE_WRONG_THREAD,    /* called MPI, which only the main thread may */
    MG_CLUE_THREADS_AT_ONCE, /* in MPI, below MPI_THREAD_MULTIPLE */
    MG_CLUE_LOST_BUFFER,     /* of a pending request */
    MG_CLUE_WIDE_INTEGERS,   /* as the counts of a collective */
    MG_CLUE_OWN_CALLS,       /* its MPI calls involve no other rank */
    MG_CLUE_KINDS
};

/* A report reads: "on rank 1, <what> at <site>: <detail>". */
struct mg_clue {
    /* Innermost first, and 0 where unused. The report shows the first that is the program's own.
       In a record they are return addresses, and in a snapshot location ids. */
    uint64_t sites[MG_CLUE_SITES];
    uint64_t progress; /* of the thread, when it happened */
    uint32_t tid;      /* or 0 */
    uint16_t call;     /* enum mg_call, made at the first site; or 0 */
    uint16_t kind;     /* enum mg_clue_kind */
    char what[MG_CLUE_WHAT_BYTES];
    char detail[MG_CLUE_DETAIL_BYTES]; /* or empty */
};

/* A record has one slot for each kind, which is in use while its `kind` is set. */
static inline void mg_clue_withdraw(struct mg_clue slots[MG_CLUE_KINDS], enum mg_clue_kind kind)
{
    __atomic_store_n(&slots[kind].kind, MG_CLUE_NONE, __ATOMIC_RELEASE);
}

static inline void mg_clue_write(struct mg_clue slots[MG_CLUE_KINDS], const struct mg_clue *clue)
{
    struct mg_clue unfinished = *clue;

    unfinished.kind = MG_CLUE_NONE;
    mg_clue_withdraw(slots, clue->kind);
    __atomic_thread_fence(__ATOMIC_RELEASE);
    slots[clue->kind] = unfinished;
    __atomic_store_n(&slots[clue->kind].kind, clue->kind, __ATOMIC_RELEASE);
}

/* Makes an untrusted copy safe to use. */
static inline void mg_clue_sanitize(struct mg_clue *clue)
{
    clue->what[sizeof clue->what - 1] = '\0';
    clue->detail[sizeof clue->detail - 1] = '\0';
}
