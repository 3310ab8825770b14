/* What an analysis returns, and every report renders. Monitor or offline.

   Analyses write the sentences; renderers lay them out and escape them. Strings may hold any bytes
   that a user chose. */
#pragma once

#include "base/arena.h"
#include "base/rankset.h"
#include "findings/kinds.h"

#include <stdbool.h>
#include <stdint.h>

enum { MG_FINDING_MOST_SITES = 8 };

enum mg_severity { MG_SEVERITY_ERROR, MG_SEVERITY_WARNING, MG_SEVERITY_NOTICE };

enum mg_site_role {
    MG_SITE_WAITING,   /* in an MPI call */
    MG_SITE_ELSEWHERE, /* outside MPI */
    MG_SITE_FAILED,    /* crashed, exited or misused MPI here */
    MG_SITE_ORIGIN,  /* the earlier line: the allocation, the posted request, the diverging call */
    MG_SITE_PARTING, /* an origin at which the ranks' call paths parted */
    MG_SITE_SHIFT,   /* a parting long before the recent calls, which are out of step since */
};

/* A line of the program that the user should look at. */
struct mg_site {
    struct mg_rankset ranks;
    enum mg_site_role role;
    uint16_t call;     /* enum mg_call, or 0 */
    uint64_t location; /* or 0 */
    const char *state; /* a few words: "in MPI_Barrier #15", "stopped", "posted MPI_Irecv" */

    /* Where it stands for a caller on the location's path: that frame's index plus one. Else 0. */
    uint8_t frame;
    bool is_in_note; /* a note says the same, so a verdict with that note leaves out its row */
};

/* A short name that sentences use for a communicator or window, and what it stands for. */
struct mg_label {
    const char *name;    /* "comm 3" */
    const char *meaning; /* "ranks 0-1, from MPI_Comm_split at grid.c:20" */
};

struct mg_labels {
    MG_LIST(struct mg_label) all;
};

struct mg_finding {
    enum mg_finding_kind kind;
    enum mg_severity severity;
    bool resolved;
    bool brief; /* the program has said what is wrong, so the verdict is only the summary */
    const char *summary;     /* one line with no full stop */
    const char *check;       /* for strict checks, the name that silences it; or null */
    uint64_t count;          /* how often it happened, where it can repeat; or 0 */
    uint64_t waited_ms;      /* for a hang, how long there has been no progress */
    bool provisional;        /* ranks that are still on their way could change the culprits */
    bool precedes_exception; /* an exception came out of the mistake that it names */
    struct mg_rankset culprits, victims;
    struct mg_rankset outlier; /* the culprit that the others outvote, should history not decide */
    MG_LIST(struct mg_site) sites; /* the culprits' first */
    MG_LIST(const char *) notes; /* lines of explanation and advice; the verdict shows the first */
    MG_LIST(uint64_t) backtrace; /* location ids, innermost first, where a rank unwound itself */
    struct mg_labels labels;     /* that its text uses */
};

/* Ranks that are in the same state at the same place: a node of the wait graph. */
struct mg_group {
    struct mg_site site;
    bool culprit;
    bool waits_for_any; /* one of its edges would release it, rather than all of them */
    uint64_t still_ms;
};

struct mg_wait_edge {
    uint32_t from, to;                  /* indices in `groups` */
    struct mg_rankset waiters, awaited; /* the ranks of those groups that it applies to */
    const char *reason; /* "MPI_Allreduce #15 on MPI_COMM_WORLD", "message with tag 101" */
};

enum mg_message_state { MG_MESSAGE_PENDING_SEND, MG_MESSAGE_PENDING_RECV, MG_MESSAGE_UNRECEIVED };

/* A row of the message queues. */
struct mg_message {
    enum mg_message_state state;
    int32_t world_rank;      /* that posted it */
    int32_t peer_world_rank; /* or MG_PEER_ANY; MG_PEER_NONE if unknown */
    int32_t tag;             /* or MG_TAG_* */
    uint64_t count, bytes;   /* how many; the size of each, or if unreceived of the latest */
    const char *comm;
    uint16_t call;
    uint64_t location;
};

struct mg_history_call {
    const char *text; /* "MPI_Allreduce #15 on MPI_COMM_WORLD" */
    uint64_t location;
    bool diverges; /* the first call in which the groups differ */
};

/* Recent calls, oldest first. */
struct mg_history {
    struct mg_rankset ranks;  /* that made these very calls */
    struct mg_rankset others; /* of the same group, whose calls differ or were not stored */
    MG_LIST(struct mg_history_call) calls;
};

/* All zero is an empty result. Everything it points to is in its arena, or static. The lists stay
   short enough to read whatever the size of the job; `unknowns` says what was left out. */
struct mg_findings {
    struct mg_arena arena;
    MG_LIST(struct mg_finding) all; /* the root cause first */
    MG_LIST(struct mg_group) groups;
    MG_LIST(struct mg_wait_edge) edges;
    MG_LIST(struct mg_message) messages;
    MG_LIST(struct mg_history) histories;
    MG_LIST(const char *) unknowns; /* silent hosts, unguarded ranks, overflowed tables */
    struct mg_labels labels;        /* that the groups, edges, messages and histories use */
    bool wants_census;           /* a deadlock would be proven if no other thread could call MPI */
    struct mg_wait_graph *waits; /* left by mg_hang_find for mg_hang_describe; or null */
};

/* Appends a finding with severity error. Earlier pointers to findings go stale. */
struct mg_finding *mg_findings_add(struct mg_findings *findings, enum mg_finding_kind kind,
                                   const char *summary_format, ...) MG_PRINTF(3, 4);

/* Merges the site into one that differs only in its ranks, or appends it. A site beyond
   MG_FINDING_MOST_SITES is dropped, so add the important ones first. */
void mg_findings_add_site(struct mg_findings *findings, struct mg_finding *finding,
                          const struct mg_site *site);

void mg_findings_add_note(struct mg_findings *findings, struct mg_finding *finding,
                          const char *format, ...) MG_PRINTF(3, 4);

/* Null if the list lacks it. */
const struct mg_label *mg_findings_label(const struct mg_labels *labels, const char *name);

/* The labels of all findings and of the description, each once. */
struct mg_labels mg_findings_all_labels(struct mg_arena *arena, const struct mg_findings *findings);

/* Orders the findings by `place`, lowest first. Those with the same place keep their order. */
void mg_findings_sort(struct mg_findings *findings, int (*place)(const struct mg_finding *));

/* Whether the kind of this finding, or of any in the list, has one of the traits. Only an error
   ends the job or needs stacks. */
bool mg_finding_is(const struct mg_finding *finding, unsigned traits);
bool mg_findings_have(const struct mg_findings *findings, unsigned traits);

static inline bool mg_finding_is_open_error(const struct mg_finding *finding)
{
    return finding->severity == MG_SEVERITY_ERROR && !finding->resolved;
}

bool mg_findings_have_unresolved_error(const struct mg_findings *findings);
