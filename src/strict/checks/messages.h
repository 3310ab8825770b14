/* Point-to-point calls. Each send is announced, a standard send is made synchronous, and each
   receive is compared with its announcement. Application thread. The functions that take a `call`
   also pass it on to MPI. */
#pragma once

#include "strict/tracking/pending.h"

/* Sends, receives and both at once, in every form. */
int mg_messages_transfer(struct mg_checked_call *call);

/* MPI_Mprobe and MPI_Improbe; MPI_Mrecv and MPI_Imrecv. */
int mg_messages_probe(struct mg_checked_call *call);
int mg_messages_receive_probed(struct mg_checked_call *call);

/* Sends a message's announcement. Call mg_messages_posted after the send, with whether MPI accepted
   it. */
void mg_messages_announce(const struct mg_envelope *to, const struct mg_amount *amount,
                          struct mg_fault_place place);
void mg_messages_posted(const struct mg_envelope *to, bool succeeded);

/* For a message that has just been announced. Where a wait is to be added, this sends it and sets
   the posting's copied send. Returns MPI's result, and MPI_SUCCESS if it did nothing. */
int mg_messages_send_copy(struct mg_posting *posting, const struct mg_region *region,
                          struct mg_fault_place place);

/* Sends the announcements that were kept back as repeats. */
void mg_messages_flush(void);

/* Tells the receiver that a message that was announced may never come. */
void mg_messages_retract(const struct mg_envelope *to);
