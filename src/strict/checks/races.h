/* Finds a receive from MPI_ANY_SOURCE that could have taken the message of a later receive which
   names its source. Application thread, under the tables' lock unless one says otherwise.

   The message must surely not depend on the first receive. That is so if the rank told nobody
   anything between the two receives, or if the sender had heard nothing since they last met.

   Nor must the second receive depend on what the first took. That is so if one call waited for
   both, if the two messages look the same to the program, or if its source text shows it. */
#pragma once

#include "interpose/errors/faults.h"

struct mg_communicator;
struct mg_announcement;

/* A receive that has ended. Times are counts of mg_contacts. */
struct mg_receipt {
    struct mg_fault_place place;
    uint64_t order, posted_at, ended_at, meetings;
    uint64_t end_site; /* the call that completed it */
    uint64_t content;  /* a hash of all that the program got from it, or 0 if that is not known */
    int source, wanted_tag;
    bool takes_any_source;
    bool is_awaited; /* the program could not go on without it, and sent nothing in that call */
};

/* Whether the rank has ever received from MPI_ANY_SOURCE. It is read without the lock. */
extern __attribute__((visibility("hidden"))) _Atomic bool mg_races_may_be_open;

/* Call this for a receive from MPI_ANY_SOURCE as soon as it has ended. */
void mg_races_note_wildcard(struct mg_communicator *comm, const struct mg_receipt *receipt);

/* Call this for any other, with its message, once races may be open. */
void mg_races_check(struct mg_communicator *comm, const struct mg_receipt *receipt,
                    const struct mg_announcement *message);

/* A message has been announced whose sender learns when it is received. */
void mg_races_note_synchronous_send(void);

/* Takes the lock. A program that probes can choose its receives to suit what has come. */
void mg_races_note_probe(struct mg_communicator *comm);

/* At the end, without the lock. */
void mg_races_report(void);
