/* Carries announcements between the ranks of one host, through a queue for each rank in shared
   memory. That costs a fraction of a message. Application thread; no lock is needed unless a
   function says so.

   A mailbox may be full, and sending never waits. Announcements then take a detour through MPI,
   until their reader has received all that did. */
#pragma once

#include "strict/transport/announcements.h"

/* Collective over `job`, whose ranks are world ranks. If any rank of a host fails, none there gets
   a mailbox. */
void mg_mailboxes_open(MPI_Comm job);
void mg_mailboxes_close(void);

/* If it returns false, the announcement must be sent through MPI. */
bool mg_mailboxes_put(int32_t world_rank, const struct mg_announcement *announcement);

/* Whether an announcement may be waiting in the mailbox, and whether one may come through MPI. */
bool mg_mailboxes_have_mail(void);
bool mg_mailboxes_are_bypassed(void);

/* Under the lock. Hands over the first announcement, which must be there; or with `thorough` all
   that have been put so far, even if it must wait for a sender to finish writing one. */
void mg_mailboxes_empty(void (*deliver)(const struct mg_announcement *announcement), bool thorough);

/* Call for each announcement that has come through MPI, once it has been delivered. */
void mg_mailboxes_note_detour(int32_t world_rank);
