/* Builds a job's snapshot by playing its MPI calls, for tests of the analyses and the reports.

   It keeps the books as a rank does: sequence numbers, digests, site totals, channels and the ring
   of recent calls. Ranks are always named by world rank, and peers inside an operation by comm
   rank. Whatever else a test needs, it sets in the rank directly. A rank with MG_GAP_CHANNELS gives
   no further tag a channel of its own.

       struct mg_job *job = build_job(2);
       uint64_t line = build_line(job, "main", "solver.c", 24);
       build_enter(job, 0, barrier_op(MG_COMM_ID_WORLD, line));
       ...
       build_free(job); */
#pragma once

#include "snapshot/model/snapshot.h"

enum { BUILD_STILL_MS = 3600 * 1000, BUILD_TIMEOUT_MS = 300 * 1000 };

/* Job "81723" on host "node07". Every rank is alive, steady, past MPI_Init, outside MPI and has
   been still for BUILD_STILL_MS. It has one thread, and MPI_COMM_WORLD. */
struct mg_job *build_job(int32_t world_size);
void build_free(struct mg_job *job);

struct mg_rank *build_rank(struct mg_job *job, int32_t world_rank);

/* Null if the rank does not have it. */
struct mg_comm *build_rank_comm(struct mg_job *job, int32_t world_rank, uint64_t comm_id);

/* A line of the application, as a location id. */
uint64_t build_line(struct mg_job *job, const char *function, const char *file, uint32_t line);

/* Makes the rank unknown, as if it ran unguarded. Pointers to ranks go stale. */
void build_forget(struct mg_job *job, int32_t world_rank);

/* The rank last made progress this long ago; it is steady from one second on. */
void build_still(struct mg_job *job, int32_t world_rank, uint64_t still_ms);

/* Gives the rank a new thread, outside MPI. The functions below act on the rank's newest thread. */
struct mg_thread *build_thread(struct mg_job *job, int32_t world_rank);

/* Gives a communicator, file or window to one of its members, or to all of them. */
struct mg_comm *build_join(struct mg_job *job, int32_t world_rank, uint64_t comm_id,
                           const int32_t *members, int32_t size);
void build_comm(struct mg_job *job, uint64_t comm_id, enum mg_comm_kind kind, const char *name,
                const int32_t *members, int32_t size);
void build_intercomm(struct mg_job *job, uint64_t comm_id, const int32_t *left, int32_t left_size,
                     const int32_t *right, int32_t right_size);

/* Operations to play; adjust their fields as needed. The data is one int unless said otherwise. */
struct mg_op collective_op(uint16_t call, enum mg_op_kind kind, uint64_t comm_id, uint64_t site);
struct mg_op barrier_op(uint64_t comm_id, uint64_t site);
struct mg_op allreduce_op(uint64_t comm_id, uint64_t site);
struct mg_op bcast_op(uint64_t comm_id, int32_t root, uint64_t site);
struct mg_op send_op(uint64_t comm_id, int32_t peer, int32_t tag, uint64_t site);
struct mg_op recv_op(uint64_t comm_id, int32_t peer, int32_t tag, uint64_t site);
struct mg_op plain_op(uint16_t call, enum mg_op_kind kind, uint64_t site);

/* Enters a blocking call and stays there. */
void build_enter(struct mg_job *job, int32_t world_rank, struct mg_op op);

/* Gives the call in progress its second half, as the receive of an MPI_Sendrecv. */
void build_second(struct mg_job *job, int32_t world_rank, struct mg_op op);

/* Returns from the call in progress. The test counts what it received, with build_received. */
void build_leave(struct mg_job *job, int32_t world_rank);
void build_received(struct mg_job *job, int32_t world_rank, const struct mg_op *as_matched);

/* Enters and leaves; a receive without wildcards is counted. */
void build_call(struct mg_job *job, int32_t world_rank, struct mg_op op);

/* Starts a request. The pointer goes stale at the rank's next one. */
struct mg_request *build_post(struct mg_job *job, int32_t world_rank, struct mg_op op);

/* Enters MPI_Waitall or MPI_Waitany, by `kind`, on all the rank's requests. */
void build_wait(struct mg_job *job, int32_t world_rank, enum mg_op_kind kind, uint64_t site);

/* Keeps missing with this Test (on all the rank's requests) or probe. */
void build_poll(struct mg_job *job, int32_t world_rank, struct mg_op op);

/* Enters MPI_Finalize and gets past its callbacks. */
void build_finalize(struct mg_job *job, int32_t world_rank, uint64_t site);
