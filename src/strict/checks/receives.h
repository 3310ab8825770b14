/* The posted receives and their channels, which matching.c keeps and unmatched.c reads. Application
   thread, under the tables' lock. */
#pragma once

#include "strict/checks/matching.h"

enum mg_receive_state {
    MG_RECEIVE_POSTING, /* its call has not returned, so another thread's may get ahead of it */
    MG_RECEIVE_POSTED,
    MG_RECEIVE_RECEIVED,
    MG_RECEIVE_WITHDRAWN,
};

struct mg_posted_receive {
    TAILQ_ENTRY(mg_posted_receive)
    link; /* in its channel, or else among its communicator's wildcards */
    struct mg_receive_channel *channel;
    struct mg_envelope from;
    struct mg_region into;
    struct mg_receipt receipt; /* its place and order are known from the start */
    int64_t received_bytes;    /* once it has ended; -1: unknown */
    enum mg_receive_state state;
    bool was_wildcard;
};

struct mg_queued {
    STAILQ_ENTRY(mg_queued) link;
    struct mg_announcement announcement;
};

struct mg_receive_channel {
    struct mg_node node;
    LIST_ENTRY(mg_receive_channel) link;
    TAILQ_HEAD(posted_receives, mg_posted_receive) posted_receives;
    STAILQ_HEAD(, mg_queued) announcements;
    uint64_t comm_id;
    uint32_t posting;
    bool unordered; /* its announcements and receives still count alike, but may not line up */
    bool uncounted;
    struct mg_receive_channel *next_blocked;
    bool is_blocked; /* by an earlier wildcard, which may turn out to belong here */
};

struct mg_receives {
    LIST_HEAD(, mg_receive_channel) channels;
    bool has_lost_wildcard;

    /* The communicator of the latest wildcard receive. A pending wildcard is in no channel, so
       after a truncation it is found through this. */
    struct mg_communicator *latest_wildcard_comm;
};

extern __attribute__((visibility("hidden"))) struct mg_receives mg_receives;

bool mg_receives_accepts(const struct mg_envelope *wildcard, int source, int tag);

/* Whether a pending wildcard that was posted before it may yet take a message of its channel. */
bool mg_receives_has_earlier_rival(const struct mg_posted_receive *receive);

MG_COLD void mg_receives_report_misfit(const struct mg_posted_receive *receive,
                                       const struct mg_announcement *announcement, enum mg_fit fit);
