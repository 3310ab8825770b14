/* Standard sends made synchronous, in a way that can be undone. Application thread; these take the
   tables' lock.

   A message that MPI might have buffered is sent from a copy. Should the wait for its receiver turn
   out to be a deadlock, the send is set adrift and the program has its buffer back. */
#ifndef MG_USAGE_CHECK_PARCELS_H
#define MG_USAGE_CHECK_PARCELS_H

#include "usage_check/matching.h"

struct mg_parcel;

/* Starts a synchronous send of a copy. Returns null, having done nothing, if the message is large,
   or too many copies are under way. */
struct mg_parcel *mg_parcels_send(const struct mg_region *region, const struct mg_envelope *to,
                                  struct mg_place place, MPI_Request *request, int *result);

/* Waits for a blocking call's parcel, and ends it one way or the other. */
int mg_parcels_await(struct mg_parcel *parcel, MPI_Request *request);

/* Once its request has completed. Accepts null. */
void mg_parcels_free(struct mg_parcel *parcel);

/* Takes over the request. If the send `deadlocked`, that is reported once it has been received
   after all, which shows that buffering is all that it lacked. */
void mg_parcels_set_adrift(struct mg_parcel *parcel, MPI_Request request, bool deadlocked);

/* Looks after those that are adrift: now and then, and at the end. */
void mg_parcels_tend(void);
void mg_parcels_finish_all(void);

#endif
